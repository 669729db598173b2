import { tensor } from '../../support/tensors.mjs';
import { IMAGE, PHOTO, contrib, fed, graph, ints, node, nodes, weight } from '../case.mjs';

const GREY = [1, 1, 512, 512];
const CHANNELS_LAST = [1, 56, 56, 64];
const VOLUME = [1, 16, 16, 32, 32];
const SOUND = [1, 64, 4000];

/** Padded so that only strides change the size. */
function convolution(input, filter, attributes = {}) {
  const half = filter.slice(2).map((size, axis) => ((size - 1) * (attributes.dilations?.[axis] ?? 1)) >> 1);
  return node('Conv', [fed(input), weight(filter), weight(filter.slice(0, 1))], { pads: [...half, ...half], ...attributes });
}

const convolutions = [
  convolution(IMAGE, [64, 64, 3, 3]),
  convolution(IMAGE, [64, 64, 1, 1]),
  convolution(IMAGE, [64, 64, 3, 3], { strides: [2, 2] }),
  convolution(IMAGE, [32, 64, 3, 3], { dilations: [4, 4] }),
  convolution(IMAGE, [64, 64, 1, 7]),
  convolution(IMAGE, [64, 4, 3, 3], { group: 16 }),
  convolution(IMAGE, [64, 1, 3, 3], { group: 64 }),
  convolution(IMAGE, [64, 1, 7, 7], { group: 64 }),
  convolution(IMAGE, [64, 1, 5, 5], { group: 64, strides: [2, 2] }),
  convolution(IMAGE, [128, 1, 3, 3], { group: 64 }),
  convolution(IMAGE, [1, 64, 3, 3]),
  convolution(IMAGE, [3, 64, 1, 1]),
  convolution([1, 512, 7, 7], [512, 512, 3, 3]),
  convolution([1, 960, 1, 1], [240, 960, 1, 1]),
  convolution([1, 3, 224, 224], [32, 3, 7, 7], { strides: [2, 2] }),
  convolution([1, 3, 224, 224], [192, 3, 16, 16], { strides: [16, 16], pads: [0, 0, 0, 0] }),
  convolution(PHOTO, [3, 3, 1, 1]),
  convolution(PHOTO, [3, 1, 1, 11], { group: 3 }),
  convolution(GREY, [1, 1, 3, 3]),
  convolution(GREY, [2, 1, 5, 5]),
  convolution([64, 1, 28, 28], [8, 1, 3, 3]),
  convolution(SOUND, [64, 64, 7], { dilations: [3] }),
  convolution(SOUND, [64, 1, 31], { group: 64 }),
  convolution(SOUND, [1, 64, 7]),
  convolution([1, 1, 16000], [128, 1, 10], { strides: [5] }),
  convolution([1, 1, 48000], [1, 1, 101], { strides: [3] }),
  convolution([1, 1, 16000], [258, 1, 256], { strides: [128] }),
  convolution(VOLUME, [16, 16, 3, 3, 3]),
  convolution(VOLUME, [16, 1, 3, 3, 3], { group: 16 }),
  convolution([1, 1, 32, 32, 32], [8, 1, 3, 3, 3]),
  node('Conv', [fed([1, 64, 31, 31]), fed([64, 1, 7, 7])], { group: 64 }),
  contrib('FusedConv', [fed(IMAGE), weight([64, 64, 1, 1])], { activation: 'Relu' }),
  contrib('NhwcConv', [fed(CHANNELS_LAST), weight([64, 1, 1, 64])]),
  contrib('NhwcFusedConv', [fed(CHANNELS_LAST), weight([64, 64, 1, 1])]),
  node('CausalConvWithState', [fed([1, 1024, 128]), weight([1024, 1, 4])], { opset: 27, outputs: 2 }),
  contrib('CausalConvWithState', [fed([1, 4096, 1]), weight([4096, 1, 4]), '', fed([1, 4096, 3])], { outputs: 2 }),
  node('DeformConv', [fed([1, 32, 32, 32]), weight([32, 32, 3, 3]), fed([1, 18, 30, 30])]),
  node('ConvTranspose', [fed(IMAGE), weight([64, 32, 2, 2])], { strides: [2, 2] }),
  node('ConvTranspose', [fed(IMAGE), weight([64, 3, 4, 4])], { strides: [2, 2], pads: [1, 1, 1, 1] }),
  node('ConvTranspose', [fed(IMAGE), weight([64, 1, 4, 4])], { strides: [2, 2], group: 64 }),
  node('ConvTranspose', [fed([1, 128, 400]), weight([128, 64, 16])], { strides: [8] }),
  node('ConvTranspose', [fed([1, 22, 8000]), weight([22, 1, 20])], { strides: [5] }),
  node('ConvTranspose', [fed(VOLUME), weight([16, 8, 2, 2, 2])], { strides: [2, 2, 2] }),
  node('Col2Im', [fed([1, 144, 900]), ints(32, 32), ints(3, 3)]),
  node('Col2Im', [fed([1, 400, 500]), ints(1, 80240), ints(1, 400)], { strides: [1, 160] }),
];

const halving = { kernel_shape: [2, 2], strides: [2, 2] };

const pools = [
  [IMAGE, GREY].map((dims) => [
    nodes('AveragePool MaxPool LpPool', [fed(dims)], halving),
    nodes('AveragePool MaxPool', [fed(dims)], { kernel_shape: [3, 3], pads: [1, 1, 1, 1] }),
    nodes('AveragePool MaxPool', [fed(dims)], { kernel_shape: [13, 13], pads: [6, 6, 6, 6] }),
  ]),
  nodes('AveragePool MaxPool', [fed(SOUND)], { kernel_shape: [3], strides: [3] }),
  nodes('AveragePool MaxPool', [fed(VOLUME)], { kernel_shape: [2, 2, 2], strides: [2, 2, 2] }),
  node('MaxPool', [fed(IMAGE, 'uint8')], halving),
  node('MaxPool', [fed(IMAGE)], { ...halving, outputs: 2 }),
  graph('MaxUnpool', `after MaxPool of [${IMAGE}]`, (g) => {
    const pooled = g.op('MaxPool', [fed(IMAGE)], { ...halving, out: ['maxima', 'indices'] });
    return g.op('MaxUnpool', pooled, halving);
  }),
  contrib('MaxpoolWithMask', [fed(IMAGE), weight(IMAGE, 'int32')], halving),
  contrib('NhwcMaxPool', [fed(CHANNELS_LAST, 'uint8')], halving),
  [IMAGE, [1, 2048, 7, 7]].map((dims) => nodes('GlobalAveragePool GlobalMaxPool GlobalLpPool', [fed(dims)])),
];

const resize = (input, sizes, attributes) => node('Resize', [input, '', '', ints(...sizes)], attributes);

const resizes = [
  ['nearest', 'linear', 'cubic'].map((mode) => [
    resize(fed([1, 64, 32, 32]), [1, 64, 64, 64], { mode }),
    resize(fed(PHOTO), [1, 3, 224, 224], { mode }),
    resize(fed([1, 1, 128, 128]), [1, 1, 512, 512], { mode }),
  ]),
  ['nearest', 'linear'].map((mode) => [
    resize(fed([1, 360, 640, 3]), [1, 224, 224, 3], { mode }),
    resize(fed([1, 360, 640, 3], 'uint8'), [1, 224, 224, 3], { mode }),
    resize(fed(PHOTO, 'uint8'), [1, 3, 224, 224], { mode }),
    resize(fed([1, 9, 100]), [1, 9, 30000], { mode }),
    resize(fed([1, 4, 16, 16, 16]), [1, 4, 32, 32, 32], { mode }),
  ]),
  ['float32', 'uint8'].map((type) => resize(fed(PHOTO, type), [1, 3, 224, 224], { mode: 'linear', antialias: 1 })),
  node('Upsample', [fed([1, 64, 32, 32]), tensor('float32', [4], [1, 1, 2, 2])], { opset: 9 }),
];

/** 64 regions, whose second corner lies below and right of the first. With `batch`, that number comes first. */
const regions = (size, batch = []) => {
  const row = (at) => [...batch, (at % 8) / 16, at / 128, 0.6 + (at % 5) / 16, 0.6 + (at % 3) / 8].map((part) => part * size);
  return tensor('float32', [64, batch.length + 4], Array.from({ length: 64 }, (_, at) => row(at)).flat());
};

const samples = [
  ['nearest', 'linear', 'cubic'].map((mode) => node('GridSample', [fed([1, 3, 256, 256]), fed([1, 256, 256, 2])], { mode })),
  node('GridSample', [fed([8, 32, 40, 40]), fed([8, 300, 4, 2])], { padding_mode: 'border' }),
  node('GridSample', [fed(VOLUME), fed([1, 16, 16, 16, 3])]),
  contrib('GridSample', [fed(IMAGE), fed([1, 56, 56, 2])]),
  node('AffineGrid', [fed([1, 2, 3]), ints(1, 3, 256, 256)]),
  ['avg', 'max'].map((mode) =>
    node('RoiAlign', [fed(IMAGE), regions(56), weight([64], 'int64', [0, 0])], {
      mode,
      output_height: 7,
      output_width: 7,
      sampling_ratio: 2,
    }),
  ),
  node('MaxRoiPool', [fed(IMAGE), regions(56, [0])], { pooled_shape: [7, 7] }),
  contrib('CropAndResize', [fed(IMAGE), regions(1), weight([64], 'int32', [0, 0]), tensor('int32', [2], [7, 7])]),
];

export const CASES = [convolutions, pools, resizes, samples];
