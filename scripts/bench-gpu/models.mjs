// The benchmark's networks, in the form that their usual exporters give, with seeded weights.
import { Graph } from '../../tests/support/onnx.mjs';
import { seeded, tensor } from '../../tests/support/tensors.mjs';

/** @typedef {import('../../js/protocol.js').Tensor} Tensor */
/** @typedef {Record<string, Tensor>} Feeds */
/**
 * @typedef {object} Case
 * @property {string} name
 * @property {Feeds} [setUp] a run ahead of the others, which is not timed
 * @property {Feeds[]} runs in order. Each takes the caches that the one before it gave
 */
/**
 * @typedef {object} Model
 * @property {string} title
 * @property {Graph} graph its result is the output `y`
 * @property {Record<string, string>} caches for each input that is a cache, the output that feeds it
 * @property {Case[]} cases
 */
/** @typedef {'full' | 'small'} Size */

const MICROSOFT = { domain: 'com.microsoft' };
const HEAD_DEPTH = 64;

/** @param {number[]} values */
const ints = (...values) => tensor('int64', [values.length], values);
/** @param {number} value */
const scalar = (value) => tensor('float32', [], [value]);

/** Fills arrays in place: the tests' `tensor` goes through a list, which is too slow for 100 million weights. */
class Random {
  #next = seeded(1);

  /**
   * @param {number[]} dims
   * @param {number} reach on either side of `middle`
   * @returns {Tensor}
   */
  floats(dims, reach, middle = 0) {
    const data = new Float32Array(dims.reduce((product, dim) => product * dim));
    for (let at = 0; at < data.length; at++) data[at] = middle + (2 * this.#next() - 1) * reach;
    return { type: 'float32', dims, data };
  }

  /**
   * Pairs of 4-bit levels that lie evenly around the zero point of 8.
   * @param {number[]} dims
   * @returns {Tensor}
   */
  nibbles(dims) {
    const data = new Uint8Array(dims.reduce((product, dim) => product * dim));
    const level = () => 1 + Math.floor(15 * this.#next());
    for (let at = 0; at < data.length; at++) data[at] = level() | (level() << 4);
    return { type: 'uint8', dims, data };
  }

  /**
   * @param {number[]} dims
   * @param {number} vocabulary
   * @returns {Tensor}
   */
  tokens(dims, vocabulary) {
    return tensor('int64', dims, () => vocabulary * this.#next());
  }
}

/**
 * Weights within this keep the variance of what passes through them.
 * @param {number} depth
 */
const steady = (depth) => Math.sqrt(3 / depth);

const TRANSFORMERS = {
  full: { title: 'BERT-base', layers: 12, width: 768, vocabulary: 30522, shapes: [[1, 32], [8, 128]] },
  small: { title: 'a small BERT', layers: 2, width: 128, vocabulary: 1000, shapes: [[1, 8], [4, 128]] },
};

/**
 * @param {Size} size
 * @returns {Model}
 */
function transformer(size) {
  const { title, layers, width, vocabulary, shapes } = TRANSFORMERS[size];
  const [g, random] = [new Graph(), new Random()];
  /** @type {(x: string, from: number, to: number) => string} */
  const linear = (x, from, to) => g.op('Add', [g.op('MatMul', [x, random.floats([from, to], steady(from))]), random.floats([to], 0.1)]);
  /** @type {(x: string) => string} */
  const normalized = (x) => g.op('LayerNormalization', [x, random.floats([width], 0.1, 1), random.floats([width], 0.1)]);
  /** @type {(x: string, perm: number[]) => string} */
  const heads = (x, perm) => g.op('Transpose', [g.op('Reshape', [linear(x, width, width), ints(0, 0, -1, HEAD_DEPTH)])], { perm });
  /** @type {(x: string) => string} */
  const gelu = (x) => {
    const gate = g.op('Add', [g.op('Erf', [g.op('Div', [x, scalar(Math.SQRT2)])]), scalar(1)]);
    return g.op('Mul', [g.op('Mul', [x, gate]), scalar(0.5)]);
  };

  const ids = g.input('ids', 'int64', ['batch', 'length']);
  const mask = g.input('mask', 'float32', ['batch', 1, 1, 'length']);
  let x = normalized(g.op('Gather', [random.floats([vocabulary, width], 1), ids]));
  for (let layer = 0; layer < layers; layer++) {
    const products = g.op('MatMul', [heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1])]);
    const scores = g.op('Add', [g.op('Div', [products, scalar(Math.sqrt(HEAD_DEPTH))]), mask]);
    const mixed = g.op('MatMul', [g.op('Softmax', [scores]), heads(x, [0, 2, 1, 3])]);
    const merged = g.op('Reshape', [g.op('Transpose', [mixed], { perm: [0, 2, 1, 3] }), ints(0, 0, width)]);
    x = normalized(g.op('Add', [linear(merged, width, width), x]));
    x = normalized(g.op('Add', [linear(gelu(linear(x, width, 4 * width)), 4 * width, width), x]));
  }
  g.output(g.op('Identity', [x], { out: 'y' }), 'float32', ['batch', 'length', width]);

  const cases = shapes.map(([batch, length]) => {
    const lastIsPadding = tensor('float32', [batch, 1, 1, length], (/** @type {number} */ at) => ((at + 1) % length ? 0 : -1e4));
    return { name: `${batch} × ${length} tokens`, runs: [{ ids: random.tokens([batch, length], vocabulary), mask: lastIsPadding }] };
  });
  return { title, graph: g, caches: {}, cases };
}

const CONVOLUTIONAL = {
  full: { title: 'ResNet-50', stages: [3, 4, 6, 3], stem: 64, classes: 1000, side: 224, batches: [1, 8] },
  small: { title: 'a small ResNet', stages: [1, 1], stem: 16, classes: 10, side: 64, batches: [1] },
};

/**
 * @param {Size} size
 * @returns {Model}
 */
function convolutional(size) {
  const { title, stages, stem, classes, side, batches } = CONVOLUTIONAL[size];
  const [g, random] = [new Graph(), new Random()];
  /** @type {(x: string, from: number, to: number, kernel: number, stride?: number) => string} */
  const conv = (x, from, to, kernel, stride = 1) => {
    const filter = random.floats([to, from, kernel, kernel], steady(from * kernel ** 2));
    const window = { kernel_shape: [kernel, kernel], strides: [stride, stride], pads: Array(4).fill(kernel >> 1) };
    return g.op('Conv', [x, filter, random.floats([to], 0.1)], window);
  };
  /** @type {(x: string) => string} */
  const relu = (x) => g.op('Relu', [x]);

  let x = relu(conv(g.input('image', 'float32', ['batch', 3, side, side]), 3, stem, 7, 2));
  x = g.op('MaxPool', [x], { kernel_shape: [3, 3], strides: [2, 2], pads: [1, 1, 1, 1] });
  let channels = stem;
  for (const [stage, blocks] of stages.entries()) {
    const [narrow, wide] = [stem << stage, (4 * stem) << stage];
    for (let block = 0; block < blocks; block++) {
      const stride = stage > 0 && block === 0 ? 2 : 1;
      const shortcut = block === 0 ? conv(x, channels, wide, 1, stride) : x;
      const reduced = relu(conv(x, channels, narrow, 1));
      const filtered = relu(conv(reduced, narrow, narrow, 3, stride));
      x = relu(g.op('Add', [conv(filtered, narrow, wide, 1), shortcut]));
      channels = wide;
    }
  }
  const pooled = g.op('Flatten', [g.op('GlobalAveragePool', [x])]);
  const head = [random.floats([classes, channels], steady(channels)), random.floats([classes], 0.1)];
  g.output(g.op('Gemm', [pooled, ...head], { transB: 1, out: 'y' }), 'float32', ['batch', classes]);

  const cases = batches.map((batch) => ({ name: `${batch} × ${side}² pixels`, runs: [{ image: random.floats([batch, 3, side, side], 1) }] }));
  return { title, graph: g, caches: {}, cases };
}

const DECODERS = {
  full: {
    ...{ title: "SmolLM2-360M's layers, in 4 bits", layers: 32, heads: 15, keyHeads: 5, hidden: 2560, vocabulary: 32768 },
    ...{ prompt: 128, contexts: [32, 1024], steps: 8 },
  },
  small: {
    ...{ title: 'a small 4-bit decoder', layers: 2, heads: 4, keyHeads: 2, hidden: 512, vocabulary: 1024 },
    ...{ prompt: 16, contexts: [300], steps: 4 },
  },
};

const BLOCK = 32;
/** The root mean square of `Random.nibbles`, less their zero point. */
const LEVEL_SIZE = 4.3;

/**
 * @param {(angle: number) => number} wave
 * @param {number} positions
 * @returns {Tensor}
 */
function rotations(wave, positions) {
  const pairs = HEAD_DEPTH / 2;
  return tensor('float32', [positions, pairs], (/** @type {number} */ at) => wave(Math.floor(at / pairs) * 1e5 ** (-(at % pairs) / pairs)));
}

/**
 * As onnxruntime-genai builds one. It gives the logits of the last token.
 * @param {Size} size
 * @returns {Model}
 */
function decoder(size) {
  const { title, layers, heads, keyHeads, hidden, vocabulary, prompt, contexts, steps } = DECODERS[size];
  const [width, keyWidth] = [heads * HEAD_DEPTH, keyHeads * HEAD_DEPTH];
  const [g, random] = [new Graph(), new Random()];
  /** @type {(x: string, K: number, N: number) => string} */
  const linear = (x, K, N) => {
    const scale = 1 / (LEVEL_SIZE * Math.sqrt(K));
    const weights = [random.nibbles([N, K / BLOCK, BLOCK / 2]), random.floats([(N * K) / BLOCK], scale / 4, scale)];
    return g.op('MatMulNBits', [x, ...weights], { ...MICROSOFT, K, N, bits: 4, block_size: BLOCK });
  };
  /** @type {(x: string, skip: string) => {normalized: string, sum: string}} */
  const addAndNormalize = (x, skip) => {
    const [normalized, sum] = [`${x}_normalized`, `${x}_sum`];
    const attributes = { ...MICROSOFT, epsilon: 1e-5, out: [normalized, '', '', sum] };
    g.op('SkipSimplifiedLayerNormalization', [x, skip, random.floats([width], 0.1, 1)], attributes);
    return { normalized, sum };
  };

  const positions = Math.max(prompt, ...contexts) + steps + 1;
  const rotary = [Math.cos, Math.sin].map((wave) => g.op('Constant', [], { value: rotations(wave, positions) }));
  const lengths = [g.input('last', 'int32', [1]), g.input('total', 'int32', [])];
  let sum = g.op('Gather', [random.floats([vocabulary, width], 1), g.input('ids', 'int64', [1, 'length'])]);
  let normalized = g.op('SimplifiedLayerNormalization', [sum, random.floats([width], 0.1, 1)], { epsilon: 1e-5 });
  /** @type {Record<string, string>} */
  const caches = {};
  for (let layer = 0; layer < layers; layer++) {
    const names = [`keys${layer}`, `values${layer}`];
    const past = names.map((name) => g.input(`past_${name}`, 'float32', [1, keyHeads, 'past', HEAD_DEPTH]));
    const present = names.map((name) => g.output(`present_${name}`, 'float32', [1, keyHeads, 'present', HEAD_DEPTH]));
    for (const name of names) caches[`past_${name}`] = `present_${name}`;

    const projections = [width, keyWidth, keyWidth].map((to) => linear(normalized, width, to));
    const attributes = { ...MICROSOFT, num_heads: heads, kv_num_heads: keyHeads, do_rotary: 1, out: [`mixed${layer}`, ...present] };
    const [mixed] = g.op('GroupQueryAttention', [...projections, ...past, ...lengths, ...rotary], attributes);
    ({ normalized, sum } = addAndNormalize(linear(mixed, width, width), sum));
    const gate = linear(normalized, width, hidden);
    const gated = g.op('Mul', [g.op('Mul', [gate, g.op('Sigmoid', [gate])]), linear(normalized, width, hidden)]);
    ({ normalized, sum } = addAndNormalize(linear(gated, hidden, width), sum));
  }
  const lastToken = g.op('Slice', [normalized, ints(-1), ints(positions), ints(1)]);
  g.output(g.op('Identity', [linear(lastToken, width, vocabulary)], { out: 'y' }), 'float32', [1, 1, vocabulary]);

  /** @type {(past: number, length: number) => Feeds} */
  const step = (past, length) => ({
    ids: random.tokens([1, length], vocabulary),
    last: tensor('int32', [1], [past + length - 1]),
    total: tensor('int32', [], [past + length]),
  });
  /** @type {(length: number) => Feeds} */
  const filled = (length) => Object.fromEntries(Object.keys(caches).map((name) => [name, random.floats([1, keyHeads, length, HEAD_DEPTH], 1)]));
  const generations = contexts.map((context) => ({
    name: `a token after ${context}`,
    setUp: { ...step(context - 1, 1), ...filled(context - 1) },
    runs: Array.from({ length: steps }, (_, at) => step(context + at, 1)),
  }));
  const reading = { name: `a prompt of ${prompt}`, runs: [{ ...step(0, prompt), ...filled(0) }] };
  return { title, graph: g, caches, cases: [reading, ...generations] };
}

/** @type {Record<string, (size: Size) => Model>} */
export const MODELS = { transformer, convolutional, decoder };
