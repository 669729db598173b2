// Which engine starts, where its files come from, and what is said when it is not the one asked for.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { buildPackage } from '../support/build.mjs';
import { writeFixtures } from '../support/fixtures.mjs';
import { harness, load, script } from './harness.mjs';

const h = await harness();
const WASM = { executionProvider: 'wasm' };
const FALLBACK = { allowWasmFallback: true, allowSoftwareGpu: true };
const packaged = (name) => readFileSync(path.join(h.pkg, name));

function route(t, pathname, handler) {
  h.server.routes.set(pathname, handler);
  t.after(() => h.server.routes.delete(pathname));
}
const notFound = (_, response) => response.writeHead(404).end();

for (const [fault, options, reason, fetchesGpuCode] of [
  ['no-adapter', FALLBACK, /no adapter/, false],
  ['software', { allowWasmFallback: true }, /software/, false],
  ['no-device', FALLBACK, /device/i, true],
  ['bad-shaders', FALLBACK, /shader|WGSL/i, true],
]) {
  test(`${fault}: the load falls back to the CPU and says why`, async (t) => {
    const worker = await h.worker(t);
    await worker.sabotage(fault);
    const earlier = h.server.requests.length;
    const { executionProvider, fallbackReason } = await worker.load('dense', options);
    assert.equal(executionProvider, 'wasm');
    assert.match(fallbackReason, reason);
    assert.match((await worker.statuses()).find(({ stage }) => stage === 'session-fallback').message, reason);
    assert.equal(
      h.server.requests.slice(earlier).some((line) => line.includes('webgpu')),
      fetchesGpuCode,
    );
    await worker.assertRuns();
  });
}

test('without allowWasmFallback there is no fallback, and a double failure gives both reasons', async (t) => {
  const worker = await h.worker(t);
  await worker.sabotage('no-adapter');
  assert.equal((await worker.refusal('load-session', load('dense'))).code, 'gpu-unavailable');
  assert.match((await worker.refusal('load-session', load('absent', FALLBACK))).message, /404.*no adapter/);
});

test('an adapter with no optional features works', async (t) => {
  const worker = await h.worker(t, 'webgpu');
  await worker.sabotage('no-features');
  await worker.load('dense');
  await worker.assertRuns();
});

for (const [fault, wasmSimd, backend, simd, reason] of [
  ['none', 'fixed', 'flex', 'fixed', undefined],
  ['no-relaxed-simd', true, 'flex', 'fixed', undefined],
  ['no-relaxed-simd', 'relaxed', 'flex', 'fixed', 'Relaxed SIMD is not available.'],
  ['no-simd', true, 'ndarray', false, 'This browser has no WebAssembly SIMD.'],
]) {
  test(`wasmSimd ${wasmSimd} with fault ${fault} gives ${backend} with simd ${simd}`, async (t) => {
    const worker = await h.worker(t);
    await worker.sabotage(fault);
    await worker.call('configure-runtime', { wasmSimd, wasmThreads: 1 });
    const { engine, fallbackReason } = await worker.load('dense', WASM);
    assert.deepEqual([engine, fallbackReason], [{ backend, simd, threads: 1, compiled: true }, reason]);
    await worker.assertRuns();
  });
}

test('a page that is not isolated gets one thread, and is told', async (t) => {
  const server = await h.serve({ headers: {} });
  t.after(server.close);
  const worker = await h.worker(t, undefined, await h.page(t, server));
  await worker.call('configure-runtime', { wasmThreads: 2 });
  const { engine, fallbackReason } = await worker.load('dense', WASM);
  assert.equal(engine.threads, 1);
  assert.match(fallbackReason, /isolated/);
});

test('a package with only relaxed SIMD names that, where it cannot be used', async (t) => {
  const server = await h.serve({}, { pkg: await buildPackage(writeFixtures().compiled, { engines: 'cpu-relaxed' }) });
  t.after(server.close);
  const page = await h.page(t, server);
  for (const [fault, wasmSimd, cause] of [['no-relaxed-simd', true, /browser or runtime lacks/], ['heal', 'fixed', /"fixed" rules out/]]) {
    const worker = await h.worker(t, undefined, page);
    await worker.sabotage(fault);
    await worker.call('configure-runtime', { wasmSimd });
    const { code, message } = await worker.refusal('load-session', load('dense', WASM));
    assert.equal(code, 'engine-missing');
    assert.match(message, /needs relaxed SIMD.*--engines cpu/);
    assert.match(message, cause);
  }
});

test('ndarray runs when the cpu engines do not load, and that failure is not remembered', async (t) => {
  const files = ['cpu-relaxed.js', 'cpu-fixed.wasm', 'cpu-relaxed-threads.wasm', 'cpu-fixed-threads.wasm'];
  for (const file of files) route(t, `/pkg/${file}`, notFound);
  const worker = await h.worker(t, 'cpu');
  const { engine, fallbackReason } = await worker.load('dense');
  assert.equal(engine.backend, 'ndarray');
  assert.match(fallbackReason, /cpu-relaxed\.js did not load.*cpu-fixed\.wasm did not load: HTTP 404/);
  await worker.assertRuns();
  h.server.routes.delete('/pkg/cpu-relaxed.js');
  assert.equal((await worker.load('encoder')).engine.simd, 'relaxed');
});

for (const file of ['ndarray.wasm', 'ndarray.js']) {
  test(`${file} from another build is refused by its URL`, async (t) => {
    const { build } = JSON.parse(packaged('package.json')).onnxKiln;
    const stale = Buffer.from(packaged(file).toString('latin1').replaceAll(build, '0'.repeat(build.length)), 'latin1');
    route(t, `/pkg/${file}`, script(stale));
    const { code, message } = await (await h.worker(t, 'ndarray')).refusal('load-session', load('dense', WASM));
    assert.equal(code, 'engine-mismatch');
    assert(message.includes(`${h.server.origin}/pkg/${file}`), message);
  });
}

for (const [name, wasmPaths, moved, warnings] of [
  ['a prefix', '/moved/', ['ndarray.js', 'ndarray.wasm'], 0],
  ['one file', { wasm: '/moved/ndarray.wasm' }, ['ndarray.wasm'], 0],
  ["another engine's file", { wasm: '/moved/webgpu.wasm' }, [], 0],
  ['a prefix with no engines', '/ort/', [], 1],
  [
    "onnxruntime-web's files",
    { mjs: '/ort/ort-wasm-simd-threaded.mjs', wasm: '/ort/ort-wasm-simd-threaded.wasm' },
    [],
    1,
  ],
]) {
  test(`wasmPaths as ${name}`, async (t) => {
    route(t, '/moved/ndarray.js', script(packaged('ndarray.js')));
    // With no media type, as some hosts serve it.
    route(t, '/moved/ndarray.wasm', (_, response) => response.end(packaged('ndarray.wasm')));
    const page = await h.page(t);
    const worker = await h.worker(t, undefined, page);
    const earlier = h.server.requests.length;
    await worker.call('configure-runtime', { wasmPaths, wasmSimd: false });
    await worker.load('dense', WASM);
    await worker.assertRuns();
    const from = (folder) =>
      h.server.requests
        .slice(earlier)
        .flatMap((line) => line.split(`/${folder}/`).slice(1))
        .sort();
    assert.deepEqual(from('moved'), moved);
    assert.equal(from('pkg').length, 2 - moved.length);
    assert.equal(page.warnings.filter((text) => text.includes('wasmPaths')).length, warnings);
  });
}
