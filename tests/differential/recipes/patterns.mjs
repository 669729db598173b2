// The formulas that the compiler's passes rewrite. At each step a graph may stray from its formula: another constant,
// axis or operand, a constant of a higher rank, or an intermediate value that is an output too.
import { DTYPE } from '../../support/onnx.mjs';
import { MODEST, SCALES } from '../recipe-parts.mjs';
import { produced } from '../surroundings.mjs';
import { ANY_VALUES, FINITE, filled, limitsOf, shape, size, tensorOf, times } from '../values.mjs';

class Formula {
  #exposed = [];
  #sources = 0;

  constructor(graph, choices) {
    Object.assign(this, { graph, choices, type: choices.chance(0.08) ? 'float16' : 'float32' });
  }

  pick = (list) => this.choices.pick(list);
  chance = (probability) => this.choices.chance(probability);
  size = (most) => size(this.choices, most);
  shape = (rank) => shape(this.choices.within('shape'), rank, { room: 2000 });
  usually = (usual, ...others) => (this.chance(0.12) ? this.pick(others) : usual);
  narrowed = (dims) =>
    dims.map((length) => (this.chance(0.4) ? 1 : length)).slice(this.choices.between(0, dims.length));

  data(dims, options = { kinds: ANY_VALUES }, type = this.type) {
    const choices = this.choices.within(`source${this.#sources++}`);
    return produced(this.graph, choices, {
      type,
      dims,
      keepValues: Boolean(options.range),
      elements: (sizes) => filled(choices, type, sizes, options),
    });
  }

  weight(dims, options = MODEST, type = this.type) {
    const value = filled(this.choices.within(`source${this.#sources++}`), type, dims, options);
    return this.chance(0.08) ? this.graph.fed(value, 'fixed') : this.graph.constant(value);
  }

  number(value, ...strays) {
    const dims = this.usually([], [1], [1, 1, 1, 1, 1]);
    const chosen = tensorOf(this.type, dims, [strays.length ? this.usually(value, ...strays) : value]);
    return this.chance(0.04) ? this.graph.fed(chosen) : this.graph.constant(chosen);
  }

  op(op, inputs, settings) {
    const commutes = op === 'Add' || op === 'Mul';
    const value = this.graph.op(op, commutes && this.chance(0.4) ? inputs.toReversed() : inputs, settings);
    if (this.chance(0.05)) this.#exposed.push(value);
    return value;
  }

  /** A few element-wise operators on `x`, whose shape is `dims`. */
  chain(x, dims, length = this.choices.between(0, 3)) {
    const values = [x];
    const operand = () =>
      this.pick([
        () => this.weight(this.narrowed(dims), { kinds: FINITE }),
        () => this.number(this.pick([2, 0, 1, -0.5])),
        () => this.data(this.narrowed(dims)),
        () => this.pick(values),
      ])();
    const steps = [
      (last) => this.op(this.pick(['Add', 'Mul']), [last, operand()]),
      (last) => this.op(this.pick(['Sub', 'Div']), this.choices.shuffled([last, operand()])),
      (last) => this.op(this.pick(['Relu', 'Neg', 'Abs', 'Tanh', 'Sigmoid', 'LeakyRelu', 'Floor']), [last]),
      (last) => this.op(this.pick(['Max', 'Min']), [last, operand()]),
      (last) =>
        this.op('Where', [this.op('Less', [last, operand()], { type: 'bool' }), operand(), last], { type: this.type }),
      (last) => this.op('Pow', [last, this.number(this.pick([2, 3]), 2.5, -2)]),
    ];
    while (values.length <= length) values.push(this.pick(steps)(values.at(-1)));
    return values.at(-1);
  }

  outputs(results) {
    return [...[results].flat(), ...this.#exposed];
  }
}

function gelu(f) {
  const dims = f.shape(f.pick([1, 2, 3]));
  const x = f.data(dims);
  const again = () => (f.chance(0.08) ? f.data(dims) : x);
  const exact = () =>
    f.op('Erf', [
      f.chance(0.5) ? f.op('Mul', [x, f.number(Math.SQRT1_2, 0.707)]) : f.op('Div', [x, f.number(Math.SQRT2, 1.414)]),
    ]);
  const approximate = () => {
    const cube = f.chance(0.5) ? f.op('Mul', [f.op('Mul', [x, again()]), x]) : f.op('Pow', [again(), f.number(3, 2)]);
    const sum = f.op('Add', [x, f.op('Mul', [cube, f.number(0.044715, 0.0447)])]);
    return f.op('Tanh', [f.op('Mul', [sum, f.number(Math.sqrt(2 / Math.PI), 0.798)])]);
  };
  const gate = f.op(f.usually('Add', 'Sub'), [f.pick([exact, approximate])(), f.number(1, 1.001)]);
  return f.choices.shuffled([again(), gate, f.number(0.5, 0.501)]).reduce((a, b) => f.op('Mul', [a, b]));
}

function normalization(f) {
  const dims = f.shape(f.pick([2, 3, 4]));
  const x = f.data(dims);
  const mean = (value) =>
    f.op(f.usually('ReduceMean', 'ReduceSum'), [value], {
      axes: f.usually([dims.length - 1], [0], [dims.length - 2, dims.length - 1]),
    });
  const centered = () => f.op('Sub', f.usually([x, mean(x)], [mean(x), x]));
  const spread = f.chance(0.6) ? centered() : x;
  const square = f.chance(0.5) ? f.op('Mul', [spread, f.usually(spread, x)]) : f.op('Pow', [spread, f.number(2, 4)]);
  const deviation = f.op('Sqrt', [f.op('Add', [mean(square), f.number(1e-3, 0, 2, -1e-3)])]);
  const dividend = f.usually(spread, x);
  const reciprocal = () => (f.chance(0.5) ? f.op('Div', [f.number(1, 2), deviation]) : f.op('Reciprocal', [deviation]));
  let result = f.chance(0.4) ? f.op('Mul', [dividend, reciprocal()]) : f.op('Div', [dividend, deviation]);
  for (const op of f.pick([[], ['Mul'], ['Mul', 'Add'], ['Add', 'Mul'], ['Mul', 'Mul']])) {
    const row = dims.at(-1) === 1 ? [f.size(5)] : dims.slice(-1);
    result = f.op(op, [result, f.weight(f.chance(0.25) ? f.narrowed(dims) : row)]);
  }
  return result;
}

function attention(f) {
  const stack = times(f.pick([0, 1, 2, 2, 3]), () => f.size(3));
  const [queries, keys, width] = [f.size(33), f.size(), f.size(33)];
  const operand = (rows, columns) =>
    f.data([...(f.chance(0.2) ? f.narrowed(stack) : stack), rows, columns], { kinds: [...FINITE, 'special'] });
  const scaled = (value) => (f.chance(0.3) ? f.op(f.pick(['Mul', 'Div']), [value, f.number(0.35, 4, -1, 0)]) : value);
  let scores = f.op('MatMul', [scaled(operand(queries, width)), scaled(operand(width, keys))]);
  const maskShape = () => f.narrowed([...f.usually([], [2]), ...stack, queries, keys]);
  const fill = () => f.number(f.pick([-1e4, -Infinity, -3.4e38, 0]));
  const adjustments = [
    () => f.op(f.pick(['Mul', 'Div']), [scores, f.number(3, -2, 0)]),
    () =>
      f.op(f.usually('Add', 'Sub', 'Mul'), [
        scores,
        f.data(maskShape(), f.pick([MODEST, { among: [0, 0, -Infinity] }, { among: [0, -3.4e38] }])),
      ]),
    () => f.op('Where', [f.data(maskShape(), {}, 'bool'), ...f.choices.shuffled([scores, fill()])], { type: f.type }),
  ];
  for (let count = f.pick([0, 1, 2, 2, 3, 5]); count > 0; count--) scores = f.pick(adjustments)();
  const shares = f.op('Softmax', [scores], { axis: f.usually(-1, -2) });
  return f.op('MatMul', [shares, f.chance(0.05) ? f.data([keys]) : operand(keys, f.size(33))]);
}

function linearLayers(f) {
  const dims = [...times(f.pick([1, 0, 2]), () => f.size(9)), f.size()];
  const x = f.data(dims);
  return times(f.pick([1, 1, 2, 3, 4]), () => {
    const result = dims.with(-1, f.size());
    const sums = f.op('MatMul', [x, f.weight([dims.at(-1), result.at(-1)])]);
    const bias = () =>
      f.weight(
        f.chance(0.3) ? f.narrowed([2, ...result.map((length) => (length === 1 ? 3 : length))]) : result.slice(-1),
      );
    return f.chance(0.5) ? f.chain(sums, result) : f.op('Add', [sums, bias()]);
  });
}

function convolutions(f) {
  const sizes = times(f.pick([2, 2, 2, 1]), () => f.size(24));
  let channels = f.size(33);
  const batch = f.size(2);
  let value = f.data([batch, channels, ...sizes]);
  for (let count = f.pick([1, 1, 2]); count > 0; count--) {
    const [kernel, group] = [f.pick([1, 3, 3]), f.pick([1, 1, channels])];
    const filters = group > 1 ? channels : f.size(33);
    const [op, weights] = f.usually(
      ['Conv', [filters, channels / group]],
      ['ConvTranspose', [channels, filters / group]],
    );
    const inputs = [
      value,
      f.weight([...weights, ...sizes.map(() => kernel)]),
      ...(f.chance(0.5) ? [f.weight([filters])] : []),
    ];
    value = f.op(op, inputs, { group, pads: [...sizes, ...sizes].map(() => kernel >> 1) });
    if (f.chance(0.3))
      value = f.op('BatchNormalization', [
        value,
        ...times(3, () => f.weight([filters])),
        f.weight([filters], { range: [0.5, 2] }),
      ]);
    if (f.chance(0.3))
      value = f.op('Add', [value, f.weight(f.usually([filters, ...sizes.map(() => 1)], sizes.slice(-1), [1]))]);
    value = f.chain(value, [batch, filters, ...sizes]);
    channels = filters;
  }
  return value;
}

function programs(f) {
  const dims = f.shape(f.pick([0, 1, 2, 3, 4]));
  return f.chain(f.data(dims), dims, f.pick([2, 3, 5, 9, 30]));
}

/** The same node twice, or with one setting changed. */
function repetitions(f) {
  const x = f.data(f.shape(3));
  const make = f.pick([
    () => f.op('Softmax', [x], { axis: f.pick([0, 1]) }),
    () => f.op('LeakyRelu', [x], { alpha: f.pick([0.5, 0.25]) }),
    () => f.op('Div', f.choices.shuffled([x, f.number(f.pick([0, -0, 2]))])),
    () => f.op('ReduceSum', [x], { axes: [f.pick([0, 1])], keepdims: f.pick([0, 1]) }),
  ]);
  return times(3, make);
}

/** Shapes that are computed from the shapes of inputs. */
function shapeArithmetic(f) {
  const dims = f.shape(3);
  const [x, y] = [f.data(dims), f.data(dims.toReversed())];
  const ints = (...values) => f.graph.ints(values);
  const length = (axis) => {
    const [source, index] = f.pick([
      [x, axis],
      [x, axis - 3],
      [y, 2 - axis],
    ]);
    const own = f.op('Gather', [f.op('Shape', [source], { type: 'int64' }), ints(index)]);
    return f.pick([
      () => own,
      () => ints(dims[axis]),
      () => f.op('Div', [f.op('Mul', [own, ints(6)]), ints(6)]),
      () => f.op('Sub', [f.op('Add', [own, own]), own]),
      () =>
        f.op('Cast', [f.op('Cast', [own], { to: DTYPE.float32, type: 'float32' })], { to: DTYPE.int64, type: 'int64' }),
      () => f.op('Where', [f.op('Equal', [own, ints(-1)], { type: 'bool' }), ints(1), own], { type: 'int64' }),
    ])();
  };
  const joined = (parts) => f.op('Concat', parts, { axis: 0 });
  const rounded = () =>
    f.op(f.pick(['Div', 'Mod']), [f.op('Sub', [length(1), ints(f.pick([0, 1, 5]))]), ints(f.pick([2, 3, -2]))]);
  return f.pick([
    () => f.op('Reshape', [x, joined(f.choices.shuffled([0, 1, 2]).map(length))]),
    () => f.op('Reshape', [x, joined([f.op('Mul', [length(0), length(1)]), f.usually(length(2), ints(-1))])]),
    () => f.op('Expand', [f.data([1, dims[1], 1]), joined([0, 1, 2].map(length))]),
    () => f.op('Slice', [x, ints(0), rounded(), ints(1)]),
    () => f.op('Slice', [x, rounded(), length(1), ints(1)]),
    () =>
      f.op(
        'Range',
        [ints(0), rounded(), ints(1)].map((bound) => f.op('Squeeze', [bound])),
      ),
  ])();
}

/** A constant that DequantizeLinear widens. */
function dequantized(f, dims) {
  const type = f.pick(['int8', 'uint8', ...(f.graph.opset >= 21 ? ['int4', 'uint4'] : [])]);
  const axis = f.choices.below(dims.length);
  const block = f.graph.opset >= 21 && f.chance(0.4) ? f.pick([16, 32, 3]) : 0;
  const scales = block ? dims.with(axis, Math.ceil(dims[axis] / block)) : f.pick([[], [dims[axis]]]);
  const codes = (sizes) => f.graph.constant(filled(f.choices, type, sizes, { range: limitsOf(type) }));
  const inputs = [codes(dims), f.weight(scales, SCALES), ...(f.chance(0.6) ? [codes(scales)] : [])];
  return f.op('DequantizeLinear', inputs, { axis, type: f.type, ...(block ? { block_size: block } : {}) });
}

function throughBytes(f, x) {
  const type = f.pick(['uint8', 'int8']);
  const quantizer = [f.weight([], SCALES), f.weight([], { range: limitsOf(type) }, type)];
  return f.op('DequantizeLinear', [f.op('QuantizeLinear', [x, ...quantizer], { type }), ...quantizer], {
    type: f.type,
  });
}

function quantizedProducts(f) {
  f.type = 'float32';
  const [depth, columns] = [f.size(130), f.size()];
  const activations = (dims) =>
    f.chance(0.6) ? throughBytes(f, f.data(dims, { kinds: FINITE })) : f.data(dims, { kinds: FINITE });
  const rows = () => activations([...times(f.pick([1, 2]), () => f.size(9)), depth]);
  const result = f.pick([
    () => f.op('MatMul', [rows(), dequantized(f, [depth, columns])]),
    () => f.op('MatMul', [rows(), f.op('Transpose', [dequantized(f, [columns, depth])])]),
    () =>
      f.op('Gemm', [activations([f.size(9), depth]), dequantized(f, [columns, depth]), f.weight([columns])], {
        transB: 1,
      }),
    () =>
      f.op('Conv', [activations([1, 5, f.size(9) + 2, 6]), dequantized(f, [columns, 5, 3, 3]), f.weight([columns])], {
        pads: [1, 0, f.pick([0, 1]), 0],
      }),
    () =>
      f.op('Gather', [dequantized(f, [depth, depth]), f.data([f.size(9)], { range: [-depth, depth - 1] }, 'int64')], {
        axis: f.usually(0, 1),
      }),
  ])();
  return f.chance(0.4) ? throughBytes(f, result) : result;
}

function dynamicQuantization(f) {
  f.type = 'float32';
  const dims = [f.size(3), f.size(9), f.size(130)];
  const quantized = () =>
    f.graph.add('DynamicQuantizeLinear', [f.data(dims, { kinds: FINITE })], {}, ['uint8', 'float32', 'uint8']);
  const [codes, scale, zeroPoint] = quantized();
  return times(f.pick([1, 1, 3]), () => {
    const [type, columns] = [f.pick(['int8', 'uint8']), f.size()];
    const perColumn = f.pick([[], [columns]]);
    const bytes = (sizes) => f.weight(sizes, { range: limitsOf(type) }, type);
    const operands = [
      codes,
      bytes([dims[2], columns]),
      f.usually(zeroPoint, undefined),
      f.usually(bytes(perColumn), undefined),
    ];
    const sums = f.op('Cast', [f.op('MatMulInteger', operands, { type: 'int32' })], {
      to: DTYPE.float32,
      type: 'float32',
    });
    const scales = f.op('Mul', [
      f.chance(0.1) ? quantized()[1] : scale,
      f.weight(f.usually(perColumn, [dims[1], 1]), SCALES),
    ]);
    return f.chain(f.op('Mul', [sums, scales]), dims.with(-1, columns));
  });
}

function pattern(since, write) {
  const build = (graph, choices) => {
    const formula = new Formula(graph, choices);
    return formula.outputs(write(formula));
  };
  return { since, build };
}

export const PATTERNS = {
  gelu: pattern(9, gelu),
  normalization: pattern(7, normalization),
  attention: pattern(11, attention),
  'linear-layers': pattern(9, linearLayers),
  convolutions: pattern(9, convolutions),
  programs: pattern(9, programs),
  repetitions: pattern(7, repetitions),
  'shape-arithmetic': pattern(11, shapeArithmetic),
  'quantized-products': pattern(13, quantizedProducts),
  'dynamic-quantization': pattern(11, dynamicQuantization),
};
