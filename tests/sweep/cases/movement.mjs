import { tensor } from '../../support/tensors.mjs';
import { IMAGE, LOGITS, PHOTO, TOKENS, contrib, fed, graph, ints, node, nodes, scalar, weight } from '../case.mjs';

const SQUARE = [512, 512];
const BORDER = ints(0, 0, 3, 3, 0, 0, 3, 3);
const indices = (dims, count) => fed(dims, 'int64', [0, count]);

/** Positions that all differ, since a scatter without a reduction may not name one twice. */
const distinct = (dims, count) => tensor('int64', dims, (at) => (at * 7919) % count);

const views = [
  nodes('Identity Dropout Flatten Squeeze Shape Size MemcpyFromHost MemcpyToHost', [fed(TOKENS)]),
  node('Reshape', [fed(TOKENS), ints(1, 256, 12, 64)]),
  node('Unsqueeze', [fed(TOKENS, 'int64'), ints(1)]),
  contrib('ExpandDims', [fed(TOKENS), scalar('int32', 1)]),
  graph('Constant', 'added to [512,512]', (g) => g.op('Add', [fed(SQUARE), g.op('Constant', [], { value_float: 0.5 })])),
  ['float32', 'int64', 'uint8', 'float16'].map((type) => [
    node('Transpose', [fed(SQUARE, type)]),
    node('Transpose', [fed(PHOTO, type)], { perm: [0, 2, 3, 1] }),
    node('Transpose', [fed([1, 360, 640, 3], type)], { perm: [0, 3, 1, 2] }),
  ]),
  node('Transpose', [fed([1, 256, 12, 64])], { perm: [0, 2, 1, 3] }),
  node('Transpose', [fed([1, 256, 12, 64])], { perm: [0, 2, 3, 1] }),
  node('Transpose', [fed([3, 14, 16, 14, 16])], { perm: [1, 3, 2, 4, 0] }),
  ['float32', 'int64', 'uint8'].map((type) => [
    node('Slice', [fed(SQUARE, type), ints(8, 8), ints(500, 500)]),
    node('Slice', [fed(SQUARE, type), ints(0, 0), ints(512, 512), ints(0, 1), ints(2, 2)]),
    node('Slice', [fed(SQUARE, type), ints(-1), ints(-999), ints(1), ints(-1)]),
    node('Expand', [fed([512, 1], type), ints(512, 512)]),
    node('Expand', [fed([1, 512], type), ints(512, 512)]),
    node('Tile', [fed([128, 128], type), ints(4, 4)]),
    [0, 1].map((axis) => node('Concat', [fed([256, 512], type), fed([256, 512], type)], { axis })),
    node('Concat', Array(4).fill(fed([65536, 1], type)), { axis: 1 }),
  ]),
  node('Slice', [fed([1, 360, 640, 3]), ints(-1), ints(-9), ints(3), ints(-1)]),
  node('DynamicSlice', [fed(SQUARE), ints(8, 8), ints(500, 500)], { opset: 9 }),
  node('Crop', [fed(IMAGE)], { opset: 9, border: [2, 2, 2, 2] }),
  node('CenterCropPad', [fed([360, 640, 3]), ints(400, 400, 3)]),
  node('Split', [fed(TOKENS)], { axis: 2, num_outputs: 3, outputs: 3 }),
  node('Split', [fed([65536, 4])], { axis: 1, num_outputs: 4, outputs: 4 }),
  ['DCR', 'CRD'].map((mode) => node('DepthToSpace', [fed([1, 12, 128, 128])], { blocksize: 2, mode })),
  node('SpaceToDepth', [fed(PHOTO)], { blocksize: 2 }),
  contrib('UnfoldTensor', [fed([1, 80000])], { size: 400, step: 160 }),
  ['constant', 'reflect', 'edge', 'wrap'].map((mode) => node('Pad', [fed(IMAGE), BORDER], { mode })),
  node('Pad', [fed([1, 160000]), ints(0, 200, 0, 200)], { mode: 'reflect' }),
  node('Pad', [fed([360, 640, 3], 'uint8'), ints(8, 8, 0, 8, 8, 0)]),
  node('Pad', [fed(SQUARE, 'int64'), ints(0, 1, 0, 1)]),
  contrib('Pad', [fed(IMAGE), BORDER]),
  ['float32', 'int64', 'bool'].map((type) => node('Trilu', [fed(SQUARE, type)])),
  contrib('Trilu', [fed([12, 128, 128])], { upper: 0 }),
  node('EyeLike', [fed(SQUARE)]),
  node('ReverseSequence', [fed([128, 16, 128]), fed([16], 'int64', [1, 128])]),
];

const gathers = [
  node('Gather', [weight([8000, 384]), indices([1, 512], 8000)]),
  node('Gather', [weight([256, 8]), indices([16, 2048], 256)]),
  ['float32', 'int64', 'uint8'].map((type) => [
    node('Gather', [weight([256], type), indices(SQUARE, 256)]),
    node('Gather', [fed(SQUARE, type), indices([256], 512)], { axis: 1 }),
  ]),
  node('Gather', [fed([65536, 4]), scalar('int64', 2)], { axis: 1 }),
  [0, 1].map((axis) => node('GatherElements', [fed(SQUARE), indices(SQUARE, 512)], { axis })),
  node('GatherElements', [fed([1, 8400, 80]), indices([1, 300, 80], 8400)], { axis: 1 }),
  node('GatherElements', [fed(SQUARE, 'int64'), indices(SQUARE, 512)], { axis: 1 }),
  node('GatherND', [fed(SQUARE), indices([50000, 2], 512)]),
  node('GatherND', [fed([8, 512, 64]), indices([8, 256, 1], 512)], { batch_dims: 1 }),
  contrib('GatherND', [fed(SQUARE), indices([256, 1], 512)]),
  node('Compress', [fed([8400, 32]), fed([8400], 'bool')], { axis: 0 }),
  node('Compress', [fed([200000]), fed([200000], 'bool')]),
  node('OneHot', [indices([128, 128], 21), scalar('int64', 21), tensor('float32', [2], [0, 1])]),
  node('OneHot', [indices([128, 128], 21), scalar('int64', 21), ints(0, 1)], { axis: 0 }),
];

const scatters = [
  node('Scatter', [fed(LOGITS), distinct([4, 500], 50257), fed([4, 500])], { opset: 9, axis: 1 }),
  node('ScatterElements', [fed(LOGITS), distinct(LOGITS, 50257), fed(LOGITS)], { axis: 1 }),
  ['add', 'max'].map((reduction) =>
    node('ScatterElements', [fed([1000, 64]), indices([4000, 64], 1000), fed([4000, 64])], { reduction }),
  ),
  node('ScatterElements', [fed([256], 'int64'), indices([200000], 256), fed([200000], 'int64')], { reduction: 'add' }),
  node('ScatterND', [fed([2000, 128]), distinct([500, 1], 2000), fed([500, 128])]),
  node('ScatterND', [fed(SQUARE), indices([50000, 2], 512), fed([50000])], { reduction: 'add' }),
  node('TensorScatter', [fed([1, 8, 512, 64]), fed([1, 8, 1, 64]), ints(100)], { opset: 24 }),
];

const suppression = (classes, threshold) =>
  graph('NonMaxSuppression', `of 8400 boxes in ${classes} classes, above ${threshold}`, (g) => {
    const corners = g.connect(fed([1, 8400, 2], 'float32', [0, 640]));
    const opposite = g.op('Add', [corners, fed([1, 8400, 2], 'float32', [10, 70])]);
    const boxes = g.op('Concat', [corners, opposite], { axis: 2 });
    const limits = [ints(200), tensor('float32', [1], [0.45]), tensor('float32', [1], [threshold])];
    return g.op('NonMaxSuppression', [boxes, fed([1, classes, 8400], 'float32', [0, 1]), ...limits]);
  });

const selections = [
  [1, 50, 1000].map((count) => node('TopK', [fed(LOGITS), ints(count)], { outputs: 2 })),
  node('TopK', [fed([1, 20000]), ints(20000)], { outputs: 2 }),
  node('TopK', [fed([4096, 64]), ints(4)], { outputs: 2 }),
  node('TopK', [fed(SQUARE), ints(8)], { axis: 0, largest: 0, outputs: 2 }),
  node('TopK', [fed(SQUARE, 'int64', [0, 1e9]), ints(8)], { outputs: 2 }),
  ['bool', 'float32', 'int64'].map((type) => node('NonZero', [fed(SQUARE, type, [0, 1.1])])),
  node('Unique', [fed([50000], 'int64', [0, 1000])], { outputs: 4 }),
  node('Unique', [fed([5000, 3], 'int64', [0, 10])], { axis: 0, outputs: 4 }),
  contrib('Unique', [fed([20000])], { outputs: 3 }),
  suppression(1, 0),
  suppression(80, 0.99),
];

export const CASES = [views, gathers, scatters, selections];
