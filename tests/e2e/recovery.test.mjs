// Panics, exhausted memory and a failing GPU: one reply with the cause, and sessions that come back.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { ENGINES } from '../support/remote.mjs';
import { assertClose, noise, tensor } from '../support/tensors.mjs';
import { harness, rows } from './harness.mjs';

const h = await harness();
const PANIC = { sessionId: 'dense-tuned', inputs: rows(64), tag: 'panic' };

for (const engine of Object.keys(ENGINES)) {
  test(`${engine}: a panic is a reply, and runs queued in every session still succeed`, async (t) => {
    const worker = await h.worker(t, engine);
    await Promise.all([worker.load('dense'), worker.load('dense-tuned')]);
    const [panicked, same, other] = await worker.inPage(
      (client, [panic, inputs]) =>
        Promise.all([
          client.send('run-session', panic),
          client.send('run-session', { sessionId: 'dense-tuned', inputs }),
          client.send('run-session', { sessionId: 'dense', inputs }),
        ]),
      [PANIC, rows(2)],
    );
    assert.equal(panicked.error.code, 'panic');
    assert.match(panicked.error.message, /panicked at .*assertion/s);
    assertClose(same.result.outputs, await h.expected('dense-tuned', rows(2)));
    assertClose(other.result.outputs, await h.expected('dense', rows(2)));
    assert((await worker.stages()).includes('session-recovering'));
  });
}

test('500 panics in a row leave the worker healthy and its memory flat', async (t) => {
  const worker = await h.worker(t, 'cpu');
  await worker.load('dense');
  const graphBytes = await h.sharedPage.evaluate(async () => (await fetch('/models/dense-tuned.onnx')).bytes());
  await worker.load('dense-tuned', { logSeverityLevel: 4 }, { graphBytes });
  const panicRepeatedly = async (times) => {
    const codes = await worker.inPage(
      async (client, [panic, times]) => {
        const codes = new Set();
        for (let i = 0; i < times; i++) codes.add((await client.refusal('run-session', panic)).code);
        return [...codes];
      },
      [PANIC, times],
    );
    assert.deepEqual(codes, ['panic']);
    await worker.assertRuns();
    return worker.call('get-stats');
  };
  const first = await panicRepeatedly(1);
  const earlier = h.server.requests.length;
  assert.deepEqual(await panicRepeatedly(500), first);
  assert.deepEqual(h.server.requests.slice(earlier), ['GET /models/dense.onnx']);
});

for (const engine of ['cpu', 'ndarray']) {
  test(`${engine}: running out of memory is a reply, and the memory is given back`, async (t) => {
    const worker = await h.worker(t, engine);
    await worker.sabotage('small-memory');
    await Promise.all([worker.load('dense'), worker.load('outer')]);
    const error = await worker.refusal('run-session', { sessionId: 'outer', inputs: { column: noise([3000, 1]) } });
    assert.equal(error.code, 'out-of-memory', error.message);
    const small = { column: noise([9, 1]) };
    assertClose(await worker.run('outer', small), await h.expected('outer', small));
    await worker.assertRuns();
    assert((await worker.call('get-stats')).wasmBytes < 32 << 20);
  });
}

test('a reload that fails is reported, and tried again by the next run', async (t) => {
  const worker = await h.worker(t, 'cpu');
  await Promise.all([worker.load('dense'), worker.load('dense-tuned')]);
  await worker.refusal('run-session', PANIC);
  h.server.routes.set('/models/dense.onnx', (_, response) => response.writeHead(503).end());
  t.after(() => h.server.routes.delete('/models/dense.onnx'));
  assert.equal((await worker.refusal('run-session', { sessionId: 'dense', inputs: rows(1) })).code, 'http-status');
  h.server.routes.delete('/models/dense.onnx');
  await worker.assertRuns();
});

/** Serves one of the fixtures' files at `url`, until the test ends. */
function serveAs(t, url, name) {
  const bytes = readFileSync(path.join(h.models, name));
  h.server.routes.set(url, (_, response) => response.setHeader('etag', `"${name}"`).end(bytes));
  t.after(() => h.server.routes.delete(url));
}

test('a session whose files have changed fails to come back, and says so', async (t) => {
  const worker = await h.worker(t, 'cpu');
  const externalData = [{ path: 'dense.data', url: '/models/dense.data' }];
  await worker.load('dense-external', {}, { graphUrl: '/models/dense-external.onnx', externalData });
  await Promise.all([worker.load('dense'), worker.load('dense-tuned')]);
  await worker.refusal('run-session', PANIC);
  for (const [sessionId, url, name] of [
    ['dense', '/models/dense.onnx', 'dense-tuned.onnx'],
    ['dense', '/models/dense.onnx', 'not-compiled.onnx'],
    ['dense-external', '/models/dense.data', 'dense-tuned.data'],
  ]) {
    serveAs(t, url, name);
    const error = await worker.refusal('run-session', { sessionId, inputs: rows(1) });
    assert.equal(error.code, 'model-changed', error.message);
    assert(error.message.includes(`/models/${sessionId}.onnx`), error.message);
  }
  serveAs(t, '/models/dense.onnx', 'dense.onnx');
  await worker.assertRuns();
});

test('with the cache, a session comes back with its own weights after its file has changed', async (t) => {
  const worker = await h.worker(t, 'cpu', await h.page(t));
  serveAs(t, '/moving.onnx', 'dense.onnx');
  await Promise.all([worker.load('dense', { cache: true }, { graphUrl: '/moving.onnx' }), worker.load('dense-tuned')]);
  serveAs(t, '/moving.onnx', 'dense-tuned.onnx');
  await worker.refusal('run-session', PANIC);
  await worker.assertRuns();
});

for (const engine of Object.keys(ENGINES)) {
  test(`${engine}: a tensor past the size limit is refused, and costs other sessions nothing`, async (t) => {
    const worker = await h.worker(t, engine);
    await Promise.all([worker.load('dense'), worker.load('maker')]);
    for (const count of [3e8, 6e8, 2 ** 40]) {
      const error = await worker.refusal('run-session', { sessionId: 'maker', inputs: { count: tensor('int64', [], [count]) } });
      assert.equal(error.code, 'limit-exceeded', error.message);
      assert.match(error.message, /Range/);
    }
    await worker.assertRuns();
    assert(!(await worker.stages()).includes('session-recovering'));
    assert((await worker.call('get-stats')).wasmBytes < 32 << 20);
  });
}

for (const fault of ['lose-device', 'lose-device-mid-run']) {
  test(`${fault}: sessions come back on a new device`, async (t) => {
    const worker = await h.worker(t, 'webgpu');
    await worker.load('dense');
    await worker.assertRuns(1);
    await worker.sabotage(fault);
    await worker.assertRuns(2);
    const statuses = await worker.statuses();
    assert.match(statuses.find(({ stage }) => stage === 'session-recovering').message, /lost/);
    assert.equal(statuses.at(-1).executionProvider, 'webgpu');
    assert.equal((await worker.load('invert')).executionProvider, 'webgpu');
  });
}

test('with no device to come back to, a session moves to the CPU where that is allowed', async (t) => {
  const worker = await h.worker(t, 'webgpu');
  await worker.load('dense', { allowWasmFallback: true, allowSoftwareGpu: true });
  await worker.load('dense-tuned');
  await worker.sabotage('no-adapter');
  await worker.sabotage('lose-device');
  await worker.assertRuns();
  assert.equal((await worker.statuses()).at(-1).executionProvider, 'wasm');
  assert.equal(
    (await worker.refusal('run-session', { sessionId: 'dense-tuned', inputs: rows(1) })).code,
    'gpu-unavailable',
  );
});

test('a validation error fails its run rather than return stale data', async (t) => {
  const worker = await h.worker(t, 'webgpu');
  await worker.load('dense');
  await worker.assertRuns(1);
  await worker.sabotage('bad-dispatches');
  assert.equal((await worker.refusal('run-session', { sessionId: 'dense', inputs: rows(2, 2) })).code, 'gpu-error');
  await worker.sabotage('heal');
  await worker.assertRuns(3);
});
