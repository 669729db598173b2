// What runs ask of the device, and what happens when it cannot give it.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { CHAIN_LINKS, spin } from '../support/fixtures.mjs';
import { assertClose, noise } from '../support/tensors.mjs';
import { harness } from './harness.mjs';
import { ENCODER, MODELS, WIDE } from './models.mjs';

const h = await harness(MODELS);

const sentences = (batch, length, seed = 1) => ({ x: noise([batch, length, ENCODER.width], { seed }), mask: noise([batch, 1, 1, length]) });
const column = (length, seed = 1) => ({ x: noise([length, 1], { seed }) });
const assertRuns = async (worker, name, inputs) => assertClose(await worker.run(name, inputs), await h.expected(name, inputs));

test("the linker has not put Burn's constructors ahead of each of the engine's exports", () => {
  const exports = WebAssembly.Module.exports(new WebAssembly.Module(readFileSync(path.join(h.pkg, 'webgpu.wasm'))));
  assert.ok(exports.some(({ name }) => name.includes('externref_table_alloc')));
  assert.deepEqual(exports.filter(({ name }) => name.includes('command_export')), []);
});

test('a transformer', async (t) => {
  const worker = await h.worker(t);
  const loading = await worker.calls(() => worker.load('encoder', { enableGraphCapture: true }));

  await t.test('compiles its shaders side by side as it loads', () => {
    // Both forms of three products, attention and LayerNorm. Only the copy that packs weights is compiled in turn.
    assert.deepEqual([loading.createComputePipelineAsync, loading.createComputePipeline], [8, 1]);
  });

  await t.test('takes seven dispatches a layer and one wait, and compiles nothing after its load', async () => {
    for (const [batch, length] of [[1, 1], [1, 7], [3, 2], [1, 33], [12, 64]]) {
      const calls = await worker.calls(() => worker.run('encoder', sentences(batch, length)));
      const found = [calls.dispatchWorkgroups, calls.mapAsync + calls.onSubmittedWorkDone, calls.createComputePipeline + calls.createComputePipelineAsync];
      assert.deepEqual(found, [7 * ENCODER.layers, 1, 0], `${batch} × ${length}`);
    }
  });

  await t.test('with graph capture, replays its buffers, bind groups and uniforms on new inputs, whatever ran between', async () => {
    for (let run = 0; run < 3; run++) await worker.run('encoder', sentences(1, 9));
    await worker.load('outer');
    for (let run = 0; run < 6; run++) await worker.run('outer', column(300 + run));
    const calls = await worker.calls(() => assertRuns(worker, 'encoder', sentences(1, 9, 2)));
    assert.deepEqual([calls.createBuffer, calls.createBindGroup, calls.writeBuffer], [0, 0, 2]);
    await assertRuns(worker, 'encoder', sentences(2, 5));
  });

  await t.test("is profiled on the GPU's clock", async () => {
    const { profile, timings } = await worker.call('run-session', { sessionId: 'encoder', inputs: sentences(4, 32), profile: true });
    const measured = profile.filter(({ durationMs }) => durationMs > 0);
    assert.ok(measured.some(({ op }) => op === 'MatMul'), JSON.stringify(profile));
    assert.ok(measured.reduce((sum, { durationMs }) => sum + durationMs, 0) <= timings.totalMs);
  });
});

test('a run straight after the load waits for the forms that compile in the background, and compiles none again', async (t) => {
  const worker = await h.worker(t);
  const inputs = { x: noise([400, WIDE]) };
  const expected = await h.expected('single', inputs);
  await worker.load('single');
  const calls = await worker.calls(async () => assertClose(await worker.run('single', inputs), expected));
  assert.equal(calls.createComputePipeline + calls.createComputePipelineAsync, 0);
});

test('float16 weights take half the memory, and each disposal gives its memory back', async (t) => {
  const worker = await h.worker(t);
  const inputs = { x: noise([3, WIDE]) };
  await worker.load('outer');
  for (const [name, width] of [['single', 4], ['half', 2]]) {
    const before = await worker.gpuBytes();
    await worker.load(name);
    assertClose(await worker.run(name, inputs), await h.expected('single', inputs), 2e-3);
    assert.equal(Math.round(((await worker.gpuBytes()) - before) / WIDE ** 2), width);
    await worker.call('dispose-session', { sessionId: name });
    assert.ok((await worker.gpuBytes()) <= before);
  }
});

test('the buffers of one large run are given up after a few small ones', async (t) => {
  const worker = await h.worker(t);
  await worker.load('outer');
  await assertRuns(worker, 'outer', column(600));
  assert.ok((await worker.gpuBytes()) >= 4 * 600 ** 2);
  for (let run = 0; run < 5; run++) await worker.run('outer', column(3));
  assert.ok((await worker.gpuBytes()) < 4 * 600 ** 2 / 10);
});

test('more workgroups than one side of a grid holds are folded, and too large a tensor is refused by name', async (t) => {
  const worker = await h.worker(t, { modest: true });
  await worker.load('outer');
  const { code, message } = await worker.refusal('run-session', { sessionId: 'outer', inputs: column(6000) });
  assert.equal(code, 'limit-exceeded');
  assert.match(message, /Node '.*144000000 bytes.*134217728/);
  await assertRuns(worker, 'outer', column(2900));
});

for (const [failure, expected] of [['out-of-memory', 'out-of-memory'], ['internal', 'gpu-error']]) {
  test(`an ${failure} error fails its run, and the next one is right`, async (t) => {
    const worker = await h.worker(t);
    await worker.load('outer');
    await worker.watch({ failure });
    assert.equal((await worker.refusal('run-session', { sessionId: 'outer', inputs: column(400) })).code, expected);
    await assertRuns(worker, 'outer', column(400, 2));
  });
}

test('a small recurrent layer takes as many dispatches for one step as for a hundred', async (t) => {
  const worker = await h.worker(t, { modest: true });
  await worker.load('recurrent');
  // Later runs find earlier results in their buffers.
  for (const [seed, steps] of [1, 3, 100, 3].entries()) {
    const calls = await worker.calls(() => assertRuns(worker, 'recurrent', { x: noise([steps, 2, 12], { seed }) }));
    assert.equal(calls.dispatchWorkgroups, 2 * 4, `${steps} steps`);
  }
});

test('a profiled run takes one query set, however many passes it has, and destroys it', async (t) => {
  const worker = await h.worker(t);
  await worker.load('spinner');
  const trips = 2500;
  let result;
  const calls = await worker.calls(async () => {
    result = await worker.call('run-session', { sessionId: 'spinner', inputs: spin(trips), profile: true });
  });
  assert.deepEqual([calls.createQuerySet, calls.destroy], [1, 1]);
  const products = result.profile.filter(({ op }) => op === 'MatMul');
  assert.equal(products.length, trips);
  assert.ok(products.slice(-200).some(({ durationMs }) => durationMs > 0));
});

test('a cancelled run sends the GPU little of its work', async (t) => {
  const worker = await h.worker(t);
  await worker.load('chain');
  const calls = await worker.calls(() =>
    worker.inPage(async (client, request) => {
      const reply = client.send('run-session', request);
      await client.call('cancel', { requestId: reply.requestId });
      return reply;
    }, { sessionId: 'chain', inputs: { column: noise([600, 1]) } }));
  assert.ok(calls.dispatchWorkgroups < CHAIN_LINKS / 3, `${calls.dispatchWorkgroups} dispatches`);
});
