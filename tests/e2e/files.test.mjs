// Hosts that misbehave, checksums, and the model cache.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { assertClose } from '../support/tensors.mjs';
import { harness, load, rows } from './harness.mjs';

const h = await harness();
const [DENSE, TUNED] = ['dense', 'dense-tuned'].map((name) => readFileSync(h.model(name)));
const HTML = '<!DOCTYPE html><title>App</title>';
const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');

let count = 0;
/** Serves one new URL. `fetches()` counts its GET requests. */
function host(answer) {
  const graphUrl = `/hosted/${++count}.onnx`;
  h.server.routes.set(graphUrl, (request, response) => answer(response, request));
  return { graphUrl, fetches: () => h.server.requests.filter((line) => line === `GET ${graphUrl}`).length };
}
const sendHalf = (response, then) =>
  response.writeHead(200, { 'content-length': DENSE.length }).write(DENSE.subarray(0, 700), then);

const FAULTS = [
  ['http-status', /404/, (response) => response.writeHead(404).end()],
  ['model-html', /HTML/, (response) => response.end(HTML)],
  [
    'model-lfs-pointer',
    /LFS/,
    (response) => response.end(`version https://git-lfs.github.com/spec/v1\noid sha256:${sha256(DENSE)}\nsize 9\n`),
  ],
  ['model-empty', /empty/, (response) => response.writeHead(204).end()],
  ['model-truncated', /truncated/, (response) => response.end(DENSE.subarray(0, 700))],
  ['model-malformed', /ONNX/, (response) => response.end(Buffer.alloc(100, 0xff))],
  ['model-not-compiled', /onnx-kiln build/, (response) => response.end(readFileSync(h.model('not-compiled')))],
  ['network', /dropped|fetched/, (response) => sendHalf(response, () => response.destroy())],
  ['external-data-missing', /dense\.data/, (response) => response.end(readFileSync(h.model('dense-external')))],
  ['checksum-mismatch', new RegExp(sha256(TUNED)), (response) => response.end(TUNED), { sha256: sha256(DENSE) }],
];

for (const engine of ['cpu', 'webgpu', 'ndarray']) {
  test(`${engine}: each bad answer has its own code, names the URL, and is not remembered`, async (t) => {
    const worker = await h.worker(t, engine);
    const options = { ...worker.options, allowWasmFallback: true, allowSoftwareGpu: true };
    await worker.load('invert');
    for (const [code, pattern, bad, extra] of FAULTS) {
      let healed = false;
      const { graphUrl } = host((response) =>
        healed ? response.end(DENSE) : bad(response.setHeader('cache-control', 'max-age=3600')),
      );
      const error = await worker.refusal('load-session', load('dense', options, { graphUrl, ...extra }));
      assert.equal(error.code, code, error.message);
      assert.match(error.message, pattern);
      assert(error.message.includes(graphUrl), error.message);
      healed = true;
      await worker.load('dense', {}, { graphUrl, ...extra });
      await worker.call('dispose-session', { sessionId: 'dense' });
    }
    assert(!(await worker.stages()).includes('session-fallback'), 'a bad file is no reason to try another engine');
  });
}

test('a compressed answer loads, with bytes but no share until its end', async (t) => {
  const worker = await h.worker(t, 'cpu');
  const { graphUrl } = host((response) => response.setHeader('content-encoding', 'gzip').end(gzipSync(DENSE)));
  await worker.load('dense', {}, { graphUrl, sha256: sha256(DENSE).toUpperCase() });
  await worker.assertRuns();
  const loading = (await worker.statuses()).filter(({ stage }) => stage === 'session-loading');
  assert(loading.every(({ progress = 1 }) => progress === 1));
  assert.equal(loading.at(-1).loadedBytes, DENSE.length);
});

test('a stalled load beats with its progress, can be cancelled, and gives up in the end', async (t) => {
  const worker = await h.worker(t, 'cpu');
  const closed = [];
  const { graphUrl } = host((response) => {
    closed.push(new Promise((resolve) => response.on('close', resolve)));
    sendHalf(response);
  });
  const [progress, cancelled, abandoned] = await worker.inPage(
    async (client, request) => {
      const stall = async () => {
        const reply = client.send('load-session', request);
        const beats = () =>
          client.statuses.filter((status) => status.requestId === reply.requestId && status.loadedBytes === 700);
        while (beats().length < 2) await new Promise((resolve) => setTimeout(resolve, 20));
        return { reply, progress: beats()[0].progress };
      };
      const first = await stall();
      await client.call('cancel', { requestId: first.reply.requestId });
      const second = await stall();
      await client.call('sabotage', 'skip-minutes');
      return [first.progress, (await first.reply).error, (await second.reply).error];
    },
    load('dense', worker.options, { graphUrl }),
  );
  assert.equal(progress, 700 / DENSE.length);
  assert.deepEqual([cancelled.name, abandoned.code], ['AbortError', 'network']);
  await Promise.all(closed);
  assert.deepEqual(await worker.call('get-stats'), { wasmBytes: 0, gpuBytes: 0, sessions: [] });
});

/** Loads with the cache on, in a new worker of `page`, and checks which weights it got. */
async function visit(t, page, manifest, weights, fault = 'none') {
  const worker = await h.worker(t, 'cpu', page);
  await worker.sabotage(fault);
  await worker.load('dense', { cache: true }, manifest);
  assertClose(await worker.run('dense', rows(1)), await h.expected(weights, rows(1)));
  await worker.terminate();
}
const storedCount = (page) =>
  page.evaluate(async () => (await (await caches.open('onnx-kiln-models-v1')).keys()).length);

test('a second visit fetches no model, a changed one is noticed, and a host that is down is not needed', async (t) => {
  const page = await h.page(t);
  let served = DENSE;
  const { graphUrl, fetches } = host((response) =>
    served
      ? response
          .setHeader('etag', `"${sha256(served)}"`)
          .setHeader('cache-control', 'max-age=3600')
          .end(served)
      : response.destroy(),
  );
  await visit(t, page, { graphUrl }, 'dense');
  await visit(t, page, { graphUrl }, 'dense');
  assert.equal(fetches(), 1);
  served = TUNED;
  await visit(t, page, { graphUrl }, 'dense-tuned');
  served = undefined;
  await visit(t, page, { graphUrl }, 'dense-tuned');
  assert.deepEqual([fetches(), await storedCount(page)], [2, 1]);
});

test('with sha256 the host is not asked at all, and a damaged entry is replaced', async (t) => {
  const page = await h.page(t);
  let requests = 0;
  const manifest = { graphUrl: host((response) => ++requests && response.end(DENSE)).graphUrl, sha256: sha256(DENSE) };
  await visit(t, page, manifest, 'dense');
  await visit(t, page, manifest, 'dense');
  assert.equal(requests, 1);
  await page.evaluate(async (bytes) => {
    const cache = await caches.open('onnx-kiln-models-v1');
    await cache.put((await cache.keys())[0], new Response(bytes));
  }, new Uint8Array(TUNED));
  await visit(t, page, manifest, 'dense');
  await visit(t, page, manifest, 'dense');
  assert.equal(requests, 2);
  assert(await page.evaluate(async () => (await import('/pkg/index.js')).clearModelCache()));
  await visit(t, page, manifest, 'dense');
  assert.equal(requests, 3);
});

test('a model that failed is not kept, and a full or forbidden cache only costs the download', async (t) => {
  const page = await h.page(t);
  const worker = await h.worker(t, 'cpu', page);
  await worker.refusal('load-session', load('not-compiled', { ...worker.options, cache: true }));
  for (const fault of ['full-cache', 'no-cache'])
    await visit(t, page, { graphUrl: '/models/dense.onnx' }, 'dense', fault);
  assert.equal(await storedCount(page), 0);
});
