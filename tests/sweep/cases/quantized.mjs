import { DTYPE } from '../../support/onnx.mjs';
import { IMAGE, TOKENS, contrib, fed, graph, node, number, scalar, weight } from '../case.mjs';

const ROWS = [128, 768];
const MATRIX = [768, 768];
const scales = (dims) => weight(dims, 'float32', [0.005, 0.01]);

/** A scale and its zero point. */
const UNSIGNED = [number(0.02), scalar('uint8', 128)];
const SIGNED = [number(0.002), scalar('int8', 0)];
const COARSE = [number(0.2), scalar('uint8', 128)];

const bytes = (dims) => [fed(dims, 'uint8'), ...UNSIGNED];
const signedWeights = (dims) => [weight(dims, 'int8'), ...SIGNED];

const conversions = [
  node('QuantizeLinear', [fed(TOKENS), ...UNSIGNED]),
  node('QuantizeLinear', [fed(IMAGE), scales([64]), weight([64], 'int8', [0, 0])]),
  node('QuantizeLinear', [fed(TOKENS), number(1e-4), scalar('int16', 0)]),
  node('DequantizeLinear', bytes(TOKENS)),
  node('DequantizeLinear', [fed(IMAGE, 'int8'), scales([64])]),
  node('DequantizeLinear', [fed(TOKENS, 'int32'), number(0.02)]),
  contrib('QuantizeLinear', [fed(TOKENS), ...UNSIGNED]),
  contrib('DequantizeLinear', bytes(TOKENS)),
  node('DynamicQuantizeLinear', [fed(TOKENS)], { outputs: 3 }),
  node('DequantizePacked', [fed([8192 * 18], 'uint8', [0, 60])], {
    opset: 29,
    format: 'gguf:q4_0',
    shape: [512, 512],
    output_dtype: DTYPE.float32,
  }),
  contrib('GatherBlockQuantized', [weight([8000, 384], 'uint8'), fed([1, 256], 'int64', [0, 8000]), scales([8000, 24])], {
    block_size: 32,
  }),
];

const blockProduct = (rows, bits, level) =>
  contrib('MatMulNBits', [fed([rows, 768]), weight([768, 24, 4 * bits], 'uint8'), scales([768, 24])], {
    K: 768,
    N: 768,
    bits,
    block_size: 32,
    accuracy_level: level,
  });

const products = [
  [1, 128].map((rows) => [
    node('MatMulInteger', [fed([rows, 768], 'uint8'), weight(MATRIX, 'int8'), scalar('uint8', 128)]),
    contrib('DynamicQuantizeMatMul', [fed([rows, 768]), ...signedWeights(MATRIX)]),
    blockProduct(rows, 4, 0),
    blockProduct(rows, 4, 4),
    blockProduct(rows, 8, 0),
    contrib('MatMulBnb4', [fed([rows, 768]), weight([768 * 384], 'uint8'), scales([768 * 12])], {
      K: 768,
      N: 768,
      block_size: 64,
      quant_type: 1,
    }),
  ]),
  node('MatMulInteger', [fed([12, 128, 64], 'uint8'), fed([12, 64, 128], 'uint8')]),
  contrib('MatMulInteger16', [fed([128, 128], 'int16'), weight([128, 128], 'int16')]),
  contrib('MatMulIntegerToFloat', [fed(ROWS, 'uint8'), weight(MATRIX, 'int8'), number(0.02), scales([768])]),
  node('QLinearMatMul', [...bytes(ROWS), ...signedWeights(MATRIX), ...COARSE]),
  node('QLinearMatMul', [...bytes([12, 128, 64]), ...bytes([12, 64, 128]), ...COARSE]),
  contrib('QGemm', [...bytes(ROWS), ...signedWeights(MATRIX), weight([768], 'int32'), ...COARSE], { transB: 1 }),
  graph('MatMul', `[${ROWS}] with int8 weights in QDQ form`, (g) => {
    const quantized = g.op('QuantizeLinear', [fed(ROWS), ...UNSIGNED]);
    const operands = [g.op('DequantizeLinear', [quantized, ...UNSIGNED]), g.op('DequantizeLinear', signedWeights(MATRIX))];
    return g.op('QuantizeLinear', [g.op('MatMul', operands), ...COARSE]);
  }),
];

const convolutions = [
  [
    { filter: [64, 64, 1, 1], group: 1 },
    { filter: [64, 64, 3, 3], group: 1 },
    { filter: [64, 1, 3, 3], group: 64 },
  ].map(({ filter, group }) => [
    node('ConvInteger', [fed(IMAGE, 'uint8'), weight(filter, 'uint8'), scalar('uint8', 128), scalar('uint8', 128)], { group }),
    node('QLinearConv', [...bytes(IMAGE), ...signedWeights(filter), ...COARSE, weight([64], 'int32')], { group }),
  ]),
  node('QLinearConv', [...bytes([1, 3, 224, 224]), ...signedWeights([32, 3, 3, 3]), ...COARSE], { strides: [2, 2] }),
  contrib('QLinearConv', [...bytes([1, 56, 56, 64]), ...signedWeights([64, 64, 1, 1]), ...COARSE], { channels_last: 1 }),
];

const SHARES = [number(1 / 256), scalar('uint8', 0)];

const others = [
  contrib('QLinearAdd QLinearMul', [...bytes(IMAGE), ...bytes(IMAGE), ...COARSE]),
  contrib('QLinearLeakyRelu QLinearGlobalAveragePool', [...bytes(IMAGE), ...UNSIGNED]),
  contrib('QLinearSigmoid', [...bytes(IMAGE), ...SHARES]),
  // It has an attribute that is named `opset`.
  graph('com.microsoft.QLinearSoftmax', 'uint8[12,128,128]', (g) =>
    g.op('com.microsoft.QLinearSoftmax', [...bytes([12, 128, 128]), ...SHARES], { opset: 13 }),
  ),
  contrib('QLinearAveragePool', [...bytes(IMAGE), ...UNSIGNED], { kernel_shape: [2, 2], strides: [2, 2] }),
  contrib('QLinearReduceMean', [...bytes(IMAGE), ...UNSIGNED], { axes: [2, 3], keepdims: 1 }),
  contrib('QLinearConcat', [...COARSE, ...bytes(IMAGE), ...bytes(IMAGE)], { axis: 1 }),
  contrib('QLinearWhere', [fed(IMAGE, 'bool'), ...bytes(IMAGE), ...bytes(IMAGE), ...COARSE]),
];

export const CASES = [conversions, products, convolutions, others];
