// Tiny seeded decoders, one for each way that a graph keeps a cache. Each takes `x` and gives `y`, both
// `[batch, tokens, WIDTH]`. The output `new_A` is the next run's input `old_A`.
import { DTYPE, Graph } from '../support/onnx.mjs';
import { tensor } from '../support/tensors.mjs';
import { DEPTH, HEADS, WIDTH } from './conversations.mjs';

const MICROSOFT = { domain: 'com.microsoft' };
const MAX_TOKENS = 2048;
const ints = (...values) => tensor('int64', [values.length], values);

function start(options) {
  const g = new Graph(options);
  g.input('x', 'float32', ['batch', 'tokens', WIDTH]);
  g.output('y', 'float32', ['batch', 'tokens', WIDTH]);
  return g;
}

/** Declares caches. Returns the names of their inputs, and of their outputs. */
function caches(g, names, { type = 'float32', shape = ['batch', HEADS, 'length', DEPTH] } = {}) {
  return [names.map((name) => g.input(`old_${name}`, type, shape)), names.map((name) => g.output(`new_${name}`, type))];
}

const project = (g, x = 'x', width = WIDTH) => g.op('MatMul', [x, g.random([WIDTH, width], 0.3)]);
const heads = (g, x) => g.op('Transpose', [g.op('Reshape', [project(g, x), ints(0, 0, HEADS, DEPTH)])], { perm: [0, 2, 1, 3] });

function attend(g, query, key, value, out) {
  const shares = g.op('Softmax', [g.op('MatMul', [query, g.op('Transpose', [key], { perm: [0, 1, 3, 2] })])]);
  const mixed = g.op('Transpose', [g.op('MatMul', [shares, value])], { perm: [0, 2, 1, 3] });
  return g.op('Reshape', [mixed, ints(0, 0, WIDTH)], out && { out });
}

function groupQuery(settings) {
  const g = start();
  const [past, present] = caches(g, ['k', 'v'], { shape: ['batch', 1, 'length', DEPTH] });
  const lengths = [g.input('last', 'int32', ['batch']), g.input('total', 'int32', [])];
  const table = (wave) => tensor('float32', [MAX_TOKENS, DEPTH / 2], (at) => wave(Math.floor(at / (DEPTH / 2)) / (1 + (at % (DEPTH / 2)))));
  const inputs = [project(g, 'x', WIDTH + 2 * DEPTH), '', '', ...past, ...lengths, table(Math.cos), table(Math.sin)];
  g.op('GroupQueryAttention', inputs, { ...MICROSOFT, ...settings, num_heads: HEADS, kv_num_heads: 1, do_rotary: 1, out: ['y', ...present] });
  return g;
}

function multiHead() {
  const g = start();
  const [past, present] = caches(g, ['k', 'v']);
  const inputs = [project(g), project(g), project(g), '', '', '', ...past];
  g.op('MultiHeadAttention', inputs, { ...MICROSOFT, num_heads: HEADS, unidirectional: 1, out: ['y', ...present] });
  return g;
}

function stacked() {
  const g = start();
  const [past, present] = caches(g, ['both'], { shape: [2, 'batch', HEADS, 'length', DEPTH] });
  const inputs = ['x', g.random([WIDTH, 3 * WIDTH], 0.3), g.random([3 * WIDTH]), '', ...past];
  g.op('Attention', inputs, { ...MICROSOFT, num_heads: HEADS, unidirectional: 1, out: ['y', ...present] });
  return g;
}

function standard() {
  const g = start({ opset: 23 });
  const [past, present] = caches(g, ['k', 'v']);
  const inputs = [project(g), project(g), project(g), '', ...past];
  g.op('Attention', inputs, { q_num_heads: HEADS, kv_num_heads: HEADS, is_causal: 1, out: ['y', ...present] });
  return g;
}

function joined(type) {
  const g = start();
  const [past, present] = caches(g, ['k', 'v'], { type });
  const cast = (x, to) => g.op('Cast', [x], { to: DTYPE[to] });
  const [key, value] = past.map((old, at) => g.op('Concat', [old, cast(heads(g), type)], { axis: -2, out: present[at] }));
  attend(g, heads(g), cast(key, 'float32'), cast(value, 'float32'), 'y');
  return g;
}

/**
 * As Optimum merges them: the first run projects `heard` into an encoder's caches. Later runs hand those through, or give
 * empty ones in their place.
 */
function merged({ handsThrough }) {
  const g = start();
  const [past, present] = caches(g, ['k', 'v', 'encoder_k', 'encoder_v']);
  g.input('heard', 'float32', ['batch', 'frames', WIDTH]);
  const branch = (prefix, hasPast) => {
    const b = new Graph({ prefix });
    const [query, ...own] = [heads(b), heads(b), heads(b)];
    const [key, value] = own.map((rows, at) => (hasPast ? b.op('Concat', [past[at], rows], { axis: 2 }) : rows));
    const encoder = past.slice(2).map((old) => (hasPast ? old : heads(b, 'heard')));
    const given = (cache) => b.op('Identity', [handsThrough || !hasPast ? cache : tensor('float32', [0, HEADS, 1, DEPTH], [])]);
    const y = b.op('Add', [attend(b, query, key, value), attend(b, query, ...encoder)]);
    for (const name of [y, key, value, ...encoder.map(given)]) b.output(name, 'float32');
    return b;
  };
  const branches = { then_branch: branch('later_', true), else_branch: branch('first_', false) };
  g.op('If', [g.input('has_past', 'bool', [1])], { ...branches, out: ['y', ...present] });
  return g;
}

export const DECODERS = {
  'group-query': groupQuery(),
  windowed: groupQuery({ local_window_size: 5 }),
  'multi-head': multiHead(),
  stacked: stacked(),
  standard: standard(),
  joined: joined('float32'),
  'joined-half': joined('float16'),
  merged: merged({ handsThrough: true }),
  'merged-once': merged({ handsThrough: false }),
};
