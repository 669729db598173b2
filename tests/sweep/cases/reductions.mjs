import { IMAGE, LOGITS, PHOTO, TOKENS, contrib, fed, ints, node, nodes, scalar, weight } from '../case.mjs';

const SQUARE = [512, 512];
const ROW = TOKENS.slice(-1);
const CHANNELS = [64];
const CLASSES = [1, 21, 128, 128];

/** Along rows, across them, along a short axis, and over everything. */
const AXES = [
  [TOKENS, ints(1)],
  [IMAGE, ints(2, 3)],
  [PHOTO, ints(1)],
  [[65536, 3], ints(1)],
  [[65536, 3], ints(0)],
  [[8, 64, 400], ints(0, 2)],
  [TOKENS, ints(0, 1, 2)],
];

const reductions = [
  nodes('ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceSum ReduceSumSquare ReduceProd', [
    fed(TOKENS, 'float32', [0.9, 1.1]),
    ints(-1),
  ]),
  AXES.map(([dims, axes]) => nodes('ReduceMax ReduceSum', [fed(dims), axes])),
  ['int32', 'int64', 'float64'].map((type) => [0, 1].map((axis) => nodes('ReduceMax ReduceSum', [fed(SQUARE, type), ints(axis)]))),
  ['uint8', 'bool'].map((type) => node('ReduceMax', [fed(SQUARE, type), ints(1)])),
  nodes('ArgMax ArgMin Hardmax', [fed(LOGITS)], { axis: -1 }),
  node('ArgMax', [fed(CLASSES)], { axis: 1 }),
  node('ArgMax', [fed([65536, 4])], { axis: 1 }),
  ['int32', 'uint8'].map((type) => node('ArgMax', [fed(SQUARE, type)], { axis: 1 })),
  ['float32', 'int64'].map((type) => [0, 1].map((axis) => node('CumSum', [fed(SQUARE, type), scalar('int64', axis)]))),
  node('CumSum', [fed([1, 24000, 9]), scalar('int64', 1)]),
  node('CumProd', [fed(SQUARE, 'float32', [0.99, 1.01]), scalar('int64', 1)], { opset: 26 }),
  node('LogCumSumExp', [fed(SQUARE)], { opset: 29, axis: 1 }),
];

const normalizations = [
  [LOGITS, [12, 128, 128], [65536, 2]].map((dims) => nodes('Softmax LogSoftmax', [fed(dims)])),
  nodes('Softmax LogSoftmax', [fed(CLASSES)], { axis: 1 }),
  node('Softmax', [fed(SQUARE, 'float64')]),
  contrib('BiasSoftmax', [fed([12, 128, 128]), fed([1, 128, 128])], { axis: 2, is_inner_broadcast: 0 }),
  node('LayerNormalization', [fed(TOKENS), weight(ROW), weight(ROW)]),
  node('LayerNormalization', [fed([16384, 12]), weight([12]), weight([12])]),
  node('RMSNormalization', [fed(TOKENS), weight(ROW)], { opset: 23 }),
  node('SimplifiedLayerNormalization', [fed(TOKENS), weight(ROW)]),
  contrib('SkipLayerNormalization', [fed(TOKENS), fed(TOKENS), weight(ROW), weight(ROW)]),
  contrib('SkipSimplifiedLayerNormalization', [fed(TOKENS), fed(TOKENS), weight(ROW)]),
  contrib('GatedRMSNorm', [fed(TOKENS), weight(ROW), fed(TOKENS)]),
  node('BatchNormalization', [fed(IMAGE), ...Array(3).fill(weight(CHANNELS)), weight(CHANNELS, 'float32', [0.5, 2])]),
  [IMAGE, [1, 64, 4000]].map((dims) => node('InstanceNormalization', [fed(dims), weight(CHANNELS), weight(CHANNELS)])),
  node('GroupNormalization', [fed(IMAGE), weight(CHANNELS), weight(CHANNELS)], { num_groups: 8 }),
  contrib('GroupNorm', [fed([1, 56, 56, 64]), weight(CHANNELS), weight(CHANNELS)], { groups: 8, activation: 1 }),
  contrib('SkipGroupNorm', [fed([1, 56, 56, 64]), weight(CHANNELS), weight(CHANNELS), fed([1, 56, 56, 64])], {
    groups: 8,
    activation: 1,
  }),
  node('LpNormalization', [fed(TOKENS)]),
  node('LpNormalization', [fed(IMAGE)], { axis: 1 }),
  node('MeanVarianceNormalization', [fed(IMAGE)]),
  node('LRN', [fed(IMAGE)], { size: 5 }),
  nodes('NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss', [fed([256, 1000]), fed([256], 'int64', [0, 1000])]),
];

export const CASES = [reductions, normalizations];
