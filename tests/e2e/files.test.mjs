// Hosts that misbehave, and checksums.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { harness, load } from './harness.mjs';

const h = await harness();
const [DENSE, TUNED] = ['dense', 'dense-tuned'].map((name) => readFileSync(h.model(name)));
const HTML = '<!DOCTYPE html><title>App</title>';
const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');

let count = 0;
/** Serves one new URL. */
function host(answer) {
  const graphUrl = `/hosted/${++count}.onnx`;
  h.server.routes.set(graphUrl, (request, response) => answer(response, request));
  return { graphUrl };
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
      await client.call('sabotage', 'fast-clock');
      return [first.progress, (await first.reply).error, (await second.reply).error];
    },
    load('dense', worker.options, { graphUrl }),
  );
  assert.equal(progress, 700 / DENSE.length);
  assert.deepEqual([cancelled.name, abandoned.code], ['AbortError', 'network']);
  await Promise.all(closed);
  assert.deepEqual(await worker.call('get-stats'), { wasmBytes: 0, gpuBytes: 0, sessions: [] });
});

test("the machine's sleep is not taken for the host's silence", async (t) => {
  const worker = await h.worker(t, 'cpu');
  const sent = new Promise((resolve) => h.server.routes.set('/sleepy.onnx', (_, response) => sendHalf(response, () => resolve(response))));
  const loading = worker.load('dense', {}, { graphUrl: '/sleepy.onnx' });
  const response = await sent;
  await worker.sabotage('sleep');
  const beats = (await worker.stages()).length;
  while ((await worker.stages()).length < beats + 3);
  response.end(DENSE.subarray(700));
  await loading;
  await worker.assertRuns();
});

/** Drops the connection after a third of the file, and after two. `fileAt` gives the file and its headers for each. */
function flakyHost(fileAt, { takesRanges = true } = {}) {
  const ranges = [];
  const { graphUrl } = host((response, { headers: { range } }) => {
    const [file, headers] = fileAt(ranges.push(range));
    const start = takesRanges && range ? parseInt(range.slice('bytes='.length)) : undefined;
    const partial = start !== undefined && { 'content-range': `bytes ${start}-${file.length - 1}/${file.length}` };
    response.writeHead(partial ? 206 : 200, { ...headers, ...partial, 'content-length': file.length - (start ?? 0) });
    const end = ranges.length * Math.ceil(file.length / 3);
    if (end >= file.length) response.end(file.subarray(start));
    else response.write(file.subarray(start, end), () => setTimeout(() => response.destroy(), 300));
  });
  return { graphUrl, ranges };
}

test('a dropped download goes on where it was, and what is cached is whole', async (t) => {
  const worker = await h.worker(t, 'cpu', await h.page(t));
  // A field that no reader knows makes the file much longer than the bytes that are asked for twice.
  const padded = Buffer.concat([Buffer.of(0xa2, 0x06, 0x80, 0x80, 0x10), Buffer.alloc(1 << 18, 'padding'), DENSE]);
  const { graphUrl, ranges } = flakyHost(() => [padded, { etag: '"1"' }]);
  for (let visit = 0; visit < 2; visit++) {
    await worker.load('dense', { cache: true }, { graphUrl, sha256: sha256(padded) });
    await worker.assertRuns();
    await worker.call('dispose-all');
  }
  const starts = ranges.map((range) => Number(range?.match(/\d+/) ?? 0));
  assert.ok(starts.length === 3 && starts[1] > 0 && starts[2] > starts[1], ranges.join());
});

test('a dropped download is never completed from another file', async (t) => {
  const worker = await h.worker(t, 'cpu');
  const date = { 'last-modified': 'Thu, 01 Jan 2026 00:00:00 GMT' };
  const hosts = [
    flakyHost((count) => (count === 1 ? [DENSE, { etag: '"1"' }] : [TUNED, { etag: '"2"' }])),
    flakyHost((count) => [count === 1 ? DENSE : TUNED, date]),
    flakyHost(() => [DENSE, {}]),
    flakyHost(() => [DENSE, date], { takesRanges: false }),
  ];
  for (const { graphUrl, ranges } of hosts) {
    const { code } = await worker.refusal('load-session', load('dense', worker.options, { graphUrl }));
    assert.equal(code, 'network');
    assert.ok(ranges.length <= 2, ranges.join());
  }
});
