// Seeded random graphs, rich in the patterns that passes rewrite, and in near misses of them.
import { noise } from '../support/tensors.mjs';
import { ints, number, picker } from './builders.mjs';

/** Fills `g`, drawing from its seed, and returns inputs at two batch sizes. */
export function randomGraph(g) {
  const pick = picker(g);
  const start = { name: 'x', dims: [pick([3, 4, 8]), pick([4, 5]), pick([4, 6])] };
  g.input('x', 'float32', ['batch', ...start.dims]);
  // Each value is [batch, ...dims].
  const values = [start];
  const same = ({ dims }, name) => ({ name, dims });
  const twin = (x) => pick(values.filter(({ dims }) => String(dims) === String(x.dims))).name;
  const broadcastable = ({ dims }) => g.random(dims.map((size) => pick([1, size])).slice(pick([0, 1, 2, 3])));
  const mean = (name, axis) => g.op('ReduceMean', [name], { axes: [axis] });
  const turned = (name) => g.op('Transpose', [name], { perm: [0, 1, 3, 2] });

  const steps = [
    (x) => same(x, g.op(pick(['Relu', 'Tanh', 'Sigmoid', 'Abs', 'Erf', 'HardSwish', 'LeakyRelu', 'Softsign']), [x.name])),
    (x) => same(x, g.op(pick(['Add', 'Sub', 'Mul', 'Max']), [x.name, twin(x)])),
    (x) => same(x, g.op(pick(['Add', 'Mul', 'Sub']), pick([[x.name, broadcastable(x)], [broadcastable(x), x.name]]))),
    (x) => same(x, g.op('Mul', [x.name, g.op('Sigmoid', [mean(x.name, pick([1, 2, 3]))])])),
    (x) => same(x, g.op('Softmax', [x.name], { axis: pick([1, 2, -1]) })),
    (x) => same(x, g.op('BatchNormalization', [x.name, ...[1, 2, 3].map(() => g.random([x.dims[0]])), noise([x.dims[0]], { low: 0.5, high: 2 })])),
    ({ name, dims: [c, h, w] }) => ({ name: g.op('Transpose', [name], { perm: [0, 2, 3, 1] }), dims: [h, w, c] }),
    ({ name, dims: [c, h, w] }) => ({ name: g.op('Reshape', [name, g.op('Concat', [g.op('Shape', [name], { end: 1 }), ints(w, c, h)], { axis: 0 })]), dims: [w, c, h] }),
    (x) => ({ name: g.op('Slice', [g.op('Concat', [x.name, twin(x)], { axis: 3 }), ints(-1), ints(-999), ints(3), ints(-2)]), dims: x.dims }),
    (x) => same(x, g.op(pick(['MaxPool', 'AveragePool']), [x.name], { kernel_shape: [3, 2], pads: [1, 0, 1, 1] })),
    ({ name, dims: [c, h, w] }, columns = pick([w, 4, 7])) => ({ name: g.op('MatMul', [name, g.random([w, columns], 0.5)]), dims: [c, h, columns] }),
    function convolution({ name, dims: [c, h, w] }) {
      const [size, group] = [pick([1, 3]), pick([1, 1, c])];
      const channels = group > 1 ? c : pick([c, 5]);
      const [op, shape] = pick([['Conv', [channels, c / group]], ['ConvTranspose', [c, channels / group]]]);
      const inputs = [name, g.random([...shape, size, size], 0.4), ...pick([[], [g.random([channels])]])];
      return { name: g.op(op, inputs, { group, pads: Array(4).fill(size >> 1) }), dims: [channels, h, w] };
    },
    function normalization(x) {
      const axis = pick([-1, 3, 2]);
      const spread = pick([true, false]) ? g.op('Sub', [x.name, mean(x.name, axis)]) : x.name;
      const deviation = g.op('Sqrt', [g.op('Add', [mean(g.op('Pow', [spread, number(2)]), axis), number(0.01)])]);
      return same(x, g.op('Add', [g.op('Mul', [g.op('Div', [spread, deviation]), broadcastable(x)]), g.random([x.dims[2]])]));
    },
    function gelu(x) {
      const gate = g.op('Add', [g.op('Erf', [g.op('Div', [x.name, number(pick([Math.SQRT2, Math.SQRT2, 1.4]))])]), number(1)]);
      return same(x, g.op('Mul', [g.op('Mul', [pick([x.name, x.name, twin(x)]), gate]), number(0.5)]));
    },
    function attention(x) {
      const scores = g.op('Div', [g.op('MatMul', [x.name, turned(twin(x))]), number(3)]);
      const masked = pick([true, false]) ? g.op('Add', [scores, g.random([pick([1, x.dims[1]]), x.dims[1]])]) : scores;
      return same(x, g.op('MatMul', [g.op('Softmax', [masked], { axis: pick([-1, 3, 2]) }), twin(x)]));
    },
  ];
  for (let count = 0; count < 10; count++) values.push(pick(steps)(pick([values.at(-1), values.at(-1), values.at(-1), pick(values)])));
  for (const { name } of new Set([values.at(-1), pick(values.slice(1)), pick(values.slice(1))])) g.output(name, 'float32');
  return [1, 2].map((batch) => ({ x: noise([batch, ...start.dims], { seed: batch }) }));
}
