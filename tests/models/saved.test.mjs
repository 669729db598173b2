// What ONNX Runtime's own operators refuse, at load and in a run, on the general engine.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Graph } from '../support/onnx.mjs';
import { noise, tensor } from '../support/tensors.mjs';
import { bytes, feeder, outputs, scalar } from './builders.mjs';
import { runner, writeModels } from './harness.mjs';

const domain = 'com.microsoft';
const zeros = (...dims) => tensor('float32', dims, () => 0);
const lengths = (...values) => tensor('int32', [values.length], values);

/** A model of one node. Its inputs are fed, but for those that are `stored`. */
const node = (op, inputs, attributes = {}) => (g) => {
  const { feed, runs } = feeder(g);
  const names = inputs.map((input) => input && (input.stored ?? feed(input)));
  outputs(g, g.op(op, names, { domain, out: ['y', 'second', 'third'].slice(0, op.endsWith('Attention') ? 3 : 1), ...attributes })[0]);
  return runs;
};
const stored = (value) => ({ stored: value });

const conv = (attributes) => node('FusedConv', [zeros(1, 1, 2, 2), stored(zeros(1, 1, 1, 1))], attributes);
const linear = (inputs, attributes) => node('LinearAttention', inputs, { q_num_heads: 2, kv_num_heads: 2, update_rule: 'linear', ...attributes });
const tokens = zeros(1, 2, 4);
const cache = zeros(1, 1, 3, 8);
const step = (last, attributes, total = 4) =>
  node('GroupQueryAttention', [zeros(1, 1, 8), zeros(1, 1, 8), zeros(1, 1, 8), cache, cache, lengths(last), scalar('int32', total)], { num_heads: 1, kv_num_heads: 1, ...attributes });
const shared = (past, ...beams) => {
  const [token, buffer] = [zeros(2, 1, 8), zeros(2, 1, 3, 8)];
  return node('MultiHeadAttention', [token, token, token, '', '', '', buffer, buffer, lengths(past), ...beams], { num_heads: 1 });
};
const mixture = (router, attributes) => node('MoE', [zeros(2, 4), router, stored(zeros(3, 6, 4)), '', stored(zeros(3, 4, 6))], attributes);
const quantizedMixture = (scales, attributes) => {
  const layer = [stored(bytes('uint8', [2, 32, 16], 1)), stored(scales), ''];
  return node('QMoE', [zeros(1, 32), zeros(1, 2), ...layer, ...layer], attributes);
};
const toIntegers = new Graph({ prefix: 'body' });
toIntegers.output(toIntegers.op('Cast', [toIntegers.input('scores', 'float32')], { to: 7 }), 'int64');

const FAULTS = {
  "an operator for one processor's layout": [node('ReorderInput', [zeros(1, 8, 2, 2)], { domain: 'com.microsoft.nchwc' }), /level 'extended'/],
  'an unknown activation': [conv({ activation: 'Step' }), /the activation 'Step' is not supported/],
  'an activation with too few parameters': [conv({ activation: 'Clip', activation_params: [0.5] }), /needs a number for min and max/],
  'a dropout that trains': [node('BiasDropout', [zeros(2), zeros(2), '', '', stored(scalar('bool', 1))]), /training is not supported/],
  'groups that do not divide the channels': [node('GroupNorm', [zeros(1, 2, 3, 4), zeros(4), zeros(4)], { groups: 3, activation: 0 }), /cannot be reshaped/],
  'windows that are longer than their axis': [node('UnfoldTensor', [zeros(3)], { size: 4 }), /size is 4, but must lie between 1 and 3/],
  'a key without a value': [node('MultiHeadAttention', [tokens, tokens], { num_heads: 1 }), /needs a key and a value/],
  'a shared buffer that is full': [shared(3), /past_sequence_length is 3, but must lie between 0 and 2/],
  'a negative past': [shared(-1), /past_sequence_length is -1/],
  'a beam that is not there': [shared(1, tensor('int32', [1, 2, 3], () => 2)), /a beam in cache_indirection is 2/],
  'a sequence that is longer than all tokens': [step(4), /seqlens_k is 4, but must lie between 0 and 3/],
  'a past that is longer than its cache': [step(5, {}, 6), /seqlens_k counts 5 earlier tokens, but the cache holds 3/],
  'a sequence of no tokens': [step(-1), /seqlens_k is -1/],
  'a sliding cache that cannot hold its window': [step(3, { sliding_window_cache: 1, local_window_size: 4 }), /capacity of a sliding cache is 3/],
  'a quantised cache without its scale': [step(3, { k_quant_type: 'PER_TENSOR' }), /'k_scale' is missing/],
  'an update rule without its input': [linear([tokens, tokens, tokens], { update_rule: 'gated' }), /'decay' is missing/],
  'keys of another length': [linear([tokens, zeros(1, 3, 4), tokens]), /key has the shape \[1, 3, 4\]/],
  'a width that the heads do not divide': [linear([tokens, tokens, zeros(1, 2, 5)]), /value has a width of 5/],
  'a decay of the wrong width': [linear([tokens, tokens, tokens, '', zeros(1, 2, 3)], { update_rule: 'gated' }), /decay has a width of 3, not 2 or 4/],
  'a state of the wrong shape': [linear([tokens, tokens, tokens, zeros(1, 2, 2, 3)]), /past_state has the shape \[1, 2, 2, 3\], not \[1, 2, 2, 2\]/],
  'a modifier that changes the type': [
    node('FlexAttention', [cache, cache, cache], { domain: 'ai.onnx.preview', score_mod: toIntegers }),
    /score_mod must take one tensor and give one of the same type/,
  ],
  'more experts to a token than there are': [mixture(zeros(2, 3), { k: 4 }), /k is 4, but must lie between 1 and 3/],
  'a router with too many experts': [mixture(zeros(2, 5)), /chosen expert 4, but there are 3/],
  'a router with too few tokens': [mixture(zeros(1, 3)), /do not go with tokens/],
  'experts of 3 bits': [quantizedMixture(noise([2, 32]), { expert_weight_bits: 3 }), /2, 4 or 8 bits/],
  'scales for too few experts': [quantizedMixture(noise([1, 32])), /a part for each of 2 experts/],
};

const { folder, models } = writeModels(Object.entries(FAULTS).map(([name, [build]]) => [name, build]));
const run = await runner(folder, [], ['cpu'], ['--any']);

for (const { name, file, runs } of models) {
  test(`${name} is an error that says so`, () => assert.rejects(run('cpu', file, runs[0]), { message: FAULTS[name][1] }));
}
