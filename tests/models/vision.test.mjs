// The vision operators on the general engine: many drawn nodes, what onnxruntime-web lacks, and the errors.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { reference } from '../support/reference.mjs';
import { assertClose, noise, tensor } from '../support/tensors.mjs';
import { bytes, feeder, ints } from './builders.mjs';
import { runner, writeModels } from './harness.mjs';
import { DRAWS, addNode, drawn } from './vision/draws.mjs';

const floats = (dims, values) => tensor('float32', dims, values);
const node = (op, inputs, attributes = {}) => drawn(() => ({ op, inputs, attributes }), 1);
const image = noise([2, 3, 6, 6]);
const box = floats([1, 4], [0, 0, 3, 3]);
const disputed = { kernel_shape: [3], strides: [2], dilations: [2], ceil_mode: 1, count_include_pad: 1 };
const cropping = (indices, size) => node('CropAndResize', [image, box, tensor('int32', [1], indices), tensor('int32', [2], size)], { domain: 'com.microsoft' });
const unpooling = (...inputs) => node('MaxUnpool', [floats([1, 1, 2], [1, 2]), ...inputs], { kernel_shape: [2], strides: [2] });

/** These take several batches of bins, of many lengths. */
const manyRegions = (mode) => (g) => {
  const { feed, runs } = feeder(g);
  const rois = floats([300, 4], (at) => g.next() * 30 + (at % 4 < 2 ? -3 : 22));
  const inputs = [g.random([2, 67, 40, 50]), rois, tensor('int64', [300], (at) => at % 2)];
  addNode(g, feed, { op: 'RoiAlign', inputs, attributes: { mode, output_height: 7, output_width: 7 } });
  return runs;
};

const AGREED = {
  ...Object.fromEntries(Object.entries(DRAWS).map(([name, draw]) => [`drawn nodes of ${name}`, drawn(draw, 60)])),
  'the means of many regions': manyRegions('avg'),
  'the maxima of many regions': manyRegions('max'),
  'Resize of uint8 along axes in reverse order': node('Resize', [bytes('uint8', [9, 14]), '', floats([2], [1.7, 0.6])], { mode: 'cubic', antialias: 1, axes: [1, 0] }),
  'a dilated average with ceil_mode, whose last window fits': node('AveragePool', [noise([1, 2, 7])], disputed),
};

/** onnxruntime-web refuses these, or departs from the specification. */
const WORKED_OUT = {
  'GridSample of a line': [node('GridSample', [floats([1, 1, 3], [2, 4, 8]), floats([1, 3, 1], [-0.5, 0.5, 1.5])], { align_corners: 1 }), floats([1, 1, 3], [3, 6, 4])],
  // A cubic filter gives a ramp's own value halfway between its inner elements.
  'cubic GridSample of a volume': [
    node('GridSample', [floats([1, 1, 4, 4, 4], (at) => at), floats([1, 1, 1, 1, 3], [0, 0, 0])], { mode: 'cubic' }),
    floats([1, 1, 1, 1, 1], [31.5]),
  ],
  'antialiased Resize of negative int8': [
    node('Resize', [tensor('int8', [1, 4], [-100, -100, -100, -100]), '', floats([2], [1, 0.5])], { mode: 'linear', antialias: 1 }),
    tensor('int8', [1, 2], [-100, -100]),
  ],
  'cubic Resize of uint8, which saturates': [
    node('Resize', [tensor('uint8', [1, 4], [0, 0, 255, 255]), '', floats([2], [1, 2])], { mode: 'cubic', coordinate_transformation_mode: 'asymmetric' }),
    tensor('uint8', [1, 8], [0, 0, 0, 128, 255, 255, 255, 255]),
  ],
};

const ERRORS = {
  'a batch index past the end': [node('RoiAlign', [image, box, ints(2)]), /region 0 has the batch index 2, but the batch has 2 images/],
  'a negative batch index': [cropping([-1], [2, 2]), /region 0 has the batch index -1/],
  'a batch index in a row of MaxRoiPool': [node('MaxRoiPool', [image, floats([1, 5], [7, 0, 0, 1, 1])], { pooled_shape: [2, 2] }), /batch index 7/],
  'too few batch indices': [node('RoiAlign', [image, box, ints()]), /batch_indices of shape \[0\] do not fit 1 regions/],
  'rois of five numbers': [node('RoiAlign', [image, noise([1, 5]), ints(0)]), /rois must have 4 numbers to a row/],
  'a region that is not finite': [node('RoiAlign', [image, floats([1, 4], [0, NaN, 1, 1]), ints(0)]), /region 0 has a bound that is not finite/],
  'an enormous region': [node('RoiAlign', [image, floats([1, 4], [0, 0, 1e30, 1e30]), ints(0)]), /past the limit of 65536/],
  'an enormous bin': [node('RoiAlign', [image, box, ints(0)], { mode: 'max', sampling_ratio: 60_000 }), /reads pixels more than/],
  'regions of empty images': [node('RoiAlign', [noise([1, 3, 0, 6]), box, ints(0)]), /have no regions/],
  'a negative sampling_ratio': [node('RoiAlign', [image, box, ints(0)], { sampling_ratio: -1 }), /-1 is not valid for its sampling_ratio/],
  'an empty crop_size': [cropping([0], [0, 2]), /the crop_size \[0, 2\] is not a height and a width/],
  'an unpooling index past the end': [unpooling(tensor('int64', [1, 1, 2], [0, 4])), /holds 4, but the result of shape \[1, 1, 4\] has 4 elements/],
  'a negative unpooling index': [unpooling(tensor('int64', [1, 1, 2], [-1, 2])), /holds -1/],
  'an enormous output_shape': [unpooling(tensor('int64', [1, 1, 2], [0, 2]), ints(1, 2 ** 20, 2 ** 20)), /past the limit/],
  'a theta of the wrong rank': [node('AffineGrid', [noise([1, 2, 3]), ints(1, 1, 2, 2, 2)]), /does not transform images or volumes of size \[1, 1, 2, 2, 2\]/],
  'a mask of the wrong size': [
    node('MaxpoolWithMask', [image, tensor('int32', [1, 1, 2, 2], () => 1)], { kernel_shape: [2, 2], domain: 'com.microsoft' }),
    /a mask of shape \[1, 1, 2, 2\] does not fit/,
  ],
  'a dilated average whose last window overhangs': [node('AveragePool', [noise([1, 2, 6])], disputed), /divide by different counts/],
};

const firsts = (table) => Object.entries(table).map(([name, [build]]) => [name, build]);
const { folder, models } = writeModels([...Object.entries(AGREED), ...firsts(WORKED_OUT), ...firsts(ERRORS)].map((entry) => [...entry, 41]));
const run = await runner(folder, [], ['cpu'], ['--any']);

for (const { name, file, runs: [inputs], reference: twin } of models) {
  test(name, async () => {
    const running = run('cpu', file, inputs);
    if (name in ERRORS) return assert.rejects(running, ERRORS[name][1]);
    const outputs = await running;
    const [first] = Object.keys(outputs);
    assertClose(outputs, name in AGREED ? await reference(twin, inputs) : { [first]: WORKED_OUT[name][1] }, 2e-4);
  });
}
