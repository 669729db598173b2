// Selection and movement, at the sizes and layouts where they take their shortcuts.
import { noise, tensor } from '../../support/tensors.mjs';
import { bytes, feeder, ints, number, outputs, scalar } from '../builders.mjs';

/** Positions that all differ, since a scatter without a reduction may not name one twice. */
const distinct = (dims, count) => tensor('int64', dims, (at) => ((at * 7) % count) - (at % 2) * count);

export const CASES = {
  'a scatter leaves alone what others still read'(g) {
    const { feed, runs } = feeder(g);
    const [rows, updates] = [feed(distinct([3, 1], 20)), feed(noise([3, 9], { seed: 2 }))];
    for (const reduction of ['none', 'add']) {
      const shared = g.op('Neg', [feed(noise([20, 9]))]);
      const halves = g.op('Split', [feed(noise([40, 9]))], { out: [`top_${reduction}`, `bottom_${reduction}`] });
      const unshared = g.op('Slice', [feed(noise([30, 9])), ints(5), ints(25)]);
      const repeated = g.op('Expand', [feed(noise([1, 9])), ints(20, 9)]);
      for (const data of [shared, ...halves, unshared, repeated, g.random([20, 9])])
        outputs(g, g.op('Abs', [g.op('ScatterND', [data, rows, updates], { reduction })]));
      outputs(g, shared);
    }
    // A weight that the first run changed would show in the second.
    return [...runs, ...runs];
  },

  'indices that an Expand repeats move whole rows'(g) {
    const { feed, runs } = feeder(g);
    const rows = feed(distinct([2, 5, 1, 1], 30));
    for (const type of ['float32', 'int64']) {
      const data = feed(noise([2, 30, 3, 4], { type, high: 99 }));
      for (const dims of [[2, 5, 3, 4], [2, 5, 2, 4], [2, 5, 3, 2]]) {
        const indices = g.op('Expand', [rows, ints(...dims)]);
        const updates = feed(noise(dims, { type, high: 99, seed: 2 }));
        outputs(g, g.op('GatherElements', [data, indices], { axis: 1 }), type);
        for (const reduction of ['none', 'add'])
          outputs(g, g.op('ScatterElements', [data, indices, updates], { axis: 1, reduction }), type);
      }
    }
    return runs;
  },

  'a long signal is padded in every mode'(g) {
    const { feed, runs } = feeder(g);
    const [floats, pixels] = [feed(noise([2, 4200])), feed(bytes('uint8', [4200, 3]))];
    g.opset = 19;
    for (const mode of ['constant', 'edge', 'reflect', 'wrap']) {
      outputs(g, g.op('Pad', [floats, ints(0, 7, 0, 3), number(2)], { mode }));
      outputs(g, g.op('Pad', [pixels, ints(5, 0, 0, 0), scalar('uint8', 9)], { mode }), 'uint8');
    }
    outputs(g, g.op('Pad', [floats, ints(0, -7, 0, 3), number(2)]));
    return runs;
  },

  'TopK tells apart integers that round to the same float'(g) {
    const { feed, runs } = feeder(g);
    const close = feed(tensor('int64', [70, 2], (at) => (1n << 60n) + BigInt((at * 37) % 101)));
    for (const [count, largest] of [[3, 1], [20, 0]])
      outputs(g, g.op('TopK', [close, ints(count)], { axis: 0, largest, out: [`top${count}`, `at${count}`] }), 'int64');
    return runs;
  },
};
