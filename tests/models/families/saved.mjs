// What ONNX Runtime's optimisers write, and its other operators.
import { float } from '../../support/onnx.mjs';
import { noise, tensor } from '../../support/tensors.mjs';
import { bytes, declare, ints, number, outputs, scalar } from '../builders.mjs';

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
      outputs(g, g.op('FusedGemm', ['x', 'weights', 'bias'], { domain, activation, transB: 1, ...stated }));
    }
    outputs(g, g.op('FusedGemm', ['x', g.random([5, 6]), g.random([6])], { domain, activation: 'Elu', ...alpha }));
    outputs(g, g.op('FusedGemm', ['x', 'x', g.random([5, 1])], { domain, activation: 'Relu', transA: 1, alpha: 0.5, beta: float(2) }));
    return declare(g, { x: noise([3, 5]), weights: noise([6, 5], { seed: 2 }), bias: noise([6], { seed: 3 }) });
  },
  'products of rearranged factors'(g) {
    outputs(g, g.op('TransposeMatMul', ['x', 'x'], { domain, transA: 1, alpha: 0.5 }));
    outputs(g, g.op('FusedMatMul', ['x', 'x'], { domain, transBatchA: 1, transBatchB: 1, transB: 1 }));
    outputs(g, g.op('FusedMatMul', ['x', 'x'], { domain, transBatchA: 1, transBatchB: 1, transA: 1 }));
    outputs(g, g.op('FusedMatMul', [g.input('any', 'float32'), 'any'], { domain, transBatchA: 1, transBatchB: 1, transB: 1 }));
    const [inputs] = declare(g, { x: noise([2, 3, 4, 5]) });
    return [[2, 3, 4], [2, 3, 2, 4]].map((dims) => ({ ...inputs, any: noise(dims) }));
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

const transformers = {
  'operators with a bias'(g, { forReference }) {
    const [bias, byHead, byBatch] = [[6], [1, 3, 4, 6], [2, 1, 1, 6]].map((dims) => g.random(dims));
    if (forReference) {
      const biased = g.op('Add', ['x', bias]);
      for (const out of ['sum', 'dropout']) g.op('Add', [biased, 'x'], { out });
      g.op('Split', [biased], { axis: -1, out: ['left', 'right'] });
      g.op('Mul', ['left', g.op('Gelu', ['right'], { domain })], { out: 'gelu' });
      g.op('Softmax', [g.op('Add', ['x', byHead])], { out: 'outer' });
      g.op('Softmax', [g.op('Add', ['x', byBatch])], { out: 'inner' });
    } else {
      g.op('BiasAdd', ['x', bias, 'x'], { domain, out: 'sum' });
      g.op('BiasDropout', ['x', bias, 'x', number(0.5), scalar('bool', 0)], { domain, out: 'dropout' });
      g.op('BiasSplitGelu', ['x', bias], { domain, out: 'gelu' });
      g.op('BiasSoftmax', ['x', byHead], { domain, axis: 3, is_inner_broadcast: 0, out: 'outer' });
      g.op('BiasSoftmax', ['x', byBatch], { domain, axis: -1, is_inner_broadcast: 1, out: 'inner' });
    }
    outputs(g, ['sum', 'dropout', 'gelu', 'outer', 'inner']);
    return declare(g, { x: noise([2, 3, 4, 6]) });
  },
  'group normalisations'(g, { forReference }) {
    const [gamma, beta, bias] = [[6], [6], [6]].map((dims) => g.random(dims));
    if (forReference) {
      g.opset = 21;
      const norm = (x, options) => g.op('GroupNormalization', [x, gamma, beta], { num_groups: 2, ...options });
      const channelsLast = (x, out) => g.op('Transpose', [norm(g.op('Transpose', [x], TO_FRONT))], { ...TO_END, out });
      norm('x', { epsilon: 0.1, out: 'first' });
      g.op('QuickGelu', [channelsLast('x', 'last')], { domain, alpha: float(1), out: 'swish' });
      g.op('Sum', ['x', g.op('Unsqueeze', ['skip', ints(1, 2)]), bias], { out: 'sum' });
      channelsLast('sum', 'skipped');
      channelsLast(g.op('Add', ['x', 'x']), 'doubled');
    } else {
      const common = { domain, groups: 2, activation: 0 };
      g.op('GroupNorm', ['x', gamma, beta], { ...common, channels_last: 0, epsilon: 0.1, out: 'first' });
      g.op('GroupNorm', ['x', gamma, beta], { ...common, activation: 1, out: 'swish' });
      g.op('SkipGroupNorm', ['x', gamma, beta, 'skip', bias], { ...common, out: ['skipped', 'sum'] });
      g.op('SkipGroupNorm', ['x', gamma, beta, 'x'], { ...common, out: 'doubled' });
    }
    outputs(g, ['first', 'swish', 'skipped', 'sum', 'doubled']);
    return declare(g, { x: noise([2, 6, 3, 6]), skip: noise([2, 6], { seed: 2 }) });
  },
  RelativePositionBias(g, { forReference }) {
    const [heads, buckets, length, maxDistance] = [2, 8, 30, 20];
    const table = g.random([buckets, heads]);
    const bucketOf = (distance, count) => {
      const exact = count / 2;
      const far = exact + Math.floor((Math.log(distance / exact) / Math.log(maxDistance / exact)) * exact);
      return distance < exact ? distance : Math.min(far, count - 1);
    };
    const forms = [(offset) => bucketOf(Math.max(-offset, 0), buckets), (offset) => bucketOf(Math.abs(offset), buckets / 2) + (offset > 0 ? buckets / 2 : 0)];
    for (const [is_bidirectional, bucket] of forms.entries()) {
      const out = `bias${is_bidirectional}`;
      const chosen = tensor('int64', [length, length], (at) => bucket((at % length) - Math.floor(at / length)));
      if (forReference) g.op('Gather', [{ ...table, dims: [1, heads, buckets] }, chosen], { axis: 2, out });
      else g.op('RelativePositionBias', [table, 'length', 'length'], { domain, is_bidirectional, max_distance: maxDistance, out });
      outputs(g, out);
    }
    return declare(g, { length: scalar('int64', length) });
  },
  GatedRelativePositionBias(g, { forReference }) {
    const [queryBias, positions, weight, bias, eco] = [[6], [1, 2, 4, 4], [3, 8], [8], [1, 2, 1, 1]].map((dims) => g.random(dims));
    if (forReference) {
      const heads = g.op('Transpose', [g.op('Reshape', [g.op('Add', ['x', queryBias]), ints(0, 0, 2, 3)])], { perm: [0, 2, 1, 3] });
      const projected = g.op('Reshape', [g.op('Add', [g.op('MatMul', [heads, weight]), bias]), ints(0, 0, 0, 2, 4)]);
      g.op('Split', [g.op('Sigmoid', [g.op('ReduceSum', [projected, ints(-1)], { keepdims: 0 })])], { axis: -1, out: ['u', 'r'] });
      const gate = g.op('Mul', ['u', g.op('Sub', [g.op('Mul', ['r', eco]), number(1)])]);
      g.op('Mul', [g.op('Add', [gate, number(2)]), positions], { out: 'y' });
    } else g.op('GatedRelativePositionBias', ['x', queryBias, positions, weight, bias, eco], { domain, num_heads: 2, out: 'y' });
    outputs(g, 'y');
    return declare(g, { x: noise([3, 4, 6]) });
  },
  gates(g) {
    outputs(g, g.op('GatedAdd', ['x', 'gate', g.random([2, 3, 1])], { domain }));
    outputs(g, [g.op('ScaledSiLU', ['x'], { domain, alpha: 0.3 }), g.op('ScaledSiLU', ['x', number(2)], { domain, alpha: 0.3 })]);
    for (const activation of ['silu', 'sigmoid']) outputs(g, g.op('GatedRMSNorm', ['x', g.random([3]), 'gate'], { domain, activation }));
    outputs(g, g.op('LinearAttentionGate', ['x', g.random([6]), g.random([6]), 'gate'], { domain, out: ['decay', 'beta'] }));
    const causal = { domain, activation: 'silu', ndim: 1, out: ['convolved', 'state'] };
    outputs(g, g.op('CausalConvWithState', ['x', g.random([3, 1, 4]), g.random([3]), g.random([2, 3, 3])], causal));
    return declare(g, { x: noise([2, 3, 6]), gate: noise([2, 3, 6], { seed: 2 }) });
  },
};

const SWIGLU = { activation_type: 'swiglu', swiglu_fusion: 1, swiglu_limit: 0.7, activation_alpha: 1.7, activation_beta: 0.5 };

/** The last run has one token, and experts that are all as likely. */
function routed(g, width) {
  declare(g, { x: noise([1, 1, width]), router: noise([1, 4]) });
  return [
    { x: noise([2, 3, width]), router: noise([6, 4], { seed: 2 }) },
    { x: noise([1, 1, width]), router: tensor('float32', [1, 4], () => 0) },
  ];
}

const experts = {
  MoE(g) {
    const layer = (columns, depth) => [g.random([4, columns, depth]), g.random([4, columns])];
    outputs(g, g.op('MoE', ['x', 'router', ...layer(10, 6), ...layer(6, 5)], { domain, k: 2, normalize_routing_weights: 1, ...SWIGLU }));
    for (const activation_type of ['relu', 'gelu', 'silu', 'identity']) {
      outputs(g, g.op('MoE', ['x', 'router', g.random([4, 5, 6]), '', ...layer(6, 5)], { domain, k: 3, activation_type }));
    }
    return routed(g, 6);
  },
  QMoE(g) {
    for (const [bits, block_size] of [[4, 16], [4, 0], [8, 0]]) {
      const blocks = (depth) => (block_size ? [depth / block_size] : []);
      const scales = (columns, depth) => noise([4, columns, ...blocks(depth)], { low: 0, high: 0.5 / 2 ** bits });
      const layer = (columns, depth) => [bytes('uint8', [4, columns, (depth * bits) / 8], bits), scales(columns, depth), g.random([4, columns])];
      const zeroPoints = (columns, depth) => bytes('uint8', block_size ? [4, columns, Math.ceil(depth / block_size / 2)] : [4, (columns * bits) / 8], 3);
      const inputs = ['x', 'router', ...layer(96, 32), ...layer(32, 48), '', '', ''];
      if (bits === 4) inputs.push(zeroPoints(96, 32), zeroPoints(32, 48));
      else inputs.push('', '', '', g.op('Exp', ['router']));
      outputs(g, g.op('QMoE', inputs, { domain, k: 2, expert_weight_bits: bits, ...(block_size ? { block_size } : {}), ...SWIGLU }));
    }
    return routed(g, 32);
  },
};

const others = {
  'normalisations of float64'(g) {
    const [scale, bias] = [1, 2].map((seed) => noise([4], { type: 'float64', seed }));
    outputs(g, g.op('LayerNormalization', ['x', scale, bias]), 'float64');
    outputs(g, g.op('SimplifiedLayerNormalization', ['x', scale]), 'float64');
    outputs(g, g.op('Shrink', ['x'], { bias: 0.25, lambd: 0.5 }), 'float64');
    outputs(g, g.op('Shrink', ['whole'], { bias: 0.5, lambd: 1.5 }), 'int32');
    return declare(g, { x: noise([2, 3, 4], { type: 'float64' }), whole: tensor('int32', [7], (at) => at - 3) });
  },
  'BatchNormalization with parameters for each position'(g) {
    g.opset = 7;
    const parameters = [1, 2, 3, 4].map((seed) => noise([3, 4], { low: 0.5, seed }));
    outputs(g, g.op('BatchNormalization', ['x', ...parameters], { spatial: 0 }));
    return declare(g, { x: noise([2, 3, 4]) });
  },
  "ONNX Runtime's forms of ONNX's operators"(g, { forReference }) {
    const copies = forReference ? ['Identity', 'Identity'] : ['MemcpyFromHost', 'MemcpyToHost'];
    outputs(g, g.op(copies[1], [g.op('Neg', [g.op(copies[0], ['x'])])]));
    outputs(g, [g.op('Range', [number(1), number(5.5)], { domain }), g.op('Range', [number(4), number(1), number(-0.5)], { domain })]);
    outputs(g, g.op('Trilu', ['x', scalar('int64', 1)], { domain, upper: 0 }));
    outputs(g, g.op('Pad', ['x', tensor('int64', [1, 6], [0, 1, 2, 0, 0, -1]), tensor('float32', [1], [7])], { domain }));
    outputs(g, g.op('Pad', ['x', ints(0, 1, 2, 0, 0, 1)], { domain, mode: 'reflect' }));
    outputs(g, g.op('GatherND', ['x', tensor('int32', [2, 2], [1, 2, 0, 1])], { domain }));
    outputs(g, g.op('ExpandDims', ['x', scalar('int32', -2)], { domain }));
    outputs(g, [g.op('UnfoldTensor', ['x'], { domain, size: 2, step: 2 }), g.op('UnfoldTensor', ['x'], { domain, size: 2, dim: 1 })]);
    g.op('Unique', ['list'], { domain, out: ['distinct', 'positions', 'counts'] });
    outputs(g, 'distinct');
    outputs(g, ['positions', 'counts'], 'int64');
    for (const metric of ['sqeuclidean', 'euclidean']) outputs(g, g.op('CDist', [g.op('Flatten', ['x']), g.random([4, 15])], { domain, metric }));
    return declare(g, { x: noise([2, 3, 5]), list: tensor('float32', [6], [2, 1, 1, 3, 4, 3]) });
  },
};

export const CASES = { ...layers, ...transformers, ...experts, ...others };
