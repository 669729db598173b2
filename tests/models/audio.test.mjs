// More of the operators in families/audio.mjs, on the general CPU engine: many settings, and what they must refuse.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { DTYPE, float } from '../support/onnx.mjs';
import { reference } from '../support/reference.mjs';
import { assertClose, noise, tensor } from '../support/tensors.mjs';
import { feeder, ints, number, outputs, picker, scalar } from './builders.mjs';
import { runner, writeModels } from './harness.mjs';
import { OPTIONAL, quantizedLstms } from './quantized-lstm.mjs';

const count = (value) => scalar('int64', value);
const product = (sizes) => sizes.reduce((all, size) => all * size, 1);
const times = (length, make) => Array.from({ length }, (_, at) => make(at));

/** A builder of one graph with this many nodes. The shape of each is an output too, as the compiler infers it. */
const drawn = (nodes, draw) => (g) => {
  const { feed, runs } = feeder(g);
  const pick = picker(g);
  const fixed = (value) => {
    const name = `fixed${Object.keys(runs[0]).length}`;
    runs[0][name] = value;
    return g.input(name, value.type, value.dims);
  };
  const data = (value) => pick([feed, fixed])(value);
  const setting = (value) => (pick([true, false, false]) ? fixed(value) : value);
  for (const result of times(nodes, () => draw(g, { pick, data, setting }))) {
    outputs(g, result);
    outputs(g, g.op('Shape', [result]), 'int64');
  }
  return runs;
};

function anyDft(g, { pick, data, setting }) {
  g.opset = 20;
  const dims = times(pick([2, 3, 4]), () => pick([1, 2, 3, 5]));
  const axis = pick([...dims.keys()]);
  dims[axis] = pick([2, 3, 7, 12, 16, 29, 49, 62]);
  const [inverse, onesided] = [pick([0, 1]), pick([0, 1])];
  const parts = onesided ? 1 + inverse : pick([1, 2]);
  const backwards = [...dims.keys(), dims.length].reverse();
  const input = g.op('Transpose', [data(g.random([...dims, parts].reverse()))], { perm: backwards });
  // onnxruntime-web neither cuts nor pads a one-sided spectrum as ONNX does.
  const lengths = inverse && onesided ? [2 * dims[axis] - 2, 2 * dims[axis] - 1] : [5, 8, 30, 37];
  const length = pick(['', ...lengths.map(count)]);
  const named = count(pick([axis, axis - dims.length - 1]));
  return g.op('DFT', [input, length && setting(length), setting(named)], { inverse, onesided });
}

function anyStft(g, { pick, data, setting }) {
  const length = pick([1, 2, 9, 16, 20, 31, 58]);
  const signal = data(g.random([pick([1, 3]), length + pick([0, 1, 40]), 1]));
  const [window, given] = [setting(g.random([length])), setting(count(length))];
  const frame = pick([[window], ['', given], [window, given]]);
  return g.op('STFT', [signal, setting(count(pick([1, 3, 25, 1000]))), ...frame], { onesided: pick([0, 1]) });
}

function anyCol2Im(g, { pick, data, setting }) {
  g.opset = 18;
  const rank = pick([1, 2, 2, 3, 4]);
  const each = (choices, length = rank) => times(length, () => pick(choices));
  const [block, strides, pads] = [each([1, 2, 3]), each([1, 2, 4]), each([0, 0, 1, 3], 2 * rank)];
  // onnxruntime-web departs from ONNX on dilations, unless the image has two axes.
  const dilations = each(rank === 2 ? [1, 1, 2] : [1]);
  const extent = (axis) => (block[axis] - 1) * dilations[axis] + 1;
  const image = times(rank, (axis) => extent(axis) + pick([0, 1, 3]));
  const blocks = image.map((size, axis) => Math.floor((size + pads[axis] + pads[rank + axis] - extent(axis)) / strides[axis]) + 1);
  const input = data(g.random([pick([1, 2]), pick([1, 3]) * product(block), product(blocks)]));
  return g.op('Col2Im', [input, setting(ints(...image)), setting(ints(...block))], { strides, dilations, pads });
}

function anyMelMatrix(g, { pick, setting }) {
  const rate = pick([8000, 16_000, 22_050, 48_000]);
  const sizes = [pick([1, 8, 40, 128]), pick([16, 400, 512, 1024]), rate].map(count);
  const edges = [pick([0, 20, 125, 300.5]), rate * pick([0.25, 0.475, 0.5])].map(number);
  return g.op('MelWeightMatrix', [...sizes, ...edges].map(setting));
}

const LIKE_THE_PEER = {
  'DFT of any form, axis and length': drawn(120, anyDft),
  'STFT of any frames': drawn(60, anyStft),
  'Col2Im of any geometry': drawn(60, anyCol2Im),
  'mel filters of any range': drawn(30, anyMelMatrix),
  'each optional input of a quantised LSTM alone': quantizedLstms(...[[], ...OPTIONAL.map((name) => [name])].map((has) => ({ has }))),
  'quantised LSTMs of each type, granularity and direction': quantizedLstms(
    ...['int8', 'uint8'].flatMap((type) =>
      [false, true].flatMap((perChannel) =>
        ['reverse', 'bidirectional'].map((direction) => ({ type, perChannel, direction, has: OPTIONAL, batch: 4 })),
      ),
    ),
  ),
  'quantised LSTMs of other sizes, and with weights that a run gives': quantizedLstms(
    { size: 1, width: 1, batch: 1, steps: 1, has: ['bias', 'peepholes', 'cell'] },
    { size: 37, width: 70, steps: 3, perChannel: true },
    { feedsWeights: true, direction: 'bidirectional', perChannel: true },
    { feedsWeights: true, type: 'uint8' },
  ),
  'quantised LSTMs with clip, input_forget and other activations': quantizedLstms(
    { clip: 0.7, has: OPTIONAL },
    { input_forget: 1, has: OPTIONAL },
    { clip: 0.9, has: OPTIONAL, activations: ['Elu', 'Elu', 'Softsign'], activation_alpha: [0.3, 0.6].map(float) },
  ),
};

/** A graph of one node, all of whose inputs a run gives. */
const single = (op, inputs, attributes = {}, type = 'float32') => (g) => {
  const { feed, runs } = feeder(g);
  g.opset = 18;
  outputs(g, g.op(op, inputs.map((input) => input && feed(input)), { ...attributes, out: 'y' }), type);
  return runs;
};

const floats = (dims, ...values) => tensor('float32', dims, values);
const overlapping = (type, ...values) => single('Col2Im', [tensor(type, [1, 2, 2], values), ints(3), ints(2)], {}, type);

/** What onnxruntime-web lacks, or gets wrong. */
const KNOWN = {
  'STFT of one frame, the whole signal': [single('STFT', [floats([1, 4], 1, 2, 3, 4), count(1)]), floats([1, 1, 3, 2], 10, 0, -2, 2, -2, 0)],
  'STFT of a complex signal under a window': [
    single('STFT', [floats([1, 3, 2], 1, 2, 3, 4, 5, 6), count(1), floats([2], 1, 10)], { onesided: 0 }),
    floats([1, 2, 2, 2], 31, 42, -29, -38, 53, 64, -47, -56),
  ],
  'DFT of no signals': [single('DFT', [floats([0, 5, 1])]), floats([0, 5, 2])],
  'DFT of nothing but padding': [single('DFT', [floats([1, 0, 2]), count(2)]), floats([1, 2, 2], 0, 0, 0, 0)],
  'the real inverse of a spectrum with bins to spare': [
    single('DFT', [floats([1, 4, 2], 4, 9, 0, 2, 8, 9, 7, 7), count(4)], { inverse: 1, onesided: 1 }),
    floats([1, 4, 1], 3, -2, 3, 0),
  ],
  'the real inverse of a spectrum with too few bins': [
    single('DFT', [floats([1, 2, 2], 4, 0, 0, 2), count(4)], { inverse: 1, onesided: 1 }),
    floats([1, 4, 1], 1, 0, 1, 2),
  ],
  'Col2Im of a dilated volume': [
    single('Col2Im', [floats([1, 2, 3], 1, 2, 3, 10, 20, 30), ints(1, 1, 5), ints(1, 1, 2)], { dilations: [1, 1, 2] }),
    floats([1, 1, 1, 1, 5], 1, 2, 13, 20, 30),
  ],
  'a window of no size': [single('HannWindow', [count(0)]), floats([0])],
  'Col2Im of large integers': [overlapping('int64', 1, 2n ** 60n, 3, 4), tensor('int64', [1, 1, 3], [1, 2n ** 60n + 3n, 4])],
  'Col2Im of bytes': [overlapping('uint8', 1, 200, 100, 4), tensor('uint8', [1, 1, 3], [1, 44, 4])],
  'Col2Im keeps an infinity to its own position': [overlapping('float32', Infinity, 2, 3, 4), floats([1, 1, 3], Infinity, 5, 4)],
};

const signal = noise([1, 8, 1]);
const mel = (filters, lower, upper) => single('MelWeightMatrix', [count(filters), count(16), count(8000), number(lower), number(upper)]);
const fold = (image, block, attributes) => single('Col2Im', [noise([1, 2, 3]), ints(...image), ints(...block)], attributes);
const lstm = (change) => (g) => {
  const quantizer = [floats([1], 0.1), tensor('int8', [1], [0])];
  const weights = { w: noise([1, 3, 8], { type: 'int8' }), r: noise([1, 2, 8], { type: 'int8' }) };
  const { x, w, r, lengths, scale } = { x: noise([4, 1, 3]), ...weights, lengths: '', scale: quantizer[0], ...change };
  const { feed, runs } = feeder(g);
  const inputs = [feed(x), w, r, '', lengths && feed(lengths), '', '', '', ...quantizer, scale, quantizer[1]];
  outputs(g, g.op('DynamicQuantizeLSTM', inputs, { hidden_size: 2, domain: 'com.microsoft' }));
  return runs;
};

const REFUSED = [
  [single('DFT', [noise([1, 8, 3])]), /\[1, 8, 3\] is no signal's/],
  [single('DFT', [signal], { axis: -1 }), /axis 2 holds the real and imaginary parts/],
  [single('DFT', [signal], { axis: 3 }), /axis 3 is out of range/],
  [single('DFT', [signal, count(0)]), /dft_length must be at least 1, not 0/],
  [single('DFT', [signal, count(2 ** 40)]), /length is past the limit of 16777216/],
  [single('DFT', [signal, ints(4, 4)]), /dft_length must be a scalar/],
  [single('DFT', [signal, number(4)]), /'dft_length' must be int32 or int64/],
  [single('DFT', [noise([1, 1, 2])], { inverse: 1, onesided: 1 }), /has no length/],
  [single('DFT', [noise([1, 8, 1], { type: 'int32' })], {}, 'int32'), /int32 is not supported/],
  [single('STFT', [signal, count(0), '', count(4)]), /frame_step must be at least 1, not 0/],
  [single('STFT', [signal, count(1), '', count(9)]), /8 samples is shorter than one frame of 9/],
  [single('STFT', [signal, count(1), noise([3]), count(4)]), /window of shape \[3\] does not fit frames of 4/],
  [single('STFT', [noise([8]), count(1)]), /must have 2 or 3 dimensions/],
  [single('STFT', [noise([1, 100_000]), count(1), '', count(50_000)]), /past the limit/],
  [single('HannWindow', [count(-1)]), /size must be at least 0, not -1/],
  [single('BlackmanWindow', [count(2 ** 40)]), /past the limit/],
  [single('HannWindow', [count(4)], { output_datatype: DTYPE.string }), /string is not supported/],
  [mel(4, 3000, 100), /lower_edge_hertz must lie between/],
  [mel(4, 0, NaN), /lower_edge_hertz must lie between/],
  [mel(4, 0, 90_000), /past half the sample rate/],
  [mel(2 ** 40, 0, 4000), /past the limit/],
  [fold([5], [2]), /\[1, 2, 3\], not \[batch, channels × 2, 4\]/],
  [fold([4], [5]), /blocks of shape \[5\] do not fit an image of shape \[4\]/],
  [fold([4], [0]), /do not fit an image/],
  [fold([-4], [2]), /not a valid image_shape/],
  [fold([4], [2, 1]), /must all be for the 1 axes/],
  [fold([4], [2], { pads: [0] }), /must all be for the 1 axes/],
  [fold([4], [2], { strides: [0] }), /strides must lie between 1 and/],
  [fold([2 ** 31], [2], { strides: [2 ** 30 - 1] }), /past the limit/],
  [lstm({ r: noise([1, 8, 2], { type: 'int8' }) }), /shape of its R does not fit its hidden_size/],
  [lstm({ w: noise([1, 3, 8]) }), /its W and W_zero_point must both be int8/],
  [lstm({ x: noise([4, 1, 5]) }), /cannot be multiplied/],
  [lstm({ x: noise([4, 3]) }), /X must have 3 dimensions/],
  [lstm({ scale: noise([1, 3]) }), /\[3\] does not broadcast to \[8\]/],
  [lstm({ lengths: tensor('int32', [1], [5]) }), /length of 5 is past the input's 4 steps/],
];

const { folder, models } = writeModels([
  ...Object.entries(LIKE_THE_PEER),
  ...Object.entries(KNOWN).map(([name, [build]]) => [name, build]),
  ...REFUSED.map(([build], at) => [at, build]),
]);
const run = await runner(folder, [], ['cpu'], ['--any']);
const named = (wanted) => models.find(({ name }) => name === wanted);
const ours = (name) => run('cpu', named(name).file, named(name).runs[0]);

for (const name of Object.keys(LIKE_THE_PEER)) {
  test(name, async () => assertClose(await ours(name), await reference(named(name).reference, named(name).runs[0])));
}

for (const [name, [, y]] of Object.entries(KNOWN)) {
  test(name, async () => assertClose(await ours(name), { y }, 0));
}

REFUSED.forEach(([, message], at) => test(`an error says ${message}`, () => assert.rejects(ours(at), message)));
