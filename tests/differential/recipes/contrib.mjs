// ONNX Runtime's own operators, other than those of attention and quantisation.
import { MODEST, epsilon, forEach, inDomain, matrixSizes, rarely } from '../recipe-parts.mjs';
import { FINITE, times } from '../values.mjs';

const UNIT = { range: [-1, 1] };

/** The inputs in `rows` have one element for each feature, and all others the same shape. */
const featurewise =
  (rows, widthFactor = 1) =>
  (n) => {
    const [batch, length, width] = n.shape(3, 3, { filled: true });
    const row = [width * widthFactor];
    for (const { name } of n.schema.inputs)
      n.data(name, rows.includes(name) ? row : [batch, length, ...row], { kinds: FINITE });
    n.attribute('activation', ['silu', 'sigmoid']);
    epsilon(n);
  };

function groupNorm(n) {
  n.need('channels_last');
  const channels = n.attribute('groups', [1, 2, 3]) * n.size(5);
  const image = [n.size(2), n.size(5), n.size(9)];
  const dims = image.toSpliced(n.attribute('channels_last', n.has('skip') ? [1] : [1, 0]) ? 3 : 1, 0, channels);
  for (const name of ['X', 'skip']) n.data(name, dims, { kinds: FINITE });
  for (const name of ['gamma', 'beta', 'bias']) n.weight(name, [channels], UNIT);
  n.flag('activation');
  epsilon(n);
}

function experts(n) {
  const [count, tokens, width, inner] = [n.size(4), n.size(9), 16 * n.size(2), 16 * n.size(2)];
  n.need('activation_type', 'k');
  const isGated =
    n.attribute('activation_type', ['relu', 'gelu', 'silu', 'identity', 'swiglu', 'swiglu', 'swiglu']) === 'swiglu';
  if (isGated) n.need('swiglu_fusion');
  n.attribute('swiglu_fusion', isGated ? [1] : [0]);
  n.set('k', n.between(1, count));
  n.flag('normalize_routing_weights');
  n.attribute('use_sparse_mixer', [0]);
  n.attribute('activation_alpha', [1, 1.702]);
  n.attribute('activation_beta', [0, 1]);
  n.attribute('swiglu_limit', [7, 0.5]);
  const bits = n.attribute('expert_weight_bits', [4, 8], 4);
  const block = n.attribute('block_size', [16]);
  rarely(n, { swiglu_limit_after_activation: 0, weights_prepacked: -1, accuracy_level: 0, quant_type: 'int' });
  rarely(n, { fc1_expert_weight_bits: bits, fc2_expert_weight_bits: bits, fc3_expert_weight_bits: bits });
  n.data('input', [...n.pick([[], [1]]), tokens, width], UNIT);
  n.data('router_probs', [tokens, count], UNIT);
  for (const [layer, rows, depth] of [
    ['fc1', isGated ? 2 * inner : inner, width],
    ['fc2', width, inner],
  ]) {
    n.need(`${layer}_scales`);
    const isQuantized = n.weight(`${layer}_scales`, [count, rows, ...(block ? [depth / block] : [])], {
      type: n.type('T'),
      range: [2 ** -bits / 2, 2 ** -bits],
    });
    if (isQuantized)
      n.weight(`${layer}_experts_weights`, [count, rows, (depth * bits) / 8], { type: 'uint8', range: [0, 255] });
    else n.weight(`${layer}_experts_weights`, [count, rows, depth], MODEST);
    n.weight(`${layer}_experts_bias`, [count, rows], MODEST);
  }
}

const OPERATORS = {
  BiasAdd: featurewise(['bias']),
  BiasSplitGelu: featurewise(['bias'], 2),
  GatedRMSNorm: featurewise(['scale']),
  LinearAttentionGate(n) {
    n[n.wants('b') ? 'need' : 'omit']('>beta');
    featurewise(['dt_bias', 'decay_scale'])(n);
  },
  BiasDropout(n) {
    const dims = n.shape(1);
    for (const name of ['data', 'residual']) n.data(name, dims);
    n.weight('bias', dims.slice(-1));
    n.setting('ratio', 0.25);
    n.weight('training_mode', [], { values: [0], constant: true });
    n.attribute('seed', [1]);
  },
  BiasSoftmax(n) {
    const dims = n.shape(3, 3, { filled: true });
    n.need('axis');
    n.set('axis', 2);
    n.data('data', dims);
    n.data('bias', dims.with(n.flag('is_inner_broadcast'), 1));
  },
  GatedAdd(n) {
    const [dims, depth] = [n.shape(2, 3, { filled: true }), n.size(9)];
    for (const name of ['X', 'Y']) n.data(name, dims);
    if (n.chance(0.9)) n.omit('gate_weight');
    n.data('gate', dims.with(-1, n.weight('gate_weight', [depth, 1], MODEST) ? depth : 1), UNIT);
  },
  ScaledSiLU(n) {
    n.data('X', n.shape());
    n.weight('scale', [], UNIT);
    n.attribute('alpha', [1, 0.5]);
  },
  GemmFastGelu(n) {
    const { rows, depth, columns } = matrixSizes(n);
    n.data('X', [n.size(2), rows, depth], UNIT);
    n.weight('W', [depth, columns], MODEST);
    n.weight('bias', [columns], MODEST);
  },
  CDist(n) {
    const { rows, depth, columns } = matrixSizes(n);
    n.data('A', [rows, depth], UNIT);
    n.weight('B', [columns, depth], UNIT);
    n.need('metric');
    n.attribute('metric', ['sqeuclidean', 'euclidean']);
  },
  ExpandDims(n) {
    const dims = n.shape(0, 4);
    n.data('X', dims);
    n.setting('axis', n.eitherEnd(n.between(0, dims.length), dims.length + 1));
  },
  UnfoldTensor(n) {
    const dims = n.shape(1, 4, { filled: true, room: 300 });
    n.data('input', dims);
    n.set('size', n.between(1, dims[n.axis(dims.length, -1, { name: 'dim' })]));
    n.attribute('step', [1, 2, 5]);
  },
  Unique: (n) => void n.data('x', n.shape(1, 1), { kinds: ['ties', 'ordinary'] }),
  RelativePositionBias(n) {
    n.weight('bias_table', [n.pick([8, 32]), n.size(3)], UNIT);
    for (const name of ['query_length', 'key_length']) n.setting(name, 33);
    n.attribute('max_distance', [20, 128]);
    n.flag('is_bidirectional');
  },
  GatedRelativePositionBias(n) {
    const [batch, length, heads, width] = times(4, () => n.size(5));
    n.set('num_heads', heads);
    const shapes = {
      query_layer: [batch, length, heads * width],
      query_bias: [heads * width],
      rel_pos: [1, heads, length, length],
      weight: [width, 8],
      bias: [8],
      eco_a: [1, heads, 1, 1],
    };
    for (const [name, dims] of Object.entries(shapes)) n.data(name, dims, UNIT);
  },
  ...forEach('GroupNorm SkipGroupNorm', groupNorm),
  ...forEach('MoE QMoE', experts),
};

export const RECIPES = inDomain('com.microsoft', OPERATORS);
