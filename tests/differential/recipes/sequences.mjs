// Sequences and optionals. They cannot leave a graph, so each recipe also says how to read its result.
import { DTYPE } from '../../support/onnx.mjs';
import { forEach } from '../recipe-parts.mjs';
import { FINITE, filled, times } from '../values.mjs';

const SMALL = { room: 300, filled: true };
const TYPES = ['float32', 'float32', 'int64', 'uint8', 'float64', 'bool'];

const source = (n, type, dims) =>
  n.graph[n.pick(['fed', 'fed', 'constant'])](filled(n.choices, type, dims, { kinds: FINITE }));

/** A sequence of `count` tensors that differ in their first size alone. Its length may be known only at run time. */
function sequence(n, type, dims, count) {
  const g = n.graph;
  if (n.chance(0.4))
    return g.op('SplitToSequence', [source(n, type, dims.with(0, count))], { type: { sequence: type } });
  return g.op(
    'SequenceConstruct',
    times(count, () => source(n, type, dims.with(0, n.size(3)))),
    { type: { sequence: type } },
  );
}

const lengthOf = (n, list) => n.graph.op('SequenceLength', [list], { type: 'int64' });

/** Reads a sequence that is not empty. */
const reader =
  (n, axis = 0) =>
  (list) => {
    const type = list.type.sequence;
    const last = n.graph.op('SequenceAt', [list, n.graph.number('int64', -1)], { type });
    return [n.graph.op('ConcatFromSequence', [list], { axis, type }), last, lengthOf(n, list)];
  };

/** Connects a sequence, and a position in it. With `slack` of 1, that may be the one behind its end. */
function positioned(n, slack = 0) {
  const [type, dims, count] = [n.pick(TYPES), n.shape(1, 3, SMALL), n.between(2, 4)];
  n.connect('input_sequence', sequence(n, type, dims, count));
  n.setting('position', n.between(0, 2 * count - 1 + slack) - count);
  return { type, dims };
}

function optional(n, isPresent) {
  const type = n.pick(TYPES);
  const value = isPresent ? source(n, type, n.shape(0, 3, SMALL)) : undefined;
  const attributes = isPresent ? {} : { type: { typeProto: type } };
  return {
    type,
    value:
      n.opset >= 18 && isPresent && n.chance(0.3)
        ? value
        : n.graph.add('Optional', [value], attributes, [{ optional: type }])[0],
  };
}

export const RECIPES = {
  SequenceEmpty(n) {
    const drawn = n.pick(TYPES);
    const type = n.set('dtype', DTYPE[drawn]) ? drawn : 'float32';
    n.returns([{ sequence: type }]);
    return (list) => [
      lengthOf(n, list),
      ...reader(n)(n.graph.op('SequenceInsert', [list, source(n, type, n.shape(1, 3, SMALL))])),
    ];
  },
  SequenceConstruct(n) {
    const dims = n.shape(1, 3, SMALL);
    times(n.between(1, 4), () => n.data('inputs', dims.with(0, n.size(3))));
    n.returns([{ sequence: n.type('T') }]);
    return reader(n);
  },
  SequenceInsert(n) {
    const { type, dims } = positioned(n, 1);
    n.data('tensor', dims, { type });
    n.returns([{ sequence: type }]);
    return reader(n);
  },
  SequenceErase(n) {
    n.returns([{ sequence: positioned(n).type }]);
    return reader(n);
  },
  SequenceAt: (n) => n.returns([positioned(n).type]),
  SequenceLength: (n) => void positioned(n),
  SplitToSequence(n) {
    const dims = n.shape(2, 4, SMALL);
    const axis = n.axis(dims.length, 0);
    const first = n.between(0, dims[axis]);
    n.data('input', dims);
    const isSized = n.setting('split', n.chance(0.5) ? n.size(5) : [first, dims[axis] - first]);
    const keepsAxis = n.attribute('keepdims', isSized ? [1] : [0, 1], 1);
    n.returns([{ sequence: n.type('T') }]);
    return reader(n, keepsAxis ? axis : 0);
  },
  ConcatFromSequence(n) {
    const [type, dims] = [n.pick(TYPES), n.shape(1, 3, SMALL)];
    const tensors = times(n.between(1, 4), () => source(n, type, dims));
    n.connect('input_sequence', n.graph.op('SequenceConstruct', tensors, { type: { sequence: type } }));
    n.axis(dims.length + n.flag('new_axis'), 0);
    n.returns([type]);
  },
  SequenceMap(n) {
    const [type, dims] = [n.pick(['float32', 'int64']), n.shape(1, 3, SMALL)];
    const list = n.connect('input_sequence', sequence(n, type, dims, n.between(1, 4)));
    n.connect('additional_inputs', n.chance(0.5) ? list : source(n, type, dims.slice(1)));
    n.set(
      'body',
      n.graph.body((body) => [
        body.op(
          'Add',
          times(2, () => body.parameter(type)),
        ),
      ]),
    );
    n.returns([{ sequence: type }]);
    return reader(n);
  },
  Optional(n) {
    const type = n.pick(TYPES);
    const isPresent = n.wants('input') && n.connect('input', source(n, type, n.shape(0, 3, SMALL)));
    if (!isPresent) n.need('type');
    n.set('type', { typeProto: type });
    n.returns([{ optional: type }]);
    return (value) => [
      n.graph.op('OptionalHasElement', [value], { type: 'bool' }),
      ...(isPresent ? [n.graph.op('OptionalGetElement', [value], { type })] : []),
    ];
  },
  ...forEach('OptionalGetElement OptionalHasElement', (n) => {
    const gets = n.op === 'OptionalGetElement';
    const { type, value } = optional(n, gets || n.chance(0.5));
    if (n.wants('input')) n.connect('input', value);
    n.returns([gets ? type : 'bool']);
  }),
};
