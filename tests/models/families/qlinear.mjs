// What static quantisation writes, and what ONNX Runtime's optimiser makes of it.
import { noise, tensor } from '../../support/tensors.mjs';
import { bytes, declare, ints, number, outputs, scalar } from '../builders.mjs';

const domain = 'com.microsoft';

/** A scale and a zero point. `zero` is for uint8, and int8 has 128 less. */
const quantizer = (type, scale, zero) => [number(scale), scalar(type, type === 'int8' ? zero - 128 : zero)];

/** One case for each of uint8 and int8. */
const forBoth = (name, build) =>
  Object.fromEntries(['uint8', 'int8'].map((type) => [`${name}, of ${type}`, (g, options) => build(g, type, options)]));

export const CASES = {
  ...forBoth('activations, Concat and Where', (g, type) => {
    const [fine, coarse] = [quantizer(type, 0.0213, 120), quantizer(type, 0.0571, 131)];
    const results = [
      g.op('QLinearSigmoid', ['x', ...coarse, ...quantizer(type, 1 / 256, 0)], { domain }),
      g.op('QLinearLeakyRelu', ['x', ...coarse, ...fine], { domain, alpha: 0.17 }),
      g.op('QLinearLeakyRelu', ['x', fine[0], '', coarse[0]], { domain }),
      g.op('QLinearConcat', [...fine, 'x', ...coarse, 'y', ...fine, bytes(type, [1, 64], 3), ...quantizer(type, 0.0093, 7)], { domain, axis: -2 }),
      g.op('QLinearWhere', ['keep', 'x', ...coarse, 'y', ...fine, ...quantizer(type, 0.0477, 99)], { domain }),
    ];
    outputs(g, results, type);
    const everyByte = tensor(type, [4, 64], (at) => at);
    return declare(g, { x: everyByte, y: bytes(type, [1, 64], 2), keep: tensor('bool', [4, 1], [1, 0, 0, 1]) });
  }),
  ...forBoth('QLinearSoftmax and QLinearReduceMean', (g, type, { forReference }) => {
    const input = quantizer(type, 0.0231, 120);
    const softmax = (scale, attributes) => g.op('QLinearSoftmax', ['x', ...input, ...quantizer(type, scale, 0)], { domain, ...attributes });
    outputs(g, [softmax(1 / 256, { opset: 13 }), softmax(0.00417, { opset: 13, axis: 1 }), softmax(1 / 256, { opset: 11, axis: 1 }), softmax(1 / 256, { opset: 11 })], type);

    // ONNX Runtime defines this operator, but has no kernel for it.
    const [output, attributes] = [quantizer(type, 0.0137, 101), { axes: [0, -1], keepdims: 0 }];
    if (forReference) g.op('QuantizeLinear', [g.op('ReduceMean', [g.op('DequantizeLinear', ['x', ...input])], attributes), ...output], { out: 'mean' });
    else g.op('QLinearReduceMean', ['x', ...input, ...output], { domain, ...attributes, out: 'mean' });
    outputs(g, 'mean', type);
    return declare(g, { x: bytes(type, [2, 5, 7], 1) });
  }),
  ...forBoth('pools, with channels first and last', (g, type) => {
    const [input, output] = [quantizer(type, 0.0213, 120), quantizer(type, 0.0171, 131)];
    const average = (x, attributes, to = output) => g.op('QLinearAveragePool', [x, ...input, ...to], { domain, ...attributes });
    for (const channels_last of [0, 1]) {
      outputs(g, average('x', { channels_last, kernel_shape: [3, 2], strides: [2, 2], pads: [1, 0, 1, 1], count_include_pad: channels_last }), type);
      outputs(g, average('x', { channels_last, kernel_shape: [3, 3], strides: [2, 3], ceil_mode: 1 }), type);
      outputs(g, g.op('QLinearGlobalAveragePool', ['x', ...input, ...output], { domain, channels_last }), type);
    }
    outputs(g, average('line', { channels_last: 1, kernel_shape: [3], auto_pad: 'SAME_UPPER' }), type);
    // With one scale on both sides, a quarter of these means lie halfway between two levels.
    const even = quantizer(type, 2 ** -5, 121);
    outputs(g, g.op('QLinearAveragePool', ['x', ...even, ...even], { domain, kernel_shape: [2, 2] }), type);
    outputs(g, g.op('NhwcMaxPool', ['x'], { domain, kernel_shape: [3, 2], strides: [2, 1], pads: [1, 0, 1, 1] }), type);
    return declare(g, { x: bytes(type, [2, 6, 7, 5], 1), line: bytes(type, [1, 6, 3], 2) });
  }),
  ...forBoth('QLinearConv with channels last, on lines and on volumes', (g, type) => {
    const conv = (x, dims, attributes) => {
      const weights = [bytes('int8', dims, 2), tensor('float32', [dims[0]], (at) => 2 ** (-7 - (at % 3))), scalar('int8', 0)];
      const bias = noise([dims[0]], { type: 'int32', low: -900, high: 900 });
      return g.op('QLinearConv', [x, ...quantizer(type, 2 ** -6, 120), ...weights, ...quantizer(type, 2 ** -3, 128), bias], attributes);
    };
    const last = { domain, channels_last: 1 };
    outputs(g, conv(conv('x', [6, 4, 3, 2], { ...last, pads: [1, 1, 1, 0] }), [6, 1, 3, 3], { ...last, group: 6, strides: [2, 1] }), type);
    outputs(g, [conv('line', [3, 4, 2], last), conv('volume', [2, 3, 2, 2, 2], last), conv('volume', [2, 3, 2, 1, 2], { pads: [1, 0, 0, 0, 0, 1] })], type);
    return declare(g, { x: bytes(type, [2, 5, 6, 4], 1), line: bytes(type, [1, 5, 4], 3), volume: bytes(type, [1, 3, 3, 4, 3], 4) });
  }),
  'NaN is quantised to zero, and infinities saturate'(g) {
    g.opset = 21;
    const roundTrip = (parameters) => g.op('DequantizeLinear', [g.op('QuantizeLinear', ['x', ...parameters]), ...parameters]);
    outputs(g, ['uint8', 'int16'].map((type) => roundTrip(quantizer(type, 0.5, 7))));
    const shared = quantizer('uint8', 0.5, 7).map((value) => g.op('Constant', [], { value }));
    const product = [g.op('QuantizeLinear', ['x', ...shared]), ...shared, bytes('uint8', [20, 3], 1), ...quantizer('uint8', 2 ** -7, 128)];
    outputs(g, g.op('QLinearMatMul', [...product, ...quantizer('uint8', 4, 128)]), 'uint8');
    return declare(g, { x: tensor('float32', [4, 20], (at) => [NaN, Infinity, -Infinity, 1.5, 0, NaN, 2][at % 7]) });
  },
  'QEmbedLayerNormalization and QAttention'(g) {
    const tables = [[20, 16], [9, 16], [2, 16], [16], [16]].map((dims, seed) => bytes('uint8', dims, seed));
    const parameters = [...[0.01, 0.02, 0.005, 0.008, 0.003].map(number), ...[120, 3, 200, 100, 128].map((zero) => scalar('uint8', zero))];
    const [x, lengths] = g.op('QEmbedLayerNormalization', ['ids', 'mask', ...tables, 'mask', ...parameters], { domain, epsilon: 1e-5, out: ['x', 'lengths'] });
    const [levels, scale, zero] = g.op('DynamicQuantizeLinear', ['hidden'], { out: ['levels', 'scale', 'zero'] });
    const dynamic = [levels, bytes('int8', [16, 48], 1), g.random([48]), scale, g.random([48], 0.004), lengths, zero, tensor('int8', [48], () => 0)];
    const fixed = ['bytes', bytes('uint8', [16, 48], 2), g.random([48]), number(0.01), number(0.003), '', scalar('uint8', 120), scalar('uint8', 131), 'past'];
    outputs(g, [x, g.op('QAttention', dynamic, { domain, num_heads: 2 })]);
    outputs(g, g.op('QAttention', fixed, { domain, num_heads: 2, unidirectional: 1, out: ['attended', 'present'] }));
    const [ids, mask] = [tensor('int32', [2, 3], [0, 19, 4, 4, 7, 1]), tensor('int32', [2, 3], [1, 1, 1, 1, 1, 0])];
    return declare(g, { ids, mask, hidden: noise([2, 3, 16]), bytes: bytes('uint8', [2, 3, 16], 3), past: noise([2, 2, 2, 4, 8]) });
  },
  'ConvInteger on a volume'(g) {
    const inputs = ['x', bytes('uint8', [4, 3, 2, 2, 3], 2), scalar('uint8', 99), scalar('uint8', 131)];
    outputs(g, g.op('ConvInteger', inputs, { group: 2, pads: [1, 0, 1, 2, 1, 0], strides: [2, 1, 1] }), 'int32');
    return declare(g, { x: bytes('uint8', [2, 6, 4, 3, 4], 1) });
  },
  'MatMulInteger with sums that a float cannot hold'(g) {
    const large = (dims, seed) => noise(dims, { type: 'uint8', low: 200, high: 255, seed });
    outputs(g, g.op('MatMulInteger', ['x', large([700, 9], 3), scalar('uint8', 3), noise([9], { type: 'uint8', low: 0, high: 9 })]), 'int32');
    outputs(g, g.op('MatMulInteger', ['x', g.op('Reshape', ['y', ints(2, 700, 3)]), scalar('uint8', 1)]), 'int32');
    return declare(g, { x: large([2, 5, 700], 1), y: large([2, 2100], 2) });
  },
  MatMulInteger16(g) {
    const shorts = (dims, seed) => noise(dims, { type: 'int16', low: -32768, high: 32767, seed });
    outputs(g, g.op('MatMulInteger16', ['x', shorts([9, 4], 2)], { domain }), 'int32');
    return declare(g, { x: shorts([2, 3, 9], 1) });
  },
};
