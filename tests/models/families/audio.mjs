// Spectra, their windows and filters, overlap-add, and the quantised LSTM. audio.test.mjs has more, on the CPU alone.
import { DTYPE } from '../../support/onnx.mjs';
import { noise, tensor } from '../../support/tensors.mjs';
import { bytes, feeder, ints, number, outputs, scalar } from '../builders.mjs';
import { OPTIONAL, quantizedLstms } from '../quantized-lstm.mjs';

const count = (value) => scalar('int64', value);

export const CASES = {
  'the log-mel spectrum of a speech recogniser'(g) {
    const sound = g.op('Neg', [g.input('sound', 'float32', ['batch', 'samples'])]);
    const spectrum = g.op('STFT', [sound, count(160), g.op('HannWindow', [count(400)]), count(400)]);
    const power = g.op('ReduceSumSquare', [spectrum], { axes: [-1], keepdims: 0 });
    const filters = g.op('MelWeightMatrix', [count(80), count(400), count(16_000), number(0), number(8000)]);
    outputs(g, [spectrum, filters, g.op('Log', [g.op('Add', [g.op('MatMul', [power, filters]), number(1)])])]);
    return [{ sound: noise([2, 1700]) }, { sound: noise([1, 400]) }];
  },

  'STFT with a window, a frame length, or both'(g) {
    const { feed, runs } = feeder(g);
    const [real, complex] = [feed(g.random([2, 67, 1])), feed(g.random([2, 40, 2]))];
    outputs(g, [
      g.op('STFT', [real, count(5), g.random([20]), count(20)]),
      g.op('STFT', [real, scalar('int32', 7), feed(g.random([15]))], { onesided: 0 }),
      g.op('STFT', [real, feed(count(30)), '', feed(count(16))]),
      g.op('STFT', [complex, count(3), '', count(12)], { onesided: 0 }),
    ]);
    return runs;
  },

  'the side of the axis on which a negative mean lies, which decides its exported phase'(g) {
    const signal = g.input('signal', 'float32', [1, 500]);
    for (const length of [16, 20, 21, 400]) {
      const spectrum = g.op('STFT', [signal, count(50), '', count(length)]);
      const imaginary = g.op('Slice', [spectrum, ints(0, 1), ints(1, 2), ints(2, 3)]);
      outputs(g, g.op('Greater', [imaginary, number(0)]), 'bool');
    }
    return [{ signal: noise([1, 500], { low: -1.3, high: -0.7 }) }];
  },

  'DFT with its axis as an attribute'(g) {
    const { feed, runs } = feeder(g);
    const [real, complex] = [feed(g.random([2, 12, 7, 1])), feed(g.random([3, 31, 4, 2]))];
    outputs(g, [
      g.op('DFT', [real]),
      g.op('DFT', [real, count(10)], { axis: 2, onesided: 1 }),
      g.op('DFT', [real, scalar('int32', 9)], { inverse: 1 }),
      g.op('DFT', [g.op('DFT', [complex], { axis: -2 })]),
      g.op('DFT', [complex, feed(count(37))], { inverse: 1 }),
    ]);
    outputs(g, g.op('DFT', [feed(noise([2, 16, 2], { type: 'float64' }))]), 'float64');
    outputs(g, g.op('DFT', [g.op('Cast', [complex], { to: DTYPE.float16 })]), 'float16');
    return runs;
  },

  'a vocoder: the inverse of each frame, a window, and overlap-add'(g) {
    g.opset = 20;
    const spectra = g.input('spectra', 'float32', ['batch', 11, 'frames', 2]);
    const frames = g.op('Squeeze', [g.op('DFT', [spectra, '', count(1)], { inverse: 1, onesided: 1 }), ints(3)]);
    const window = g.op('Unsqueeze', [g.op('HannWindow', [count(20)]), ints(1)]);
    const shape = g.input('shape', 'int64', [2]);
    outputs(g, g.op('Col2Im', [g.op('Mul', [frames, window]), shape, ints(1, 20)], { strides: [1, 5] }));
    // The first and the last bin of a real signal are real.
    const isReal = (at, frameCount) => at % 2 === 1 && Math.floor(at / (2 * frameCount)) % 11 % 10 === 0;
    const run = (batch, frameCount) => ({
      spectra: tensor('float32', [batch, 11, frameCount, 2], (at) => (isReal(at, frameCount) ? 0 : g.next() - 0.5)),
      shape: ints(1, 15 + 5 * frameCount),
    });
    return [run(2, 9), run(1, 1)];
  },

  'windows and mel filters of other sizes and types'(g) {
    const { feed, runs } = feeder(g);
    for (const op of ['HannWindow', 'HammingWindow', 'BlackmanWindow']) {
      outputs(g, [g.op(op, [feed(count(10))]), g.op(op, [scalar('int32', 7)], { periodic: 0 })]);
      outputs(g, g.op(op, [count(9)], { output_datatype: DTYPE.float64 }), 'float64');
    }
    const settings = [count(12), count(63), count(22_050), number(133.3), number(7600)];
    outputs(g, g.op('MelWeightMatrix', settings.map(feed)));
    outputs(g, g.op('MelWeightMatrix', settings, { output_datatype: DTYPE.int32 }), 'int32');
    return runs;
  },

  'Col2Im along one, two and three axes'(g) {
    g.opset = 18;
    const { feed, runs } = feeder(g);
    const fold = (dims, image, block, attributes) => g.op('Col2Im', [feed(g.random(dims)), ints(...image), ints(...block)], attributes);
    outputs(g, [
      fold([2, 2 * 3, 3], [12], [3], { strides: [4] }),
      fold([2, 3 * 6, 4 * 3], [7, 8], [3, 2], { strides: [2, 3], dilations: [1, 2], pads: [1, 0, 2, 1] }),
      fold([1, 2 * 12, 2 * 3 * 2], [3, 4, 4], [2, 2, 3]),
    ]);
    return runs;
  },

  'a quantised convolution whose bias is rounded to integers in each run'(g) {
    const [x, xScale, xZero] = g.op('DynamicQuantizeLinear', [g.input('x', 'float32', [1, 4, 'n'])], { out: ['q', 'step', 'zero'] });
    const sums = g.op('ConvInteger', [x, bytes('uint8', [6, 4, 3]), xZero, scalar('uint8', 69)]);
    const scale = g.op('Mul', [xScale, number(0.1)]);
    const bias = g.op('Cast', [g.op('Floor', [g.op('Div', [g.random([6], 20), scale])])], { to: DTYPE.int32 });
    const biased = g.op('Add', [sums, g.op('Reshape', [bias, ints(1, -1, 1)])]);
    outputs(g, g.op('Mul', [g.op('Cast', [biased], { to: DTYPE.float32 }), scale]));
    return [{ x: noise([1, 4, 9]) }, { x: tensor('float32', [1, 4, 3], () => 0) }];
  },

  'quantised LSTMs': quantizedLstms(
    { batch: 1 },
    { direction: 'bidirectional', has: OPTIONAL, batch: 4, type: 'uint8', perChannel: true },
  ),
};
