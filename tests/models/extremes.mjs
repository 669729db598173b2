// A graph for each pass, with the values that tell a rewrite from its formula. Each builder returns a list of inputs.
import { float } from '../support/onnx.mjs';
import { noise, tensor } from '../support/tensors.mjs';
import { bytes, declare, ints, number, outputs, scalar } from './builders.mjs';

const LOWEST = -3.4028234663852886e38;
const EXTREMES = [Infinity, -Infinity, NaN, LOWEST, 1e-30];

const withElement = (value, index, element) => ({ ...value, data: value.data.with(index % value.data.length, element) });
const scaled = (value, factor) => ({ ...value, data: value.data.map((element) => element * factor) });

/** Ordinary inputs; then each of `names` with one extreme element in turn, and with all elements tiny. */
function spoiling(g, inputs, names = Object.keys(inputs)) {
  const variants = (value) => [...EXTREMES.map((element) => withElement(value, 5, element)), scaled(value, 1e-30)];
  return [...declare(g, inputs), ...names.flatMap((name) => variants(inputs[name]).map((value) => ({ ...inputs, [name]: value })))];
}

const heads = { q: noise([1, 2, 3, 8], { seed: 1 }), k: noise([1, 2, 8, 3], { seed: 2, low: -3, high: 3 }), v: noise([1, 2, 3, 8], { seed: 3 }) };
const attend = (g, scores) => outputs(g, g.op('MatMul', [g.op('Softmax', [scores]), 'v']));
const mean = (g, name) => g.op('ReduceMean', [name], { axes: [-1] });

export const EXTREME_CASES = {
  'attention whose scores are added to, and replaced'(g) {
    // Equal products would be merged, and then shared.
    const product = (factor) => g.op('MatMul', [g.op('Mul', ['q', number(factor)]), 'k']);
    attend(g, g.op('Where', ['keep', g.op('Add', [product(0.1), 'padding']), number(LOWEST)]));
    attend(g, g.op('Add', [g.op('Where', ['keep', number(-Infinity), product(0.2)]), 'padding']));
    attend(g, g.op('Add', [g.op('Add', [product(0.25), 'padding']), g.op('Neg', ['padding'])]));
    const masks = { padding: tensor('float32', [3], [LOWEST, 0, 0]), keep: tensor('bool', [3, 3], [0, 0, 0, 0, 1, 0, 0, 1, 0]) };
    return spoiling(g, { ...heads, ...masks }, ['q', 'k', 'v', 'padding']);
  },
  'attention that is scaled before the product, after it, and by an input'(g) {
    attend(g, g.op('MatMul', [g.op('Mul', ['q', number(0.3)]), g.op('Mul', ['k', number(0.3)])]));
    attend(g, g.op('Mul', [g.op('MatMul', [g.op('Mul', ['q', number(1e-30)]), g.op('Mul', ['k', number(1e-30)])]), number(1e30)]));
    attend(g, g.op('Div', [g.op('MatMul', ['q', 'k']), 'divisor']));
    const inputs = { ...heads, divisor: number(2) };
    const huge = { ...inputs, q: scaled(heads.q, 1e23), k: scaled(heads.k, 1e22) };
    const lowestValues = { ...inputs, v: tensor('float32', heads.v.dims, () => LOWEST / 2) };
    return [...spoiling(g, inputs), huge, lowestValues, { ...inputs, q: scaled(heads.q, 1e20), k: scaled(heads.k, 1e-30), divisor: number(1e-20) }];
  },
  'a decoder as Optimum exports it, with padding, a cache and rows that see nothing'(g) {
    const whole = (value) => scalar('int64', value);
    const size = (name, axis) => g.op('Gather', [g.op('Shape', [name]), whole(axis)]);
    const list = (...sizes) => g.op('Concat', sizes.map((it) => (typeof it === 'number' ? ints(it) : g.op('Unsqueeze', [it, ints(0)]))), { axis: 0 });
    const half = (start) => g.op('Slice', ['q', ints(start), ints(start + 4), ints(-1)]);
    const turned = g.op('Concat', [g.op('Neg', [half(4)]), half(0)], { axis: -1 });
    const query = g.op('Add', [g.op('Mul', ['q', 'cos']), g.op('Mul', [turned, 'sin'])]);
    const [key, value] = ['k', 'v'].map((name) => {
      const joined = g.op('Concat', [`past_${name}`, name], { axis: 2 });
      const [batch, length] = [size(joined, 0), size(joined, 2)];
      const spread = g.op('Expand', [g.op('Unsqueeze', [joined, ints(2)]), list(batch, 2, 2, length, 8)]);
      return g.op('Reshape', [spread, list(batch, 4, length, 8)]);
    });
    const positions = (start, axes) => g.op('Unsqueeze', [g.op('Range', [start, size(key, 2), whole(1)]), ints(...axes)]);
    const isEarlier = g.op('LessOrEqual', [positions(whole(0), [0, 1, 2]), positions(size('past_k', 2), [0, 1, 3])]);
    const isSeen = g.op('And', [isEarlier, g.op('Unsqueeze', ['present', ints(1, 2)])]);
    const scores = g.op('MatMul', [query, g.op('Transpose', [key], { perm: [0, 1, 3, 2] })]);
    const shares = g.op('Softmax', [g.op('Add', [scores, g.op('Where', [isSeen, number(0), number(-Infinity)])])]);
    outputs(g, g.op('MatMul', [g.op('Where', [g.op('IsNaN', [shares]), number(0), shares]), value]));

    const shapes = { q: [4, 'new'], cos: [1, 'new'], sin: [1, 'new'], k: [2, 'new'], v: [2, 'new'], past_k: [2, 'past'], past_v: [2, 'past'] };
    for (const [name, shape] of Object.entries(shapes)) g.input(name, 'float32', ['batch', ...shape, 8]);
    g.input('present', 'bool', ['batch', 'total']);
    function run(lengths) {
      const drawn = ([name, [count, length]], seed) => [name, noise([2, count, lengths[length], 8], { seed })];
      // The first sequence begins with two tokens of padding.
      const present = tensor('bool', [2, lengths.past + lengths.new], (at) => at > 1);
      return { ...Object.fromEntries(Object.entries(shapes).map(drawn)), present };
    }
    const [prompt, ...later] = [{ past: 0, new: 5 }, { past: 5, new: 1 }, { past: 70, new: 67 }].map(run);
    const spoilt = [NaN, Infinity].map((element) => ({ ...prompt, q: withElement(prompt.q, 29, element) }));
    return [prompt, ...later, ...spoilt];
  },
  'scales and biases after a product'(g) {
    const product = (size) => g.op('MatMul', ['x', g.random([8, 4], size)]);
    const channels = (...values) => tensor('float32', [4], values);
    outputs(g, g.op('Mul', [product(1), channels(Infinity, 0, NaN, -1)]));
    outputs(g, g.op('Mul', [product(1e-25), channels(1e-25, 2e-25, 1e-24, -1e-25)]));
    outputs(g, g.op('Mul', [product(1e25), channels(1e25, 2e25, 1e24, -1e25)]));
    outputs(g, g.op('Add', [g.op('Add', [product(1), channels(1e30, 0, 1, LOWEST)]), channels(-1e30, 0, 1, -LOWEST)]));
    outputs(g, g.op('Div', [g.op('Mul', [product(1), number(64)]), number(128)]));
    const x = noise([3, 8]);
    return [...spoiling(g, { x }), { x: scaled(x, 1e30) }];
  },
  'BatchNormalization, an activation and a residual after a convolution'(g) {
    const convolved = g.op('Conv', ['x', g.random([4, 4, 1, 1], 0.2), g.random([4])]);
    const variance = tensor('float32', [4], [0, 1e-30, 1, 1e30]);
    const normal = g.op('BatchNormalization', [convolved, g.random([4]), g.random([4]), g.random([4]), variance], { epsilon: float(0) });
    outputs(g, g.op('Relu', [g.op('Add', [normal, 'residual'])]));
    return spoiling(g, { x: noise([1, 4, 2, 3]), residual: noise([1, 4, 2, 3], { seed: 2 }) });
  },
  'sibling products, of an input and of a constant'(g) {
    for (const bias of [[], [g.random([4])]]) outputs(g, g.op('Gemm', ['x', g.random([4, 4]), ...bias]));
    const left = g.op('Identity', [g.random([4, 4])]);
    outputs(g, g.op('Add', [g.op('MatMul', [left, g.op('MatMul', [left, g.random([4, 4])])]), 'x']));
    return spoiling(g, { x: noise([4, 4]) });
  },
  'GELU, powers and chains'(g) {
    const gated = (curve, one = 1) => outputs(g, g.op('Mul', [g.op('Mul', ['x', number(0.5)]), g.op('Add', [curve, number(one)])]));
    const erf = g.op('Erf', [g.op('Div', ['x', number(Math.SQRT2)])]);
    const cubic = g.op('Add', ['x', g.op('Mul', [g.op('Pow', ['x', number(3)]), number(0.044715)])]);
    gated(erf);
    gated(erf, 1.00005);
    gated(g.op('Tanh', [g.op('Mul', [cubic, number(Math.sqrt(2 / Math.PI))])]));
    outputs(g, g.op('Pow', ['x', number(2)]));
    outputs(g, g.op('Mul', [g.op('Add', [g.op('Mul', ['x', number(1e30)]), number(1)]), number(1e-30)]));
    return spoiling(g, { x: noise([8, 1]) });
  },
  'layer and RMS normalisation'(g) {
    for (const spread of [g.op('Sub', ['x', mean(g, 'x')]), 'x']) {
      const deviation = g.op('Sqrt', [g.op('Add', [mean(g, g.op('Pow', [spread, number(2)])), number(1e-12)])]);
      outputs(g, g.op('Add', [g.op('Mul', [g.op('Div', [spread, deviation]), g.random([4])]), g.random([4])]));
    }
    return spoiling(g, { x: noise([3, 4]) });
  },
  'a dynamically quantised product'(g) {
    const [steps, scale, zero] = g.op('DynamicQuantizeLinear', ['x'], { out: ['q', 'scale', 'zero'] });
    const sums = g.op('Cast', [g.op('MatMulInteger', [steps, bytes('int8', [20, 4], 1), zero])], { to: 1 });
    outputs(g, g.op('Mul', [sums, g.op('Mul', [scale, g.random([4], 0.001)])]));
    return spoiling(g, { x: noise([2, 20]) });
  },
  'quantised weights, in a product and in a table'(g) {
    const widened = (dims) => g.op('DequantizeLinear', [bytes('uint8', dims, 1), number(0.001), scalar('uint8', 128)]);
    outputs(g, g.op('MatMul', ['x', widened([32, 4])]));
    outputs(g, g.op('Mul', [g.op('Gather', [widened([5, 32]), ints(3)]), 'x']));
    return spoiling(g, { x: noise([1, 32]) });
  },
  'a reshape by sizes that may be zero'(g) {
    const shape = g.op('Concat', [g.op('Shape', ['x'], { end: 2 }), ints(2, 2)], { axis: 0 });
    for (const allowzero of [0, 1]) outputs(g, g.op('Reshape', ['x', shape], { allowzero }));
    return [...spoiling(g, { x: noise([2, 3, 4]) }), { x: noise([2, 0, 4]) }];
  },
};
