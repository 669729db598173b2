// Positions, masks and scatters stay on the GPU: a run waits for it once, and gives what the host would.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertClose, noise, tensor } from '../support/tensors.mjs';
import { harness } from './harness.mjs';
import { CLASSES, HEADS, VOCABULARY } from './head-models.mjs';

const h = await harness(HEADS);

const int = (value) => tensor('int64', [], [value]);
/** Few distinct values, so that many are tied. */
const coarse = (dims, levels) => {
  const { data } = noise(dims);
  return tensor('float32', dims, (at) => Math.round(data[at] * levels));
};

async function loaded(t, name) {
  const worker = await h.worker(t, { modest: true });
  await worker.load(name);
  return worker;
}

/** Checks a run's outputs, and gives its calls of WebGPU. */
async function checkedRun(worker, name, inputs, expected) {
  let outputs;
  const calls = await worker.calls(async () => (outputs = await worker.run(name, inputs)));
  assertClose(outputs, expected ?? (await h.expected(name, inputs)));
  return { ...calls, waits: calls.mapAsync + calls.onSubmittedWorkDone };
}

function waitsOnce(title, name, cases) {
  test(`${title} waits once`, async (t) => {
    const worker = await loaded(t, name);
    for (const inputs of cases) assert.equal((await checkedRun(worker, name, inputs)).waits, 1);
  });
}

waitsOnce("a greedy decoder's head", 'greedy', [{ hidden: noise([1, 1, 4]) }, { hidden: noise([3, 9, 4]) }]);
waitsOnce('top-k sampling', 'sampling', [{ logits: noise([2, VOCABULARY]), draw: noise([2, 1], { low: 0.1, high: 0.9 }) }]);
waitsOnce("a detector's head", 'detector', [[1, 17], [3, 301]].map((dims) => ({ scores: coarse([...dims, CLASSES], 200), boxes: noise([...dims, 4]) })));
waitsOnce('a segmentation head', 'segmentation', [{ logits: coarse([1, CLASSES, 23, 31], 3) }]);
waitsOnce('a scatter into a cache, with repeated indices,', 'cache', [
  { past: noise([40, 9]), fresh: noise([1, 9]), rows: tensor('int64', [1, 1], [-2]) },
  { past: noise([40, 9]), fresh: noise([300, 9]), rows: noise([300, 1], { type: 'int64', low: -40, high: 0 }) },
]);
waitsOnce('a running sum of any length', 'sums', [[1, 65], [130, 3], [2, 4099]].map((dims) => ({ x: noise(dims) })));
waitsOnce('a host that needs three tensors', 'suppression', [{ boxes: noise([1, 60, 4]), scores: noise([1, 60, CLASSES]) }]);

test('a causal mask is made on the GPU, from vectors', async (t) => {
  const worker = await loaded(t, 'causal');
  const sentence = (length) => ({ scores: noise([1, length, length]), mask: tensor('int64', [1, length], (at) => Number(at % 7 !== 3)) });
  const short = await checkedRun(worker, 'causal', sentence(9));
  const long = await checkedRun(worker, 'causal', sentence(150));
  assert.deepEqual([short.waits, long.waits, long.createComputePipeline + long.createComputePipelineAsync], [1, 1, 0]);
  assert.ok(long.dispatchWorkgroups > short.dispatchWorkgroups, 'the host made the long mask');
});

test('TopK puts NaN above infinity, and the first of equal elements ahead, in rows of any length', async (t) => {
  const worker = await loaded(t, 'ranking');
  const special = [NaN, Infinity, -Infinity, 0, -0, 1e-42, -1e-42];
  for (const [rows, columns, count] of [[70, 1, 1], [67, 5, 2], [3, 1025, 1025], [1, 18_000, 1100]]) {
    const x = coarse([rows, columns], 40);
    for (let at = 0; at < x.data.length; at += 5) x.data[at] = special[at % special.length];
    const ranked = (direction) => Array.from({ length: rows }, (_, row) => {
      const values = x.data.subarray(row * columns, (row + 1) * columns);
      const ascending = (a, b) => Number.isNaN(a) - Number.isNaN(b) || (a > b) - (a < b);
      return [...values.keys()].sort((a, b) => direction * ascending(values[a], values[b])).slice(0, count);
    });
    const smallest = ranked(1);
    const expected = {
      largest: tensor('int64', [rows, count], ranked(-1).flat()),
      smallest: tensor('int64', [count, rows], (at) => smallest[at % rows][Math.floor(at / rows)]),
    };
    const { waits } = await checkedRun(worker, 'ranking', { x, count: tensor('int64', [1], [count]) }, expected);
    assert.equal(waits, 1, `${count} of ${columns}`);
  }
});

test('integers that the GPU cannot vouch for go to the host', async (t) => {
  const worker = await loaded(t, 'arithmetic');
  const x = coarse([50, 11], 4);
  const inputs = (factor, divisor, shift = 0) => ({ x, factor: int(factor), divisor: int(divisor), shift: int(shift) });
  const waits = async (given) => (await checkedRun(worker, 'arithmetic', given)).waits;

  await t.test('small ones stay, with either sign', async () => {
    for (const given of [inputs(7, 3), inputs(-2, 7, -11), inputs(3_355_443, -999_983)]) assert.equal(await waits(given), 1);
  });

  await t.test('those that float32 would round, or that wrap around, are exact', async () => {
    for (const given of [inputs(3_355_445, 1), inputs(2 ** 40 + 1, 3), inputs(100, 1)]) assert.ok((await waits(given)) > 1);
  });

  await t.test('an index that only might be outside its axis is used', async () => {
    const firstIsLeast = tensor('float32', [50, 11], (at) => at);
    assert.ok((await waits({ ...inputs(1, 1, 10), x: firstIsLeast })) > 1);
  });

  await t.test('a bad index and a division by zero name their nodes', async () => {
    const refusal = (given) => worker.refusal('run-session', { sessionId: 'arithmetic', inputs: given });
    const [outside, byZero] = [await refusal(inputs(1, 1, 1)), await refusal(inputs(1, 0))];
    assert.deepEqual([outside.code, byZero.code], ['index-out-of-range', 'invalid-value']);
    assert.match(outside.message, /\(Gather\).* holds 11 at \[\d+\], but .* has 11 rows/);
    assert.match(byZero.message, /\(Div\).* divided by zero/);
  });
});
