// Signals, recurrent layers, loops and lists.
import { Graph } from '../../support/onnx.mjs';
import { contrib, fed, graph, node, nodes, number, scalar, weight } from '../case.mjs';

const integer = (value) => scalar('int64', value);
const fedInteger = (value) => fed([], 'int64', [value, value]);

const signals = [
  [512, 400].map((length) => node('DFT', [fed([200, length, 1])], { onesided: 1 })),
  node('DFT', [fed([1, 65536, 2])], { inverse: 1 }),
  node('DFT', [fed([1, 256, 256, 2]), '', integer(1)]),
  [512, 400].map((length) => node('STFT', [fed([1, 32000, 1]), integer(160), weight([length])])),
  nodes('BlackmanWindow HammingWindow HannWindow', [fedInteger(4096)]),
  node('MelWeightMatrix', [fedInteger(80), integer(1024), integer(16000), number(0), number(8000)]),
];

const GATES = { RNN: 1, GRU: 3, LSTM: 4 };

function layer(operator, { steps, batch, width }, attributes) {
  const rows = GATES[operator] * width;
  const weights = [weight([1, rows, width]), weight([1, rows, width]), weight([1, 2 * rows])];
  return node(operator, [fed([steps, batch, width]), ...weights], { hidden_size: width, ...attributes });
}

const quantizedGates = weight([1, 128, 512], 'int8');
const quantizer = [weight([1], 'float32', [0.001, 0.001]), weight([1], 'int8', [0, 0])];

const recurrences = [
  [
    { steps: 200, batch: 1, width: 128 },
    { steps: 1, batch: 1, width: 256 },
    { steps: 32, batch: 16, width: 128 },
    { steps: 1000, batch: 1, width: 16 },
  ].map((sizes) => [layer('RNN', sizes), layer('GRU', sizes, { linear_before_reset: 1 }), layer('LSTM', sizes)]),
  layer('GRU', { steps: 200, batch: 1, width: 128 }),
  contrib(
    'DynamicQuantizeLSTM',
    [fed([100, 1, 128]), quantizedGates, quantizedGates, '', '', '', '', '', ...quantizer, ...quantizer],
    { hidden_size: 128 },
  ),
];

/** `inputs` and `outputs` map names to types. `build` adds the nodes. */
function body(prefix, inputs, outputs, build) {
  const inner = new Graph({ prefix });
  for (const [name, type] of Object.entries(inputs)) inner.input(name, type, ['step', 'go'].includes(name) ? [] : undefined);
  build(inner);
  for (const [name, type] of Object.entries(outputs)) inner.output(name, type);
  return inner;
}

/** A Loop's body with one value of state, which `step(inner)` turns from 'state' into 'next'. */
const loopBody = (type, step) =>
  body('loop', { step: 'int64', go: 'bool', state: type }, { again: 'bool', next: type }, (inner) => {
    inner.op('Identity', ['go'], { out: 'again' });
    step(inner);
  });

const branch = (operator, x) => body(operator, {}, { [operator]: 'float32' }, (inner) => inner.op(operator, [x], { out: operator }));

const control = [
  graph('If', 'on [512,512]', (g) => {
    const x = g.connect(fed([512, 512]));
    return g.op('If', [fed([], 'bool')], { then_branch: branch('Neg', x), else_branch: branch('Abs', x) });
  }),
  graph('Loop', 'of 1,000 steps on rows of 64', (g) => {
    const rows = g.connect(fed([1000, 64]));
    const addRow = (inner) => inner.op('Add', ['state', inner.op('Gather', [rows, 'step'])], { out: 'next' });
    return g.op('Loop', [integer(1000), scalar('bool', 1), fed([64])], { body: loopBody('float32', addRow) });
  }),
  graph('Scan', 'of 1,000 steps on rows of 64', (g) => {
    const step = body('scan', { sum: 'float32', row: 'float32' }, { next: 'float32', shown: 'float32' }, (inner) => {
      inner.op('Tanh', [inner.op('Add', ['sum', 'row'], { out: 'next' })], { out: 'shown' });
    });
    return g.op('Scan', [fed([64]), fed([1000, 64])], { body: step, num_scan_inputs: 1, out: ['last', 'all'] });
  }),
];

const lists = [
  graph('SequenceInsert SequenceEmpty ConcatFromSequence', 'in a Loop of 500 steps', (g) => {
    const row = g.connect(fed([256]));
    const append = loopBody({ sequence: 'float32' }, (inner) => inner.op('SequenceInsert', ['state', row], { out: 'next' }));
    const list = g.op('Loop', [integer(500), scalar('bool', 1), g.op('SequenceEmpty', [])], { body: append });
    return g.op('ConcatFromSequence', [list], { axis: 0, new_axis: 1 });
  }),
  graph('SequenceMap SplitToSequence', 'over the rows of [512,512]', (g) => {
    const negate = body('map', { row: 'float32' }, { result: 'float32' }, (inner) => inner.op('Neg', ['row'], { out: 'result' }));
    const list = g.op('SequenceMap', [g.op('SplitToSequence', [fed([512, 512])])], { body: negate });
    return g.op('ConcatFromSequence', [list], { axis: 0 });
  }),
  graph('SequenceAt SequenceConstruct SequenceErase SequenceLength', 'of four [256,256]', (g) => {
    const list = g.op('SequenceErase', [g.op('SequenceConstruct', Array(4).fill(fed([256, 256]))), fedInteger(1)]);
    return [g.op('SequenceAt', [list, fedInteger(1)]), g.op('SequenceLength', [list])];
  }),
  graph('Optional OptionalGetElement OptionalHasElement', 'of [512,512]', (g) => {
    const optional = g.op('Optional', [fed([512, 512])]);
    return [g.op('OptionalGetElement', [optional]), g.op('OptionalHasElement', [optional])];
  }),
];

export const CASES = [signals, recurrences, control, lists];
