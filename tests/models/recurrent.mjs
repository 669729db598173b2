// RNN, GRU and LSTM, with every attribute and each optional input alone.
import { float } from '../support/onnx.mjs';
import { noise, tensor } from '../support/tensors.mjs';
import { feeder, outputs, picker } from './builders.mjs';

const PARTS = { RNN: 1, GRU: 3, LSTM: 4 };
const ACTIVATIONS = { RNN: 1, GRU: 2, LSTM: 3 };
const OPTIONAL = ['bias', 'lengths', 'hidden', 'cell', 'peepholes'];

/** onnxruntime-web lacks `layout`, so for the reference it is written as transpositions. */
function layer(g, { feed, number, forReference }, { op, has = ['bias'], steps = 5, batch = 3, size = 5, level = 1, layout = 0, ...attributes }) {
  const directions = attributes.direction === 'bidirectional' ? 2 : 1;
  const rows = PARTS[op] * size;
  const turned = (name, perm) => (layout && forReference ? g.op('Transpose', [name], { perm }) : name);
  const fed = ([first, second, last], scale) => turned(feed(g.random(layout ? [second, first, last] : [first, second, last], scale)), [1, 0, 2]);
  const optional = {
    bias: () => g.random([directions, 2 * rows]),
    lengths: () => feed(tensor('int32', [batch], (at) => [steps - 2, steps, 0, 1][at % 4])),
    hidden: () => fed([directions, batch, size]),
    cell: () => fed([directions, batch, size], 3),
    peepholes: () => g.random([directions, 3 * size]),
  };
  const isLstm = op === 'LSTM';
  const rest = OPTIONAL.slice(0, isLstm ? 5 : 3).map((name) => (has.includes(name) ? optional[name]() : ''));
  const inputs = [fed([steps, batch, 3], level), g.random([directions, rows, 3]), g.random([directions, rows, size], size ** -0.5), ...rest];
  const out = ['y', 'h', 'c'].slice(0, isLstm ? 3 : 2).map((name) => `${name}${number}`);
  g.op(op, inputs, { hidden_size: size, ...attributes, ...(layout && !forReference && { layout }), out });
  out.forEach((name, at) => outputs(g, g.op('Identity', [turned(name, at ? [1, 0, 2] : [2, 0, 1, 3])], { out: `${op} ${name}` })));
}

/** A builder of one graph that holds these layers. */
const layers = (...list) => (g, { forReference }) => {
  const { feed, runs } = feeder(g);
  list.forEach((settings, number) => layer(g, { feed, number, forReference }, settings));
  return runs;
};

const everyCell = (settings) => [{ op: 'RNN' }, { op: 'GRU' }, { op: 'GRU', linear_before_reset: 1 }, { op: 'LSTM' }].map((cell) => ({ ...cell, ...settings }));
const floats = (...values) => values.map(float);

export const RECURRENT = {
  'each optional input of a recurrent layer alone': layers(...[[], ...OPTIONAL.map((name) => [name])].flatMap((has) => everyCell({ has }))),
  'recurrent layers in each direction and layout, with and without lengths': layers(
    ...['reverse', 'bidirectional'].flatMap((direction) => [
      ...everyCell({ direction, has: OPTIONAL, batch: 4 }),
      ...everyCell({ direction, has: ['bias', 'hidden', 'cell'], layout: 1 }),
    ]),
  ),
  'clip, input_forget, and gates far past the range of exp': layers(
    ...everyCell({ clip: 0.7, has: OPTIONAL, level: 3 }),
    { op: 'LSTM', input_forget: 1, has: OPTIONAL },
    ...everyCell({ level: 200 }),
  ),
  'each activation of a recurrent layer, with its alpha and beta': layers(
    { op: 'RNN', activations: ['LeakyRelu'], activation_alpha: [0.3] },
    { op: 'RNN', activations: ['Tanh', 'Tanh'] },
    { op: 'RNN', direction: 'bidirectional', activations: ['Relu', 'LeakyRelu'] },
    { op: 'GRU', direction: 'bidirectional', activations: ['HardSigmoid', 'Softsign', 'Sigmoid', 'Elu'], activation_alpha: [0.3, 0.6], activation_beta: [0.4] },
    { op: 'LSTM', activations: ['Sigmoid', 'ScaledTanh', 'Affine'], activation_alpha: floats(2, 0.5), activation_beta: floats(0.7, 0.1) },
    { op: 'LSTM', activations: ['HardSigmoid', 'ThresholdedRelu', 'Softplus'], activation_alpha: [0.2, 0.25] },
  ),
  'recurrent states too large for one workgroup, and sequences too long for one dispatch': layers(
    ...everyCell({ size: 260, steps: 3, batch: 2, has: ['bias', 'hidden', 'cell'] }),
    ...everyCell({ size: 33, steps: 300, batch: 1 }),
  ),
  'a recurrent layer whose weights are inputs'(g) {
    const inputs = { x: noise([4, 2, 3]), w: g.random([1, 15, 3]), r: g.random([1, 15, 5]), b: g.random([1, 30]) };
    for (const name of Object.keys(inputs)) g.input(name, 'float32');
    outputs(g, g.op('GRU', Object.keys(inputs), { hidden_size: 5, linear_before_reset: 1, out: ['', 'h'] })[1]);
    return [inputs];
  },
};

/** Draws a few layers from the graph's seed. */
export function randomLayers(g, options) {
  const pick = picker(g);
  const draw = () => {
    const op = pick(['RNN', 'GRU', 'LSTM']);
    const direction = pick(['forward', 'reverse', 'bidirectional']);
    const count = ACTIVATIONS[op] * (direction === 'bidirectional' ? 2 : 1);
    return {
      op,
      direction,
      has: OPTIONAL.filter(() => pick([true, false])),
      steps: pick([2, 3, 9]),
      batch: pick([1, 2, 7]),
      size: pick([1, 4, 17, 40]),
      layout: pick([0, 1]),
      activations: Array.from({ length: count }, () => pick(['Sigmoid', 'Tanh', 'Softsign', 'HardSigmoid'])),
      ...pick([{}, { clip: 1.5 }]),
      ...{ GRU: { linear_before_reset: pick([0, 1]) }, LSTM: { input_forget: pick([0, 1]) } }[op],
    };
  };
  return layers(draw(), draw(), draw())(g, options);
}
