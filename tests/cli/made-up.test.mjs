// What `verify` and `bench` do with no flags: the inputs that they make up, and outputs that nothing can decide.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { before, test } from 'node:test';
import { buildPackage, scratch } from '../support/build.mjs';
import { DTYPE, Graph } from '../support/onnx.mjs';
import { reference } from '../support/reference.mjs';
import { noise, tensor } from '../support/tensors.mjs';
import { kiln, parseLines, saveProto, succeed } from './common.mjs';

const folder = scratch();
const file = (name) => path.join(folder, name);
const ints = (...values) => tensor('int64', [values.length], values);
const scalar = (value) => tensor('float32', [], [value]);
let pkg;
before(async () => (pkg = await buildPackage([], { engines: 'cpu-fixed', args: ['--any'] })));

const command = (name, g, ...flags) => [name, g.save(file('model.onnx')), '--package', pkg, '--engines', 'cpu-fixed', ...flags];

async function verify(g, ...flags) {
  const { code, stdout, stderr } = await kiln(command('verify', g, '--json', ...flags));
  assert.ok(stdout, stderr);
  return { code, ...JSON.parse(stdout) };
}

const verdicts = ({ trials }) => trials.map(({ outputs }) => outputs.map(({ verdict }) => verdict));

/** One layer with a cache, which only one branch reads. */
function mergedDecoder() {
  const g = new Graph();
  const fresh = g.op('Gather', [g.random([50, 4]), g.input('ids', 'int64', ['batch_size', 'sequence_length'])]);
  const past = g.input('past', 'float32', ['batch_size', 'past_sequence_length', 4]);
  const mask = g.input('attention_mask', 'int64', ['batch_size', 'past_sequence_length + sequence_length']);
  const [withCache, without] = [new Graph({ prefix: 'a' }), new Graph({ prefix: 'b' })];
  withCache.output(withCache.op('Concat', [past, fresh], { axis: 1 }), 'float32');
  without.output(without.op('Neg', [fresh]), 'float32');
  const branches = { then_branch: withCache, else_branch: without, out: 'present' };
  const present = g.output(g.op('If', [g.input('use_cache_branch', 'bool', [1])], branches), 'float32');
  g.output(g.op('MatMul', [g.op('Cast', [mask], { to: DTYPE.float32 }), present], { out: 'y' }), 'float32');
  return g;
}

test('a merged decoder is run with a full cache and an empty one, each on its own branch', async () => {
  const { code, trials, skipped } = await verify(mergedDecoder());
  assert.deepEqual([code, skipped], [0, []]);
  assert.deepEqual(trials.map(({ situation, inputs }) => [situation, inputs]), [
    ['full cache', '1x1 1x32x4 1x33 1'],
    ['empty cache', '1x32 1x0x4 1x32 1'],
    ['several after a cache', '1x3 1x32x4 1x35 1'],
  ]);

  // The branch that ignores the cache has too few positions for the mask of a full one.
  const forced = await verify(mergedDecoder(), '--range', 'use_cache_branch=0');
  assert.deepEqual(forced.trials.map(({ situation }) => situation), ['empty cache']);
  assert.deepEqual(forced.skipped.map(({ situation }) => situation), ['full cache', 'several after a cache']);
});

/** Its Reshape takes one size of image alone, which no weight shows. */
function tracedImage(side) {
  const g = new Graph();
  const pixels = g.input('pixels', 'float32', ['batch_size', 'num_channels', 'height', 'width']);
  const features = g.op('Conv', [pixels, g.random([2, 3, 1, 1])]);
  g.output(g.op('Reshape', [features, ints(1, 2, side, side)], { out: 'y' }), 'float32');
  return g;
}

test('sizes come from the weights and from what runs, in bench too', async () => {
  const { code, trials } = await verify(tracedImage(64));
  assert.deepEqual([code, trials.map(({ inputs }) => inputs)], [0, ['1x3x64x64']]);
  await succeed(command('bench', tracedImage(64), '--seconds', '0', '--out', file('results.jsonl')));
  assert.deepEqual(parseLines(readFileSync(file('results.jsonl'), 'utf8')).map((record) => record.case.shape), ['1x3x64x64']);
});

test('when nothing runs, the message says what was tried and which flag helps', async () => {
  const { code, stderr } = await kiln(command('verify', tracedImage(37)));
  assert.equal(code, 2);
  assert.match(stderr, /onnxruntime-web failed on all \d+ sets .* 'pixels' float32\[1, 3, 32, 32\][^]*Reshape[^]*--shape/);
  assert.equal((await verify(tracedImage(37), '--shape', 'height=37,width=37')).code, 0);
});

test('values that give nothing but NaN are replaced by positive ones', async () => {
  const g = new Graph();
  g.output(g.op('ReduceSum', [g.op('Log', [g.input('x', 'float32', [64])])], { out: 'y' }), 'float32');
  const { code, trials } = await verify(g);
  assert.equal(code, 0);
  assert.ok(trials[0].outputs[0].largest_value > 1);
});

test('strings go in and come out', async () => {
  const g = new Graph();
  const words = g.input('words', 'string', ['n']);
  g.output(g.op('Concat', [words, words], { axis: 0, out: 'y' }), 'string');
  const result = await verify(g);
  assert.deepEqual([result.code, verdicts(result)], [0, [['matches']]]);
});

/** Each step multiplies an error by about a hundred, and `calm` is taken before the first. */
function chaotic(start) {
  const g = new Graph();
  let x = g.output(g.op('MatMul', [start(g), g.random([64, 64])], { out: 'calm' }), 'float32');
  for (let step = 0; step < 6; step++) x = g.op('MatMul', [g.op('Sin', [g.op('Mul', [x, scalar(30)])]), g.random([64, 64])]);
  g.output(g.op('Tanh', [x], { out: 'wild' }), 'float32');
  return g;
}
const fromFloats = (g) => g.input('x', 'float32', [4, 64]);
const fromIntegers = (g) => g.op('Gather', [g.random([50, 64]), g.input('ids', 'int64', [4])]);

test('an output that amplifies rounding is undecided, whatever the type of the inputs', async () => {
  for (const start of [fromFloats, fromIntegers]) {
    const result = await verify(chaotic(start));
    assert.deepEqual([result.code, result.ok, result.verdict], [3, false, 'undecided']);
    assert.deepEqual(verdicts(result), [['matches', 'undecided']]);
    assert.equal(result.trials[0].outputs[1].matches, false);
  }
  const { stdout } = await kiln(command('verify', chaotic(fromFloats)));
  assert.match(stdout, /wild .* UNDECIDED[^]*differs from itself by up to/);
  assert.doesNotMatch(stdout, /Every output matches/);
  assert.equal((await verify(chaotic(fromFloats), '--tolerance', '0.001')).code, 1);
});

test('so is one that is drawn at random', async () => {
  const g = new Graph();
  const drawn = g.output(g.op('RandomUniformLike', [g.input('x', 'float32', [200])], { out: 'drawn' }), 'float32');
  g.output(g.op('Greater', [drawn, scalar(0.5)], { out: 'heads' }), 'bool');
  assert.deepEqual(verdicts(await verify(g)), [['undecided', 'undecided']]);
});

test('an error beyond the spread still fails', async () => {
  const [g, x, data] = [chaotic(fromFloats), noise([4, 64]), scratch()];
  const { calm, wild } = await reference(g.save(file('model.onnx')), { x });
  calm.data[5] += 0.1;
  wild.data[5] += 20;
  Object.entries({ input_0: x, output_0: calm, output_1: wild }).forEach(([name, value]) => saveProto(path.join(data, `${name}.pb`), value));
  const result = await verify(g, '--data', data);
  assert.deepEqual([result.code, verdicts(result)], [1, [['matches', 'undecided', 'differs', 'differs']]]);
});
