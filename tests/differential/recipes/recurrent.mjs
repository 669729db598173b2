// Recurrent layers.
import { MODEST, SCALES, forEach } from '../recipe-parts.mjs';
import { times } from '../values.mjs';

const CELLS = {
  RNN: { gates: 1, functions: 1 },
  GRU: { gates: 3, functions: 2 },
  LSTM: { gates: 4, functions: 3 },
  DynamicQuantizeLSTM: { gates: 4, functions: 3 },
};

/** How many of alpha and beta each takes. */
const FUNCTIONS = {
  Tanh: 0,
  Sigmoid: 0,
  Relu: 0,
  Softsign: 0,
  Softplus: 0,
  LeakyRelu: 1,
  Elu: 1,
  HardSigmoid: 2,
  Affine: 2,
  ScaledTanh: 2,
};

function activations(n, count) {
  const names = times(count, () => n.pick(Object.keys(FUNCTIONS)));
  if (!n.set('activations', names)) return;
  for (const [at, attribute] of ['activation_alpha', 'activation_beta'].entries()) {
    const values = names.filter((name) => FUNCTIONS[name] > at).map(() => n.pick([0.5, 0.2, 0.75]));
    n.need(attribute);
    if (values.length) n.set(attribute, values);
  }
}

function quantizedWeights(n, name, [directions, rows, depth]) {
  const dims = n.chance(0.5) ? [directions, rows] : [directions];
  const isSigned = n.type('T2') === 'int8';
  n.weight(name, [directions, depth, rows], { range: isSigned ? [-20, 20] : [108, 148] });
  n.weight(`${name}_scale`, dims, SCALES);
  n.weight(`${name}_zero_point`, dims, { among: [isSigned ? 0 : 128] });
}

function layer(n) {
  const { gates, functions } = CELLS[n.schema.name];
  const [steps, batch, width, hidden] = [n.size(5), n.size(5), n.size(17), n.size(33)];
  const directions = n.attribute('direction', ['forward', 'reverse', 'bidirectional']) === 'bidirectional' ? 2 : 1;
  const isBatchFirst = n.attribute('layout', [0, 0, 1]);
  const ordered = (first, last) => (isBatchFirst ? [batch, first, last] : [first, batch, last]);
  // The peer has no such layout, and the reference ignores these.
  if (isBatchFirst) n.omit('clip', 'activations', 'sequence_lens', 'input_forget');
  n.need('hidden_size');
  n.set('hidden_size', hidden);
  n.attribute('clip', [0.5, 3]);
  n.flag('linear_before_reset');
  n.flag('input_forget');
  activations(n, directions * functions);

  // Large inputs overflow under unbounded activations, and saturated states are ties for a quantiser.
  const isTame = n.wants('activations') || n.has('W_scale');
  n.data('X', ordered(steps, width), { kinds: ['ordinary', 'ordinary', 'ties', ...(isTame ? [] : ['wide'])] });
  for (const [name, depth] of [
    ['W', width],
    ['R', hidden],
  ]) {
    if (n.has('W_scale')) quantizedWeights(n, name, [directions, gates * hidden, depth]);
    else n.weight(name, [directions, gates * hidden, depth], MODEST);
  }
  n.weight('B', [directions, 2 * gates * hidden], MODEST);
  n.data('sequence_lens', [batch], { range: [n.pick([1, 0]), steps] });
  for (const name of ['initial_h', 'initial_c']) n.data(name, ordered(directions, hidden), MODEST);
  n.weight('P', [directions, 3 * hidden], MODEST);
}

export const RECIPES = forEach('RNN GRU LSTM com.microsoft.DynamicQuantizeLSTM', layer);
