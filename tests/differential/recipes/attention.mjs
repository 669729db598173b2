// Attention and embeddings of positions, in ONNX's forms and ONNX Runtime's.
import { DTYPE } from '../../support/onnx.mjs';
import { MODEST, SCALES, epsilon, forEach, rarely } from '../recipe-parts.mjs';
import { limitsOf, times } from '../values.mjs';

const UNIT = { range: [-1, 1] };
const KINDS = ['ordinary', 'ordinary', 'ties', 'wide'];

function sizes(n) {
  n.kinds = KINDS;
  n.attribute('scale', [0.5, 1, 0.05]);
  return { batch: n.size(3), heads: n.size(3), queries: n.size(17), width: n.size(33), past: n.pick([1, 0, 5, 31]) };
}

/** These inputs come together or not at all. */
function together(n, ...names) {
  const isWanted = names.some((name) => n.wants(name));
  if (isWanted) n.need(...names);
  return isWanted;
}

function standard(n) {
  const { batch, heads, queries, width, past } = sizes(n);
  const [queryHeads, keys, valueWidth] = [
    heads * n.pick([1, 2, 3]),
    n.pick([queries, n.size(33)]),
    n.pick([width, n.size(17)]),
  ];
  const isFlat = n.chance(0.5);
  const laidOut = (count, length, last) => (isFlat ? [batch, length, count * last] : [batch, count, length, last]);
  n.bind('T2', n.type('T1'));
  n.data('Q', laidOut(queryHeads, queries, width));
  n.data('K', laidOut(heads, keys, width));
  n.data('V', laidOut(heads, keys, valueWidth));
  n[isFlat ? 'need' : 'omit']('q_num_heads', 'kv_num_heads');
  n.set('q_num_heads', queryHeads);
  n.set('kv_num_heads', heads);

  const isCached = together(n, 'past_key', 'past_value');
  n.data('past_key', [batch, heads, past, width]);
  n.data('past_value', [batch, heads, past, valueWidth]);
  n[isCached ? 'need' : 'omit']('>present_key', '>present_value');
  if (!isCached) n.data('nonpad_kv_seqlen', [batch], { range: [1, keys] });
  const maskType = n.bind('U', n.pick([n.type('T1'), 'bool']));
  const stack = n.pick([[], [1, 1], [batch, 1], [batch, queryHeads], [queryHeads]]);
  const maskRows = n.chance(0.15) ? 1 : queries;
  // The peer takes no mask of one row, and the reference makes the causal mask as small as this one.
  if (n.wants('attn_mask') && maskRows < queries) n.omit('is_causal');
  n.data(
    'attn_mask',
    [...stack, maskRows, keys + (isCached ? past : 0)],
    maskType === 'bool' ? {} : n.pick([UNIT, { among: [0, 0, -Infinity] }]),
  );

  n.flag('is_causal');
  n.attribute('softcap', [0, 2]);
  n.attribute('qk_matmul_output_mode', [0, 1, 2, 3]);
  n.attribute('softmax_precision', [DTYPE.float32, DTYPE.float32, DTYPE.float64]);
  for (const name of ['left_window_size', 'right_window_size']) n.attribute(name, [-1, 0, 2]);
}

/** ONNX Runtime's masks: lengths, ends and starts, or flags for each key. */
function paddingMask(n, name, { batch, queries, total }) {
  n.pick([
    () => n.data(name, [batch, total], { among: [1, 1, 0] }),
    () => n.data(name, [batch], { range: [1, total] }),
    () => n.weight(name, [2 * batch], { values: (at) => (at < batch ? total : at % total) }),
    () => n.data(name, [batch, queries, total], { among: [1, 1, 0] }),
  ])();
  n.attribute('mask_filter_value', [-10000, -3]);
}

function attentionBias(n, { batch, heads, queries, total }) {
  n.data('attention_bias', [n.pick([1, batch]), n.pick([1, heads]), queries, total], UNIT);
}

/** Connects bytes with their scale and zero point, which have the shape `quantizerDims`. */
function quantizedInput(n, name, dims, quantizerDims = []) {
  const bytes = name.replace(/_quant$/, '');
  const range = limitsOf(n.typeOf(name));
  n.weight(name, dims, { range, constant: bytes !== name });
  n.weight(`${bytes}_scale`, quantizerDims, { range: SCALES.range.map((scale) => scale / 8) });
  n.weight(`${bytes}_zero_point`, quantizerDims, { range });
}

function packed(n) {
  const { batch, heads, queries, width, past } = sizes(n);
  const isCached = together(n, 'past');
  const valueWidth = !isCached && n.wants('qkv_hidden_sizes') ? n.size(9) : width;
  const [depth, widths] = [n.size(17), [width, width, valueWidth].map((each) => heads * each)];
  const columns = widths[0] + widths[1] + widths[2];
  const total = queries + (isCached ? past : 0);
  n.set('num_heads', heads);
  n.set('qkv_hidden_sizes', widths);
  n.flag('unidirectional');
  for (const name of ['do_rotary', 'past_present_share_buffer', 'rotary_embedding_dim']) n.attribute(name, [0]);
  n.need('bias');
  if (n.has('input_scale')) {
    quantizedInput(n, 'input', [batch, queries, depth]);
    quantizedInput(n, 'weight', [depth, columns], n.pick([[], [columns]]));
  } else {
    n.data('input', [batch, queries, depth]);
    n.weight('weights', [depth, columns], MODEST);
  }
  n.weight('bias', [columns], MODEST);
  paddingMask(n, 'mask_index', { batch, queries, total });
  n.data('past', [2, batch, heads, past, width]);
  if (!isCached) attentionBias(n, { batch, heads, queries, total });
  if (isCached) n.need('>present');
  if (valueWidth !== width) n.omit('>present');
}

function multiHead(n) {
  const { batch, heads, queries, width, past } = sizes(n);
  const isCached = together(n, 'past_key', 'past_value');
  const [keys, valueWidth] = isCached ? [queries, width] : [n.pick([queries, n.size(33)]), n.pick([width, n.size(9)])];
  const isSplit = !isCached && valueWidth === width && n.chance(0.2);
  const total = keys + (isCached ? past : 0);
  n.set('num_heads', heads);
  n.flag('unidirectional');
  n.need('key', 'value');
  n.data('query', [batch, queries, heads * width]);
  n.data('key', isSplit ? [batch, heads, keys, width] : [batch, keys, heads * width]);
  n.data('value', isSplit ? [batch, heads, keys, valueWidth] : [batch, keys, heads * valueWidth]);
  if (!isSplit) n.weight('bias', [heads * (2 * width + valueWidth)], MODEST);
  paddingMask(n, 'key_padding_mask', { batch, queries, total });
  attentionBias(n, { batch, heads, queries, total });
  for (const name of ['past_key', 'past_value']) n.data(name, [batch, heads, past, width]);
  n[isCached || (!isSplit && n.chance(0.3)) ? 'need' : 'omit']('>present_key', '>present_value');
  n.omit('>qk');
}

function groupQuery(n) {
  const drawn = sizes(n);
  const isRotary = n.flag('do_rotary');
  const [heads, width] = [drawn.heads, (isRotary ? 16 : 8) * n.size(2)];
  const queryHeads = heads * n.pick([1, 2, 3]);
  const past = together(n, 'past_key', 'past_value') ? drawn.past : 0;
  const queries = past && n.chance(0.5) ? 1 : drawn.queries;
  // The peer continues a cache by several tokens for one sequence only.
  const batch = past && queries > 1 ? 1 : drawn.batch;
  const total = past + queries;
  n.bind('T_CACHE', n.type('T'));
  n.set('num_heads', queryHeads);
  n.set('kv_num_heads', heads);

  const isPacked = !together(n, 'key', 'value');
  n.data('query', [batch, queries, (isPacked ? queryHeads + 2 * heads : queryHeads) * width]);
  for (const name of ['key', 'value']) n.data(name, [batch, queries, heads * width]);
  for (const name of ['past_key', 'past_value']) n.data(name, [batch, heads, past, width]);
  n.data('seqlens_k', [batch], { among: [total - 1] });
  n.setting('total_sequence_length', total);
  if (isRotary) {
    n.need('cos_cache', 'sin_cache');
    const half = n.pick([width / 2, 8]);
    for (const name of ['cos_cache', 'sin_cache']) n.weight(name, [total + 3, half], UNIT);
    n.weight('position_ids', [batch, queries], { values: (at) => past + 1 + (at % queries) });
    n.flag('rotary_interleaved');
  }
  attentionBias(n, { batch, heads: queryHeads, queries, total });
  n.weight('head_sink', [queryHeads], UNIT);
  n.attribute('smooth_softmax', [0, 0, 1]);
  n.attribute('softcap', [0, 2]);
  n.attribute('local_window_size', [-1, 1, 4]);
  n.attribute('qk_output', [0]);
  n.attribute('causal', n.wants('local_window_size') ? [1] : [1, 0]);
  together(n, 'q_norm_weight', 'k_norm_weight');
  if (n.chance(0.3)) for (const name of ['q_norm_weight', 'k_norm_weight']) n.weight(name, [width], UNIT);
  n.attribute('qk_norm_epsilon', [1e-6, 0.1]);
  rarely(n, {
    q_norm_epsilon: 0.01,
    k_norm_epsilon: 0.5,
    sliding_window_cache: 0,
    kv_cache_bit_width: 0,
    k_quant_type: 'NONE',
    v_quant_type: 'NONE',
  });
  n.need('>present_key', '>present_value');
  n.omit('>output_qk');
}

function linear(n) {
  const { batch, heads, queries, width } = sizes(n);
  const rule = n.attribute('update_rule', ['linear', 'gated', 'delta', 'gated_delta'], 'gated_delta');
  const repeats = n.attribute('v_num_heads', [0, 2 * heads], 0);
  const [queryHeads, valueHeads, valueWidth] = [repeats ? heads : heads * n.pick([1, 2]), repeats || heads, n.size(9)];
  const small = { range: [-0.3, 0.3] };
  n.bind('S', n.type('T'));
  n.set('q_num_heads', queryHeads);
  n.set('kv_num_heads', heads);
  n.attribute('chunk_size', [64, 4]);
  rarely(n, { state_window: 0 });
  n.data('query', [batch, queries, queryHeads * width], UNIT);
  n.data('key', [batch, queries, heads * width], small);
  n.data('value', [batch, queries, valueHeads * valueWidth], UNIT);
  n.data('past_state', [batch, valueHeads, width, valueWidth], UNIT);
  n[rule.includes('gated') ? 'need' : 'omit']('decay');
  n[rule.includes('delta') ? 'need' : 'omit']('beta');
  n.data('decay', [batch, queries, valueHeads * n.pick([1, width])], { range: [-1, 0] });
  n.data('beta', [batch, queries, n.pick([1, valueHeads])], { range: [0, 1] });
}

function flexible(n) {
  const { batch, heads, queries, width } = sizes(n);
  const [keys, type] = [n.size(17), n.type('T1', ['float32'])];
  n.data('Q', [batch, heads * n.pick([1, 2]), queries, width]);
  n.data('K', [batch, heads, keys, width]);
  n.data('V', [batch, heads, keys, n.size(9)]);
  n.attribute('softmax_precision', [DTYPE.float32]);
  for (const name of ['score_mod', 'prob_mod'])
    n.set(
      name,
      n.graph.body((body) => [body.op('Tanh', [body.parameter(type)])]),
    );
}

function rotary(n) {
  const [batch, heads, length, half] = [n.size(3), n.size(3), n.size(9), n.size(17)];
  const isFlat = n.chance(0.5);
  const turned = n.attribute('rotary_embedding_dim', [0, 2 * n.between(1, half)], 0);
  if (isFlat || turned) n.need('num_heads');
  n.set('num_heads', heads);
  n.flag('interleaved');
  n.attribute('scale', [1]);
  n.attribute('is_packed_batching', [0]);
  n.data(n.schema.inputs[0].name, isFlat ? [batch, length, 2 * heads * half] : [batch, heads, length, 2 * half]);
  const isOffset = !n.schema.isStandard && n.chance(0.3);
  const isIndexed = n.data('position_ids', isOffset ? [1] : [batch, length], { range: [0, isOffset ? 4 : length + 3] });
  for (const name of ['cos_cache', 'sin_cache'])
    n.weight(name, [...(isIndexed ? [length + 4] : [batch, length]), turned / 2 || half], UNIT);
}

/** Each pair of features turns by the position in time, height or width. */
function multimodalRotary(n) {
  const [batch, heads, length] = [n.size(3), n.size(3), n.size(9)];
  const sections = times(3, () => n.size(4));
  const half = sections[0] + sections[1] + sections[2];
  const width = 2 * half + (n.attribute('rotary_embedding_dim', [0, 2 * half]) ? n.pick([0, 4]) : 0);
  n.need('num_heads');
  n.set('num_heads', heads);
  n.set('mrope_section', sections);
  n.flag('mrope_layout');
  n.flag('interleaved');
  n.attribute('scale', [1, 0.5]);
  n.attribute('is_packed_batching', [0]);
  n.data('input', n.chance(0.5) ? [batch, length, heads * width] : [batch, heads, length, width]);
  n.data('position_ids', [3, batch, length], { range: [0, length + 3] });
  for (const name of ['cos_cache', 'sin_cache']) n.weight(name, [length + 4, half], UNIT);
}

function embedding(n) {
  const [batch, length, width, words] = [n.size(3), n.size(9), n.size(), n.size(17)];
  together(n, 'segment_ids', 'segment_embedding', 'segment_embedding_scale', 'segment_embedding_zero_point');
  n.data('input_ids', [batch, length], { range: [0, words - 1] });
  n.data('segment_ids', [batch, length], { range: [0, 1] });
  n.data('position_ids', [n.pick([batch, 1]), length], { range: [0, length] });
  n.weight('mask', [batch, length], { values: times(batch * length, (at) => at % length <= at / length) });
  const tables = {
    word_embedding: [words, width],
    position_embedding: [length + 1, width],
    segment_embedding: [2, width],
    gamma: [width],
    beta: [width],
  };
  for (const [name, dims] of Object.entries(tables)) {
    if (n.has(`${name}_scale`)) quantizedInput(n, n.has(name) ? name : `${name}_quant`, dims);
    else n.weight(name, dims, { ...UNIT, constant: true });
  }
  epsilon(n);
  n.need('>mask_index');
  n.attribute('mask_index_type', [1]);
}

export const RECIPES = {
  Attention: standard,
  RotaryEmbedding: rotary,
  ...forEach('com.microsoft.Attention com.microsoft.QAttention', packed),
  ...forEach('LinearAttention com.microsoft.LinearAttention', linear),
  'ai.onnx.preview.FlexAttention': flexible,
  'com.microsoft.MultiHeadAttention': multiHead,
  'com.microsoft.GroupQueryAttention': groupQuery,
  'com.microsoft.RotaryEmbedding': rotary,
  'com.microsoft.MRotaryEmbedding': multimodalRotary,
  ...forEach('com.microsoft.EmbedLayerNormalization com.microsoft.QEmbedLayerNormalization', embedding),
};
