// Products of matrices, convolutions and pools.
import {
  MODEST,
  batchSize,
  channelGroups,
  forEach,
  gemmShapes,
  imageShape,
  matMulShapes,
  matrixSizes,
  rarely,
  slidingWindow,
} from '../recipe-parts.mjs';
import { FINITE, product, times } from '../values.mjs';

const WEIGHTS = { kinds: [...FINITE, 'special'] };

function einsum(n) {
  const sizes = Object.fromEntries([...'ijkAb'].map((letter) => [letter, n.size(9)]));
  const stack = n.chance(0.25) ? n.shape(1, 2, { room: 6 }) : undefined;
  const terms = times(n.pick([1, 2, 2, 2, 3]), () => times(n.between(0, 3), () => n.pick(Object.keys(sizes))));
  const places = terms.map((letters) => n.pick([0, letters.length]));
  const written = terms.map((letters, at) => (stack ? letters.toSpliced(places[at], 0, '...') : letters).join(''));
  terms.forEach((letters, at) => {
    const own = stack?.map((size) => (n.chance(0.2) ? 1 : size)) ?? [];
    n.data('Inputs', letters.map((letter) => sizes[letter]).toSpliced(places[at], 0, ...own));
  });
  const kept = n.choices.shuffled([...new Set(terms.flat())]).filter(() => !n.chance(0.4));
  const result = n.chance(0.75) ? `->${stack ? '...' : ''}${kept.join('')}` : '';
  n.set('equation', written.join(n.pick([',', ', '])) + result);
}

/** The activations that have parameters, with the number of those. */
const PARAMETERS = { LeakyRelu: 1, HardSigmoid: 2, Clip: 2, Elu: 1, Selu: 2, ThresholdedRelu: 1, ScaledTanh: 2 };

function fusedActivation(n, others) {
  n.need('activation', 'activation_params', 'activation_alpha', 'activation_beta', 'activation_gamma');
  const name = n.attribute('activation', ['Relu', 'Tanh', 'Sigmoid', 'LeakyRelu', 'HardSigmoid', ...others]);
  const parameters = [0.25, 0.75].slice(0, PARAMETERS[name] ?? 0);
  if (parameters.length) n.set('activation_params', parameters);
  parameters.forEach((value, at) =>
    n.set(['activation_alpha', name === 'Selu' ? 'activation_gamma' : 'activation_beta'][at], value),
  );
}

function pool(n) {
  n.need('kernel_shape');
  const { sizes } = slidingWindow(n);
  const dims = [batchSize(n), n.size(17), ...sizes];
  n.data(n.schema.inputs[0].name, imageShape(dims, n.op.includes('Nhwc')));
  n.data('M', dims, { among: [1, 1, 1, 0] });
  for (const name of ['ceil_mode', 'count_include_pad', 'storage_order']) n.flag(name);
  n.attribute('p', [2, 1, 3]);
}

export const RECIPES = {
  MatMul(n) {
    const { a, b } = matMulShapes(n);
    n.data('A', a);
    n[n.pick(['weight', 'data'])]('B', b);
  },
  ...forEach('Gemm com.microsoft.FusedGemm', (n) => {
    const { a, b, result } = gemmShapes(n);
    n.data('A', a);
    n[n.pick(['weight', 'data'])]('B', b);
    n.weight('C', n.narrowed(result));
    fusedActivation(n, ['Softsign', 'Softplus', 'Elu', 'Selu', 'ThresholdedRelu', 'ScaledTanh']);
  }),
  ...forEach('com.microsoft.FusedMatMul com.microsoft.TransposeMatMul', (n) => {
    const { a, b } = gemmShapes(n);
    const stack = n.shape(0, 2, { room: 6, filled: true });
    if (!stack.length) n.omit('transBatchA', 'transBatchB');
    const stacked = ([first, second], name) => (n.flag(name) ? [first, ...stack, second] : [...stack, first, second]);
    n.data('A', stacked(a, 'transBatchA'));
    n[n.pick(['weight', 'data'])]('B', stacked(b, 'transBatchB'));
  }),
  GroupedMatMul(n) {
    const { rows, depth, columns } = matrixSizes(n);
    const groups = n.size(4);
    n.data('input', [rows, depth]);
    n.weight('weights', n.flag('transB') ? [groups, columns, depth] : [groups, depth, columns], WEIGHTS);
    n.data('group_indices', [rows, n.size(3)], { range: [0, groups - 1] });
    n.weight('bias', [groups, columns], WEIGHTS);
  },
  Einsum: einsum,
  ...forEach('Conv com.microsoft.FusedConv com.microsoft.NhwcConv com.microsoft.NhwcFusedConv', (n) => {
    const isChannelsLast = n.op.includes('Nhwc');
    const { kernel, sizes, positions, autoPad } = slidingWindow(n, isChannelsLast ? { rank: 2 } : {});
    const { group, channels, filters } = channelGroups(n);
    const batch = batchSize(n);
    n.data('X', imageShape([batch, channels, ...sizes], isChannelsLast));
    n.weight('W', imageShape([filters, channels / group, ...kernel], n.schema.name === 'NhwcConv'), WEIGHTS);
    n.weight('B', [filters], WEIGHTS);
    if (!autoPad.startsWith('SAME')) n.data('Z', imageShape([batch, filters, ...positions], isChannelsLast));
    fusedActivation(n, ['Clip']);
  }),
  ...forEach('Det com.microsoft.Inverse', (n) => {
    const order = n.size(9);
    // An expanded matrix is singular, and has no inverse.
    n[n.op === 'Det' ? 'data' : 'weight']('X', [...n.shape(0, 2, { room: 6 }), order, order], { range: [-2, 2] });
  }),
  ConvTranspose(n) {
    const { kernel, strides, reach, rank, autoPad } = slidingWindow(n);
    const { group, channels, filters } = channelGroups(n);
    const sizes = kernel.map((length) => length - 1 + n.size([33, 7, 2][rank - 1]));
    n.data('X', [batchSize(n), channels, ...sizes]);
    n.weight('W', [channels, filters / group, ...kernel], WEIGHTS);
    n.weight('B', [filters], WEIGHTS);
    n.set(
      'output_padding',
      strides.map((stride) => n.between(0, stride - 1)),
    );
    const full = sizes.map((size, axis) => (size - 1) * strides[axis] + reach[axis]);
    if (autoPad !== 'VALID' && n.chance(0.5))
      n.set(
        'output_shape',
        full.map((size, axis) => Math.max(1, size + n.pick([0, -1, -2, strides[axis] - 1]))),
      );
  },
  DeformConv(n) {
    const { kernel, sizes, positions, rank } = slidingWindow(n, { rank: n.pick([2, 2, 2, 2, 2, 1, 3]) });
    const [batch, group, offsetGroups] = [
      n.size(2),
      n.attribute('group', [1, 2], 1),
      n.attribute('offset_group', [1, 2], 1),
    ];
    const [channels, filters] = [group * offsetGroups * n.size(2), group * n.size(3)];
    n.kinds = FINITE;
    n.data('X', [batch, channels, ...sizes]);
    n.weight('W', [filters, channels / group, ...kernel], MODEST);
    n.data('offset', [batch, offsetGroups * product(kernel) * rank, ...positions]);
    n.weight('B', [filters], MODEST);
    n.data('mask', [batch, offsetGroups * product(kernel), ...positions], { range: [0, 1] });
  },
  ...forEach('CausalConvWithState com.microsoft.CausalConvWithState', (n) => {
    const [batch, channels, length] = n.shape(3, 3, { filled: true });
    const [kernel, dilation] = [n.size(4), n.attribute('dilation', [1, 2, 3], 1)];
    n.data('input', [batch, channels, length]);
    n.weight('weight', [channels, 1, kernel], WEIGHTS);
    n.weight('bias', [channels], WEIGHTS);
    n.data('past_state', [batch, channels, (kernel - 1) * dilation]);
    n.attribute('activation', ['none', 'silu', 'swish']);
    n.attribute('ndim', [1]);
    rarely(n, {
      channels_last: 0,
      state_window: 0,
      state_length: 0,
      state_channels_last: -1,
      state_update_capacity: 0,
      input_channels: 0,
      input_channel_offset: 0,
    });
    n.omit('>state_update');
  }),
  ...forEach('AveragePool LpPool MaxPool com.microsoft.NhwcMaxPool com.microsoft.MaxpoolWithMask', pool),
  ...forEach('GlobalAveragePool GlobalLpPool GlobalMaxPool', (n) => {
    n.data('X', n.shape(3, 5, { filled: true }).with(0, batchSize(n)));
    n.attribute('p', [2, 1, 3]);
  }),
};
