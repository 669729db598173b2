// Pools, regions, grids and resizes. vision.test.mjs draws many more of the same nodes, for the CPU.
import { noise, tensor } from '../../support/tensors.mjs';
import { bytes, feeder, ints, outputs } from '../builders.mjs';
import { DRAWS, addNode, drawn } from '../vision/draws.mjs';

/** Each has its own programs, which a GPU compiles, so there are few of them. */
const GRID_SAMPLES = [
  { rank: 2, mode: 'cubic', padding_mode: 'reflection', align_corners: 1 },
  { rank: 3, mode: 'linear', padding_mode: 'zeros' },
  { rank: 3, mode: 'nearest', padding_mode: 'border' },
  { rank: 2, mode: 'bilinear', domain: 'com.microsoft' },
];

const OTHERS = Object.entries(DRAWS).filter(([name]) => name !== 'GridSample');

export const CASES = {
  ...Object.fromEntries(OTHERS.map(([name, draw]) => [name, drawn(draw, 5)])),
  'RoiAlign of opset 10': drawn(DRAWS.RoiAlign, 3, 10),
  GridSample(g) {
    g.opset = 20;
    const { feed, runs } = feeder(g);
    for (const { rank, ...attributes } of GRID_SAMPLES) {
      const inputs = [g.random([2, 3, ...[4, 5, 3].slice(-rank)]), g.random([2, ...[2, 3, 4].slice(-rank), rank], 1.6)];
      addNode(g, feed, { op: 'GridSample', inputs, attributes });
    }
    return runs;
  },
  'unpooling and regions behind a convolution, which is channels-last'(g) {
    const { feed, runs } = feeder(g);
    const features = g.op('Conv', [feed(noise([2, 3, 9, 8])), g.random([5, 3, 1, 1])]);
    const window = { kernel_shape: [2, 2], strides: [2, 2] };
    const [pooled, indices] = g.op('MaxPool', [features], { ...window, out: ['pooled', 'indices'] });
    const unpooled = g.op('MaxUnpool', [g.op('Relu', [pooled]), indices, g.op('Shape', [features])], window);
    const rois = feed(tensor('float32', [2, 4], [0.5, 1, 7, 8.5, 2, 2, 4, 3]));
    outputs(g, [unpooled, g.op('RoiAlign', [features, rois, ints(1, 0)], { output_height: 2, output_width: 3 })]);
    return runs;
  },
  'filters along long rows, in planes, and over the depth of a volume'(g) {
    const { feed, runs } = feeder(g);
    const sound = g.op('Conv', [feed(noise([1, 16, 150])), g.random([17, 16, 7], 0.1)], { dilations: [3], pads: [9, 9] });
    const normalized = g.op('InstanceNormalization', [sound, g.random([17]), g.random([17])]);
    const blurred = g.op('Conv', [feed(noise([1, 3, 6, 70])), g.random([6, 1, 3, 5]), g.random([6])], { group: 3, pads: [1, 2, 1, 2] });
    const peaks = g.op('MaxPool', [blurred], { kernel_shape: [5, 5], pads: [2, 2, 2, 2] });
    const filter = g.random([8, 6, 3, 2, 3], 0.1);
    const volumes = [1, 2].map((batch) =>
      g.op('Conv', [feed(noise([batch, 6, 7, 4, 5])), filter], { strides: [batch, 1, 1], pads: [1, 0, 1, 2, 0, 1] }),
    );
    outputs(g, [normalized, peaks, ...volumes]);
    return runs;
  },
  'dilated windows that miss the input, and windows larger than it'(g) {
    g.opset = 19;
    const { feed, runs } = feeder(g);
    const straddling = { kernel_shape: [2, 1], dilations: [3, 1], pads: [1, 0, 1, 0] };
    const larger = { kernel_shape: [3, 2], strides: [2, 1] };
    for (const attributes of [straddling, larger, { kernel_shape: [1, 4] }]) {
      addNode(g, feed, { op: 'MaxPool', inputs: [bytes('int8', [1, 2, 2, 3])], attributes });
      addNode(g, feed, { op: 'AveragePool', inputs: [noise([1, 2, 2, 3])], attributes });
    }
    return runs;
  },
};
