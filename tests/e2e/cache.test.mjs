// The model cache: it never answers with the wrong weights, and never loses a good copy.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { assertClose } from '../support/tensors.mjs';
import { harness, load, rows } from './harness.mjs';

const CACHE = 'onnx-kiln-models-v1';
const h = await harness();
const read = (name) => readFileSync(path.join(h.models, name));
const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');
const etagOf = (bytes) => `"${sha256(bytes)}"`;
const [DENSE, TUNED] = ['dense.onnx', 'dense-tuned.onnx'].map(read);
/** Two versions of a model with external data. Both files differ. */
const [OLD, NEW] = [['dense-external', 'dense.data'], ['dense-external-tuned', 'dense-tuned.data']].map(([name, dataPath]) => (
  { name, dataPath, graph: read(`${name}.onnx`), data: read(dataPath) }
));

let count = 0;
/** Serves `host.bytes` at a new URL. `host.fault(request, response)` takes a request over by returning true. */
function host(bytes, server = h.server) {
  const pathname = `/hosted/${++count}`;
  const state = { url: `${server.origin}${pathname}`, bytes, downloads: 0, requests: 0 };
  server.routes.set(pathname, (request, response) => {
    state.requests += 1;
    if (state.fault?.(request, response)) return;
    if (request.method === 'GET') state.downloads += 1;
    response.setHeader('etag', etagOf(state.bytes)).setHeader('cache-control', 'max-age=3600').end(state.bytes);
  });
  return state;
}
const down = (_, response) => response.destroy();

async function cachingWorker(t, page, fault = 'none') {
  const worker = await h.worker(t, 'cpu', page);
  await worker.sabotage(fault);
  return worker;
}

/** Loads with the cache on, in a new worker of `page`, and checks which weights it got. */
async function visit(t, page, manifest, weights, fault) {
  const worker = await cachingWorker(t, page, fault);
  await worker.load('dense', { cache: true }, manifest);
  const external = [OLD, NEW].filter(({ name }) => name === weights).map(({ dataPath }) => dataPath);
  assertClose(await worker.run('dense', rows(1)), await h.expected(weights, rows(1), { external }));
  await worker.terminate();
}

async function refusal(t, page, manifest) {
  const worker = await cachingWorker(t, page);
  return (await worker.refusal('load-session', load('dense', { ...worker.options, cache: true }, manifest))).code;
}

const storedCount = (page) => page.evaluate(async (name) => (await (await caches.open(name)).keys()).length, CACHE);

test('a second visit fetches no model, a changed one is noticed, and a host that is down is not needed', async (t) => {
  const [page, model] = [await h.page(t), host(DENSE)];
  const manifest = { graphUrl: model.url };
  await visit(t, page, manifest, 'dense');
  await visit(t, page, manifest, 'dense');
  assert.equal(model.downloads, 1);
  model.bytes = TUNED;
  await visit(t, page, manifest, 'dense-tuned');
  for (model.fault of [down, (_, response) => response.writeHead(503).end(), (_, response) => response.writeHead(429).end()])
    await visit(t, page, manifest, 'dense-tuned');
  assert.deepEqual([model.downloads, await storedCount(page)], [2, 1]);
});

test('a host that refuses HEAD, by its status or its CORS rule, is not taken to be down', async (t) => {
  const other = await h.serve({ headers: {} });
  t.after(other.close);
  const allow = (response) => void response.setHeaders(new Map([['access-control-allow-origin', '*'], ['access-control-expose-headers', 'etag']]));
  const faults = [
    ({ method }, response) => method === 'GET' && allow(response),
    ...[501, 405, 403].map((status) => ({ method }, response) => allow(response) ?? (method === 'HEAD' && response.writeHead(status).end())),
  ];
  const page = await h.page(t);
  for (const fault of faults) {
    const model = Object.assign(host(DENSE, other), { fault });
    await visit(t, page, { graphUrl: model.url }, 'dense');
    model.bytes = TUNED;
    await visit(t, page, { graphUrl: model.url }, 'dense-tuned');
  }
});

test('a silent host leaves the copy in use, and a slow one is heeded on the next visit', async (t) => {
  const [page, model] = [await h.page(t), host(DENSE)];
  const manifest = { graphUrl: model.url };
  await visit(t, page, manifest, 'dense');
  model.fault = () => true;
  await visit(t, page, manifest, 'dense');

  const held = [];
  model.fault = (_, response) => held.push(response);
  const worker = await cachingWorker(t, page);
  await worker.load('dense', { cache: true }, manifest);
  await worker.assertRuns();
  for (const response of held) response.setHeader('etag', etagOf(TUNED)).end(TUNED);
  while ((await storedCount(page)) < 2) await sleep(20);
  // Longer than a load waits for a host that has not said so.
  const late = (response) => setTimeout(() => response.setHeader('etag', etagOf(TUNED)).end(TUNED), 3000);
  model.fault = (_, response) => late(response);
  await visit(t, page, manifest, 'dense-tuned');
  assert.equal(await storedCount(page), 1);
});

test('a failed download, or a full cache, leaves the stored copy', async (t) => {
  const [page, model] = [await h.page(t), host(DENSE)];
  const manifest = { graphUrl: model.url };
  await visit(t, page, manifest, 'dense');
  model.bytes = Buffer.from('<!DOCTYPE html>');
  assert.equal(await refusal(t, page, manifest), 'model-html');
  model.fault = (_, response) => response.writeHead(404).end();
  assert.equal(await refusal(t, page, manifest), 'http-status');
  Object.assign(model, { bytes: TUNED, fault: undefined });
  await visit(t, page, manifest, 'dense-tuned', 'full-cache');
  model.fault = down;
  await visit(t, page, manifest, 'dense');
});

test('with sha256 the host is not asked at all, and a damaged entry is replaced', async (t) => {
  const [page, model] = [await h.page(t), host(DENSE)];
  const manifest = { graphUrl: model.url, sha256: sha256(DENSE) };
  await visit(t, page, manifest, 'dense');
  await visit(t, page, { ...manifest, graphUrl: `${model.url}?signature=2` }, 'dense');
  assert.deepEqual([model.requests, await storedCount(page)], [1, 1]);
  await page.evaluate(async ([name, bytes]) => {
    const cache = await caches.open(name);
    await cache.put((await cache.keys())[0], new Response(bytes));
  }, [CACHE, new Uint8Array(TUNED)]);
  await visit(t, page, manifest, 'dense');
  await visit(t, page, manifest, 'dense');
  assert.equal(model.requests, 2);
  assert(await page.evaluate(async () => (await import('/pkg/index.js')).clearModelCache()));
  await visit(t, page, manifest, 'dense');
  assert.equal(model.requests, 3);
});

/** A model with external data on two new URLs. `become(version)` changes both. */
function hostPair() {
  const [graph, data] = [host(OLD.graph), host(OLD.data)];
  const manifest = (query = '') => ({
    graphUrl: graph.url + query,
    externalData: [OLD, NEW].map(({ dataPath }) => ({ path: dataPath, url: data.url + query })),
  });
  return { graph, data, manifest, become: (version) => ([graph.bytes, data.bytes] = [version.graph, version.data]) };
}

test("with sha256, a model's files stay one unit when its host moves on", async (t) => {
  const [page, { graph, data, manifest, become }] = [await h.page(t), hostPair()];
  const hashed = (version, query) => ({ ...manifest(query), sha256: sha256(version.graph) });
  await visit(t, page, hashed(OLD), OLD.name);
  await visit(t, page, hashed(OLD, '?signature=2'), OLD.name);
  assert.deepEqual([graph.downloads, data.downloads, await storedCount(page)], [1, 1, 1]);
  become(NEW);
  await visit(t, page, hashed(OLD), OLD.name);
  data.fault = down;
  assert.equal(await refusal(t, page, hashed(NEW)), 'network');
  data.fault = undefined;
  await visit(t, page, hashed(NEW), NEW.name);
  assert.equal(await storedCount(page), 1);
});

test('without a hash, a file whose host is down is not joined to one that has changed', async (t) => {
  const [page, { graph, data, manifest, become }] = [await h.page(t), hostPair()];
  await visit(t, page, manifest(), OLD.name);
  become(NEW);
  for (const [failing, working] of [[graph, data], [data, graph]]) {
    [failing.fault, working.fault] = [down, undefined];
    assert.equal(await refusal(t, page, manifest()), 'network');
  }
  graph.fault = data.fault = down;
  await visit(t, page, manifest(), OLD.name);
  assert.equal(await refusal(t, page, { ...manifest(), graphUrl: undefined, graphBytes: new Uint8Array(NEW.graph) }), 'network');
});

test('without a hash, the cache keeps one copy of signed URLs, and a bounded number of all else', async (t) => {
  const [page, model] = [await h.page(t), host(DENSE)];
  const worker = await cachingWorker(t, page);
  await worker.load('invert');
  const loadEach = async (times, graphUrl) => {
    for (let number = 0; number < times; number++) {
      await worker.load('dense', { cache: true }, { graphUrl: graphUrl(number) });
      await worker.call('dispose-session', { sessionId: 'dense' });
    }
    return storedCount(page);
  };
  assert.equal(await loadEach(5, (number) => `${model.url}?signature=${number}`), 1);
  // A field that the reader skips makes each file another one.
  model.fault = ({ url }, response) => response.end(Buffer.concat([DENSE, Buffer.from([0x28, Number(url.split('=')[1])])]));
  assert.equal(await loadEach(12, (number) => `${model.url}?variant=${number}`), 8);
  assert.equal(await loadEach(70, () => host(DENSE).url), 64);
});

test('URLs that differ in their query are not confused, even if their host gives them one version', async (t) => {
  const [page, model] = [await h.page(t), host()];
  model.fault = ({ url }, response) => response.setHeader('etag', '"1"').end(url.endsWith('tuned') ? TUNED : DENSE);
  for (const fault of [model.fault, down]) {
    model.fault = fault;
    for (const name of ['dense', 'dense-tuned']) await visit(t, page, { graphUrl: `${model.url}?id=${name}` }, name);
  }
});

test('what format 1 stored opens whole, and gives way to the next download', async (t) => {
  const [page, single, { graph, data, manifest, become }] = [await h.page(t), host(DENSE), hostPair()];
  const hashed = (version) => ({ ...manifest(), sha256: sha256(version.graph) });
  const entries = [[single.url, single], [`https://onnx-kiln.invalid/sha256/${sha256(OLD.graph)}`, graph], [data.url, data]];
  await page.evaluate(async ([name, entries]) => {
    const cache = await caches.open(name);
    for (const [key, url, version, bytes] of entries)
      await cache.put(key, new Response(bytes, { headers: { 'x-source-url': url, 'x-source-version': version, 'content-length': bytes.length } }));
  }, [CACHE, entries.map(([key, { url, bytes }]) => [key, url, etagOf(bytes), new Uint8Array(bytes)])]);

  for (const fault of [down, undefined]) {
    single.fault = graph.fault = data.fault = fault;
    await visit(t, page, { graphUrl: single.url }, 'dense');
    await visit(t, page, hashed(OLD), OLD.name);
  }
  assert.equal(single.downloads + graph.downloads + data.downloads, 0);
  become(NEW);
  assert.equal(await refusal(t, page, hashed(OLD)), 'checksum-mismatch');
  await visit(t, page, hashed(NEW), NEW.name);
  assert.equal(await storedCount(page), 2);
});

test('a model that failed is not kept, and a full or forbidden cache only costs the download', async (t) => {
  const page = await h.page(t);
  assert.equal(await refusal(t, page, { graphUrl: '/models/not-compiled.onnx' }), 'model-not-compiled');
  for (const fault of ['full-cache', 'no-cache']) await visit(t, page, { graphUrl: '/models/dense.onnx' }, 'dense', fault);
  assert.equal(await storedCount(page), 0);
});
