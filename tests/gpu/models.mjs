// Graphs that between them reach every GPU kernel. Their sizes fit no tile and no vector.
import { chain, spinner } from '../support/fixtures.mjs';
import { DTYPE, float, Graph } from '../support/onnx.mjs';
import { tensor } from '../support/tensors.mjs';
import { FEATURE_MODELS } from './features.mjs';

const ints = (...values) => tensor('int64', [values.length], values);
const scalar = (value, type = 'float32') => tensor(type, [], [value]);
const bytes = (g, type, dims) => tensor(type, dims, () => Math.floor(g.next() * 256));

/** `build(g, give)` adds nodes; `give(name, value, rank, type)` makes an output with free dimensions. */
const graph = (build, opset = 20) => () => {
  const g = new Graph({ opset });
  const give = (name, value, rank, type = 'float32') =>
    g.output(g.op('Identity', [value], { out: name }), type, Array.from({ length: rank }, (_, axis) => `${name}${axis}`));
  build(g, give);
  return g;
};

const whenTrue = (test) => (a, b) => Number(test(a, b));
const roundToEven = (x) => (Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x));

/** Each operator's definition, in double precision. */
export const FUNCTIONS = {
  Acos: Math.acos, Acosh: Math.acosh, Asin: Math.asin, Asinh: Math.asinh, Atan: Math.atan, Atanh: Math.atanh,
  Ceil: Math.ceil, Cos: Math.cos, Cosh: Math.cosh, Exp: Math.exp, Floor: Math.floor, Log: Math.log, Round: roundToEven,
  Sign: Math.sign, Sin: Math.sin, Sinh: Math.sinh, Sqrt: Math.sqrt, Tan: Math.tan, Tanh: Math.tanh,
  IsNaN: whenTrue(Number.isNaN),
  Relu: (x) => Math.max(x, 0),
  Sigmoid: (x) => 1 / (1 + Math.exp(-x)),
  Softplus: (x) => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x))),
};

export const PAIR_FUNCTIONS = {
  Div: (a, b) => a / b,
  Equal: whenTrue((a, b) => a === b),
  Less: whenTrue((a, b) => a < b),
  Max: Math.max,
  Min: Math.min,
  Mod: (a, b) => a % b,
  // JavaScript alone makes these NaN.
  Pow: (a, b) => (a === 1 || (a === -1 && Math.abs(b) === Infinity) ? 1 : a ** b),
};

const functions = graph((g, give) => {
  const [a, b] = ['a', 'b'].map((name) => g.input(name, 'float32', ['n']));
  for (const [table, inputs] of [[FUNCTIONS, [a]], [PAIR_FUNCTIONS, [a, b]]]) {
    for (const op of Object.keys(table)) {
      give(op, g.op(op, inputs, op === 'Mod' ? { fmod: 1 } : {}), 1, ['IsNaN', 'Equal', 'Less'].includes(op) ? 'bool' : 'float32');
    }
  }
});

const rows = graph((g, give) => {
  const x = g.input('x', 'float32', ['batch', 'rows', 37]);
  const turned = g.op('Transpose', [x], { perm: [0, 2, 1] });
  give('softmax', g.op('Softmax', [turned]), 3);
  give('normalized', g.op('LayerNormalization', [x, g.random([37]), g.random([37])]), 3);
  give('mean', g.op('ReduceMean', [x, ints(1)]), 3);
  give('largest', g.op('ReduceMax', [x]), 3);
  give('best', g.op('ArgMax', [x], { axis: 1 }), 3, 'int64');
  give('erf', g.op('Erf', [g.op('Mul', [x, scalar(4)])]), 3);
  const backwards = g.op('Slice', [x, ints(-1), ints(-99), ints(2), ints(-3)]);
  give('joined', g.op('Concat', [backwards, g.op('Gather', [x, ints(36, 0, 5)], { axis: 2 })], { axis: 2 }), 3);
  give('padded', g.op('Pad', [turned, ints(0, 1, 2, 0, 3, 0), scalar(7)]), 3);
});

const products = graph((g, give) => {
  const x = g.input('x', 'float32', ['batch', 'rows', 37]);
  const linear = g.op('Add', [g.op('MatMul', [x, g.random([37, 70])]), g.random([70])]);
  give('linear', g.op('Gelu', [linear]), 3);
  give('square', g.op('MatMul', [x, g.op('Transpose', [x], { perm: [0, 2, 1] })]), 3);
  const attributes = { domain: 'com.microsoft', K: 37, N: 70, bits: 4, block_size: 16 };
  give('blocks', g.op('MatMulNBits', [x, bytes(g, 'uint8', [70, 3, 8]), g.random([70 * 3])], attributes), 3);
});

function dequantized(g, op, x, weights, attributes) {
  const [levels, scale, zero] = g.op('DynamicQuantizeLinear', [x], { out: ['levels', 'scale', 'zero'].map((name) => name + g.next()) });
  const sums = g.op(op, [levels, weights, zero, scalar(weights.type === 'int8' ? -3 : 200, weights.type)], attributes);
  return g.op('Mul', [g.op('Cast', [sums], { to: DTYPE.float32 }), g.op('Mul', [scale, scalar(0.5)])]);
}

const quantized = graph((g, give) => {
  const x = g.input('x', 'float32', [1, 6, 'height', 37]);
  give('linear', dequantized(g, 'MatMulInteger', x, bytes(g, 'uint8', [37, 70])), 4);
  give('dense', dequantized(g, 'ConvInteger', x, bytes(g, 'uint8', [10, 6, 3, 2]), { pads: [1, 1, 1, 0] }), 4);
  give('depthwise', dequantized(g, 'ConvInteger', x, bytes(g, 'uint8', [6, 1, 3, 3]), { pads: [1, 1, 1, 1], group: 6 }), 4);
});

const images = graph((g, give) => {
  const x = g.input('x', 'float32', ['batch', 3, 'height', 'width']);
  const dense = g.op('PRelu', [g.op('Conv', [x, g.random([10, 3, 3, 3]), g.random([10])], { pads: [1, 1, 1, 1] }), g.random([10, 1, 1])]);
  give('dense', dense, 4);
  give('grouped', g.op('Conv', [dense, g.random([14, 5, 2, 3])], { group: 2, strides: [2, 1], dilations: [1, 2], pads: [0, 2, 1, 3] }), 4);
  give('depthwise', g.op('Add', [g.op('Conv', [dense, g.random([10, 1, 3, 3])], { group: 10, pads: [1, 1, 1, 1] }), dense]), 4);
  const transposed = { strides: [2, 3], pads: [1, 0, 0, 1], output_padding: [1, 0] };
  give('transposed', g.op('ConvTranspose', [dense, g.random([10, 3, 3, 2]), g.random([3])], transposed), 4);
  const window = { kernel_shape: [3, 2], strides: [2, 2], pads: [1, 1, 1, 0] };
  give('largest', g.op('MaxPool', [dense], window), 4);
  give('average', g.op('AveragePool', [x], window), 4);
  give('resized', g.op('Resize', [dense, '', tensor('float32', [4], [1, 1, 1.5, 2])], { mode: 'linear' }), 4);
});

export const ENCODER = { layers: 2, width: 72, heads: 2 };

/** A transformer as PyTorch exports one. */
const encoder = graph((g, give) => {
  const { layers, width, heads } = ENCODER;
  const linear = (x, from, to) => g.op('Add', [g.op('MatMul', [x, g.random([from, to], from ** -0.5)]), g.random([to])]);
  const normalized = (x, y) => g.op('LayerNormalization', [g.op('Add', [x, y]), g.random([width]), g.random([width])]);
  const mask = g.input('mask', 'float32', ['batch', 1, 1, 'length']);
  let x = g.input('x', 'float32', ['batch', 'length', width]);
  for (let layer = 0; layer < layers; layer++) {
    const split = (perm) => g.op('Transpose', [g.op('Reshape', [linear(x, width, width), ints(0, 0, heads, width / heads)])], { perm });
    const [query, key, value] = [split([0, 2, 1, 3]), split([0, 2, 3, 1]), split([0, 2, 1, 3])];
    const scores = g.op('Add', [g.op('Div', [g.op('MatMul', [query, key]), scalar(6)]), mask]);
    const mixed = g.op('Transpose', [g.op('MatMul', [g.op('Softmax', [scores]), value])], { perm: [0, 2, 1, 3] });
    x = normalized(linear(g.op('Reshape', [mixed, ints(0, 0, width)]), width, width), x);
    x = normalized(linear(g.op('Gelu', [linear(x, width, width)]), width, width), x);
  }
  give('y', x, 3);
});

export const WIDE = 512;

/** Its weights, all multiples of 2^-10 in ±[1/16, 1/8), are the same numbers as either type. */
const wide = (type) => graph((g, give) => {
  const bits = tensor('float16', [WIDE, WIDE], () => (g.next() < 0.5 ? 0x2c00 : 0xac00) + 16 * Math.floor(g.next() * 64));
  const value = (index) => (bits.data[index] >> 15 ? -1 : 1) * (1 + (bits.data[index] & 1023) / 1024) / 16;
  const x = g.op('Cast', [g.input('x', 'float32', ['rows', WIDE])], { to: DTYPE[type] });
  give('y', g.op('Cast', [g.op('MatMul', [x, type === 'float16' ? bits : tensor(type, bits.dims, value)])], { to: DTYPE.float32 }), 2);
});

/** Needs a tensor of n² elements. */
const outer = graph((g, give) => {
  const column = g.input('x', 'float32', ['n', 1]);
  give('y', g.op('ReduceMax', [g.op('LeakyRelu', [g.op('Sub', [column, g.op('Transpose', [column])])], { alpha: float(2) }), ints(1)]), 2);
});

/** Two LSTMs, each between other kernels. */
const recurrent = graph((g, give) => {
  let x = g.input('x', 'float32', ['steps', 2, 12]);
  for (let round = 0; round < 2; round++) {
    const before = g.op('Tanh', [g.op('MatMul', [x, g.random([12, 12])])]);
    const states = g.op('LSTM', [before, g.random([1, 48, 12]), g.random([1, 48, 12]), g.random([1, 96])], { hidden_size: 12 });
    x = g.op('Add', [g.op('Squeeze', [states, ints(1)]), before]);
  }
  give('y', x, 3);
});

export const MODELS = { ...FEATURE_MODELS, functions, rows, products, quantized, images, encoder, single: wide('float32'), half: wide('float16'), outer, recurrent, chain, spinner };
