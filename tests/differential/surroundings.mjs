// Operators before and after the one under test. Those before hand it strided views, channels-last tensors and pending
// element-wise work. Those after fuse with it, or rely on the shape that the compiler inferred for it.
import { DTYPE } from '../support/onnx.mjs';
import { filled, isFloat, product, times } from './values.mjs';

const weights = (g, choices, type, dims) => g.constant(filled(choices, type, dims, { range: [-0.7, 0.7] }));

/** Each makes a value of the shape `dims` from `earlier(otherDims)`, or nothing if it cannot. Only elements move. */
const MOVES = [
  function transposed(g, choices, { dims }, earlier) {
    if (dims.length < 2) return undefined;
    const axes = [...dims.keys()];
    const channelsLast = [0, dims.length - 1, ...axes.slice(1, -1)];
    const perm = choices.chance(0.5) ? choices.shuffled(axes) : channelsLast;
    return g.op('Transpose', [earlier(axes.map((axis) => dims[perm.indexOf(axis)]))], { perm });
  },
  function sliced(g, choices, { dims }, earlier) {
    if (!dims.length) return undefined;
    const axis = choices.below(dims.length);
    const step = g.opset < 10 ? 1 : choices.pick([1, 2, -1]);
    const span = dims[axis] * Math.abs(step);
    const [start, end] = step > 0 ? [1, span + 1] : [span, 0];
    const steps = step === 1 ? {} : { steps: [step] };
    return g.op('Slice', [earlier(dims.with(axis, span + 2))], {
      starts: [start],
      ends: [end],
      axes: [axis],
      ...steps,
    });
  },
  function expanded(g, choices, { type, dims }, earlier) {
    if (!dims.length || !g.allows(type, 'Expand')) return undefined;
    return g.op('Expand', [earlier(dims.with(choices.below(dims.length), 1))], { shape: dims });
  },
  function reshaped(g, choices, { dims }, earlier) {
    if (!product(dims)) return undefined;
    return g.op('Reshape', [earlier(choices.pick([[product(dims)], dims.toReversed()]))], { shape: dims });
  },
  function joined(g, choices, { dims }, earlier) {
    if (!dims.length) return undefined;
    const axis = choices.below(dims.length);
    const first = choices.between(0, dims[axis]);
    return g.op(
      'Concat',
      [first, dims[axis] - first].map((size) => earlier(dims.with(axis, size))),
      { axis },
    );
  },
];

/** The same, with arithmetic. */
const COMPUTATIONS = [
  function mapped(g, choices, { type, dims }, earlier) {
    const op = choices.pick(['Neg', 'Abs', 'Relu', 'Floor']);
    return g.allows(type, op) ? g.op(op, [earlier(dims)]) : undefined;
  },
  function scaled(g, choices, { type, dims }, earlier) {
    return type === 'float32'
      ? g.op(choices.pick(['Mul', 'Add', 'Div']), [earlier(dims), g.number(type, choices.pick([2, 0.5, -1]))])
      : undefined;
  },
  function convolved(g, choices, { type, dims }, earlier) {
    if (type !== 'float32' || ![3, 4].includes(dims.length) || !product(dims) || dims[1] > 70) return undefined;
    const filters = weights(g, choices, type, [dims[1], 2, ...dims.slice(2).fill(1)]);
    return g.op('Conv', [earlier(dims.with(1, 2)), filters]);
  },
  function multiplied(g, choices, { type, dims }, earlier) {
    if (type !== 'float32' || !dims.length || !product(dims)) return undefined;
    return g.op('MatMul', [earlier(dims.with(-1, 2)), weights(g, choices, type, [2, dims.at(-1)])]);
  },
];

/**
 * A value of `wanted.type` and `wanted.dims`, whose sources come from `wanted.elements(dims)`. With `wanted.keepValues`,
 * its elements are among theirs.
 */
export function produced(g, choices, wanted, depth = 0) {
  if (depth < 2 && choices.chance(0.3)) {
    let count = 0;
    const earlier = (dims) => produced(g, choices.within(`earlier${count++}`), { ...wanted, dims }, depth + 1);
    const step = choices.pick(wanted.keepValues ? MOVES : [MOVES[0], ...MOVES, ...COMPUTATIONS]);
    const value = step(g, choices.within('step'), wanted, earlier);
    if (value) return value;
  }
  const isConstant = choices.within('constant').chance(0.12);
  const value = wanted.elements(wanted.dims);
  return isConstant ? g.constant(value) : g.fed(value);
}

const shapeOf = (g, x) => g.op('Shape', [x], { type: 'int64' });

/** Each returns the values that take the place of `x` among the outputs. None needs to know its shape. */
const CONSUMERS = [
  (g, x) => [x, shapeOf(g, x)],
  (g, x) => [shapeOf(g, x)],
  (g, x) => [g.op('Transpose', [x])],
  (g, x) => [g.op('Reshape', [g.op('Transpose', [x]), shapeOf(g, x)], g.opset >= 14 ? { allowzero: 1 } : {})],
  (g, x) => [
    g.op(
      'Concat',
      times(2, () => g.op('Unsqueeze', [x], { axes: [0] })),
      { axis: 0 },
    ),
  ],
  (g, x) => (x.type === 'float32' ? [g.op('Relu', [g.op('Add', [x, g.number(x.type, 0.25)])])] : [x]),
  (g, x) => (x.type === 'float32' ? [x, g.op('Mul', [g.op('Neg', [x]), g.number(x.type, 3)])] : [x]),
  (g, x) =>
    isFloat(x.type) || x.type === 'string' ? [x] : [g.op('Cast', [x], { to: DTYPE.float32, type: 'float32' })],
];

/** The graph's outputs, given those of the operator under test. */
export function consumed(g, choices, values) {
  return values.flatMap((value, at) => {
    const own = choices.within(at);
    return own.chance(0.35) ? own.pick(CONSUMERS)(g, value) : [value];
  });
}
