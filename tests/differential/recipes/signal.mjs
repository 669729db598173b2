// Transforms and windows for audio.
import { DTYPE } from '../../support/onnx.mjs';
import { forEach, slidingWindow } from '../recipe-parts.mjs';
import { FINITE, product } from '../values.mjs';

function resultType(n, variable) {
  if (!n.set('output_datatype', DTYPE[n.type(variable, ['float32', 'float64', 'float16'])]))
    n.bind(variable, 'float32');
}

function fourier(n) {
  const dims = n.shape(2, 4, { filled: true, room: 600 });
  const axis = n.between(1, dims.length - 1);
  const used = n.setting('axis', n.chance(0.5) ? axis - dims.length - 1 : axis)
    ? axis
    : n.opset < 20
      ? 1
      : dims.length - 1;
  const [isInverse, isOneSided] = [n.flag('inverse'), n.flag('onesided')];
  const parts = isOneSided ? 1 + isInverse : n.pick([1, 2]);
  const length = Math.max(dims[used], isOneSided && isInverse ? 2 : 1);
  n.data('input', [...dims.with(used, length), parts], { kinds: FINITE });
  n.setting('dft_length', Math.max(1, length + n.pick([0, 1, -1, 5, length - 2, length - 1])));
}

function shortTime(n) {
  const frame = n.size(67);
  const isOneSided = n.flag('onesided', 1);
  n.data('signal', [n.size(3), frame - 1 + n.size(130), isOneSided ? 1 : n.pick([1, 2])], { kinds: FINITE });
  n.setting('frame_step', n.size(33));
  if (!n.weight('window', [frame], { range: [0, 1] })) n.need('frame_length');
  n.setting('frame_length', frame);
}

export const RECIPES = {
  DFT: fourier,
  STFT: shortTime,
  ...forEach('BlackmanWindow HammingWindow HannWindow', (n) => {
    n.setting('size', n.size(257) + 1);
    n.flag('periodic');
    n.attribute('alpha', [0.54, 0.6]);
    n.attribute('beta', [0.46, 0.3]);
    resultType(n, 'T2');
  }),
  MelWeightMatrix(n) {
    const rate = n.pick([8000, 16000, 22050]);
    n.setting('num_mel_bins', n.size(33));
    n.setting('dft_length', n.pick([16, 33, 128, 400]));
    n.setting('sample_rate', rate);
    n.setting('lower_edge_hertz', n.pick([0, 20, 300]));
    n.setting('upper_edge_hertz', n.pick([3000, rate / 2]));
    resultType(n, 'T3');
  },
  Col2Im(n) {
    const { kernel, sizes, positions } = slidingWindow(n);
    n.data('input', [n.size(2), n.size(3) * product(kernel), product(positions)]);
    n.setting('image_shape', sizes);
    n.setting('block_shape', kernel);
  },
};
