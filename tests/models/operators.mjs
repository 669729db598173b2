// One use of each operator that no other case has. models.test.mjs sees to it that none is left out.
import { DTYPE, float } from '../support/onnx.mjs';
import { noise, tensor } from '../support/tensors.mjs';
import { bytes, feeder, ints, number, scalar } from './builders.mjs';

const domain = 'com.microsoft';
const [x, other] = [1, 2].map((seed) => noise([2, 3, 4], { seed, low: -2, high: 2 }));
const [unit, large] = [noise([2, 3, 4], { low: -0.9, high: 0.9 }), noise([2, 3, 4], { low: 1.1, high: 5 })];
const [image, row, channels] = [noise([2, 4, 4, 6]), noise([4], { seed: 3 }), noise([4], { low: 0.5, high: 2 })];
const [flags, moreFlags] = [1, 2].map((seed) => noise([2, 3, 4], { type: 'bool', seed, low: 0, high: 2 }));
const [whole, shifts] = [bytes('uint8', [5], 1), tensor('uint8', [5], [0, 1, 2, 5, 7])];
const [indices, labels] = [noise([2, 3, 2], { type: 'int64', low: -4, high: 4 }), noise([2, 4], { type: 'int64', low: 0, high: 3 })];
const odd = tensor('float32', [4], [NaN, Infinity, -Infinity, 1]);
const [step, zero] = [number(0.03), scalar('uint8', 120)];

/** Marks an input that is a constant of the model. Other tensors are fed. */
const fixed = (value) => ({ constant: value });
const each = (names, ...use) => names.split(' ').map((op) => [op, ...use]);
const swish = (g, gate) => g.op('Mul', [gate, g.op('Sigmoid', [gate])]);

// Each use is `[operator, inputs, attributes]`. Among the attributes, `type` is that of the result, and `formula`
// stands in for an operator that onnxruntime-web lacks.
const arithmetic = [
  ...each('Abs Asinh Atan Ceil Celu Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Mish Reciprocal', [x]),
  ...each('Round Selu Shrink Sign Sinh Softplus Softsign Swish ThresholdedRelu Dropout', [x]),
  ...each('Acos Asin Atanh', [unit]),
  ...each('Acosh Log Sqrt', [large]),
  ...each('Max Min Mean Sum PRelu', [x, other]),
  ['Pow', [large, x]],
  ['Gelu', [x], { domain }],
  ['CastLike', [x, fixed(ints(0))], { type: 'int64' }],
  ...each('Equal GreaterOrEqual LessOrEqual', [x, row], { type: 'bool' }),
  ...each('And Or Xor', [flags, moreFlags], { type: 'bool' }),
  ['Not', [flags], { type: 'bool' }],
  ...each('IsInf IsNaN', [odd], { type: 'bool' }),
  ['Where', [flags, x, other]],
  ...each('BitwiseAnd BitwiseOr BitwiseXor', [whole, shifts], { type: 'uint8' }),
  ['BitwiseNot', [whole], { type: 'uint8' }],
  ['BitShift', [whole, shifts], { type: 'uint8', direction: 'RIGHT' }],
];

const reductions = [
  ...each('ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMin ReduceProd ReduceSumSquare', [large, fixed(ints(1))]),
  ...each('ArgMax ArgMin', [x], { type: 'int64', axis: 2 }),
  ...each('LogSoftmax Hardmax LpNormalization', [x]),
  ...each('GlobalAveragePool GlobalMaxPool MeanVarianceNormalization', [image]),
  ['GlobalLpPool', [image], { formula: (g, image) => g.op('ReduceL2', [image, ints(2, 3)]) }],
  ...each('AveragePool LpPool MaxPool', [image], { kernel_shape: [2, 3] }),
  ...each('LayerNormalization RMSNormalization', [x, fixed(row)]),
  ['SimplifiedLayerNormalization', [x, fixed(row)], { formula: (g, ...inputs) => g.op('RMSNormalization', inputs) }],
  ['BatchNormalization', [image, ...[row, row, row, channels].map(fixed)]],
  ['InstanceNormalization', [image, fixed(channels), fixed(row)]],
  ['GroupNormalization', [image, fixed(channels), fixed(row)], { num_groups: 2 }],
  ['Einsum', [x, other], { equation: 'bij,bkj->ik' }],
  ...each('NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss', [x, labels]),
  ['Attention', [image, image, image], { is_causal: 1 }],
  ['RotaryEmbedding', [image, noise([2, 4, 3]), noise([2, 4, 3], { seed: 2 })]],
];

const movement = [
  ['Squeeze', [noise([2, 1, 3]), fixed(ints(1))]],
  ['Unsqueeze', [x, fixed(ints(-1))]],
  ['Split', [x, fixed(ints(4))], { axis: 2 }],
  ['Expand', [row, ints(3, 1)]],
  ['Tile', [x, ints(1, 2, 2)]],
  ['Transpose', [x]],
  ...each('DepthToSpace SpaceToDepth', [image], { blocksize: 2 }),
  ['CenterCropPad', [x, ints(2, 6, 3)]],
  ['Trilu', [x, scalar('int64', 1)]],
  ['EyeLike', [noise([3, 4])], { k: 1 }],
  ['ConstantOfShape', [ints(2, 3)], { value: tensor('float32', [1], [7]) }],
  ['Range', [number(1), number(4), number(0.5)]],
  ['GatherElements', [x, indices], { axis: 2 }],
  ['GatherND', [x, tensor('int64', [2, 2], [1, 2, 0, -1])]],
  ['ScatterElements', [x, indices, noise([2, 3, 2])], { axis: 2, reduction: 'add' }],
  ['ScatterND', [x, tensor('int64', [1, 2], [1, 2]), noise([1, 4])]],
  ['TensorScatter', [x, noise([2, 1, 4]), ints(2, 0)]],
  ['NonZero', [flags], { type: 'int64' }],
  ['OneHot', [labels, fixed(scalar('int64', 3)), fixed(tensor('float32', [2], [-1, 5]))]],
  ['Unique', [labels], { type: 'int64' }],
  ['ReverseSequence', [x, ints(2, 1, 2)]],
  ['NonMaxSuppression', [noise([1, 9, 4]), noise([1, 2, 9]), fixed(ints(4)), fixed(number(0.2))], { type: 'int64' }],
];

const quantization = [
  ...[{}, { domain }].flatMap((where) => [
    ['QuantizeLinear', [x, fixed(step), fixed(zero)], { type: 'uint8', ...where }],
    ['DequantizeLinear', [whole, fixed(step), fixed(zero)], where],
  ]),
  ['QLinearMatMul', [bytes('uint8', [3, 5], 1), ...[step, zero, bytes('uint8', [5, 2], 2), step, zero, number(0.31), zero].map(fixed)], { type: 'uint8' }],
];

/** `values[:, :, start:end]` */
const span = (g, values, start, end) => g.op('Slice', [values, ints(start), ints(end), ints(2)]);

const newest = [
  ['Log1p', [unit], { formula: (g, x) => g.op('Log', [g.op('Add', [x, number(1)])]) }],
  ['Expm1', [unit], { formula: (g, x) => g.op('Sub', [g.op('Exp', [x]), number(1)]) }],
  ['GeGLU', [x, other], { formula: (g, gate, x) => g.op('Mul', [g.op('Gelu', [gate]), x]) }],
  ['SwiGLU', [x, other], { formula: (g, gate, x) => g.op('Mul', [swish(g, gate), x]) }],
  ['CumProd', [noise([2, 3, 2]), fixed(scalar('int64', 2))], {
    formula: (g, x) => g.op('Concat', [span(g, x, 0, 1), g.op('ReduceProd', [x, ints(2)])], { axis: 2 }),
  }],
  ['CausalConvWithState', [x, fixed(noise([3, 1, 2]))], { formula: (g, ...inputs) => g.op('Conv', inputs, { group: 3, pads: [1, 0] }) }],
  ['GroupedMatMul', [noise([2, 4]), fixed(noise([3, 4, 5])), labels], {
    formula: (g, x, weights, groups) => {
      const products = g.op('MatMul', [g.op('Unsqueeze', [x, ints(1, 2)]), g.op('Gather', [weights, groups])]);
      return g.op('Squeeze', [products, ints(2)]);
    },
  }],
];

const oldest = [['Scatter', [x, tensor('int64', [1, 1, 2], [3, 0]), noise([1, 1, 2])], { axis: 2 }]];

// A seed gives onnxruntime-web's own numbers.
const random = [
  ['RandomUniform', [], { shape: [3, 50], low: float(-2), high: float(5), seed: float(7) }],
  ['RandomNormal', [], { shape: [151], mean: float(1), scale: float(3), seed: float(7) }],
  ['RandomUniformLike', [x], { seed: float(0) }],
  ['RandomNormalLike', [labels], { dtype: DTYPE.float32, seed: 123456.7 }],
];

const model = (opset, uses) => (g, { forReference }) => {
  g.opset = opset;
  const { feed, runs } = feeder(g);
  for (const [at, [op, given, { type = 'float32', formula, ...attributes } = {}]] of uses.entries()) {
    const inputs = given.map((input) => input.constant ?? feed(input));
    const result = forReference && formula ? formula(g, ...inputs) : g.op(op, inputs, attributes);
    g.output(g.op('Identity', [result], { out: `${op} ${at}` }), type);
  }
  return runs;
};

export const OPERATORS = {
  'each element-wise operator': model(24, arithmetic),
  'each reduction and normalisation': model(24, reductions),
  'each operator that moves elements': model(24, movement),
  'each operator that quantises': model(21, quantization),
  'each operator that onnxruntime-web does not have yet': model(24, newest),
  'each operator that ONNX has dropped': model(10, oldest),
  'each random operator': model(17, random),
};
