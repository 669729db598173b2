// The package under Node: paths, the inference engine, and a process that ends by itself.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { exec } from '../support/build.mjs';
import { fixturePackage } from '../support/fixtures.mjs';
import { reference } from '../support/reference.mjs';
import { assertClose, noise, tensor } from '../support/tensors.mjs';

const { pkg, models } = await fixturePackage();
const entry = pathToFileURL(path.join(pkg, 'index.js')).href;
const { createInferenceEngine, loadSession, ONNXInferenceEngine } = await import(entry);
const model = (name) => path.join(models, `${name}.onnx`);
const inputs = { x: noise([2, 40]) };

test('a model loads from a path, a file URL or a Buffer, on each CPU engine', async () => {
  const file = model('dense');
  const expected = await reference(file, inputs);
  const cases = [
    [path.relative('.', file), {}, 'flex'],
    [pathToFileURL(file), { simd: false }, 'ndarray'],
    [readFileSync(file), { worker: false }, 'flex'],
  ];
  for (const [source, options, backend] of cases) {
    const { session, realizedBackend } = await loadSession(source, 'gpu', {
      ...options,
      cache: true,
      logSeverityLevel: 3,
    });
    assert.deepEqual([realizedBackend, session.engine.backend], ['web-wasm', backend]);
    assertClose(await session.run(inputs), expected);
    await session.release();
  }
  for (const bad of [model('absent'), models])
    await assert.rejects(loadSession(bad, 'cpu'), { code: 'file-unreadable' });
});

test('a panic on the calling thread is caught like any error, and the session comes back', async (t) => {
  t.mock.method(console, 'error', () => {});
  const { session } = await loadSession(model('dense'), 'cpu', { worker: false, logSeverityLevel: 3 });
  // A typed array that lies about its size breaks an assertion in Rust's copy of it.
  Object.defineProperty(Float32Array.prototype, 'byteLength', { value: 4, configurable: true });
  const running = session.run({ x: noise([64, 40]) }).finally(() => delete Float32Array.prototype.byteLength);
  await assert.rejects(running, { code: 'panic' });
  assertClose(await session.run(inputs), await reference(model('dense'), inputs));
  await session.release();
});

test('the process waits for pending calls, and ends without release, also with threads', async () => {
  const program = `
    const { session } = await (await import(${JSON.stringify(entry)})).loadSession(process.argv[1], 'cpu', { threads: 2 });
    const { y } = await session.run({ x: { type: 'float32', data: new Float32Array(40), dims: [1, 40] } });
    console.log(session.engine.threads + ' ' + y.dims);`;
  assert.equal(
    await exec(process.execPath, ['--input-type=module', '-e', program, model('dense')], { timeout: 60_000 }),
    '2 1,8\n',
  );
});

const IDS = [
  [3, 9, 27],
  [4, 8, 0],
];
const MASK = [
  [1, 1, 1],
  [1, 1, 0],
];
const int64 = (rows) => tensor('int64', [2, 3], rows.flat());
const asOutput = (data) => ({ output: { type: 'float32', dims: [2, 3, 16], data } });

test('the inference engine starts uninitialised, initialises once, and stays so after a failure', async () => {
  const engine = new ONNXInferenceEngine();
  const state = () => [engine.isInitialized(), engine.getModelInfo()];
  await assert.rejects(engine.infer(IDS, MASK), /initialize/);
  await assert.rejects(engine.initialize(), /model path/);
  await assert.rejects(engine.initialize(model('absent')), { code: 'file-unreadable' });
  assert.deepEqual(state(), [false, null]);
  await Promise.all([engine.initialize(model('encoder')), engine.initialize(), engine.initialize(model('encoder'))]);
  assert.deepEqual(state(), [
    true,
    { inputs: ['input_ids', 'attention_mask', 'token_type_ids'], outputs: ['last_hidden_state'] },
  ]);
  void engine.dispose();
  assert.deepEqual(state(), [false, null]);
  await Promise.all([assert.rejects(engine.initialize(model('encoder')), { name: 'AbortError' }), engine.dispose()]);
  assert.deepEqual(state(), [false, null]);
});

for (const [name, typeIds] of [
  ['encoder', undefined],
  ['encoder', MASK],
  ['encoder-untyped', MASK],
]) {
  test(`${name} ${typeIds ? 'with' : 'without'} type ids gives the reference's vectors, and their masked mean`, async (t) => {
    const engine = createInferenceEngine(model(name));
    t.after(() => engine.dispose());
    await engine.initialize();
    const feeds = { input_ids: int64(IDS), attention_mask: int64(MASK) };
    if (name === 'encoder') feeds.token_type_ids = int64(typeIds ?? Array(6).fill(0));
    const [{ data }] = Object.values(await reference(model(name), feeds));
    assertClose(asOutput(await engine.infer(IDS, MASK, typeIds)), asOutput(data));
    assertClose(asOutput(await engine.inferSingle(IDS[1], MASK[1], typeIds?.[1])), asOutput(data.subarray(48)));

    const sum = data.slice(48, 64).map((value, i) => value + data[64 + i]);
    const [, embedding] = await engine.embed(IDS, MASK, typeIds);
    assertClose(asOutput(embedding), asOutput(sum.map((value) => value / Math.hypot(...sum))));

    await assert.rejects(engine.infer([[1, 2], [1]], MASK), /ragged: inputIds\[1\]/);
    await assert.rejects(engine.infer(IDS, [[1, 1, 1]]), /attentionMask/);
    await assert.rejects(engine.infer([[1.5]], [[1]]), /integer/);
    assert.deepEqual(await engine.embed([], []), []);
  });
}
