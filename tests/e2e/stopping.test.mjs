// Long runs: they can be stopped, they let others through, and those past a limit never start.
// An endless run stands where a time would: a test that had to wait for it would never end.
import assert from 'node:assert/strict';
import { test as unbounded } from 'node:test';
import { ENDLESS, spin } from '../support/fixtures.mjs';
import { assertClose, noise } from '../support/tensors.mjs';
import { harness, load, rows } from './harness.mjs';

const test = (name, body) => unbounded(name, { timeout: 180_000 }, body);
const h = await harness();

/** Sends a run, and waits until it is under way. Returns its id, and a function that waits for its reply. */
async function begin(worker, sessionId, inputs) {
  const requestId = await worker.inPage(async (client, request) => {
    const { requestId } = client.send('run-session', request);
    const hasBegun = (status) => status.requestId === requestId && status.stage === 'inference-running';
    while (!client.statuses.some(hasBegun)) await new Promise((resolve) => setTimeout(resolve));
    return requestId;
  }, { sessionId, inputs });
  const reply = () =>
    worker.inPage(async (client, id) => {
      for (; ; await new Promise((resolve) => setTimeout(resolve))) {
        const found = client.replies.find(({ requestId }) => requestId === id);
        if (found) return found;
      }
    }, requestId);
  return { requestId, reply };
}

for (const [engine, side] of [['cpu', 700], ['ndarray', 500], ['webgpu', 300]]) {
  test(`${engine}: a Loop lets loads, runs and stats through, and cancel stops it`, async (t) => {
    const worker = await h.worker(t, engine);
    await worker.load('spinner');
    const endless = await begin(worker, 'spinner', ENDLESS);
    await worker.load('dense');
    await worker.assertRuns();
    assert.deepEqual((await worker.call('get-stats')).sessions, ['spinner', 'dense']);

    assert.deepEqual(await worker.call('cancel', { requestId: endless.requestId }), { cancelled: true });
    const { error } = await endless.reply();
    assert.deepEqual([error.name, error.code], ['AbortError', 'aborted']);
    assertClose(await worker.run('spinner', spin(3)), await h.expected('spinner', spin(3)));
    assert.ok(!(await worker.stages()).includes('session-recovering'));
  });

  test(`${engine}: a run without loops stops between its calls, and is right when others cut in`, async (t) => {
    const worker = await h.worker(t, engine);
    await Promise.all([worker.load('chain', { enableGraphCapture: true }), worker.load('dense')]);
    const inputs = { column: noise([side, 1]) };
    const cancelled = await worker.inPage(async (client, request) => {
      const reply = client.send('run-session', request);
      await client.call('cancel', { requestId: reply.requestId });
      return reply;
    }, { sessionId: 'chain', inputs });
    assert.equal(cancelled.error?.code, 'aborted');

    const { long, passed } = await worker.inPage(async (client, [inputs, short]) => {
      let long;
      const passed = [];
      client.send('run-session', { sessionId: 'chain', inputs, profile: true }).then((reply) => (long = reply));
      while (!long) passed.push((await client.call('run-session', short)).outputs);
      return { long, passed };
    }, [inputs, { sessionId: 'dense', inputs: rows(2) }]);
    assert.ok(passed.length > 2, `${passed.length} runs passed`);
    const expected = await h.expected('dense', rows(2));
    for (const outputs of passed) assertClose(outputs, expected);
    assertClose(long.result.outputs, await h.expected('chain', inputs));
    assert.equal(long.result.profile.at(-1).op, 'ReduceMax');
  });

  test(`${engine}: a Loop that is sure to pass the limit is refused at once, and no other`, async (t) => {
    const worker = await h.worker(t, engine);
    await worker.load('spinner');
    const inputs = spin(2_000_000, { batch: 4000 });
    const { code, message } = await worker.refusal('run-session', { sessionId: 'spinner', inputs });
    assert.equal(code, 'limit-exceeded');
    assert.match(message, /\(Loop\).*1000000 iterations/);
    const brief = spin(2_000_000, { going: 0 });
    assertClose(await worker.run('spinner', brief), await h.expected('spinner', brief));
  });

  test(`${engine}: ArgMax and ArgMin find positions that no float32 holds`, async (t) => {
    const worker = await h.worker(t, engine);
    await worker.load('extremes');
    const found = await worker.inPage(async (client) => {
      const data = new Float32Array(2 ** 24 + 100);
      data[2 ** 24 + 1] = data[2 ** 24 + 50] = 1;
      data[0] = data[2] = -1;
      const inputs = { x: { type: 'float32', dims: [data.length], data } };
      const { outputs } = await client.call('run-session', { sessionId: 'extremes', inputs });
      return [outputs.highest, outputs.lowest].map(({ data }) => Number(data[0]));
    });
    assert.deepEqual(found, [2 ** 24 + 1, 2]);
  });
}

test('disposal waits for the run under way, unless it is told to stop it', async (t) => {
  const worker = await h.worker(t, 'cpu');
  await Promise.all([worker.load('chain'), worker.load('spinner')]);
  const waitedFor = await begin(worker, 'chain', { column: noise([700, 1]) });
  await worker.call('dispose-session', { sessionId: 'chain' });
  assert.equal((await waitedFor.reply()).ok, true);

  const endless = await begin(worker, 'spinner', ENDLESS);
  await worker.call('dispose-session', { sessionId: 'spinner', stop: true });
  assert.equal((await endless.reply()).error.code, 'session-disposed');
  assert.deepEqual(await worker.call('get-stats'), { wasmBytes: 0, gpuBytes: 0, sessions: [] });
});

test("a run that has made way is repeated after another's panic", async (t) => {
  const worker = await h.worker(t, 'cpu');
  await Promise.all([worker.load('chain'), worker.load('dense')]);
  const inputs = { column: noise([700, 1]) };
  const [long, panicked] = await worker.inPage(
    (client, requests) => Promise.all(requests.map((request) => client.send('run-session', request))),
    [{ sessionId: 'chain', inputs }, { sessionId: 'dense', inputs: rows(64), tag: 'panic' }],
  );
  assert.equal(panicked.error.code, 'panic');
  assertClose(long.result.outputs, await h.expected('chain', inputs));
  assert.ok((await worker.stages()).includes('session-recovering'));
});

test('cancel stops the reload that a run is waiting for', async (t) => {
  const worker = await h.worker(t, 'cpu');
  let isSilent = false;
  h.server.routes.set('/moody.onnx', (_, response) => isSilent || response.writeHead(302, { location: '/models/dense.onnx' }).end());
  await worker.call('load-session', load('dense', worker.options, { graphUrl: '/moody.onnx' }));
  await worker.refusal('run-session', { sessionId: 'dense', inputs: rows(64), tag: 'panic' });
  isSilent = true;
  const { error } = await worker.inPage(async (client, request) => {
    const reply = client.send('run-session', request);
    while (!client.statuses.some(({ stage }) => stage === 'session-recovering')) await new Promise((resolve) => setTimeout(resolve));
    await client.call('cancel', { requestId: reply.requestId });
    return reply;
  }, { sessionId: 'dense', inputs: rows(2) });
  assert.equal(error.code, 'aborted');
  isSilent = false;
  await worker.assertRuns();
});

for (const [where, headers, options] of [
  ['on threads', undefined, { threads: 2 }],
  ['without isolation', {}, {}],
  ["on the page's thread", {}, { worker: false }],
]) {
  test(`a signal and release() stop a run ${where}`, async (t) => {
    const server = await h.serve({ headers });
    t.after(server.close);
    const page = await h.page(t, server);
    const { outcomes, outputs } = await page.evaluate(async ([options, endless, brief]) => {
      const { loadSession } = await import('/pkg/index.js');
      const [first, second] = await Promise.all([0, 1].map(async () => (await loadSession('/models/spinner.onnx', 'cpu', options)).session));
      const abort = new AbortController();
      const aborted = first.run(endless, { signal: abort.signal }).catch(({ name }) => name);
      await second.run(brief);
      abort.abort();
      const { spun } = await first.run(brief);
      const released = first.run(endless).catch(({ code }) => code);
      await second.run(brief);
      await first.release();
      return { outcomes: [await aborted, await released], outputs: { spun: { type: spun.type, dims: spun.dims, data: spun.data } } };
    }, [options, ENDLESS, spin(3)]);
    assert.deepEqual(outcomes, ['AbortError', 'session-disposed']);
    assertClose(outputs, await h.expected('spinner', spin(3)));
  });
}
