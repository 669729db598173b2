// Quantised operators.
import { DTYPE } from '../../support/onnx.mjs';
import {
  MODEST,
  SCALES,
  channelGroups,
  forEach,
  gemmShapes,
  imageShape,
  matMulShapes,
  rarely,
  slidingWindow,
} from '../recipe-parts.mjs';
import { FINITE, NUMERIC_TYPES, limitsOf, times } from '../values.mjs';

const WITH_NARROW = [...NUMERIC_TYPES, 'int4', 'uint4'];
const COARSE = { range: [0.5, 3] };

/** Options for elements from all over an input's type. */
const anywhere = (n, name) => ({ range: limitsOf(n.typeOf(name)) });

/** Connects whichever of `scale` and `zeroPoint` the operator has. */
function quantizer(n, scale, zeroPoint, { dims = [], scales = SCALES } = {}) {
  n.weight(scale, dims, scales);
  if (n.has(zeroPoint)) n.weight(zeroPoint, dims, n.chance(0.7) ? anywhere(n, zeroPoint) : { among: [0] });
}

/** The shape of a conversion's scale: one, one for each index of an axis, or one for each block along it. */
function granularity(n, dims) {
  if (!n.has('axis') || !dims.length || n.chance(0.3)) return n.pick([[], [], [1]]);
  const axis = n.axis(dims.length, 1);
  const block = n.attribute('block_size', [0, 2, 3, 16, 32], 0);
  return block ? dims.with(axis, Math.ceil(dims[axis] / block)) : [dims[axis]];
}

function quantize(n) {
  const dims = n.shape();
  const type = n.typeOf('x', ['float32', 'float16']);
  n.data('x', dims);
  const scaleDims = granularity(n, dims);
  n.weight('y_scale', scaleDims, {
    type: n.opset >= 19 || n.schema.domain ? type : 'float32',
    ...n.pick([SCALES, { among: [0.5, 1, 2] }]),
  });
  const isTyped = n.set('output_dtype', DTYPE[n.typeOf('y_zero_point')]);
  if (!n.weight('y_zero_point', scaleDims, anywhere(n, 'y_zero_point')) && !isTyped) n.returns(['uint8']);
  n.flag('saturate');
  n.attribute('precision', [0, DTYPE[type]]);
}

function dequantize(n) {
  const dims = n.shape();
  const type = n.typeOf('x', WITH_NARROW);
  n[n.pick(['data', 'weight'])]('x', dims, anywhere(n, 'x'));
  if (type === 'int32') n.omit('x_zero_point');
  quantizer(n, 'x_scale', 'x_zero_point', { dims: granularity(n, dims) });
  const result = n.attribute('output_dtype', [DTYPE.float32, DTYPE.float16]);
  n.returns([{ [DTYPE.float32]: 'float32', [DTYPE.float16]: 'float16' }[result] ?? n.typeOf('x_scale')]);
}

/** All the products of matrices with quantised weights. The names of their inputs differ only in case. */
function matMul(n) {
  const { a, b } = matMulShapes(n);
  if (n.has('bias') && n.has('a_scale') && n.chance(0.9)) n.bind('T3', 'float32');
  const [first, second] = n.has('A') ? ['A', 'B'] : ['a', 'b'];
  n.data(first, a, n.has('a_zero_point') ? anywhere(n, first) : { kinds: FINITE });
  n.weight(second, b, anywhere(n, second));
  const columns = b.length > 1 ? b.slice(-1) : [1];
  quantizer(n, 'a_scale', 'a_zero_point');
  quantizer(n, 'b_scale', 'b_zero_point', { dims: b.length === 2 && n.chance(0.5) ? columns : [] });
  if (n.has('y_scale')) n.bind('T3', n.type('T1'));
  quantizer(n, 'y_scale', 'y_zero_point', { scales: COARSE });
  if (b.length > 1) n.weight('bias', columns, MODEST);
}

function convolution(n) {
  const { kernel, sizes } = slidingWindow(n);
  const { group, channels, filters } = channelGroups(n);
  n.data('x', imageShape([n.size(2), channels, ...sizes], n.flag('channels_last')), anywhere(n, 'x'));
  n.weight('w', [filters, channels / group, ...kernel], anywhere(n, 'w'));
  quantizer(n, 'x_scale', 'x_zero_point');
  const dims = n.chance(0.4) ? [filters] : [];
  n.weight('w_scale', dims, SCALES);
  n.weight('w_zero_point', dims, n.pick([{ among: [0] }, { among: [5] }, anywhere(n, 'w')]));
  if (n.has('y_scale')) n.bind('T3', n.type('T1'));
  quantizer(n, 'y_scale', 'y_zero_point', { scales: COARSE });
  n.weight('B', [filters], { range: [-9000, 9000] });
}

function matMulNBits(n) {
  const [depth, columns] = [n.pick([16, 32, 64, 128, 5, 33, 100, 257]), n.size()];
  const [bits, block] = [n.attribute('bits', [4, 4, 8, 2], 4), n.attribute('block_size', [16, 32, 64, 128])];
  const blocks = Math.ceil(depth / block);
  n.set('K', depth);
  n.set('N', columns);
  // Level 4 lets the peer quantise the activations.
  n.attribute('accuracy_level', [0, 1]);
  rarely(n, { weight_prepacked: 0 });
  n.data('A', [...n.shape(0, 2, { room: 40 }), depth], { kinds: FINITE });
  n.weight('B', [columns, blocks, (block * bits) / 8], { range: [0, 255], constant: n.chance(0.9) });
  n.weight('scales', n.pick([[columns * blocks], [columns, blocks]]), { range: [-0.05, 0.05] });
  if (n.chance(0.25)) n.weight('zero_points', [columns, blocks], { type: n.type('T1'), range: [0, 2 ** bits - 1] });
  else n.weight('zero_points', [columns, Math.ceil((blocks * bits) / 8)], { type: 'uint8', range: [0, 255] });
  if (n.chance(0.4)) n.weight('g_idx', [depth], { range: [0, blocks - 1] });
  n.weight('bias', [columns], MODEST);
}

function blockGather(n) {
  const type = n.typeOf('data', ['uint8', 'int4', 'uint4']);
  const bits = n.attribute('bits', type === 'uint8' ? [4, 8, 2] : [4], 4);
  const perByte = type === 'uint8' ? 8 / bits : 1;
  const dims = [n.size(9), ...n.shape(0, 1, { filled: true, room: 3 }), 4 * n.size(33)];
  n.need('block_size', 'quantize_axis');
  const block = n.attribute('block_size', [16, 32, 128]);
  // Bytes are packed along the last axis, and gathered along the first.
  const isFree = type !== 'uint8';
  const axis = isFree ? n.between(0, dims.length - 1) : dims.length - 1;
  const gathered = n.attribute('gather_axis', isFree ? [0, 1] : [0], 0);
  const blocks = dims.with(axis, Math.ceil(dims[axis] / block));
  const stored = (sizes) => sizes.with(-1, Math.ceil(sizes.at(-1) / perByte));
  n.set('quantize_axis', n.eitherEnd(axis, dims.length));
  n.weight('data', stored(dims), anywhere(n, 'data'));
  n.data('indices', n.shape(0, 2, { room: 20 }), { range: [-dims[gathered], dims[gathered] - 1] });
  n.weight('scales', blocks, SCALES);
  n.weight('zero_points', stored(blocks), anywhere(n, 'data'));
}

function matMulBnb4(n) {
  const [depth, columns] = [n.pick([16, 64, 5, 33, 100]), n.size()];
  const block = n.attribute('block_size', [16, 32, 64]);
  n.set('K', depth);
  n.set('N', columns);
  n.flag('quant_type');
  n.attribute('training_mode', [0]);
  n.data('A', [...n.shape(0, 2, { room: 40 }), n.flag('transB', 1) ? depth : columns], { kinds: FINITE });
  n.weight('B', [Math.ceil((depth * columns) / 2)], { range: [0, 255] });
  n.weight('absmax', [Math.ceil((depth * columns) / block)], { range: [0.1, 1] });
}

/** Connects an input, and the scales and zero points that follow it in the schema. The last are the result's. */
function requantized(n, dims) {
  const [x, ...parameters] = n.schema.inputs.map(({ name }) => name);
  n.data(x, dims, anywhere(n, x));
  // The peer's type inference fails without the zero points.
  if (n.chance(0.9)) n.need(...parameters);
  quantizer(n, ...parameters.slice(0, 2));
  quantizer(n, ...parameters.slice(2), { scales: /Sigmoid|Softmax/.test(n.op) ? { among: [1 / 256] } : SCALES });
}

export const RECIPES = {
  'com.microsoft.GatherBlockQuantized': blockGather,
  'com.microsoft.MatMulBnb4': matMulBnb4,
  ...forEach('QuantizeLinear com.microsoft.QuantizeLinear', quantize),
  ...forEach('DequantizeLinear com.microsoft.DequantizeLinear', dequantize),
  DynamicQuantizeLinear: (n) =>
    void n.data('x', n.shape(), n.pick([{ kinds: FINITE }, { kinds: FINITE }, { range: [-3, -1] }, { among: [0] }])),
  ...forEach(
    'MatMulInteger QLinearMatMul com.microsoft.DynamicQuantizeMatMul com.microsoft.MatMulIntegerToFloat',
    matMul,
  ),
  ...forEach('ConvInteger QLinearConv com.microsoft.QLinearConv', convolution),
  'com.microsoft.MatMulNBits': matMulNBits,
  'com.microsoft.QGemm'(n) {
    const { a, b, result } = gemmShapes(n);
    if (n.type('TA') === 'int8') n.bind('TB', 'int8');
    n.data('A', a, anywhere(n, 'A'));
    n.weight('B', b, anywhere(n, 'B'));
    quantizer(n, 'a_scale', 'a_zero_point');
    quantizer(n, 'b_scale', 'b_zero_point', { dims: n.pick([[], result.slice(1)]) });
    n.weight('C', n.narrowed(result), { range: [-9000, 9000] });
    const isQuantized = n.wants('y_scale');
    n[isQuantized ? 'need' : 'omit']('y_zero_point');
    n.bind('TYZ', n.type('TA'));
    quantizer(n, 'y_scale', 'y_zero_point', { scales: COARSE });
    n.returns([isQuantized ? n.type('TA') : 'float32']);
  },
  ...forEach('com.microsoft.QLinearAdd com.microsoft.QLinearMul', (n) => {
    const dims = n.shape();
    // The peer's type inference fails without them.
    if (n.chance(0.9)) n.need('A_zero_point', 'B_zero_point', 'C_zero_point');
    for (const name of ['A', 'B']) n.data(name, n.narrowed(dims), anywhere(n, name));
    for (const name of ['A', 'B', 'C']) quantizer(n, `${name}_scale`, `${name}_zero_point`);
  }),
  ...forEach('com.microsoft.QLinearLeakyRelu com.microsoft.QLinearSigmoid', (n) => {
    requantized(n, n.shape());
    n.attribute('alpha', [0.1, 2]);
  }),
  ...forEach('com.microsoft.QLinearSoftmax com.microsoft.QLinearReduceMean', (n) => {
    const dims = n.shape(2, 4, { filled: true });
    requantized(n, dims);
    n.axis(dims.length, -1);
    n.attribute('opset', [13, 11]);
    n.set('axes', n.axes(dims.length));
    n.flag('keepdims');
  }),
  'com.microsoft.QLinearGlobalAveragePool'(n) {
    requantized(n, n.shape(3, 5, { filled: true }));
    n.flag('channels_last');
  },
  'com.microsoft.QLinearAveragePool'(n) {
    requantized(n, imageShape([n.size(2), n.size(9), ...slidingWindow(n).sizes], n.flag('channels_last')));
    n.flag('ceil_mode');
    n.flag('count_include_pad');
  },
  'com.microsoft.QLinearConcat'(n) {
    const [dims, type] = [n.shape(1, 4, { room: 300 }), n.type('T8')];
    const axis = n.axis(dims.length, 0);
    quantizer(n, 'Y_scale', 'Y_zero_point');
    times(n.between(1, 3), () => {
      n.data('inputs', dims.with(axis, n.size(5)), { type, range: limitsOf(type) });
      n.weight('inputs', [], { type: 'float32', ...SCALES });
      n.weight('inputs', [], { type, range: limitsOf(type) });
    });
  },
  'com.microsoft.QLinearWhere'(n) {
    const dims = n.shape();
    n.data('condition', n.narrowed(dims));
    for (const name of ['X', 'Y']) n.data(name, n.narrowed(dims), anywhere(n, name));
    for (const name of ['x', 'y', 'z']) quantizer(n, `${name}_scale`, `${name}_zero_point`);
  },
  'com.microsoft.MatMulInteger16'(n) {
    const { a, b } = matMulShapes(n);
    n.data('A', a, { type: 'int16', range: [-3000, 3000] });
    n.weight('B', b, { type: 'int16', range: [-3000, 3000] });
    n.returns(['int32']);
  },
};
