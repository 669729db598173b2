// What ONNX Runtime's optimisers write, and its older operators.
import { float } from '../../support/onnx.mjs';
import { noise } from '../../support/tensors.mjs';
import { declare, outputs } from '../builders.mjs';

const domain = 'com.microsoft';
const [TO_FRONT, TO_END] = [{ perm: [0, 3, 1, 2] }, { perm: [0, 2, 3, 1] }];

const layers = {
  'FusedConv with each activation'(g) {
    const activations = { Relu: [], Tanh: [], Sigmoid: [], HardSwish: [], LeakyRelu: [0.3], Clip: [-0.5, 0.25], HardSigmoid: [0.4, 0.3] };
    for (const [activation, params] of Object.entries(activations)) {
      const stated = params.length ? { activation_params: params } : {};
      outputs(g, g.op('FusedConv', ['x', g.random([4, 3, 1, 1], 3), g.random([4])], { domain, activation, ...stated }));
    }
    return declare(g, { x: noise([2, 3, 4, 5]) });
  },
  'FusedConv with a sum'(g) {
    const filter = g.random([4, 2, 3, 3]);
    outputs(g, g.op('FusedConv', ['x', filter, g.random([4]), 'x'], { domain, activation: 'Relu', group: 2, pads: [1, 1, 1, 1] }));
    outputs(g, g.op('FusedConv', ['line', g.random([2, 2, 1]), '', 'line'], { domain }));
    return declare(g, { x: noise([2, 4, 5, 3]), line: noise([1, 2, 7]) });
  },
  'FusedGemm with each activation'(g) {
    const [alpha, both] = [{ activation_alpha: 0.4 }, { activation_alpha: 0.4, activation_beta: 0.7 }];
    const activations = {
      ...{ Relu: {}, Tanh: {}, Sigmoid: {}, Softplus: {}, Softsign: {}, LeakyRelu: alpha, Elu: alpha, ThresholdedRelu: alpha },
      ...{ HardSigmoid: both, ScaledTanh: both, ParametricSoftplus: both, Selu: { ...alpha, activation_gamma: 1.5 } },
    };
    for (const [activation, stated] of Object.entries(activations)) {
      outputs(g, g.op('FusedGemm', ['x', g.random([6, 5]), g.random([6])], { domain, activation, transB: 1, ...stated }));
    }
    outputs(g, g.op('FusedGemm', ['x', 'x', g.random([5, 1])], { domain, activation: 'Relu', transA: 1, alpha: 0.5, beta: float(2) }));
    return declare(g, { x: noise([3, 5]) });
  },
  'products of rearranged factors'(g) {
    outputs(g, g.op('TransposeMatMul', ['x', 'x'], { domain, transA: 1, alpha: 0.5 }));
    outputs(g, g.op('FusedMatMul', ['x', 'x'], { domain, transBatchA: 1, transBatchB: 1, transB: 1 }));
    outputs(g, g.op('FusedMatMul', ['x', 'x'], { domain, transBatchA: 1, transBatchB: 1, transA: 1 }));
    return declare(g, { x: noise([2, 3, 4, 5]) });
  },
  'layers that ONNX Runtime has for other devices'(g, { forReference }) {
    const [filter, lastFilter, matrix, bias] = [[4, 4, 1, 3], [4, 2, 3, 4], [4, 4], [4]].map((dims) => g.random(dims));
    const pads = [0, 1, 0, 1];
    if (forReference) {
      const conv = (weights) => g.op('Transpose', [g.op('Conv', [g.op('Transpose', ['x'], TO_FRONT), weights, bias], { pads })], TO_END);
      g.op('Identity', [conv(g.op('Transpose', [lastFilter], TO_FRONT))], { out: 'plain' });
      g.op('Relu', [g.op('Add', [conv(filter), 'x'])], { out: 'fused' });
      g.op('FastGelu', [g.op('MatMul', ['x', matrix]), bias], { domain, out: 'gelu' });
    } else {
      g.op('NhwcConv', ['x', lastFilter, bias], { domain, pads, out: 'plain' });
      g.op('NhwcFusedConv', ['x', filter, bias, 'x'], { domain, pads, activation: 'Relu', out: 'fused' });
      g.op('GemmFastGelu', ['x', matrix, bias], { domain, out: 'gelu' });
    }
    outputs(g, ['plain', 'fused', 'gelu']);
    return declare(g, { x: noise([2, 3, 5, 4]) });
  },
};

export const CASES = { ...layers };
