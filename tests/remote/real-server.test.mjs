// The remote client with the real server, from Node and from a page of another origin.
import assert from 'node:assert/strict';
import path from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { file, models, pkg, serve, serveUploads, TOKEN as token } from '../server/common.mjs';
import { launch } from '../support/browser.mjs';
import { everyType } from '../support/fixtures.mjs';
import { reference } from '../support/reference.mjs';
import { serve as serveFiles } from '../support/server.mjs';
import { assertClose, noise } from '../support/tensors.mjs';

const [kiln, remote] = await Promise.all(
  ['index.js', 'remote.js'].map((name) => import(pathToFileURL(path.join(pkg, name)))),
);
const { configureRemote, DATA, dispatchToRemote, PERF, remoteSession } = remote;
const api = (name) => ({ type: 'api', api: name });
const inputs = { x: noise([2, 40]) };
const [expected, tuned] = [await reference(file('dense'), inputs), await reference(file('dense-tuned'), inputs)];

test('results, timings and refusals come through', async (t) => {
  t.mock.method(console, 'warn', () => {});
  const { url } = await serve(['dense', 'dtypes'], [], { token });
  configureRemote({ endpoints: [url], token });
  assertClose((await dispatchToRemote(api('dtypes'), everyType)).outputs, await reference(file('dtypes'), everyType));
  const { outputs, perf } = await dispatchToRemote(api('burn.dense'), inputs, DATA | PERF);
  assertClose(outputs, expected);
  assert(perf.medianMs > 0 && perf.p95Ms >= perf.medianMs && perf.device, JSON.stringify(perf));
  assert.deepEqual((await dispatchToRemote(api('dense'), inputs, PERF)).outputs, {});
  assert.deepEqual(await remote.describeEndpoints(), [{ endpoint: url, providers: ['burn'], uploads: false }]);

  await assert.rejects(dispatchToRemote(api('dense'), { x: noise([2, 41]) }), { code: 'input-shape', status: 400 });
  await assert.rejects(dispatchToRemote(api('absent'), inputs), { status: 404 });
  await assert.rejects(dispatchToRemote(api('dense'), inputs, DATA, { token: 'wrong' }), { code: 'unauthorized' });
  await assert.rejects(dispatchToRemote(api('onnxruntime.dense'), inputs), { code: 'provider-unavailable' });
  await assert.rejects(dispatchToRemote({ type: 'spec', specFile: file('dense-tuned') }, inputs), /--allow-uploads/);
});

test('a session is remote only when asked, and outlives the replica that it was uploaded to', async () => {
  const replicas = await Promise.all([1, 2].map(() => serveUploads(['dense'])));
  configureRemote({ endpoints: replicas.map(({ url }) => url), token });
  const local = await kiln.loadSession(file('dense-tuned'), 'cpu');
  const { session, realizedBackend } = await kiln.loadSession(file('dense-tuned'), 'cpu', { remote: remoteSession() });
  assert.deepEqual([local.realizedBackend, realizedBackend], ['web-wasm', 'remote-burn']);
  for (const member of ['inputNames', 'outputNames', 'inputMetadata', 'outputMetadata'])
    assert.deepEqual(session[member], local.session[member]);
  await local.session.release();
  assertClose(await session.run(inputs), tuned);

  process.kill(replicas[0].pid, 'SIGKILL');
  const fetched = await session.run(inputs, ['y']);
  assert.deepEqual(Object.keys(fetched), ['y']);
  assertClose(fetched, { y: tuned.y });
  await session.release();
  await assert.rejects(session.run(inputs), { code: 'session-disposed' });

  const refused = [
    { remote: true },
    { remote: remoteSession(), externalData: [{ path: 'a', url: 'a' }] },
    { remote: remoteSession(api('dense')), sha256: '0'.repeat(64) },
  ];
  for (const options of refused)
    await assert.rejects(kiln.loadSession(file('dense'), 'cpu', options), { code: 'invalid-argument' });
});

test('a page fails over a server that refuses its origin, and its worker shares its tenant id', async (t) => {
  const [site, browser] = await Promise.all([serveFiles({ pkg, models }), launch()]);
  t.after(() => browser.close().finally(site.close));
  const closed = await serve(['dense'], [], { token });
  const open = await serveUploads(['dense'], ['--cors-origin', site.origin]);
  site.routes.set('/tenant.js', (_, response) =>
    response
      .setHeader('content-type', 'text/javascript')
      .end("import { getTenantId } from '/pkg/remote.js'; postMessage(getTenantId());"),
  );
  const page = await browser.newPage();
  await page.goto(site.origin);
  const seen = await page.evaluate(
    async ({ settings, inputs }) => {
      const [{ loadSession }, remote] = await Promise.all([import('/pkg/index.js'), import('/pkg/remote.js')]);
      const configured = [remote.isRemoteConfigured(), (remote.configureRemote(settings), remote.isRemoteConfigured())];
      const uploaded = await remote.dispatchToRemote({ type: 'spec', specFile: 'models/dense-tuned.onnx' }, inputs, 3);
      const named = remote.remoteSession({ type: 'api', api: 'burn.dense' });
      const { session } = await loadSession('/models/dense.onnx', 'gpu', { remote: named });
      const worker = new Worker('/tenant.js', { type: 'module', name: remote.workerName('mine') });
      const inherited = await new Promise((resolve) => (worker.onmessage = ({ data }) => resolve(data)));
      const code = await session.run({}).catch((error) => error.code);
      return { configured, uploaded, served: await session.run(inputs), code, ids: [remote.getTenantId(), inherited] };
    },
    { settings: { endpoints: [closed.url, open.url], token }, inputs },
  );
  assertClose(seen.uploaded.outputs, tuned);
  assertClose(seen.served, expected);
  assert.deepEqual([seen.configured, seen.code], [[false, true], 'input-missing']);
  assert.deepEqual([seen.uploaded.endpoint, seen.uploaded.skipped[0].code], [open.url, 'network']);
  assert.match(seen.ids.join(), /^([\da-f]{12}),\1$/);
  assert.deepEqual(
    site.requests.filter((line) => /pkg|models/.test(line) && !line.endsWith('remote.js')),
    ['GET /pkg/index.js', 'GET /models/dense-tuned.onnx'],
  );
});
