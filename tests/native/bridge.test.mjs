// `createNativeBridge` with the real host, under Node.
import assert from 'node:assert/strict';
import { cpSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { test as unbounded } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { exec, scratch } from '../support/build.mjs';
import { ENDLESS, everyType, spin } from '../support/fixtures.mjs';
import { nativePackage } from '../support/native.mjs';
import { reference } from '../support/reference.mjs';
import { assertClose, noise } from '../support/tensors.mjs';
import { isAlive, killDuring, until, watched } from './bridge-hosts.mjs';

const test = (name, body) => unbounded(name, { timeout: 120_000 }, body);
const { pkg, models, host } = await nativePackage();
const entry = (name, folder = pkg) => pathToFileURL(path.join(folder, name)).href;
const { createNativeBridge } = await import(entry('native.js'));
const model = (name) => path.join(models, `${name}.onnx`);
const bytes = (name) => new Uint8Array(readFileSync(model(name))).buffer;
const inputs = { x: noise([2, 40]) };
const expected = await reference(model('dense'), inputs);
const GPU = `native-${process.platform === 'darwin' ? 'metal' : 'vulkan'}`;
let pages = 0;

/** A fresh copy of the package, as a new page would have, with a new bridge. */
async function setUp(t, options, prelude) {
  const { hostPath, pids } = watched(host, prelude);
  const bridge = (globalThis.__nativeOrt = createNativeBridge({ hostPath, ...options }));
  t.after(bridge.close);
  const { loadSession, onBackendEvent } = await import(`${entry('index.js')}?${++pages}`);
  const events = [];
  onBackendEvent((event) => events.push(event));
  const steps = () => events.map(({ kind, backend }) => `${kind} ${backend}`);
  const warn = t.mock.method(console, 'warn', () => {}).mock;
  return { bridge, pids, loadSession, events, steps, warn };
}

test("the bridge finds the package's host, and its functions work apart from it, in the plain shape", async (t) => {
  const { load, run, release, close } = createNativeBridge();
  t.after(close);
  const { inputNames, outputNames, rung } = await load('a', bytes('dense'), { intent: 'cpu' });
  assert.deepEqual([inputNames, outputNames, rung], [['x'], ['y', 'positive'], 'cpu']);
  const feeds = { x: { ...inputs.x, data: inputs.x.data.buffer } };
  const asTyped = ({ y }) => ({ y: { ...y, data: new Float32Array(y.data) } });
  const outputs = await run('a', feeds);
  assert(outputs.y.data instanceof ArrayBuffer);
  assertClose(asTyped(outputs), { y: expected.y });

  // Calls keep their order without being awaited, and a load replaces its key's session.
  const calls = [load('a', bytes('dense-tuned'), { intent: 'cpu' }), run('a', feeds), release('a'), release('b')];
  assertClose(asTyped((await Promise.all(calls))[1]), { y: (await reference(model('dense-tuned'), inputs)).y });
  await assert.rejects(run('a', feeds), { code: 'session-unknown' });
  for (const file of [model('dense'), { file: model('dense') }])
    await assert.rejects(load('a', file, { intent: 'cpu' }), { code: 'invalid-argument' });
});

test('a session has metadata, fetches, external data and every type, and large tensors cross whole', async (t) => {
  const { loadSession, steps, warn, pids } = await setUp(t, { threads: 2 });
  const { session, realizedBackend } = await loadSession(model('dense-external'), 'cpu', {
    externalData: [{ path: 'dense.data', url: path.join(models, 'dense.data') }],
    freeDimensionOverrides: { batch: 2 },
  });
  assert.deepEqual([realizedBackend, steps()], ['native-cpu', ['attempt native-cpu', 'success native-cpu']]);
  assert.deepEqual(session.inputMetadata, [{ name: 'x', isTensor: true, type: 'float32', shape: [2, 40] }]);
  assert.deepEqual([session.engine.backend, session.engine.threads, session.engine.compiled], ['native', 2, true]);
  const { positive } = await reference(model('dense-external'), inputs, { external: ['dense.data'] });
  const fetched = await session.run(inputs, ['positive']);
  assert.deepEqual(Object.keys(fetched), ['positive']);
  assertClose(fetched, { positive });

  const cases = [
    ['dtypes', everyType],
    ...[0, 1, 50_000].map((batch) => ['dense', { x: noise([batch, 40], { seed: batch }) }]),
  ];
  const running = cases.map(async ([name, feeds]) => (await loadSession(model(name), 'cpu')).session.run(feeds));
  for (const [index, outputs] of (await Promise.all(running)).entries())
    assertClose(outputs, await reference(model(cases[index][0]), cases[index][1]));
  assert.deepEqual([pids().length, warn.callCount()], [1, 0]);
});

test("errors have the web's codes, leave the session as it was, and reach `otherwise`", async (t) => {
  const { loadSession, steps } = await setUp(t);
  await assert.rejects(loadSession(model('dense-external'), 'cpu'), { code: 'external-data-missing' });
  await assert.rejects(loadSession(model('not-compiled'), 'gpu'), {
    code: 'model-not-compiled',
    message: /not-compiled\.onnx/,
  });
  assert.equal((await loadSession(model('not-compiled'), 'cpu', { otherwise: () => 'mine' })).session, 'mine');
  assert.deepEqual(steps(), []);
  const { session } = await loadSession(model('dense'), 'cpu');
  await assert.rejects(session.run({}), { code: 'input-missing' });
  await assert.rejects(session.run({ x: noise([2, 41]) }), { code: 'input-shape' });
  await assert.rejects(session.run({ x: noise([2, 40], { type: 'int32' }) }), { code: 'input-type' });
  assertClose(await session.run(inputs), expected);
});

test("'gpu' runs on the platform's GPU API", async (t) => {
  const { loadSession, events, steps } = await setUp(t);
  const { session } = await loadSession(model('dense'), 'gpu');
  assert.deepEqual(steps(), [`attempt ${GPU}`, `success ${GPU}`], events[1].reason);
  assertClose(await session.run(inputs), expected);
});

/** Prints the frame with which a host gives up. */
const FATAL = JSON.stringify({ error: { code: 'gpu-lost', message: 'The device is lost.', fatal: true } });
const giveUp = `printf '\\${FATAL.length.toString(8)}${'\\0'.repeat(11)}%s' '${FATAL}'`;

for (const [fault, prelude, reason] of [
  ['makes its host give up', `[ $n = 2 ] && ${giveUp}`, /worker crashed: The device is lost/],
  ['is absent', 'export VK_DRIVER_FILES=/dev/null VK_ICD_FILENAMES=/dev/null', /adapter|GPU/],
  ['crashes', '[ $n = 2 ] && kill -SEGV $$', /worker crashed.*SIGSEGV/],
]) {
  test(`a GPU driver that ${fault} leads to the CPU, and disturbs no session there`, async (t) => {
    if (process.platform !== 'linux' && fault === 'is absent') return t.skip("Only Vulkan's drivers can be hidden.");
    const { loadSession, events, steps, warn } = await setUp(t, {}, prelude);
    const earlier = await loadSession(model('dense'), 'cpu');
    const later = await loadSession(model('dense'), 'gpu');
    assert.deepEqual(steps().slice(2), [
      `attempt ${GPU}`,
      `fallback ${GPU}`,
      'attempt native-cpu',
      'success native-cpu',
    ]);
    assert.match(events[3].reason, reason);
    for (const { session } of [earlier, later]) assertClose(await session.run(inputs), expected);
    assert.equal(warn.callCount(), 0);
  });
}

test('a kill fails the runs under way, later loads use the web, and a new page gets a new host', async (t) => {
  const { bridge, loadSession, pids, warn } = await setUp(t);
  const { session } = await loadSession(model('dense'), 'cpu');
  const crash = { code: 'worker-failed', message: /worker crashed.*SIGKILL/ };
  const feeds = [inputs, { x: noise([9000, 40]) }];
  await killDuring(pids()[0], () => Promise.all(feeds.map((each) => assert.rejects(session.run(each), crash))));
  await assert.rejects(session.run(inputs), crash);
  await session.release();
  const next = await loadSession(model('dense'), 'cpu');
  assertClose(await next.session.run(inputs), expected);
  await next.session.release();
  assert.deepEqual([next.realizedBackend, warn.callCount()], ['web-wasm', 1]);
  assert.equal((await bridge.load('new page', bytes('dense'), { intent: 'cpu' })).rung, 'cpu');
});

test('a host that is missing, dies or babbles during a load leaves that load to the web', async (t) => {
  const faults = [
    [{ hostPath: path.join(scratch(), 'absent') }, '', /native ort unavailable.*ENOENT/i],
    [{ hostPath: model('dense') }, '', /native ort unavailable.*EACCES/i],
    [{}, 'echo Last words. >&2; exit 3', /worker crashed.*code 3\. Last words/],
    [{}, 'kill -ILL $$', /worker crashed.*SIGILL.*AVX2/],
    [{}, 'echo A driver says hello.', /worker crashed.*not a frame/],
    [{}, 'exec >&-', /worker crashed/],
    [{}, 'sleep 2 & exit 4', /worker crashed.*code 4/],
  ];
  for (const [options, prelude, reason] of faults) {
    const { loadSession, events, steps, pids } = await setUp(t, options, prelude);
    await (await loadSession(model('dense'), 'cpu')).session.release();
    assert.deepEqual(steps(), ['fallback native', 'attempt web-wasm', 'success web-wasm']);
    assert.match(events[0].reason, reason);
    assert.deepEqual(pids().filter(isAlive), []);
  }
});

test('the host ends with its last session, and close fails what is under way', async (t) => {
  const { bridge, loadSession, pids } = await setUp(t);
  await (await loadSession(model('dense'), 'cpu')).session.release();
  const { session } = await loadSession(model('dense'), 'cpu');
  assert.deepEqual(pids().map(isAlive), [false, true]);
  process.kill(pids()[1], 'SIGSTOP');
  await Promise.all([assert.rejects(session.run(inputs), /worker not available/), bridge.close()]);
  await assert.rejects(bridge.load('a', bytes('dense'), { intent: 'gpu' }), /worker not available/);
  assert.deepEqual(pids().map(isAlive), [false, false]);
});

test('a process waits for its calls, then ends without release, and leaves no host behind even if killed', async (t) => {
  for (const ending of ['', "process.kill(process.pid, 'SIGKILL')"]) {
    const { hostPath, pids } = watched(host);
    const program = `
      const [hostPath, model] = process.argv.slice(1);
      globalThis.__nativeOrt = (await import(${JSON.stringify(entry('native.js'))})).createNativeBridge({ hostPath });
      const { session } = await (await import(${JSON.stringify(entry('index.js'))})).loadSession(model, 'cpu');
      const { y } = await session.run({ x: { type: 'float32', data: new Float32Array(40), dims: [1, 40] } });
      console.log(session.engine.backend + ' ' + y.dims);
      ${ending}`;
    const args = ['--input-type=module', '-e', program, hostPath, model('dense')];
    const running = exec(process.execPath, args, { signal: t.signal });
    if (ending) await assert.rejects(running, /SIGKILL:\nnative 1,8/);
    else assert.equal(await running, 'native 1,8\n');
    await until(t, () => !isAlive(pids()[0]));
  }
});

test('from inside an asar archive, the host is found in the unpacked folder', async (t) => {
  const resources = scratch();
  const [packed, unpacked] = ['app.asar', 'app.asar.unpacked'].map((name) => path.join(resources, name, 'pkg'));
  for (const file of ['native.js', 'package.json']) cpSync(path.join(pkg, file), path.join(packed, file));
  cpSync(path.join(pkg, 'native'), path.join(unpacked, 'native'), { recursive: true });
  const bridge = (await import(entry('native.js', packed))).createNativeBridge();
  t.after(bridge.close);
  assert.equal((await bridge.load('a', bytes('dense'), { intent: 'cpu' })).rung, 'cpu');
});

test('the bridge runs on its feeds as they were at the call', async (t) => {
  const { load, run, close } = createNativeBridge();
  t.after(close);
  await load('a', bytes('invert'), { intent: 'cpu' });
  const image = { type: 'float32', dims: [1, 3, 1, 1], data: new Float32Array(3) };
  const runs = [0, 2, 4].map((value) => (image.data.fill(value), run('a', { image })));
  assert.deepEqual((await Promise.all(runs)).map(({ inverted }) => 1 - new Float32Array(inverted.data)[0]), [0, 2, 4]);
});

for (const intent of ['cpu', 'gpu']) {
  test(`${intent}: a signal and release() stop the host's run, and the host stays`, async (t) => {
    const { loadSession, pids } = await setUp(t);
    const [{ session: spinner }, { session: dense }] = [await loadSession(model('spinner'), intent), await loadSession(model('dense'), intent)];
    const abort = new AbortController();
    const aborted = [0, 1].map(() => assert.rejects(spinner.run(ENDLESS, { signal: abort.signal }), { name: 'AbortError' }));
    await sleep(100);
    abort.abort();
    await Promise.all(aborted);
    assertClose(await spinner.run(spin(3)), await reference(model('spinner'), spin(3)));

    const released = assert.rejects(spinner.run(ENDLESS), { code: 'session-disposed' });
    await sleep(100);
    await Promise.all([spinner.release(), released]);
    assertClose(await dense.run(inputs), expected);
    assert.equal(pids().length, 1);
  });
}
