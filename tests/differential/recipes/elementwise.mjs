// Functions of one element, or of one element from each operand.
import { DTYPE } from '../../support/onnx.mjs';
import { forEach } from '../recipe-parts.mjs';
import { FINITE, isFloat, limitsOf, times } from '../values.mjs';

const COEFFICIENTS = [0.5, 1, 2.5, 0.1, -0.75];

/** The inputs have the same shape, and each attribute is a coefficient. */
function activation(n) {
  const dims = n.shape();
  for (const { name } of n.schema.inputs) n.data(name, dims);
  // The retired operators have no defaults.
  if (!n.schema.isStandard && !n.schema.domain) n.need('alpha', 'beta', 'scale');
  for (const name of ['alpha', 'beta', 'gamma', 'bias', 'scale']) n.attribute(name, COEFFICIENTS);
  n.attribute('approximate', ['none', 'tanh']);
  n.attribute('lambd', [0.5, 0, 1.5]);
  n.flag('detect_negative');
  n.flag('detect_positive');
}

/** `second(type)` gives the options of the second operand. */
function binary(n, second = () => ({})) {
  const dims = n.shape();
  const [a, b] = n.schema.inputs.map(({ name }) => name);
  n.data(a, n.narrowed(dims));
  n[n.pick(['data', 'data', 'weight'])](b, n.narrowed(dims), second(n.typeOf(b)));
}

/** An integer quotient is not defined for a divisor of 0, nor for the least value over -1. */
const divisors = (type) =>
  isFloat(type) ? {} : { among: [1, 2, 3, 7, 100, ...(type.startsWith('u') ? [] : [-2, -3])] };

function variadic(n) {
  const dims = n.shape();
  times(n.pick([1, 2, 2, 3, 8]), () => n.data('data_0', n.opset < 8 ? dims : n.narrowed(dims)));
}

/** A float outside an integer type's range has no defined cast, and the digits of a long fraction are not specified. */
function castable(from, to) {
  if (from === 'string')
    return { among: ['0', '7', '100', ...(isFloat(to) ? ['-2.5', '1e-3', 'INF', '-inf', 'NaN'] : [])] };
  if (!isFloat(from) || isFloat(to) || to === 'bool') return {};
  return to === 'string' ? { among: [0, 1, -2.5, 100, NaN, -Infinity] } : { range: [limitsOf(to)[0] ? -120 : 0, 120] };
}

function castInput(n) {
  const [from, to] = [n.type('T1'), n.type('T2')];
  n.data('input', n.shape(), castable(from, to));
  n.attribute('saturate', [1, 1, 1, 0]);
  n.attribute('round_mode', ['up', 'down', 'nearest']);
  return to;
}

export const RECIPES = {
  ...forEach(
    `Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Cos Cosh Elu Erf Exp Expm1 Floor GeGLU Gelu HardSigmoid
    HardSwish Identity IsInf IsNaN LeakyRelu Log Log1p MemcpyFromHost MemcpyToHost Mish Neg Not Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh
    Softplus Softsign Sqrt SwiGLU Swish Tan Tanh ThresholdedRelu Affine ParametricSoftplus Scale
    ScaledTanh com.microsoft.Gelu com.microsoft.QuickGelu`,
    activation,
  ),
  ...forEach(
    'Add And BitwiseAnd BitwiseOr BitwiseXor Equal Greater GreaterOrEqual Less LessOrEqual Mul Or Sub Xor',
    (n) => binary(n),
  ),
  ...forEach('Max Mean Min Sum', variadic),
  ...forEach('com.microsoft.BiasGelu com.microsoft.FastGelu', (n) => {
    const dims = n.shape(1);
    const [x, bias] = n.schema.inputs.map(({ name }) => name);
    n.data(x, dims);
    n.weight(bias, dims.slice(-1));
  }),
  Div: (n) => binary(n, divisors),
  Mod(n) {
    if (isFloat(n.type('T'))) n.need('fmod');
    n.attribute('fmod', isFloat(n.type('T')) ? [1] : [0, 1]);
    binary(n, divisors);
  },
  Pow(n) {
    if (!isFloat(n.type('T'))) n.kinds = ['ordinary'];
    const exponents = (type) =>
      isFloat(n.type('T')) && isFloat(type)
        ? n.pick([{ among: [2] }, { among: [3] }, { among: [0.5] }, { among: [-1, 0, 1, 4] }, {}])
        : { among: [0, 1, 2, 3] };
    binary(n, exponents);
  },
  BitShift(n) {
    n.attribute('direction', ['LEFT', 'RIGHT']);
    binary(n, (type) => ({ range: [0, /\d+/.exec(type)[0] - 1] }));
  },
  PRelu(n) {
    const dims = n.shape();
    n.data('X', dims);
    n.weight('slope', n.narrowed(dims));
  },
  Where(n) {
    const dims = n.shape();
    for (const name of ['condition', 'X', 'Y']) n.data(name, n.narrowed(dims));
  },
  Clip(n) {
    n.data('input', n.shape());
    for (const name of ['min', 'max']) {
      n.attribute(name, [0, 1, -0.5, 6]);
      n.weight(name, [], { kinds: FINITE });
    }
  },
  Cast(n) {
    n.set('to', DTYPE[castInput(n)]);
  },
  CastLike(n) {
    castInput(n);
    n.data('target_type', n.shape(0, 1));
  },
  Dropout(n) {
    n.data('data', n.shape());
    n.setting('ratio', n.pick([0, 0.25]));
    n.weight('training_mode', [], { values: [0], constant: true });
    n.attribute('seed', [1]);
    // Before opset 12 the mask of an inference is not specified.
    if (n.opset < 12) n.omit('>mask');
  },
};
