// A page in Chromium, with the bridge in another process, as in Electron: arguments are copied, and errors lose all but their message.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { after, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { launch } from '../support/browser.mjs';
import { nativePackage } from '../support/native.mjs';
import { reference } from '../support/reference.mjs';
import { serve } from '../support/server.mjs';
import { assertClose, noise } from '../support/tensors.mjs';
import { killDuring, watched } from './bridge-hosts.mjs';

const { pkg, models, host } = await nativePackage();
const { createNativeBridge } = await import(pathToFileURL(path.join(pkg, 'native.js')));
const inputs = { x: noise([2, 40]) };
const expected = await reference(path.join(models, 'dense.onnx'), inputs);
const [server, browser] = await Promise.all([serve({ pkg, models }), launch()]);
after(() => browser.close().finally(server.close));

/** Playwright carries typed arrays, but no bare buffers. Both sides run this. */
function convert(value, pack) {
  if (value instanceof ArrayBuffer) return new Uint8Array(value);
  if (value instanceof Uint8Array && !pack) return value.slice().buffer;
  if (Array.isArray(value)) return value.map((part) => convert(part, pack));
  if (typeof value !== 'object' || !value) return value;
  return Object.fromEntries(Object.entries(value).map(([key, part]) => [key, convert(part, pack)]));
}

async function open(t) {
  const { hostPath, pids } = watched(host);
  const bridge = createNativeBridge({ hostPath });
  const page = await browser.newPage();
  t.after(() => Promise.all([page.close(), bridge.close()]));
  const warnings = [];
  page.on('console', (message) => message.type() === 'warning' && warnings.push(message.text()));
  await page.exposeFunction('invoke', async (method, args) => {
    try {
      return { result: convert(await bridge[method](...convert(args)), true) };
    } catch (error) {
      return { error: `Error invoking remote method '${method}': ${error}` };
    }
  });
  await page.addInitScript(`
    ${convert}
    const forward = (method) => async (...args) => {
      const { result, error } = await invoke(method, convert(args, true));
      if (error) throw new Error(error);
      return convert(result);
    };
    globalThis.__nativeOrt = Object.freeze({ load: forward('load'), run: forward('run'), release: forward('release') });`);
  await page.goto(server.origin);
  const kiln = () => page.evaluateHandle(() => import('/pkg/index.js'));
  const load = async (name, intent, options) => {
    const loaded = await (
      await kiln()
    ).evaluateHandle(({ loadSession }, args) => loadSession(...args), [`/models/${name}.onnx`, intent, options]);
    const run = ({ session }, feeds) => session.run(feeds).catch(({ code, message }) => ({ code, message }));
    return {
      backend: await loaded.evaluate(({ realizedBackend }) => realizedBackend),
      run: (feeds) => loaded.evaluate(run, feeds),
    };
  };
  return { page, kiln, load, pids, warnings };
}

test('a page runs on both rungs, fetches no web engine, and gets the codes of errors', async (t) => {
  const earlier = server.requests.length;
  const { kiln, load, warnings } = await open(t);
  for (const [intent, backend] of [
    ['cpu', /^native-cpu$/],
    ['gpu', /^native-(vulkan|metal)$/],
  ]) {
    const session = await load('dense', intent);
    assert.match(session.backend, backend);
    assert.equal((await session.run({ x: noise([2, 41]) })).code, 'input-shape');
    assertClose(await session.run(inputs), expected);
  }
  const seen = await (
    await kiln()
  ).evaluate(async ({ isNativeMode, loadSession }, inputs) => {
    const other = await loadSession('/models/not-compiled.onnx', 'cpu', { otherwise: () => 'mine' });
    const { InferenceSession } = await import('/pkg/ort.js');
    const externalData = [{ path: 'dense.data', data: '/models/dense.data' }];
    const shimmed = await InferenceSession.create('/models/dense-external.onnx', { externalData });
    const image = await createImageBitmap(new ImageData(Uint8ClampedArray.of(255, 0, 0, 255), 1));
    const { session } = await loadSession('/models/invert.onnx', 'cpu');
    const { inverted } = await session.run({ image: { image } });
    return { plain: [isNativeMode(), other.session, [...inverted.data]], outputs: await shimmed.run(inputs) };
  }, inputs);
  assert.deepEqual([seen.plain, warnings], [[true, 'mine', [0, 1, 1]], []]);
  const external = { external: ['dense.data'] };
  assertClose(seen.outputs, await reference(path.join(models, 'dense-external.onnx'), inputs, external));
  assert.deepEqual(
    server.requests.slice(earlier).filter((line) => line.includes('/pkg/')),
    ['GET /pkg/index.js', 'GET /pkg/native-arm.js', 'GET /pkg/ort.js'],
  );
});

test('after a kill the page uses the web engines, until it is reloaded', async (t) => {
  const { page, load, pids, warnings } = await open(t);
  const session = await load('dense', 'cpu');
  assert.match((await killDuring(pids()[0], () => session.run(inputs))).message, /worker crashed.*SIGKILL/);
  const next = await load('dense', 'cpu');
  assertClose(await next.run(inputs), expected);
  assert.deepEqual([next.backend, warnings.length], ['web-wasm', 1]);
  await page.reload();
  assert.equal((await load('dense', 'cpu')).backend, 'native-cpu');
});

test('`cache` spares the download, and a damaged entry costs one', async (t) => {
  const { page, load } = await open(t);
  let downloads = 0;
  server.routes.set('/models/cached.onnx', (request, response) => {
    downloads += request.method === 'GET';
    response.setHeader('etag', '"1"').end(readFileSync(path.join(models, 'dense.onnx')));
  });
  await load('cached', 'cpu', { cache: true });
  await load('cached', 'cpu', { cache: true });
  assert.equal(downloads, 1);
  await page.evaluate(async () => {
    const cache = await caches.open((await caches.keys())[0]);
    const [key] = await cache.keys();
    await cache.put(key, new Response('damaged', await cache.match(key)));
  });
  assertClose(await (await load('cached', 'cpu', { cache: true })).run(inputs), expected);
  assert.equal(downloads, 2);
});
