// What several families of recipes share.
import { times } from './values.mjs';

/** One recipe for several operators. */
export const forEach = (names, recipe) =>
  Object.fromEntries(
    names
      .trim()
      .split(/\s+/)
      .map((name) => [name, recipe]),
  );

export const inDomain = (domain, recipes) =>
  Object.fromEntries(Object.entries(recipes).map(([name, recipe]) => [`${domain}.${name}`, recipe]));

/** A shape in ONNX's order, or with the channels moved to the end. */
export const imageShape = ([batch, channels, ...sizes], isChannelsLast) =>
  isChannelsLast ? [batch, ...sizes, channels] : [batch, channels, ...sizes];

/** Now and then sets attributes that the peer may be too old to know, or that only its GPU kernels read. */
export function rarely(n, attributes) {
  for (const [name, value] of Object.entries(attributes))
    if (n.choices.within(`rare ${name}`).chance(0.08)) n.set(name, value);
}

export const epsilon = (n) => n.attribute('epsilon', [1e-5, 1e-2, 1e-12, 0.5]);

/** Options for weights that keep sums of products near 1. */
export const MODEST = { range: [-0.7, 0.7] };
export const SCALES = { range: [0.01, 0.08] };

/**
 * Sets the attributes of a sliding window over one to three axes. Returns them as the node will use them, with the
 * `sizes` of an input that the window fits in.
 */
export function slidingWindow(
  n,
  { rank = n.pick([1, 2, 2, 2, 2, 3]), autoPads = ['NOTSET', 'NOTSET', 'VALID', 'SAME_UPPER', 'SAME_LOWER'] } = {},
) {
  const isSquare = n.chance(0.5);
  const each = (options) => (isSquare ? Array(rank).fill(n.pick(options)) : times(rank, () => n.pick(options)));
  const listed = (name, list, otherwise) => (n.set(name, list) ? list : list.map(() => otherwise));

  const kernel = each(rank === 3 ? [1, 2, 3] : [1, 2, 3, 3, 3, 4, 5]);
  n.set('kernel_shape', kernel);
  const strides = listed('strides', each([1, 1, 2, 2, 3]), 1);
  const dilations = listed('dilations', each([1, 1, 2, 3]), 1);
  const autoPad = n.attribute('auto_pad', autoPads, 'NOTSET');
  if (autoPad !== 'NOTSET') n.omit('pads');
  const pads = listed(
    'pads',
    [...kernel, ...kernel].map((length) => n.between(0, length - 1)),
    0,
  );

  const reach = kernel.map((length, axis) => (length - 1) * dilations[axis] + 1);
  const least = reach.map((length, axis) => Math.max(1, length - pads[axis] - pads[axis + rank]));
  const sizes = least.map((length) => length - 1 + n.size([130, 17, 5][rank - 1]));
  const positions = sizes.map(
    (length, axis) => Math.floor((length + pads[axis] + pads[axis + rank] - reach[axis]) / strides[axis]) + 1,
  );
  return { rank, kernel, strides, dilations, pads, autoPad, reach, sizes, positions };
}

/** Sets `group`, and returns it with the numbers of channels and filters. */
export function channelGroups(n) {
  const group = n.attribute('group', [1, 2, 3, 8, 17], 1);
  const perGroup = () => n.size(group > 3 ? 2 : 33 / group);
  return { group, channels: group * perGroup(), filters: group * perGroup() };
}

export const batchSize = (n) => (n.chance(0.03) ? 0 : n.pick([1, 1, 2, 3]));

/** The sizes of a product of matrices. Now and then one is 0. */
export function matrixSizes(n) {
  const sizes = [n.size(), n.size(n.pick([33, 260])), n.size(130)];
  const [rows, depth, columns] = n.chance(0.04) ? sizes.with(n.between(0, 2), 0) : sizes;
  return { rows, depth, columns };
}

/** The shapes of MatMul's operands: stacks that broadcast, or vectors. */
export function matMulShapes(n) {
  const { rows, depth, columns } = matrixSizes(n);
  const stack = n.shape(0, 3, { room: 6, filled: true });
  const a = n.chance(0.1) ? [depth] : [...n.narrowed(stack), rows, depth];
  const b = n.chance(0.1) ? [depth] : [...(n.chance(0.5) ? n.narrowed(stack) : []), depth, columns];
  return { a, b };
}

/** Sets Gemm's attributes, and returns the shapes of its operands and its result. */
export function gemmShapes(n) {
  const { rows, depth, columns } = matrixSizes(n);
  n.attribute('alpha', [1, 0.5, -2]);
  n.attribute('beta', [1, 0.5, -2, 0]);
  return {
    a: n.flag('transA') ? [depth, rows] : [rows, depth],
    b: n.flag('transB') ? [columns, depth] : [depth, columns],
    result: [rows, columns],
  };
}

export const POST_TRANSFORMS = ['NONE', 'NONE', 'LOGISTIC', 'SOFTMAX', 'SOFTMAX_ZERO', 'PROBIT'];

/** For an attribute. */
export function floats(n, count) {
  const next = n.choices.stream();
  return times(count, () => 2 * next() - 1);
}

/** Connects the rows of a classical model, and returns their width. */
export function features(n, options = { kinds: ['ordinary', 'ties'] }) {
  const width = n.size(9);
  n.data('X', n.chance(0.1) ? [width] : [n.size(), width], options);
  return width;
}

/** Sets a classifier's labels, and returns their number. Integers go in the attribute with this name. */
export function classLabels(n, integerName) {
  const isText = n.bind('T2', n.pick(['int64', 'string'])) === 'string';
  const name = isText ? 'classlabels_strings' : integerName;
  const labels = (
    isText
      ? ['no', 'yes', 'maybe', '']
      : n.pick([
          [0, 1, 2, 3],
          [7, -1, 3, 20],
        ])
  ).slice(0, n.pick([2, 2, 3, 4]));
  n.need(name);
  n.set(name, labels);
  return labels.length;
}
