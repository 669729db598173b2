// `loadSession` over a bridge that has only the plain shape.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { runInNewContext } from 'node:vm';
import { fixturePackage } from '../support/fixtures.mjs';
import { reference } from '../support/reference.mjs';
import { assertClose, noise, tensor } from '../support/tensors.mjs';

const { pkg, models } = await fixturePackage();
const dense = path.join(models, 'dense.onnx');
const inputs = { x: noise([2, 40]) };
const expected = await reference(dense, inputs);
let pages = 0;

/** A fresh copy of the package, as a new page would have, and a bridge that answers `y` and `z` with its input `x`. */
async function setUp(t, methods) {
  const echo = {
    load: async () => ({ inputNames: ['x'], outputNames: ['y', 'z'], rung: 'coreml' }),
    run: async (_, { x }) => ({ y: x, z: structuredClone(x) }),
    release: async () => {},
    ...methods,
  };
  const bridge = Object.fromEntries(Object.entries(echo).map(([name, method]) => [name, t.mock.fn(method)]));
  globalThis.__nativeOrt = bridge;
  t.after(() => delete globalThis.__nativeOrt);
  const kiln = await import(`${pathToFileURL(path.join(pkg, 'index.js'))}?${++pages}`);
  const events = [];
  kiln.onBackendEvent(({ kind, backend }) => events.push(`${kind} ${backend}`));
  const warn = t.mock.method(console, 'warn', () => {});
  const calls = (name) => bridge[name].mock.calls.map((call) => call.arguments);
  return { ...kiln, events, calls, warnings: () => warn.mock.calls.map((call) => call.arguments[0]) };
}

const fail = (error) => async () => Promise.reject(error);

test('a plain host is preferred, whatever its rung, and is called in the plain shape', async (t) => {
  const { loadSession, isNativeMode, events, calls, warnings } = await setUp(t);
  assert.equal(isNativeMode(), true);
  const progress = [];
  const { session, realizedBackend } = await loadSession(dense, 'gpu', { onProgress: (p) => progress.push(p) });
  assert.deepEqual([realizedBackend, events], ['native-coreml', ['attempt native-coreml', 'success native-coreml']]);
  const file = new Uint8Array(readFileSync(dense));
  const [[key, ...rest]] = calls('load');
  assert.deepEqual(rest, [file.buffer, { intent: 'gpu' }]);
  assert.deepEqual(progress.at(-1), { loadedBytes: file.length, totalBytes: file.length, progress: 1 });
  assert.deepEqual([session.inputNames, session.inputMetadata, session.engine.backend], [['x'], [], 'native']);

  const { y } = await session.run(inputs);
  assert.deepEqual([y.location, y.size, await y.getData()], ['cpu', 80, inputs.x.data]);
  assert.deepEqual(calls('run'), [[key, { x: { ...inputs.x, data: inputs.x.data.buffer } }]]);
  assert.deepEqual(Object.keys(await session.run(inputs, ['z'])), ['z']);
  await assert.rejects(session.run(inputs, ['w']), { code: 'output-unknown' });
  await Promise.all([session.release(), session.release()]);
  await assert.rejects(session.run(inputs), { code: 'session-disposed' });
  assert.deepEqual([calls('release'), warnings()], [[[key]], []]);

  await loadSession(dense, 'gpu');
  assert.notEqual(calls('load')[1][0], key);
  delete globalThis.__nativeOrt;
  assert.equal(isNativeMode(), false);
});

test("a host that takes its buffers away never gets the caller's, and any view or realm will do", async (t) => {
  const take = (buffer) => structuredClone(buffer, { transfer: [buffer] });
  const seen = [];
  const { loadSession } = await setUp(t, {
    load: async (_, model) => {
      seen.push([...new Uint8Array(take(model))]);
      return { inputNames: ['x'], outputNames: ['y'], rung: 'cpu' };
    },
    run: async (_, { x }) => ({
      y: { ...x, data: runInNewContext('Uint8Array.from(bytes).buffer', { bytes: new Uint8Array(take(x.data)) }) },
    }),
  });
  const own = Uint8Array.of(1, 2, 3).buffer;
  const foreign = runInNewContext('Uint8Array.of(1, 2, 3).buffer');
  for (const model of [own, foreign, Uint8Array.of(0, 1, 2, 3, 4).subarray(1, 4), new Blob([own])])
    await loadSession(model, 'cpu');
  assert.deepEqual([seen, own.byteLength, foreign.byteLength], [Array(4).fill([1, 2, 3]), 3, 3]);

  const { session } = await loadSession(own, 'cpu');
  const feeds = [
    { type: 'float32', dims: [2], data: Float32Array.of(9, 1, 2, 9).subarray(1, 3) },
    { type: 'int32', dims: [2], data: runInNewContext('Int32Array.of(1, 2)') },
    tensor('int64', [2], [2n ** 63n - 1n, -1n]),
    tensor('float16', [1, 2], [0x3c00, 1]),
    tensor('bool', [], [1]),
    tensor('uint8', [0, 3], []),
  ];
  for (const x of feeds) {
    const before = [...x.data];
    const { y } = await session.run({ x });
    assert.deepEqual([y.type, y.dims, [...y.data], [...x.data]], [x.type, x.dims, before, before]);
    assert(y.data.buffer instanceof ArrayBuffer);
  }
  await assert.rejects(session.run({ x: { ...inputs.x, type: 'int32' } }), { code: 'input-type' });
  await assert.rejects(session.run({ x: { ...inputs.x, dims: [3] } }), { code: 'input-length' });
  await assert.rejects(session.run({ x: 1 }), { code: 'invalid-argument' });
});

for (const error of [new Error('The WORKER Crashed!'), { message: 'worker not available' }, 'Native ORT unavailable']) {
  test(`${JSON.stringify(error.message ?? error)} sends this load and later ones to the web, with one warning`, async (t) => {
    const { loadSession, isNativeMode, events, calls, warnings } = await setUp(t, { load: fail(error) });
    const both = await Promise.all([loadSession(dense, 'cpu'), loadSession(dense, 'cpu')]);
    const asked = calls('load').length;
    assert.equal(events[0], 'fallback native');
    for (const { session, realizedBackend } of [...both, await loadSession(dense, 'cpu')]) {
      assert.equal(realizedBackend, 'web-wasm');
      assertClose(await session.run(inputs), expected);
      await session.release();
    }
    assert.deepEqual(events.slice(-3), ['skipped native', 'attempt web-wasm', 'success web-wasm']);
    assert.deepEqual([calls('load').length, warnings().length, isNativeMode()], [asked, 1, true]);
  });
}

test('a crash fails its run, and later loads use the web', async (t) => {
  const crash = new Error('worker crashed');
  const { loadSession, warnings } = await setUp(t, { run: fail(crash), release: fail(crash) });
  const { session } = await loadSession(dense, 'cpu');
  await assert.rejects(session.run(inputs), (error) => error === crash);
  await session.release();
  const next = await loadSession(dense, 'cpu');
  await next.session.release();
  assert.deepEqual([next.realizedBackend, warnings().length], ['web-wasm', 1]);
});

test('other errors are thrown as they are and leave the arm on, and release never throws', async (t) => {
  const error = Object.freeze(new RangeError('No such thing.'));
  const raise = () => {
    throw error;
  };
  const { loadSession, warnings } = await setUp(t, { run: raise, release: raise });
  globalThis.__nativeOrt.load.mock.mockImplementationOnce(raise);
  await assert.rejects(loadSession(dense, 'cpu'), (thrown) => thrown === error);
  await assert.rejects(loadSession(path.join(models, 'worker crashed'), 'cpu'), { code: 'file-unreadable' });
  const { session, realizedBackend } = await loadSession(dense, 'cpu');
  await assert.rejects(session.run({}), (thrown) => thrown === error);
  await session.release();
  assert.deepEqual([realizedBackend, warnings()], ['native-coreml', []]);
});

test('a reply of the wrong shape is an error', async (t) => {
  const { loadSession } = await setUp(t);
  const { load, run } = globalThis.__nativeOrt;
  load.mock.mockImplementationOnce(async () => ({ rung: 'cpu' }));
  await assert.rejects(loadSession(dense, 'cpu'), { code: 'bad-reply' });
  const { session } = await loadSession(dense, 'cpu');
  const y = { type: 'float32', dims: [2], data: new ArrayBuffer(8) };
  for (const reply of [
    null,
    {},
    { y: { ...y, dims: [3] } },
    { y: { ...y, type: 'complex64' } },
    { y: { ...y, type: 'string', dims: [3] } },
    { y: { ...y, data: [] } },
  ]) {
    run.mock.mockImplementationOnce(async () => reply);
    await assert.rejects(session.run(inputs, ['y']), { code: 'bad-reply' });
  }
});

test('the page checks sha256 itself, and names the options that the host ignored', async (t) => {
  const { loadSession, calls, warnings } = await setUp(t);
  await assert.rejects(loadSession(dense, 'cpu', { sha256: '0'.repeat(64) }), { code: 'checksum-mismatch' });
  assert.deepEqual(calls('load'), []);
  await loadSession(dense, 'cpu', {
    sha256: createHash('sha256').update(readFileSync(dense)).digest('hex').toUpperCase(),
    externalData: [{ path: 'w', data: Uint8Array.of(1) }],
    freeDimensionOverrides: { batch: 1 },
    preferredOutputLocation: 'gpu-buffer',
  });
  assert.match(warnings().join('\n'), /^.*externalData or freeDimensionOverrides or preferredOutputLocation\.$/);
});

test('an abort rejects at once, and what the host then loads is released', async (t) => {
  const abort = new AbortController();
  let finish, released;
  const releasing = new Promise((resolve) => (released = resolve));
  const { loadSession, calls } = await setUp(t, {
    load: () => new Promise((resolve) => ((finish = resolve), abort.abort('enough'))),
    release: released,
  });
  await assert.rejects(loadSession(dense, 'cpu', { signal: abort.signal }), (reason) => reason === 'enough');
  finish({ inputNames: [], outputNames: [], rung: 'cpu' });
  assert.equal(await releasing, calls('load')[0][0]);
});

test('the inference engine works without metadata', async (t) => {
  const { createInferenceEngine, calls } = await setUp(t, {
    load: async () => ({ inputNames: ['input_ids', 'attention_mask'], outputNames: ['token_embeddings'], rung: 'dml' }),
    run: async () => ({ token_embeddings: { type: 'float32', dims: [1, 1, 2], data: Float32Array.of(0, 5).buffer } }),
  });
  const engine = createInferenceEngine(dense);
  await engine.initialize();
  assert.deepEqual(await engine.embed([[7]], [[1]]), [Float32Array.of(0, 1)]);
  const int64 = (value) => ({ type: 'int64', dims: [1, 1], data: BigInt64Array.of(value).buffer });
  assert.deepEqual(calls('run')[0][1], { input_ids: int64(7n), attention_mask: int64(1n) });
});
