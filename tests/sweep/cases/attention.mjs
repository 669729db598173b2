import { contrib, fed, node, number, scalar, weight } from '../case.mjs';

const HEADS = [1, 12, 128, 64];
const FLAT = [1, 128, 768];
const ONE_TOKEN = [1, 1, 768];
const CACHE = [1, 4, 511, 64];
const ROW = [768];
const thrice = (dims) => Array(3).fill(fed(dims));
const exactly = (dims, value) => fed(dims, 'int32', [value, value]);

const attention = [
  [0, 1].map((is_causal) => node('Attention', thrice(HEADS), { opset: 23, is_causal })),
  node('Attention', [...thrice(HEADS), fed([128, 128], 'bool')], { opset: 23 }),
  node('Attention', [fed([1, 12, 1, 64]), fed(CACHE), fed(CACHE)], { opset: 23 }),
  node('ai.onnx.preview.FlexAttention', thrice(HEADS)),
  contrib('Attention', [fed(FLAT), weight([768, 2304]), weight([2304]), exactly([1], 100)], { num_heads: 12 }),
  contrib('QAttention', [fed(FLAT, 'uint8'), weight([768, 2304], 'int8'), weight([2304]), number(0.001), number(0.001)], {
    num_heads: 12,
  }),
  contrib('MultiHeadAttention', thrice(FLAT), { num_heads: 12 }),
  contrib('MultiHeadAttention', [...thrice(ONE_TOKEN), '', '', '', fed([1, 12, 127, 64]), fed([1, 12, 127, 64])], {
    num_heads: 12,
    outputs: 3,
  }),
  contrib('GroupQueryAttention', [fed([1, 128, 1280]), '', '', '', '', exactly([1], 127), exactly([], 128)], {
    num_heads: 12,
    kv_num_heads: 4,
    outputs: 3,
  }),
  contrib('GroupQueryAttention', [fed([1, 1, 1280]), '', '', fed(CACHE), fed(CACHE), exactly([1], 511), exactly([], 512)], {
    num_heads: 12,
    kv_num_heads: 4,
    outputs: 3,
  }),
];

const linear = (length) => [
  ...Array(3).fill(fed([1, length, 512], 'float32', [-0.1, 0.1])),
  fed([1, 8, 64, 64]),
  fed([1, length, 8], 'float32', [-1, 0]),
  fed([1, length, 8], 'float32', [0, 1]),
];
const linearHeads = { q_num_heads: 8, kv_num_heads: 8, outputs: 2 };

const recurrences = [
  node('LinearAttention', linear(64), { opset: 27, ...linearHeads }),
  [1, 64].map((length) => contrib('LinearAttention', linear(length), linearHeads)),
];

const angles = [weight([512, 32]), weight([512, 32])];
const positions = (dims) => fed(dims, 'int64', [0, 512]);
const tokens = fed([1, 128], 'int32', [0, 4000]);
const tables = (type) => [weight([4000, 768], type), weight([128, 768], type), '', weight(ROW, type), weight(ROW, type)];
const forEachTable = (value) => [value, value, '', value, value];

const embeddings = [
  [0, 1].map((interleaved) => node('RotaryEmbedding', [fed(HEADS), ...angles, positions([1, 128])], { opset: 23, interleaved })),
  contrib('RotaryEmbedding', [fed(FLAT), positions([1, 128]), ...angles]),
  contrib('MRotaryEmbedding', [fed(FLAT), positions([3, 1, 128]), ...angles], { num_heads: 12, mrope_section: [8, 12, 12] }),
  contrib('RelativePositionBias', [weight([32, 12]), fed([], 'int64', [128, 128]), scalar('int64', 128)], { max_distance: 128 }),
  contrib(
    'GatedRelativePositionBias',
    [fed(FLAT), weight(ROW), fed([1, 12, 128, 128]), weight([64, 8]), weight([8]), weight([1, 12, 1, 1])],
    { num_heads: 12 },
  ),
  contrib('EmbedLayerNormalization', [tokens, '', ...tables('float32')], { outputs: 2 }),
  contrib(
    'QEmbedLayerNormalization',
    [tokens, '', ...tables('uint8'), '', ...forEachTable(number(0.01)), ...forEachTable(scalar('uint8', 128))],
    { outputs: 2 },
  ),
];

export const CASES = [attention, recurrences, embeddings];
