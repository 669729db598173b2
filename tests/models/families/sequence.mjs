// Sequences and optionals inside a graph, and the Scan of opset 8.
import { DTYPE } from '../../support/onnx.mjs';
import { noise, tensor } from '../../support/tensors.mjs';
import { declare, ints, outputs, scalar } from '../builders.mjs';
import { FLOATS, branch, int, join, none, repeat, stack, subgraph } from '../sequence-builders.mjs';

const bool = (value) => scalar('bool', value);

/** Declares the inputs as the first run has them. */
function runsOf(g, runs) {
  declare(g, runs[0]);
  return runs;
}

export const CASES = {
  'sequences that vanish at compile time'(g) {
    g.input('x', 'float32', ['batch', 3, 8]);
    const halves = g.op('SplitToSequence', ['x', int(4)], { axis: -1 });
    const [left, right] = [0, -1].map((at) => g.op('SequenceAt', [halves, int(at)]));
    const rotated = g.op('SequenceInsert', [g.op('SequenceConstruct', [left]), g.op('Neg', [right]), int(0)]);
    const rows = g.op('SplitToSequence', ['x'], { axis: 1, keepdims: 0 });
    const uneven = g.op('SplitToSequence', ['x', int(3)], { axis: 2 });
    const sized = g.op('SplitToSequence', ['x', ints(1, 0, 7)], { axis: 2 });
    outputs(g, [
      join(g, rotated, -1),
      stack(g, g.op('SequenceErase', [rows, int(-2)]), -1),
      g.op('SequenceAt', [uneven, int(2)]),
      join(g, g.op('SequenceInsert', [g.op('SequenceErase', [sized]), left, int(-1)]), 2),
    ]);
    outputs(g, g.op('SequenceLength', [uneven]), 'int64');
    return [2, 0].map((batch) => ({ x: noise([batch, 3, 8]) }));
  },
  'lengths and positions that only a run knows'(g) {
    const parts = g.op('SplitToSequence', ['x', 'size'], { axis: -1 });
    const longer = g.op('SequenceInsert', [parts, 'x', 'at']);
    // PyTorch's unbind, whose axis goes although there is a split.
    const rows = g.op('SplitToSequence', ['x', int(1)], { keepdims: 0 });
    outputs(g, [
      g.op('SequenceAt', [parts, 'at']),
      join(g, longer, 1),
      join(g, g.op('SequenceErase', [longer, g.op('Neg', ['at'])]), 1),
      stack(g, rows, 1),
      g.op('SequenceAt', [g.op('SplitToSequence', ['x', 'sizes'], { axis: 1 }), 'at']),
    ]);
    outputs(g, [parts, rows].map((sequence) => g.op('SequenceLength', [sequence])), 'int64');
    const run = (dims, size, at, sizes) => ({ x: noise(dims), size: int(size), at: scalar('int32', at), sizes: ints(...sizes) });
    return runsOf(g, [run([3, 100], 30, 1, [10, 0, 90]), run([1, 5], 2, -1, [4, 1]), run([2, 4], 9, 0, [4])]);
  },
  'tensors of one sequence that differ in shape'(g) {
    const sequence = g.op('SequenceConstruct', ['a', 'b']);
    const [first, second] = ['i', 'j'].map((position) => g.op('SequenceAt', [sequence, position]));
    outputs(g, g.op('Reshape', [first, g.op('Shape', [second])]));
    return runsOf(g, [{ a: noise([2, 6]), b: noise([3, 4]), i: int(0), j: int(1) }]);
  },
  'older states of a sequence keep their tensors'(g) {
    const base = g.op('SplitToSequence', ['x']);
    const [withA, withB] = ['a', 'b'].map((name) => g.op('SequenceInsert', [base, name]));
    const replaced = g.op('SequenceInsert', [g.op('SequenceErase', [base]), 'b']);
    outputs(g, [withA, withB, replaced, base, withA].map((sequence) => join(g, sequence)));
    return runsOf(g, [2, 1].map((rows) => ({ x: noise([rows, 3]), a: noise([1, 3], { seed: 2 }), b: noise([2, 3], { seed: 3 }) })));
  },
  'a loop that appends, and reads what it appended'(g) {
    const weights = g.op('Identity', [g.random([40, 40], 0.3)]);
    const rows = g.op('SplitToSequence', ['x'], { keepdims: 0 });
    const states = repeat(g, g.op('SequenceLength', [rows]), g.op('SequenceEmpty', []), FLOATS, (body, list, number) => {
      const row = body.op('SequenceAt', [rows, number]);
      const isFirst = body.op('Equal', [body.op('SequenceLength', [list]), int(0)]);
      const sum = branch(body, isFirst, 'float32', () => row, (later) => later.op('Add', [row, later.op('SequenceAt', [list, int(-1)])]));
      return body.op('SequenceInsert', [list, body.op('Tanh', [body.op('MatMul', [sum, weights])])]);
    });
    outputs(g, g.op('Softmax', [stack(g, states, 1)], { axis: 1 }));
    return runsOf(g, [4, 1, 3].map((steps) => ({ x: noise([steps, 2, 40], { seed: steps }) })));
  },
  'nested loops of integers, with a branch that appends'(g) {
    const type = { sequence: 'int64' };
    const numbers = repeat(g, 'n', g.op('SequenceEmpty', [], { dtype: DTYPE.int64 }), type, (outer, soFar, i) =>
      repeat(outer, i, soFar, type, (inner, list, j) => {
        const isEven = inner.op('Equal', [inner.op('Mod', [j, int(2)]), int(0)]);
        return branch(inner, isEven, type, (even) => even.op('SequenceInsert', [list, even.op('Add', [i, j]), int(0)]), () => list);
      }));
    outputs(g, [g.op('SequenceLength', [numbers]), stack(g, g.op('SequenceInsert', [numbers, 'n']))], 'int64');
    return runsOf(g, [5, 0].map((n) => ({ n: int(n) })));
  },
  'a loop whose sequence comes to hold several ranks'(g) {
    const grown = repeat(g, 'n', g.op('SequenceConstruct', ['x']), FLOATS, (body, list) =>
      body.op('SequenceInsert', [list, body.op('Unsqueeze', [body.op('SequenceAt', [list, int(-1)]), ints(0)])]));
    outputs(g, g.op('Shape', [g.op('SequenceAt', [grown, int(-1)])]), 'int64');
    return runsOf(g, [3, 0].map((n) => ({ x: noise([2]), n: int(n) })));
  },
  SequenceMap(g) {
    const [xs, ys] = ['x', 'y'].map((name) => g.op('SplitToSequence', [name, int(2)]));
    const body = subgraph(g, [['float32'], ['float32'], ['float32']], (inner, x, gain, y) => [
      [inner.op('Add', [inner.op('Mul', [x, gain]), y]), 'float32'],
      [inner.op('Shape', [x]), 'int64'],
    ]);
    const [sums, shapes] = g.op('SequenceMap', [xs, 'gain', ys], { body, out: ['sums', 'shapes'] });
    outputs(g, join(g, sums));
    outputs(g, stack(g, shapes), 'int64');
    return runsOf(g, [5, 1].map((rows) => ({ x: noise([rows, 3]), y: noise([rows, 1], { seed: 2 }), gain: noise([3], { seed: 3 }) })));
  },
  'optionals from branches and as the state of a loop'(g) {
    g.opset = 18;
    const [maybe, maybeList] = [{ optional: 'float32' }, { optional: FLOATS }];
    const tensorOrNone = branch(g, 'flag', maybe, (some) => some.op('Optional', ['x']), (other) => none(other, 'float32'));
    const listOrNone = branch(g, 'flag', maybeList, (other) => none(other, FLOATS), (some) => some.op('Optional', [some.op('SplitToSequence', ['x'])]));
    const doubled = repeat(g, 'n', tensorOrNone, maybe, (body, state) => {
      const twice = (some) => some.op('Add', [some.op('OptionalGetElement', [state]), some.op('OptionalGetElement', [state])]);
      return body.op('Optional', [branch(body, body.op('OptionalHasElement', [state]), 'float32', twice, (first) => first.op('Abs', ['x']))]);
    });
    const orNegated = (optional, use) =>
      branch(g, g.op('OptionalHasElement', [optional]), 'float32', (some) => use(some, some.op('OptionalGetElement', [optional])), (other) => other.op('Neg', ['x']));
    outputs(g, [orNegated(doubled, (_, held) => held), orNegated(listOrNone, stack), g.op('OptionalGetElement', ['x'])]);
    outputs(g, [tensorOrNone, doubled, 'x', none(g, 'int64')].map((value) => g.op('OptionalHasElement', [value])), 'bool');
    return runsOf(g, [[1, 2], [0, 3], [0, 0]].map(([flag, n]) => ({ x: noise([2, 3]), flag: bool(flag), n: int(n) })));
  },
  'an optional input that is given, and an optional output'(g) {
    const type = { optional: 'float32' };
    g.input('mask', type, ['n']);
    g.output(g.op('Optional', [g.op('Neg', [g.op('OptionalGetElement', ['mask'])])]), type);
    outputs(g, g.op('OptionalHasElement', ['mask']), 'bool');
    return [{ mask: noise([3]) }];
  },
  'loops that never run keep the sizes of what they collect'(g) {
    const body = subgraph(g, [['int64', []], ['bool', []], ['float32', [2, 3]], ['float32', ['rows', 3]]], (inner, _, condition, steady, growing) => [
      [condition, 'bool'],
      [inner.op('Neg', [steady]), 'float32'],
      [inner.op('Concat', [growing, steady], { axis: 0 }), 'float32'],
      [inner.op('Abs', [steady]), 'float32'],
    ]);
    g.input('n', 'int64', []);
    g.input('x', 'float32', [2, 3]);
    const [, grown, collected] = g.op('Loop', ['n', '', 'x', 'x'], { body, out: ['steady', 'grown', 'collected'] });
    outputs(g, [grown, collected]);
    outputs(g, g.op('Shape', [grown]), 'int64');
    return [0, 2].map((n) => ({ n: int(n), x: noise([2, 3]) }));
  },
  'Scan of opset 8'(g) {
    g.opset = 8;
    const body = () => subgraph(g, Array(3).fill(['float32', [2]]), (inner, state, forward, backward) => {
      const next = inner.op('Add', [inner.op('Mul', [state, forward]), backward]);
      return [[next, 'float32'], [inner.op('Neg', [next]), 'float32']];
    });
    for (const lengths of ['', 'lengths']) {
      const out = [`state${lengths}`, `steps${lengths}`];
      outputs(g, g.op('Scan', [lengths, 'start', 'x', 'x'], { body: body(), num_scan_inputs: 2, directions: [0, 1], out }));
    }
    return declare(g, { start: noise([3, 2]), x: noise([3, 4, 2], { seed: 2 }), lengths: tensor('int64', [3], [4, 1, 3]) });
  },
};
