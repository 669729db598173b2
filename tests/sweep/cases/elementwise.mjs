import { DTYPE } from '../../support/onnx.mjs';
import { IMAGE, PHOTO, TOKENS, contrib, fed, graph, ints, node, nodes, number, scalar, weight } from '../case.mjs';

const POSITIVE = [0.1, 3];
const SQUARE = [512, 512];
const ROW = TOKENS.slice(-1);

const functions = [
  nodes(
    `Abs Acos Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish IsInf IsNaN LeakyRelu
     Mish Neg Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Tan Tanh ThresholdedRelu`,
    [fed(TOKENS)],
  ),
  nodes('Log Reciprocal Sqrt', [fed(TOKENS, 'float32', POSITIVE)]),
  node('Acosh', [fed(TOKENS, 'float32', [1, 9])]),
  node('Gelu', [fed(TOKENS)], { approximate: 'tanh' }),
  node('Swish', [fed(TOKENS)], { opset: 24 }),
  nodes('Expm1 Log1p', [fed(TOKENS)], { opset: 29 }),
  nodes('GeGLU SwiGLU', [fed(TOKENS), fed(TOKENS)], { opset: 29 }),
  node('Clip', [fed(IMAGE), number(0), number(0.6)]),
  node('PRelu', [fed(IMAGE), weight([64, 1, 1])]),
  nodes('Affine ParametricSoftplus ScaledTanh', [fed(TOKENS)], { opset: 9, alpha: 1.5, beta: 0.5 }),
  node('Scale', [fed(TOKENS)], { opset: 9, scale: 1.5 }),
  node('ImageScaler', [fed(PHOTO)], { opset: 9, scale: 0.5, bias: [0.1, 0.2, 0.3] }),
  contrib('FastGelu Gelu QuickGelu ScaledSiLU', [fed(TOKENS)]),
  contrib('BiasGelu', [fed(TOKENS), weight(ROW)]),
  contrib('BiasSplitGelu', [fed([1, 256, 2560]), weight([2560])]),
  contrib('BiasAdd BiasDropout', [fed([1, 256, 640]), weight([640]), fed([1, 256, 640])]),
  contrib('GatedAdd', [fed(TOKENS), fed(TOKENS), fed([1, 256, 1])]),
  contrib('LinearAttentionGate', [fed(TOKENS), weight(ROW), weight(ROW)]),
];

const arithmetic = [
  nodes('Add Sub Mul Div Max Min Mean Sum Equal Greater GreaterOrEqual Less LessOrEqual', [fed(TOKENS), fed(TOKENS)]),
  node('Sum', [fed(IMAGE), fed(IMAGE), fed(IMAGE), fed(IMAGE)]),
  [[64, 1, 1], [56], [56, 1], []].map((dims) => node('Mul', [fed(IMAGE), fed(dims)])),
  node('Sub', [fed([360, 640, 3]), weight([3])]),
  node('Mul', [fed([50000, 4]), fed([50000, 1])]),
  node('Sub', [fed([512, 1]), fed([1, 512])]),
  node('Sub', [fed([256, 1, 2]), fed([1, 256, 2])]),
  [2, 3, 0.5, -0.5, 2.2].map((power) =>
    graph('Pow', `[${TOKENS}] to ${power}`, (g) => g.op('Pow', [fed(TOKENS, 'float32', POSITIVE), number(power)])),
  ),
  node('Pow', [fed(TOKENS, 'float32', POSITIVE), fed(TOKENS)]),
  node('Pow', [fed(TOKENS), scalar('int64', 3)]),
  node('Mod', [fed(TOKENS), number(0.3)], { fmod: 1 }),
  node('Where', [fed(TOKENS, 'bool'), fed(TOKENS), fed(TOKENS)]),
  node('Where', [fed([256, 256], 'bool'), fed([6, 256, 256]), number(-1e9)]),
];

const otherTypes = [
  ['int32', 'int64', 'float64'].map((type) => [
    nodes('Add Mul Div Max Equal Less', [fed(SQUARE, type), fed(SQUARE, type)]),
    nodes('Abs Neg Sign', [fed(SQUARE, type)]),
    node('Sub', [fed([512, 1], type), fed([512], type)]),
    node('Clip', [fed(SQUARE, type), scalar(type, 0), scalar(type, 50)]),
    node('Where', [fed(SQUARE, 'bool'), fed(SQUARE, type), scalar(type, 0)]),
    node('Pow', [fed(SQUARE, type), scalar(type, 2)]),
  ]),
  ['int32', 'int64'].map((type) => nodes('Div Mod', [fed(SQUARE, type), scalar(type, 7)])),
  nodes('Exp Log Sqrt Sin Sigmoid Tanh Floor', [fed(SQUARE, 'float64', POSITIVE)]),
  nodes('Add Mul', [fed(SQUARE, 'float16'), fed(SQUARE, 'float16')]),
  nodes('Relu Sigmoid', [fed(SQUARE, 'float16')]),
  nodes('Add Max Greater', [fed(PHOTO, 'uint8'), fed(PHOTO, 'uint8')]),
  nodes('And Or Xor', [fed(SQUARE, 'bool'), fed(SQUARE, 'bool')]),
  node('Not', [fed(SQUARE, 'bool')]),
  ['uint8', 'int32', 'int64'].map((type) => nodes('BitwiseAnd BitwiseOr BitwiseXor', [fed(SQUARE, type), fed(SQUARE, type)])),
  node('BitwiseNot', [fed(SQUARE, 'int32')]),
  ['uint8', 'uint32'].map((type) => node('BitShift', [fed(SQUARE, type), scalar(type, 3)], { direction: 'RIGHT' })),
];

const cast = (from, to) =>
  graph('Cast', `${from}[${SQUARE}] to ${to}`, (g) => {
    const range = from.match(/float(32|64)/) ? [0, 100] : undefined;
    return g.op('Cast', [fed(SQUARE, from, range)], { to: DTYPE[to] });
  });

const conversions = [
  ['float16', 'float64', 'uint8', 'int32', 'int64', 'bool'].map((type) => [cast('float32', type), cast(type, 'float32')]),
  ['int32', 'bool', 'uint8'].map((type) => [cast('int64', type), cast(type, 'int64')]),
  node('CastLike', [fed(SQUARE, 'int32'), number(0)]),
  node('BitCast', [fed(SQUARE)], { opset: 26, to: DTYPE.int32 }),
  node('Pack', [fed(SQUARE, 'uint8', [0, 16])], { opset: 29, bits: 4 }),
  node('Unpack', [fed(SQUARE, 'uint8'), scalar('int64', 1024)], { opset: 29, bits: 4 }),
];

const generated = [
  node('Range', [scalar('int64', 0), fed([], 'int64', [200000, 200000]), scalar('int64', 1)]),
  node('Range', [number(0), fed([], 'float32', [200000, 200000]), number(1)]),
  contrib('Range', [scalar('int32', 0), fed([], 'int32', [200000, 200000])]),
  node('ConstantOfShape', [fed([2], 'int64', [512, 512])]),
  node('ConstantOfShape', [fed([3], 'int64', [64, 64])], { value: ints(1) }),
  nodes('RandomNormal RandomUniform', [], { shape: SQUARE, seed: 1.5 }),
  nodes('RandomNormalLike RandomUniformLike', [fed(SQUARE)], { seed: 1.5 }),
  // The peer gives 1 where we give 0, so only the mean at even odds can be compared.
  graph('Bernoulli', `[${SQUARE}]`, (g) => g.op('ReduceMean', [g.op('Bernoulli', [fed(SQUARE, 'float32', [0.5, 0.5])], { seed: 1.5 })])),
  node('Multinomial', [fed([1, 50257])], { seed: 1.5 }),
];

export const CASES = [functions, arithmetic, otherTypes, conversions, generated];
