// The messages and their order. None of this depends on the engine.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertClose } from '../support/tensors.mjs';
import { harness, load, rows } from './harness.mjs';

const h = await harness();
const WASM = { executionProvider: 'wasm' };
const run = (extra) => ({ sessionId: 'dense', inputs: rows(2), ...extra });

/** Posts all requests in one task, and returns their replies. A payload's `requestId` is an index among them. */
const burst = (worker, requests) =>
  worker.inPage((client, requests) => {
    const sent = [];
    for (const [type, payload] of requests)
      sent.push(client.send(type, type === 'cancel' ? { requestId: sent[payload].requestId } : payload));
    return Promise.all(sent);
  }, requests);
const outcomes = (replies) => replies.map(({ ok, error }) => (ok ? 'ok' : error.code));

test('configure-runtime normalises, repeats in silence, and refuses a change', async (t) => {
  const worker = await h.worker(t);
  const refused = [
    [{ wasmThreads: 0 }, 'RangeError'],
    [{ wasmThreads: 2.5 }, 'RangeError'],
    [{ wasmSimd: 'yes' }, 'TypeError'],
    [{ wasmPaths: '' }, 'TypeError'],
    [{ wasmPaths: {} }, 'TypeError'],
    [{ wasmPaths: { wasm: 3 } }, 'TypeError'],
    [7, 'TypeError'],
  ];
  for (const [settings, name] of refused) {
    const error = await worker.refusal('configure-runtime', settings);
    assert.deepEqual([error.name, error.code], [name, 'invalid-argument']);
  }
  const earlier = h.server.requests.length;
  const settings = await worker.call('configure-runtime', { wasmThreads: 3, wasmPaths: { wasm: 'e/ndarray.wasm' } });
  assert.deepEqual(settings, {
    wasmThreads: 3,
    wasmSimd: true,
    wasmPaths: { wasm: `${h.server.origin}/pkg/e/ndarray.wasm` },
  });
  assert.deepEqual(await worker.call('configure-runtime', settings), settings);
  assert.match((await worker.refusal('configure-runtime', {})).message, /new worker/);
  assert.deepEqual(await worker.stages(), ['runtime-configuring', 'runtime-ready']);
  assert.equal(h.server.requests.length, earlier);
});

test('a life goes through its stages in order', async (t) => {
  const worker = await h.worker(t);
  await worker.load('dense', WASM);
  const { timings } = await worker.call('run-session', run({ tag: 'first' }));
  assert(timings.totalMs >= timings.inferenceMs && timings.readbackMs >= 0);
  assert.deepEqual(await worker.call('dispose-all'), { disposedSessionIds: ['dense'] });
  const statuses = await worker.statuses();
  assert.deepEqual(
    [...new Set(statuses.map(({ stage }) => stage))],
    [
      'runtime-configuring',
      'runtime-ready',
      'session-loading',
      'session-ready',
      'inference-queued',
      'inference-running',
      'outputs-reading',
      'inference-complete',
      'worker-disposing',
      'session-disposing',
      'session-disposed',
      'worker-disposed',
    ],
  );
  for (const { stage, message, timestampMs, requestId, sessionId } of statuses) {
    assert(message && requestId && Math.abs(Date.now() - timestampMs) < 600_000);
    assert.equal(sessionId, /^(runtime|worker)-/.test(stage) ? undefined : 'dense');
  }
  assert.equal(statuses.findLast(({ stage }) => stage === 'session-loading').progress, 1);
});

test('a quiet run has a result and no statuses', async (t) => {
  const worker = await h.worker(t, 'cpu');
  await worker.load('dense');
  const before = await worker.stages();
  const { outputs } = await worker.call('run-session', run({ quiet: true }));
  assertClose(outputs, await h.expected('dense', rows(2)));
  assert.deepEqual(await worker.stages(), before);
});

test('large outputs are right when their buffers were made ahead, and when the size then changes', async (t) => {
  const worker = await h.worker(t, 'cpu');
  await worker.load('dense');
  for (const [seed, batch] of [4000, 4000, 4000, 4000, 4001].entries()) {
    const inputs = rows(batch, seed);
    assertClose(await worker.run('dense', inputs), await h.expected('dense', inputs));
  }
});

test('equal loads share a session, a different one is refused, and a failed one frees its id', async (t) => {
  const worker = await h.worker(t, 'cpu');
  const replies = await burst(worker, [
    ['load-session', load('dense', { ...WASM, cache: false })],
    ['load-session', load('dense', { cache: false, profile: undefined, ...WASM })],
    ['load-session', load('dense', WASM, { graphUrl: '/models/encoder.onnx' })],
    ['load-session', load('absent', WASM)],
    ['run-session', run({ sessionId: 'absent' })],
  ]);
  assert.deepEqual(outcomes(replies).slice(0, 4), ['ok', 'ok', 'session-conflict', 'http-status']);
  assert.match(outcomes(replies)[4], /http-status|session-unknown/);
  assert.equal(replies[0].result.loadMs, replies[1].result.loadMs);
  await worker.load('absent', {}, { graphUrl: '/models/dense.onnx' });
  assert.deepEqual((await worker.call('get-stats')).sessions, ['dense', 'absent']);
});

test('malformed requests are refused by name', async (t) => {
  const worker = await h.worker(t, 'cpu');
  await worker.load('dense', { graphOptimizationLevel: 'all', webgpu: { preferredLayout: 'NHWC' } });
  await worker.inPage((client) => [null, 'text', 3].forEach((message) => client.worker.postMessage(message)));
  const url = { graphUrl: '/models/dense.onnx' };
  const cases = [
    ...['', ' ', 'a\0', 1].map((sessionId) => ['dispose-session', { sessionId }, 'TypeError', /sessionId/]),
    ['load-session', { sessionId: 'a' }, 'TypeError', /manifest/],
    ['load-session', load('a', {}, { graphUrl: 'http://' }), 'TypeError', /graphUrl/],
    ['load-session', load('a', {}, { graphBytes: 'text' }), 'TypeError', /graphBytes/],
    ['load-session', load('a', {}, { ...url, sha256: 'abc' }), 'TypeError', /sha256/],
    ['load-session', load('a', {}, { ...url, externalData: [{ path: 'w' }] }), 'TypeError', /externalData\[0\]\.url/],
    ['load-session', load('a', { executionProvider: 'webgl' }), 'TypeError', /webgl/],
    ['load-session', load('a', { logSeverityLevel: 5 }), 'RangeError', /logSeverityLevel/],
    ['load-session', load('a', { freeDimensionOverrides: { batch: -1 } }), 'RangeError', /batch/],
    ['run-session', undefined, 'TypeError', /payload/],
    ['run-session', run({ inputs: [] }), 'TypeError', /inputs/],
    ...[[], ['y', 'y'], [' '], 'y'].map((outputs) => ['run-session', run({ outputs }), 'TypeError', /outputs/]),
    ['run-session', run({ outputs: ['z'] }), 'Error', /positive/],
    ['run-session', run({ sessionId: 'other' }), 'Error', /'other' is not loaded/],
    ['cancel', {}, 'TypeError', /requestId/],
    ['toString', {}, 'TypeError', /'toString' is not an operation/],
  ];
  for (const [type, payload, name, pattern] of cases) {
    const error = await worker.refusal(type, payload);
    assert.match(error.message, pattern);
    assert.equal(error.name, name, error.message);
    assert.notEqual(error.code, 'internal');
  }
  assert.deepEqual(Object.keys((await worker.call('run-session', run({ outputs: ['positive'] }))).outputs), [
    'positive',
  ]);
});

/** Holds the answer for a model back until `release` is called, so that its load stays pending. */
function heldModel(t) {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  h.server.routes.set('/held.onnx', (_, response) =>
    released.then(() => response.writeHead(307, { location: '/models/dense.onnx' }).end()),
  );
  t.after(release);
  return { request: load('dense', WASM, { graphUrl: '/held.onnx' }), release };
}

/** Sends a burst while the load in it is held, and lets the load go once the worker has read all of it. */
async function whileLoading(t, requests) {
  const worker = await h.worker(t, 'cpu');
  const { request, release } = heldModel(t);
  const replies = burst(worker, requests(request));
  await worker.call('get-stats');
  release();
  return { worker, replies: await replies };
}

test('runs wait for their load, and finish in the order sent', async (t) => {
  const batches = [9, 1, 7, 3];
  const { worker, replies } = await whileLoading(t, (request) => [
    ['load-session', request],
    ...batches.map((batch) => ['run-session', run({ inputs: rows(batch) })]),
  ]);
  for (const [index, batch] of batches.entries())
    assertClose(replies[index + 1].result.outputs, await h.expected('dense', rows(batch)));
  assert.deepEqual(
    await worker.inPage((client) => client.replies.flatMap(({ result }) => result.outputs?.y.dims[0] ?? [])),
    batches,
  );
});

test('dispose waits for the load, fails queued runs, and frees the id at once', async (t) => {
  const { worker, replies } = await whileLoading(t, (request) => [
    ['load-session', request],
    ['run-session', run()],
    ['dispose-session', { sessionId: 'dense' }],
    ['dispose-session', { sessionId: 'dense' }],
    ['load-session', load('dense', WASM)],
  ]);
  assert.deepEqual(outcomes(replies), ['ok', 'session-disposed', 'ok', 'ok', 'ok']);
  assert.deepEqual([replies[2].result.disposed, replies[3].result.disposed], [true, false]);
  await worker.assertRuns();
});

test('cancel stops a queued run, or one of two requests that share a load', async (t) => {
  const { replies } = await whileLoading(t, (request) => [
    ['load-session', request],
    ['load-session', request],
    ['run-session', run()],
    ['run-session', run()],
    ['cancel', 0],
    ['cancel', 2],
    ['cancel', 2],
  ]);
  assert.deepEqual(outcomes(replies).slice(0, 4), ['aborted', 'ok', 'aborted', 'ok']);
  assert.equal(replies[0].error.name, 'AbortError');
  assert.deepEqual(
    replies.slice(4).map(({ result }) => result.cancelled),
    [true, true, false],
  );
});

test('a queue of more than 10,000 runs is refused', async (t) => {
  const worker = await h.worker(t, 'cpu');
  const { code } = await worker.inPage(async (client, request) => {
    client.send('load-session', request);
    for (let i = 0; i < 10_000; i++) client.send('run-session', { sessionId: 'dense', inputs: {} });
    return client.refusal('run-session', { sessionId: 'dense', inputs: {} });
  }, heldModel(t).request);
  assert.equal(code, 'queue-full');
});
