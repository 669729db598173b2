// Operators that read, write or find elements by index.
import { forEach } from '../recipe-parts.mjs';
import { FINITE, product, times } from '../values.mjs';

const FILLED = { filled: true, room: 1500 };

/** Options for indices into an axis of this length. */
const into = (n, length) => ({ range: [n.opset >= 11 && n.chance(0.5) ? -length : 0, length - 1] });

/** The position along each axis of the element with this number. */
const unravel = (number, dims) => dims.map((size, axis) => Math.floor(number / product(dims.slice(axis + 1))) % size);

function reduction(n) {
  if (n.type('T') === 'string') n.omit('reduction');
  const modes = ['none', 'add', 'mul', ...(n.opset >= 18 ? ['max', 'min'] : []), ...(n.opset >= 29 ? ['mean'] : [])];
  return n.attribute('reduction', modes, 'none');
}

function scatterElements(n) {
  const dims = n.shape(1, 4, FILLED);
  const axis = n.axis(dims.length, 0);
  const places = dims.map((size) => (n.chance(0.5) ? n.between(1, size) : size));
  // Without a reduction, two updates of one element have no defined order.
  const distinct = (number) => {
    const position = unravel(number, places);
    const line = position.with(axis, 0).reduce((sum, each) => sum + each);
    return ((position[axis] + line) % dims[axis]) - (n.opset >= 11 && line % 2 ? dims[axis] : 0);
  };
  n.data('data', dims);
  n.weight('indices', places, reduction(n) === 'none' ? { values: distinct } : into(n, dims[axis]));
  n.data('updates', places);
}

export const RECIPES = {
  Gather(n) {
    const dims = n.shape(1, 4, FILLED);
    n.data('data', dims);
    n[n.pick(['weight', 'data'])]('indices', n.shape(0, 3, { room: 20 }), into(n, dims[n.axis(dims.length, 0)]));
  },
  GatherElements(n) {
    const dims = n.shape(1, 4, FILLED);
    const axis = n.axis(dims.length, 0);
    n.data('data', dims);
    n.data(
      'indices',
      dims.map((size, at) => (at === axis ? n.size(9) : n.between(1, size))),
      into(n, dims[axis]),
    );
  },
  ...forEach('GatherND com.microsoft.GatherND', (n) => {
    const dims = n.shape(1, 5, FILLED);
    const shared = n.attribute(
      'batch_dims',
      times(dims.length, (count) => count),
      0,
    );
    const indexed = dims.slice(shared, n.between(shared + 1, dims.length));
    const next = n.choices.stream();
    const index = (number) => Math.floor((2 * next() - 1) * indexed[number % indexed.length]);
    n.data('data', dims);
    n.weight('indices', [...dims.slice(0, shared), ...n.shape(0, 2, { room: 12 }), indexed.length], { values: index });
  }),
  ...forEach('Scatter ScatterElements', scatterElements),
  ScatterND(n) {
    const dims = n.shape(1, 4, FILLED);
    const indexed = dims.slice(0, n.between(1, dims.length));
    const mayRepeat = reduction(n) !== 'none';
    const places = n.shape(0, 2, { room: mayRepeat ? 20 : product(indexed) });
    const first = n.between(0, product(indexed) - 1);
    const tuples = times(product(places), (at) =>
      unravel((first + (mayRepeat ? at * at : at)) % product(indexed), indexed),
    );
    const fromEnd = n.chance(0.3);
    n.data('data', dims);
    n.weight('indices', [...places, indexed.length], {
      values: tuples.flatMap((tuple) => tuple.map((index, axis) => (fromEnd ? index - indexed[axis] : index))),
    });
    n.data('updates', [...places, ...dims.slice(indexed.length)]);
  },
  TensorScatter(n) {
    const dims = n.shape(3, 4, FILLED);
    const axis = n.between(1, dims.length - 1);
    const used = n.set('axis', n.eitherEnd(axis, dims.length)) ? axis : dims.length - 2;
    const length = n.between(1, dims[used]);
    const wraps = n.attribute('mode', ['linear', 'circular']) === 'circular';
    n.data('past_cache', dims);
    n.data('update', dims.with(used, length));
    n.data('write_indices', [dims[0]], { range: [0, wraps ? 2 * dims[used] : dims[used] - length] });
  },
  Compress(n) {
    const dims = n.shape(1);
    const length = n.wants('axis') ? dims[n.axis(dims.length, 0)] : product(dims);
    n.data('input', dims);
    n.data('condition', [n.chance(0.3) ? n.between(0, length) : length]);
  },
  ReverseSequence(n) {
    const dims = n.shape(2, 4, FILLED);
    const isBatchFirst = n.chance(0.5);
    if (isBatchFirst) n.need('batch_axis', 'time_axis');
    const [batch, time] = isBatchFirst ? [0, 1] : [1, 0];
    n.set('batch_axis', batch);
    n.set('time_axis', time);
    n.data('input', dims);
    n.data('sequence_lens', [dims[batch]], { range: [0, dims[time]] });
  },
  NonZero: (n) => void n.data('X', n.shape(1), { kinds: ['ties', 'special', 'edges'] }),
  TopK(n) {
    const dims = n.shape(1, 4, { filled: true });
    const k = n.between(0, dims[n.axis(dims.length, -1)]);
    n.data('X', dims);
    n.set('k', k || 1);
    n.setting('K', [k]);
    n.flag('largest');
    // Unsorted results may come in any order.
    n.attribute('sorted', k > 1 ? [1] : [0, 1]);
  },
  Unique(n) {
    const dims = n.shape(1, 3, { room: 300 });
    n.data('X', dims, { kinds: ['ties', 'ties', 'edges', ...FINITE] });
    n.axis(dims.length, 0);
    n.flag('sorted');
  },
  NonMaxSuppression(n) {
    const [batch, classes, count] = [n.size(2), n.size(3), n.size(33)];
    const isCentered = n.flag('center_point_box');
    n.data('boxes', [batch, count, 4], n.pick([{ range: [isCentered ? 0.5 : -2, 3] }, { among: [0, 1, 2, 4] }]));
    n.data('scores', [batch, classes, count], n.pick([{ range: [-0.2, 1] }, { among: [0, 0.25, 0.5] }]));
    const dims = n.pick([[], [1]]);
    if (n.chance(0.7)) n.need('max_output_boxes_per_class');
    n.weight('max_output_boxes_per_class', dims, { values: [n.pick([1, 3, 0, 2 ** 40])] });
    n.weight('iou_threshold', dims, { values: [n.pick([0.5, 0, 0.25, 1])] });
    n.weight('score_threshold', dims, { values: [n.pick([0, 0.25, 0.6])] });
  },
};
