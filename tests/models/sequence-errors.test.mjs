// What goes wrong with sequences, optionals, matrices and draws at load or in a run, and results that onnxruntime-web cannot judge.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { DTYPE, float } from '../support/onnx.mjs';
import { noise, tensor } from '../support/tensors.mjs';
import { declare, ints, number, outputs, scalar } from './builders.mjs';
import { runner, writeModels } from './harness.mjs';
import { FLOATS, branch, int, join, none, repeat, stack, subgraph } from './sequence-builders.mjs';

const INPUTS = { x: noise([3, 2]), yes: scalar('bool', 1), many: int(200_000) };
const rows = (g) => g.op('SplitToSequence', ['x']);
const empty = (g) => g.op('SequenceEmpty', []);
const huge = (g, ...dims) => g.op('Expand', [number(1), ints(...dims)]);
const splitBy = (g, split) => join(g, g.op('SplitToSequence', ['x', split]));
const passOn = (g, count) => subgraph(g, Array(count).fill(['float32']), (_, first) => [[first, 'float32']]);

/** Each gives the model's output, and the error that it must end in. */
const FAILURES = {
  'a position past the end': [(g) => g.op('SequenceAt', [rows(g), int(3)]), /index-out-of-range.*SequenceAt.*position 3 is out of range for a sequence of 3/],
  'a position before the start of a known sequence': [(g) => g.op('SequenceAt', [g.op('SequenceConstruct', ['x']), int(-2)]), /position -2 is out of range/],
  'an insertion past the end': [(g) => join(g, g.op('SequenceInsert', [rows(g), 'x', int(4)])), /position 4 is out of range/],
  'two positions': [(g) => g.op('SequenceAt', [rows(g), ints(0, 1)]), /a scalar is expected/],
  'erasing from an empty sequence': [(g) => join(g, g.op('SequenceErase', [empty(g)])), /out of range for a sequence of 0/],
  'joining an empty sequence': [(g) => join(g, empty(g)), /an empty sequence has no tensors to join/],
  'stacking different shapes': [(g) => stack(g, g.op('SplitToSequence', ['x', int(2)])), /shape-mismatch.*do not join/],
  'parts of size 0': [(g) => splitBy(g, int(0)), /0 is not a valid size/],
  'sizes that do not add up': [(g) => splitBy(g, ints(1, 1)), /3 elements do not split/],
  'a matrix of sizes': [(g) => splitBy(g, tensor('int64', [1, 1], [3])), /a scalar or a vector/],
  'too many parts': [(g) => join(g, g.op('SplitToSequence', [huge(g, 100_000_000)])), /limit-exceeded.*100000000 tensors/],
  'mapping sequences of different lengths': [(g) => join(g, g.op('SequenceMap', [rows(g), empty(g)], { body: passOn(g, 2) })), /lengths \[3, 0\] differ/],
  'the element of an empty optional': [(g) => g.op('OptionalGetElement', [none(g, 'float32')]), /an optional is empty/],
  'an empty optional as an operand': [(g) => g.op('Clip', ['x', branch(g, 'yes', 'float32', (one) => none(one, 'float32'), () => 'x')]), /Clip.*an optional is empty/],
  'an empty optional as an output': [(g) => none(g, 'float32'), /an optional is empty/],
  'branches that give a sequence and a tensor': [(g) => branch(g, 'yes', FLOATS, rows, () => 'x'), /model-unsupported.*its branches give different types/s],
  'a state that turns into a sequence': [(g) => repeat(g, 'many', 'x', 'float32', rows), /its state changes its type/],
  'a mapped body that gives a sequence': [
    (g) => join(g, g.op('SequenceMap', [rows(g)], { body: subgraph(g, [['float32']], (inner) => [[rows(inner), FLOATS]]) })),
    /gives a sequence or an optional in the place of a tensor/,
  ],
  'a sequence as an input of the model': [(g) => join(g, g.input('list', FLOATS)), /model-unsupported.*an input of the model that is not a tensor/s],
  'lengths past the end of a Scan of opset 8': [
    (g) => {
      g.opset = 8;
      return g.op('Scan', [ints(1, 3, 1), 'x'], { body: passOn(g, 1), num_scan_inputs: 1 });
    },
    /each must be from 1 to 2/,
  ],
  'a crop that is larger than its image': [(g) => g.op('Crop', [huge(g, 1, 1, 2, 2)], { border: [1, 0, 0, 0], scale: [2, 2] }), /invalid-value.*Crop/],
  'a determinant of what is not square': [(g) => g.op('Det', ['x']), /\[3, 2\] is not the shape of square matrices/],
  'too large a determinant': [(g) => g.op('Det', [huge(g, 20_000, 20_000)]), /20000 rows is past the limit/],
  'a draw from no class': [(g) => g.op('Multinomial', [tensor('float32', [1, 2], [NaN, -Infinity])]), /no class with a finite log-probability/],
};

/** Each gives the model's output, and a check of its elements. */
const RESULTS = {
  'a branch in a loop appends 200,000 tensors, in less time than copying the list for each would take': [
    (g) => {
      const append = (body, list) => branch(body, 'yes', FLOATS, (inner) => inner.op('SequenceInsert', [list, 'x']), () => list);
      return g.op('Cast', [g.op('SequenceLength', [repeat(g, 'many', empty(g), FLOATS, append)])], { to: DTYPE.float32 });
    },
    (elements) => assert.deepEqual(elements, [200_000]),
  ],
  'Bernoulli gives 1 with the probability of its input': [
    (g) => g.op('ReduceMean', [g.op('Bernoulli', [g.op('Expand', [tensor('float32', [3], [0, 0.2, 1]), ints(10_000, 3)])], { seed: float(1) })], { axes: [0] }),
    (means) => assert.deepEqual(means.map((mean) => mean.toFixed(1)), ['0.0', '0.2', '1.0']),
  ],
  'ArgMax of float64 takes the first NaN as the largest, as that of float32 does': [
    (g) => g.op('Cast', [g.op('ArgMax', [tensor('float64', [4], [1, NaN, 5, NaN])])], { to: DTYPE.float32 }),
    (elements) => assert.deepEqual(elements, [1]),
  ],
};

const modelOf = ([name, [build]]) => [name, (g) => (outputs(g, build(g)), declare(g, INPUTS))];
const { folder, models } = writeModels([...Object.entries(FAILURES), ...Object.entries(RESULTS)].map(modelOf));
const run = await runner(folder, [], ['cpu'], ['--any']);

for (const { name, file } of models) {
  test(name, { timeout: 60_000 }, async () => {
    const running = run('cpu', file, INPUTS);
    if (name in FAILURES) return assert.rejects(running, FAILURES[name][1]);
    const [output] = Object.values(await running);
    RESULTS[name][1]([...output.data]);
  });
}
