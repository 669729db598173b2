// Seeded random programs on lists, with nested loops and branches, on the general engine against onnxruntime-web.
// Whatever the compiler takes to be known of a sequence or of a loop's state must hold in every run.
import { test } from 'node:test';
import { reference } from '../support/reference.mjs';
import { assertClose, noise } from '../support/tensors.mjs';
import { ints, outputs, picker } from './builders.mjs';
import { runner, writeModels } from './harness.mjs';
import { FLOATS, branch, int, join, repeat } from './sequence-builders.mjs';

const COUNT = Number(process.env.PROGRAMS ?? 30);

/** Adds a few steps to `g`, and returns a scope with their results. Every tensor is a matrix with two columns and some rows. */
function extend(g, outer, pick, depth) {
  const scope = { tensors: [...outer.tensors], lists: [...outer.lists], numbers: [...outer.numbers] };
  const recent = (names) => pick([names.at(-1), names.at(-1), pick(names)]);
  const [matrix, list] = [() => recent(scope.tensors), () => recent(scope.lists)];
  const count = () => pick([int(pick([0, 1, 2, 3])), pick(scope.numbers)]);
  const length = (sequence) => g.op('SequenceLength', [sequence]);
  const filled = () => g.op('SequenceInsert', [list(), matrix(), ...pick([[], [int(0)]])]);
  const within = (sequence) => pick([int(0), int(-1), g.op('Mod', [count(), length(sequence)])]);
  const condition = () => g.op('Less', [count(), length(list())]);
  const nested = (kind) => (inner, state, number) => {
    const start = { ...scope, [kind]: [...scope[kind], state ?? []].flat(), numbers: [...scope.numbers, number ?? []].flat() };
    return extend(inner, start, pick, depth + 1)[kind].at(-1);
  };

  const steps = [
    ['lists', filled],
    ['lists', () => g.op('SequenceEmpty', [])],
    ['lists', () => g.op('SequenceConstruct', [matrix(), matrix()])],
    ['lists', () => g.op('SplitToSequence', [matrix(), ...pick([[], [int(2)]])])],
    ['lists', (sequence = filled()) => g.op('SequenceErase', [sequence, ...pick([[], [within(sequence)]])])],
    ['lists', (sequence = filled()) => g.op('SequenceInsert', [sequence, matrix(), within(sequence)])],
    ['tensors', (sequence = filled()) => g.op('SequenceAt', [sequence, within(sequence)])],
    ['tensors', () => g.op('Slice', [join(g, filled()), ints(pick([-3, -7])), ints(99_999)])],
    ['tensors', () => g.op('Add', [matrix(), g.op('Cast', [g.op('Shape', [matrix()])], { to: 1 })])],
  ];
  for (const [kind, type, initial] of depth < 2 ? [['lists', FLOATS, list], ['tensors', 'float32', matrix]] : []) {
    steps.push([kind, () => branch(g, condition(), type, nested(kind), nested(kind))]);
    steps.push([kind, () => repeat(g, count(), initial(), type, nested(kind))]);
    steps.push(steps.at(-1));
  }
  for (let left = depth ? 4 : 8; left > 0; left--) {
    const [kind, step] = pick(steps);
    scope[kind].push(step());
  }
  return scope;
}

function program(g) {
  const tensors = [g.input('free', 'float32', ['rows', 2]), g.input('fixed', 'float32', [3, 2])];
  const scope = extend(g, { tensors, lists: [g.op('SequenceEmpty', [])], numbers: [g.input('n', 'int64', [])] }, picker(g), 0);
  outputs(g, scope.tensors.map((name) => g.op('Neg', [name])));
  outputs(g, scope.lists.map((name) => join(g, g.op('SequenceInsert', [name, 'fixed']))));
  outputs(g, scope.lists.map((name) => g.op('SequenceLength', [name])), 'int64');
  return [0, 1, 3].map((n) => ({ free: noise([n + 1, 2]), fixed: noise([3, 2], { seed: 2 }), n: int(n) }));
}

const { folder, models } = writeModels(Array.from({ length: COUNT }, (_, at) => [`program ${at + 1}`, program, at + 1]));
const run = await runner(folder, [], ['cpu'], ['--any']);

for (const { name, file, runs } of models) {
  test(name, async () => {
    for (const inputs of runs) assertClose(await run('cpu', file, inputs), await reference(file, inputs), 1e-6);
  });
}
