// Functions of matrices, running and scattered means, seeded draws, and the operators that ONNX retired.
import { DTYPE, float } from '../../support/onnx.mjs';
import { noise, tensor } from '../../support/tensors.mjs';
import { declare, feeder, ints, number, outputs, scalar } from '../builders.mjs';

/** Gives outputs the same names, however many nodes a model for onnxruntime-web takes to spell them out. */
function namer(g) {
  let count = 0;
  return (values, type) => outputs(g, [values].flat().map((value) => g.op('Identity', [value], { out: `y${count++}` })), type);
}

export const CASES = {
  'determinants and inverses'(g) {
    const { feed, runs } = feeder(g);
    const needsPivots = tensor('float32', [3, 3], [0, 2, 1, 0, 0, 3, 4, 1, 0]);
    for (const matrices of [noise([2, 3, 4, 4]), noise([1, 1]), noise([0, 2, 2]), needsPivots].map(feed)) {
      outputs(g, [g.op('Det', [g.op('Neg', [matrices])]), g.op('Inverse', [matrices], { domain: 'com.microsoft' })]);
    }
    outputs(g, [tensor('float32', [3, 3], [0, 1, 2, 0, 3, 4, 0, 5, 7]), noise([2, 0, 0])].map((singular) => g.op('Det', [feed(singular)])));
    return runs;
  },
  LogCumSumExp(g, { forReference }) {
    const output = namer(g);
    for (const axis of [0, 1, -1]) {
      const spelt = () => g.op('Log', [g.op('CumSum', [g.op('Exp', ['x']), scalar('int64', axis)])]);
      output(forReference ? spelt() : g.op('LogCumSumExp', ['x'], { axis }));
    }
    return declare(g, { x: noise([2, 5, 3], { low: -9, high: 9 }) });
  },
  'scatters that take the mean'(g, { forReference }) {
    const output = namer(g);
    const ones = (name) => g.op('Expand', [number(1), g.op('Shape', [name])]);
    const mean = (op, indices, updates, attributes) => {
      if (!forReference) return g.op(op, ['x', indices, updates], { ...attributes, reduction: 'mean' });
      const sum = (data, added) => g.op(op, [data, indices, added], { ...attributes, reduction: 'add' });
      return g.op('Div', [sum('x', updates), sum(ones('x'), ones(updates))]);
    };
    output(mean('ScatterElements', tensor('int64', [2, 3], [1, 1, -3, 0, 3, 0]), 'elements', { axis: 1 }));
    output(mean('ScatterND', tensor('int64', [3, 1], [2, 0, -1]), 'rows'));
    return declare(g, { x: noise([3, 4]), elements: noise([2, 3], { seed: 2 }), rows: noise([3, 4], { seed: 3 }) });
  },
  'seeded draws'(g, { forReference }) {
    const output = namer(g);
    const seed = float(7);
    const doubles = g.op('Cast', ['p'], { to: DTYPE.float64 });
    for (const probabilities of ['p', doubles]) {
      const drawn = g.op('Bernoulli', [probabilities], { seed, dtype: DTYPE.bool });
      // onnxruntime-web gives 1 with the probability 1 - p.
      output(forReference ? g.op('Not', [drawn]) : drawn, 'bool');
    }
    output(g.op('Multinomial', ['logits'], { seed }), 'int32');
    output([1, 2].map((own) => g.op('Multinomial', ['logits'], { seed: float(own), sample_size: 50, dtype: DTYPE.int64 })), 'int64');
    output(g.op('RandomUniformLike', [doubles], { seed, low: -1.5, high: 2.5 }), 'float64');
    output(g.op('RandomNormal', [], { seed, shape: [3, 5], mean: 0.5, scale: 2.5, dtype: DTYPE.float64 }), 'float64');
    const logits = tensor('float32', [2, 4], [0, 1, -Infinity, 2, 900, 899, 901, -900]);
    return declare(g, { p: tensor('float32', [101], (at) => at / 100), logits });
  },
  'the norm of integers whose squares would wrap around'(g, { forReference }) {
    const norm = (x) => g.op('ReduceL2', [x]);
    namer(g)(forReference ? g.op('Cast', [norm(g.op('Cast', ['x'], { to: DTYPE.float64 }))], { to: DTYPE.int32 }) : norm('x'), 'int32');
    return declare(g, { x: tensor('int32', [3], [30_000, 40_000, 120_000]) });
  },
  'operators that ONNX retired'(g) {
    g.opset = 8;
    const factors = { alpha: 1.5, beta: -0.25 };
    outputs(g, [
      ...['Affine', 'ParametricSoftplus', 'ScaledTanh'].map((op) => g.op(op, ['x'], factors)),
      g.op('Scale', ['x'], { scale: 0.5 }),
      g.op('ImageScaler', ['x'], { scale: 0.5, bias: [0.5, -1.5, 2.5] }),
      g.op('Crop', ['x'], { border: [1, 2, 0, 1] }),
      g.op('Crop', ['x'], { border: [2, 1, 0, 0], scale: [3, 2] }),
      ...[0, 1].map((flag) => g.op('MeanVarianceNormalization', ['x'], { across_channels: flag, normalize_variance: flag })),
      g.op('DynamicSlice', ['x', 'starts', ints(9, -1), ints(3, 1)]),
    ]);
    return declare(g, { x: noise([2, 3, 5, 6]), starts: ints(2, 1) });
  },
};
