// The less common forms of attention.
import { Graph } from '../../support/onnx.mjs';
import { noise, tensor } from '../../support/tensors.mjs';
import { bytes, declare, feeder, ints, number, outputs, scalar } from '../builders.mjs';

const domain = 'com.microsoft';
const named = (prefix, count) => Array.from({ length: count }, (_, at) => `${prefix}${at}`);
const lengths = (...values) => tensor('int32', [values.length], values);

const multiHead = {
  'MultiHeadAttention with packed inputs'(g, { forReference }) {
    const bias = g.random([24]);
    const part = (packed, at) => g.op('Reshape', [g.op('Gather', [packed, scalar('int64', at)], { axis: 3 }), ints(0, 0, -1)]);
    const forms = forReference
      ? { self: [part('qkv', 0), part('qkv', 1), part('qkv', 2), bias], cross: ['q', part('kv', 0), part('kv', 1)] }
      : { self: ['qkv', '', '', bias], cross: ['q', 'kv'] };
    for (const [out, inputs] of Object.entries(forms)) outputs(g, g.op('MultiHeadAttention', inputs, { domain, num_heads: 2, out }));
    return declare(g, { qkv: noise([2, 3, 2, 3, 4]), q: noise([2, 3, 8]), kv: noise([2, 5, 2, 2, 4]) });
  },
  'MultiHeadAttention with a shared buffer, beams and its scores'(g) {
    const past = [g.random([4, 2, 6, 4]), g.random([4, 2, 6, 4])];
    const inputs = ['x', 'x', 'x', g.random([24]), '', '', ...past, 'past'];
    outputs(g, g.op('MultiHeadAttention', inputs, { domain, num_heads: 2, unidirectional: 1, out: named('own', 4) }));
    const beams = tensor('int32', [2, 2, 6], () => Math.floor(2 * g.next()));
    outputs(g, g.op('MultiHeadAttention', [...inputs, beams], { domain, num_heads: 2, out: named('beams', 4) }));
    return [...declare(g, { x: noise([4, 1, 8]), past: lengths(3) }), { x: noise([4, 2, 8]), past: lengths(0) }];
  },
};

const GROUPED = { domain, num_heads: 4, kv_num_heads: 2 };

/** Declares GroupQueryAttention's inputs. The runs are a padded prompt, and a step in which the sequences differ in length. */
function promptAndStep(g, cache = (length, seed) => noise([2, 2, length, 16], { seed })) {
  const run = (count, past, last) => ({
    ...{ q: noise([2, count, 64]), k: noise([2, count, 32], { seed: 2 }), v: noise([2, count, 32], { seed: 3 }) },
    ...{ pastKey: cache(past, 4), pastValue: cache(past, 5), last: lengths(...last), total: scalar('int32', past + count) },
  });
  return [...declare(g, run(4, 0, [3, 2])), run(1, 5, [5, 3])];
}
const GROUPED_INPUTS = ['q', 'k', 'v', 'pastKey', 'pastValue', 'last', 'total'];

const grouped = {
  'GroupQueryAttention with sinks, and in both directions'(g) {
    const sunk = [...GROUPED_INPUTS, '', '', '', '', g.random([4], 3)];
    const forms = [
      [GROUPED_INPUTS, { smooth_softmax: 1 }],
      [GROUPED_INPUTS, { causal: 0 }],
      [sunk, { local_window_size: 3 }],
      [sunk, { softcap: 0.5 }],
    ];
    for (const [at, [inputs, options]] of forms.entries()) {
      outputs(g, g.op('GroupQueryAttention', inputs, { ...GROUPED, ...options, out: named(`y${at}_`, 3) })[0]);
    }
    return promptAndStep(g);
  },
  'GroupQueryAttention with its scores'(g) {
    const sunk = [...GROUPED_INPUTS, '', '', '', '', g.random([4], 3)];
    for (const qk_output of [1, 2]) {
      outputs(g, g.op('GroupQueryAttention', sunk, { ...GROUPED, qk_output, local_window_size: 3, out: named(`y${qk_output}_`, 4) }));
    }
    // onnxruntime-web does not write the scores of padding.
    return promptAndStep(g).map((run) => ({ ...run, last: tensor('int32', [2], () => run.total.data[0] - 1) }));
  },
  "GroupQueryAttention on another layer's cache"(g) {
    const inputs = [...GROUPED_INPUTS, g.random([8, 8]), g.random([8, 8])];
    outputs(g, g.op('GroupQueryAttention', inputs, { ...GROUPED, do_rotary: 1, out: named('y', 3) }));
    const run = (count) => ({
      ...{ q: noise([1, count, 64]), k: noise([1, 0, 32]), v: noise([1, 0, 32]), last: lengths(4), total: scalar('int32', 5) },
      ...{ pastKey: noise([1, 2, 5, 16], { seed: 2 }), pastValue: noise([1, 2, 5, 16], { seed: 3 }) },
    });
    return [...declare(g, run(1)), run(2), run(5)];
  },
  'GroupQueryAttention that normalises its heads'(g, { forReference }) {
    const [queryWeight, keyWeight] = [g.random([16]), g.random([16])];
    const normalized = (x, weight) => {
      const heads = g.op('SimplifiedLayerNormalization', [g.op('Reshape', [x, ints(0, 0, -1, 16)]), weight], { epsilon: 0.01 });
      return g.op('Reshape', [heads, ints(0, 0, -1)]);
    };
    const inputs = forReference
      ? [normalized('q', queryWeight), normalized('k', keyWeight), ...GROUPED_INPUTS.slice(2)]
      : [...GROUPED_INPUTS, ...Array(7).fill(''), queryWeight, keyWeight];
    outputs(g, g.op('GroupQueryAttention', inputs, { ...GROUPED, qk_norm_epsilon: 0.01, out: named('y', 3) })[0]);
    return promptAndStep(g);
  },
  'GroupQueryAttention with a sliding cache'(g) {
    g.op('GroupQueryAttention', GROUPED_INPUTS, { ...GROUPED, local_window_size: 3, sliding_window_cache: 1, out: named('y', 3) });
    // Places past the window need not be in use, and then hold anything.
    outputs(g, ['y0', g.op('Slice', ['y1', ints(0), ints(3), ints(2)])]);
    const run = (count, total) => ({
      ...{ q: noise([1, count, 64]), k: noise([1, count, 32], { seed: 2 }), v: noise([1, count, 32], { seed: 3 }) },
      ...{ pastKey: noise([1, 2, 4, 16], { seed: 4 }), pastValue: noise([1, 2, 4, 16], { seed: 5 }) },
      ...{ last: lengths(total - 1), total: scalar('int32', total) },
    });
    return [...declare(g, run(7, 7)), run(1, 8), run(1, 9), run(3, 12)];
  },
};

for (const [bits, type, depth] of [[8, 'int8', 16], [4, 'uint8', 8]]) {
  grouped[`GroupQueryAttention with a cache of ${bits} bits`] = (g) => {
    const step = 2 ** (1 - bits);
    const quantType = bits === 8 ? 'PER_CHANNEL' : 'PER_TENSOR';
    const scale = (seed) => noise(bits === 8 ? [1, 2, 1, 16] : [1], { low: step / 2, high: step, seed });
    const quantized = { k_quant_type: quantType, v_quant_type: quantType, kv_cache_bit_width: bits };
    g.op('GroupQueryAttention', [...GROUPED_INPUTS, ...Array(5).fill(''), scale(1), scale(2)], { ...GROUPED, ...quantized, out: named('y', 3) });
    outputs(g, 'y0');
    outputs(g, g.op('Slice', ['y1', ints(0), ints(4), ints(2)]), type);
    return promptAndStep(g, (length, seed) => bytes(type, [2, 2, length, depth], seed));
  };
}

const others = {
  'heads of unknown rank'(g) {
    for (const name of ['q', 'kv']) g.input(name, 'float32');
    outputs(g, g.op('MultiHeadAttention', ['q', 'kv', 'kv', g.random([24])], { domain, num_heads: 2 }));
    const tables = [g.random([6, 2]), g.random([6, 2])];
    outputs(g, g.op('RotaryEmbedding', ['kv', g.input('positions', 'int64'), ...tables], { domain }));
    return [
      { q: noise([1, 3, 8]), kv: noise([1, 2, 8], { seed: 2 }), positions: ints(3) },
      { q: noise([2, 3, 8]), kv: noise([2, 2, 2, 4], { seed: 2 }), positions: tensor('int64', [2, 2], [4, 0, 1, 5]) },
    ];
  },
  'RotaryEmbedding with attributes that change nothing'(g) {
    const inputs = ['x', tensor('int64', [1, 3], [2, 0, 1]), g.random([4, 2]), g.random([4, 2])];
    outputs(g, g.op('RotaryEmbedding', inputs, { domain, scale: 0.5, is_packed_batching: 1 }));
    return declare(g, { x: noise([1, 3, 8]) });
  },
  MRotaryEmbedding(g) {
    const inputs = ['x', 'positions', g.random([9, 6]), g.random([9, 6])];
    outputs(g, g.op('MRotaryEmbedding', inputs, { domain, num_heads: 2, rotary_embedding_dim: 12, mrope_section: [1, 3, 2], scale: 0.5 }));
    const partial = { num_heads: 1, rotary_embedding_dim: 12, interleaved: 1 };
    outputs(g, g.op('MRotaryEmbedding', inputs, { domain, mrope_section: [3, 2, 1], mrope_layout: 1, ...partial }));
    return declare(g, { x: noise([2, 3, 24]), positions: noise([3, 2, 3], { type: 'int64', low: 0, high: 9 }) });
  },
  LinearAttention(g, { forReference }) {
    const { feed, runs } = feeder(g);
    const tokens = (width, seed) => feed(noise([2, 3, width], { seed }));
    const state = feed(noise([2, 2, 3, 5]));
    const forms = [
      ['linear', 2, 2, []],
      ['gated', 4, 2, [state, tokens(6, 4)]],
      ['delta', 1, 2, ['', '', tokens(1, 5)]],
      ['gated_delta', 2, 1, [state, tokens(2, 6), tokens(2, 7)]],
    ];
    if (!forReference) g.opset = 29;
    for (const [update_rule, q_num_heads, keyHeads, rest] of forms) {
      const inputs = [tokens(3 * q_num_heads, 1), tokens(3 * keyHeads, 2), tokens(10, 3), ...rest];
      const isStandard = !forReference && keyHeads === 2 && q_num_heads >= 2;
      const options = { ...(isStandard ? {} : { domain }), update_rule, q_num_heads, kv_num_heads: 2 };
      outputs(g, g.op('LinearAttention', inputs, { ...options, out: named(update_rule, 2) }));
    }
    return runs;
  },
  FlexAttention(g, { forReference }) {
    const bias = g.random([4, 1, 5]);
    const changeScores = (graph, scores) => graph.op('Add', [graph.op('Tanh', [scores]), graph.op('Mul', [bias, 'gain'])]);
    const changeShares = (graph, shares) => graph.op('Mul', [shares, shares]);
    if (forReference) {
      const repeated = (x) => g.op('Gather', [x, ints(0, 0, 1, 1)], { axis: 1 });
      const scores = g.op('Mul', [g.op('MatMul', ['q', g.op('Transpose', [repeated('k')], { perm: [0, 1, 3, 2] })]), number(0.5)]);
      g.op('MatMul', [g.op('Softmax', [scores]), repeated('v')], { out: 'plain' });
      g.op('MatMul', [changeShares(g, g.op('Softmax', [changeScores(g, scores)])), repeated('v')], { out: 'changed' });
    } else {
      const modifier = (prefix, change) => {
        const body = new Graph({ prefix });
        body.output(change(body, body.input(`${prefix}x`, 'float32')), 'float32');
        return body;
      };
      const modifiers = { score_mod: modifier('s', changeScores), prob_mod: modifier('p', changeShares) };
      g.op('FlexAttention', ['q', 'k', 'v'], { domain: 'ai.onnx.preview', out: 'plain' });
      g.op('FlexAttention', ['q', 'k', 'v'], { domain: 'ai.onnx.preview', ...modifiers, out: 'changed' });
    }
    outputs(g, ['plain', 'changed']);
    return declare(g, { q: noise([2, 4, 3, 4]), k: noise([2, 2, 5, 4], { seed: 2 }), v: noise([2, 2, 5, 6], { seed: 3 }), gain: number(2) });
  },
};

export const CASES = { ...multiHead, ...grouped, ...others };
