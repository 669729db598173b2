// Graphs and inputs that reach each kernel which has a form for subgroups or `shader-f16`.
import { bytes, ints, number } from '../models/builders.mjs';
import { DTYPE, Graph } from '../support/onnx.mjs';
import { noise, tensor } from '../support/tensors.mjs';

/** Rows of any length, along both axes. */
function teams() {
  const g = new Graph();
  const x = g.input('x', 'float32', ['rows', 'columns']);
  g.output(g.op('Softmax', [x], { out: 'softmax' }), 'float32');
  g.output(g.op('ReduceSum', [x, ints(0)], { out: 'down' }), 'float32');
  g.output(g.op('ReduceSum', [x, ints(1)], { out: 'across' }), 'float32');
  g.output(g.op('ArgMax', [g.op('Round', [x])], { axis: 1, out: 'best' }), 'int64');
  return g;
}

/** Deeper than the threads of one lane reach in one turn, and no multiple of a block. */
const DEPTH = 1061;

function blocks() {
  const g = new Graph();
  const x = g.input('x', 'float32', ['rows', DEPTH]);
  const N = 21;
  for (const [bits, block_size] of [[4, 32], [2, 16], [8, 128]]) {
    const count = Math.ceil(DEPTH / block_size);
    const zeros = bytes('uint8', [N * Math.ceil((count * bits) / 8)], 1);
    const weights = [bytes('uint8', [N, count, (block_size * bits) / 8], bits), g.random([N * count]), zeros];
    const attributes = { domain: 'com.microsoft', K: DEPTH, N, bits, block_size, out: `y${bits}` };
    g.output(g.op('MatMulNBits', [x, ...weights], attributes), 'float32');
  }
  return g;
}

const HEADS = { count: 3, depth: 18, valueDepth: 70 };

function cached() {
  const g = new Graph();
  const query = g.input('query', 'float32', [2, HEADS.count, 'queries', HEADS.depth]);
  const key = g.input('key', 'float32', [2, HEADS.count, 'keys', HEADS.depth]);
  const value = g.input('value', 'float32', [2, HEADS.count, 'keys', HEADS.valueDepth]);
  const mask = g.input('mask', 'float32', [2, 1, 1, 'keys']);
  const products = g.op('MatMul', [query, g.op('Transpose', [key], { perm: [0, 1, 3, 2] })]);
  const scores = g.op('Add', [g.op('Mul', [products, number(3)]), mask]);
  g.output(g.op('MatMul', [g.op('Softmax', [scores]), value], { out: 'y' }), 'float32');
  return g;
}

/** The first sequence's first half is hidden, which in a long cache is a whole piece. */
const step = (keys) => ({
  query: noise([2, HEADS.count, 1, HEADS.depth]),
  key: noise([2, HEADS.count, keys, HEADS.depth], { seed: 2 }),
  value: noise([2, HEADS.count, keys, HEADS.valueDepth], { seed: 3 }),
  mask: tensor('float32', [2, 1, 1, keys], (at) => (at < keys / 2 ? -Infinity : 0)),
});

/** float16 weights of 1, the infinities, NaN and the least subnormal number. */
function extremeHalves() {
  const g = new Graph();
  const x = g.op('Cast', [g.input('x', 'float32', ['rows', 1])], { to: DTYPE.float16 });
  const weights = tensor('float16', [1, 5], [0x3c00, 0x7c00, 0xfc00, 0x7e00, 1]);
  g.output(g.op('Cast', [g.op('MatMul', [x, weights])], { to: DTYPE.float32, out: 'y' }), 'float32');
  return g;
}

/** For each graph, the inputs of its runs. */
export const FEATURE_RUNS = {
  teams: [[1, 1], [70, 5], [3, 37], [2, 300], [300, 3], [1, 2500]].map((dims, seed) => ({ x: noise(dims, { seed, low: -3, high: 3 }) })),
  blocks: [{ x: noise([1, DEPTH]) }],
  cached: [2, 131, 512, 700].map(step),
};

export const FEATURE_MODELS = { teams, blocks, cached, extremeHalves };

const HALF_WIDTH = 256;

/** Every finite float16 number is a weight, so rows of the identity give each back. */
export const HALVES = tensor('float16', [HALF_WIDTH, HALF_WIDTH], (bits) => ((bits & 0x7c00) === 0x7c00 ? 0 : bits));

export function everyHalf() {
  const g = new Graph();
  const x = g.op('Cast', [g.input('x', 'float32', ['rows', HALF_WIDTH])], { to: DTYPE.float16 });
  g.output(g.op('Cast', [g.op('MatMul', [x, HALVES])], { to: DTYPE.float32, out: 'y' }), 'float32');
  return g;
}

export const identityRows = (rows) => tensor('float32', [rows, HALF_WIDTH], (at) => Math.floor(at / HALF_WIDTH) % HALF_WIDTH === at % HALF_WIDTH);

export const ONES = { x: tensor('float32', [300, 1], () => 1) };
export const EXTREME_PRODUCTS = Array(300).fill([1, Infinity, -Infinity, NaN, 2 ** -24]).flat();
