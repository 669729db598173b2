// The remote client against mock servers: what it sends, where it goes next, and what it refuses to believe.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import {
  DATA,
  describeEndpoints,
  describeRemote,
  dispatchToRemote,
  getTenantId,
  PERF,
} from '../../dist/package/remote.js';
import { scratch } from '../support/build.mjs';
import { ARRAYS, noise, tensor } from '../support/tensors.mjs';
import { binary, echo, json, mock } from './mock.mjs';

const SPEC = { type: 'api', api: 'burn.minilm' };
const inputs = { x: noise([2, 3]) };

const dispatch = (servers, { spec = SPEC, feeds = inputs, mode = DATA, ...options } = {}) =>
  dispatchToRemote(spec, feeds, mode, { endpoints: servers.map(({ url }) => url), ...options });

test('every type crosses exactly, with the mode, the tenant, the provider and the token', async (t) => {
  const server = await mock(t);
  const feeds = Object.fromEntries(Object.keys(ARRAYS).map((type) => [type, tensor(type, [1, 3], [1, 0, 1])]));
  feeds.large = tensor('int64', [], [2n ** 63n - 1n]);
  feeds.none = tensor('float32', [0, 2], []);
  feeds.part = { type: 'float32', dims: [2], data: Float32Array.of(9, NaN, -0, 9).subarray(1, 3) };
  const spec = { type: 'api', api: 'burn.a/b c.v2' };
  const result = await dispatch([{ url: `${server.url}/base/` }], { spec, feeds, token: 'secret' });
  assert.deepEqual([result.outputs, result.perf, result.provider], [feeds, undefined, 'burn']);
  const [{ method, url, headers, message }] = server.requests;
  assert.deepEqual(
    [method, url, headers['x-mode'], headers['x-tenant-id'], headers['x-provider'], headers.authorization],
    ['POST', '/base/v2/models/a%2Fb%20c.v2/infer', '1', getTenantId(), 'burn', 'Bearer secret'],
  );
  assert.deepEqual(
    message.inputs.slice(0, 4).map(({ datatype }) => datatype),
    ['FP32', 'FP64', 'FP16', 'BOOL'],
  );
});

test('PERF gives timings, and both bits give both', async (t) => {
  const server = await mock(t);
  const perf = { medianMs: 2, p95Ms: 3, device: 'abacus', runs: 9 };
  const [alone, both] = [await dispatch([server], { mode: PERF }), await dispatch([server], { mode: DATA | PERF })];
  assert.deepEqual([alone.outputs, alone.perf, both.outputs, both.perf], [{}, perf, inputs, perf]);
  assert.equal(both.parameters.perf_device, 'abacus');
  await assert.rejects(dispatch([await mock(t, json({ outputs: [] }))], { mode: PERF }), { code: 'bad-reply' });
});

test("the caller's mistakes are refused before anything is sent", async (t) => {
  const server = await mock(t);
  const specs = [null, {}, { type: 'spec' }, { type: 'api', api: 'burn...' }, { ...SPEC, provider: 'a\nb' }];
  const mistakes = [...specs.map((spec) => ({ spec })), ...[0, 4, '1'].map((mode) => ({ mode })), { feeds: { x: 1 } }];
  for (const mistake of mistakes) await assert.rejects(dispatch([server], mistake), { code: 'invalid-argument' });
  await assert.rejects(dispatch([server], { feeds: { x: { ...inputs.x, dims: [5] } } }), { code: 'input-length' });
  assert.deepEqual(server.requests, []);
});

test('it fails over each fault of an endpoint, and says which', async (t) => {
  const elsewhere = await mock(t);
  const faults = [
    ['network', (response) => response.destroy()],
    ['network', (response) => response.writeHead(200, { 'content-length': 99 }).write('{', () => response.destroy())],
    ['timeout', () => {}],
    ['timeout', (response) => response.writeHead(200).write('{')],
    ['queue-full', json({}, 429)],
    ['http-status', (response) => response.writeHead(502).end('<html>')],
    ['time-limit', json({ error: 'Too slow.', code: 'time-limit' }, 504)],
    ['panic', json({ error: 'Oh.', code: 'panic' }, 500)],
    ['bad-reply', (response) => response.end('<html>')],
    ['bad-reply', json({}, 307, { location: elsewhere.url })],
  ];
  const servers = await Promise.all([...faults.map(([, answer]) => mock(t, answer)), mock(t)]);
  const { outputs, endpoint, skipped } = await dispatch(servers, { timeoutMs: 1000, token: 'secret' });
  assert.deepEqual([outputs, endpoint, elsewhere.requests], [inputs, servers.at(-1).url, []]);
  assert.deepEqual(
    skipped.map(({ endpoint, code }) => [endpoint, code]),
    faults.map(([code], index) => [servers[index].url, code]),
  );

  await dispatch(servers);
  assert.deepEqual(
    servers.map(({ requests }) => requests.length),
    [1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2],
    'those that were silent go last',
  );
});

test('a refusal of the request goes to no other endpoint', async (t) => {
  const refusing = await mock(t, json({ error: "Input 'x' is wrong.", code: 'input-shape' }, 400));
  const spare = await mock(t);
  await assert.rejects(dispatch([refusing, spare]), { code: 'input-shape', status: 400, message: /'x' is wrong/ });
  assert.deepEqual([refusing.requests.length, spare.requests.length], [1, 0]);
});

test("a long refusal is cut short, but not an upload's unsupported nodes", async (t) => {
  const error = `${'Strange at a node. '.repeat(500)}The last.`;
  const messageFor = async (code) => dispatch([await mock(t, json({ error, code }, 422))]).catch(({ message }) => message);
  assert.match(await messageFor('compile-failed'), /The last/);
  assert.doesNotMatch(await messageFor('input-shape'), /The last/);
});

test('a busy endpoint is asked again, unless it wants a long wait, and the last error lists every endpoint', async (t) => {
  const busy = (seconds) => json({ error: 'Full.' }, 429, { 'retry-after': seconds });
  const once = await mock(t, (...args) => (once.requests.length > 1 ? echo : busy(0))(...args));
  assert.deepEqual((await dispatch([once])).outputs, inputs);

  const [patient, down] = [await mock(t, busy(60)), await mock(t, json({ error: 'Draining.' }, 503))];
  await assert.rejects(dispatch([patient]), { code: 'queue-full', status: 429, retryAfterMs: 60_000 });
  await assert.rejects(dispatch([patient, down], { retries: 2 }), {
    code: 'remote-unavailable',
    message: new RegExp(`${patient.url}: Full.*\n.*${down.url}: Draining`),
  });
  assert.deepEqual([patient.requests.length, down.requests.length], [2, 3]);
});

test('an abort ends the call with its reason', async (t) => {
  const abort = new AbortController();
  const servers = [await mock(t, () => abort.abort('enough')), await mock(t)];
  await assert.rejects(dispatch(servers, { signal: abort.signal }), (reason) => reason === 'enough');
  assert.deepEqual(servers[1].requests, []);
});

test('an endpoint without the provider is skipped, with one warning', async (t) => {
  const warn = t.mock.method(console, 'warn', () => {});
  const listing = (providers) =>
    mock(t, (response, request) => (request.url === '/v2' ? json({ providers }) : echo)(response, request));
  const [without, having] = [await listing(['burn']), await listing(['burn', 'ort'])];
  const spec = { type: 'api', api: 'onnxruntime.minilm' };
  const { endpoint, provider, skipped } = await dispatch([without, having], { spec });
  assert.deepEqual([endpoint, provider, skipped[0].code], [having.url, 'ort', 'provider-unavailable']);
  await assert.rejects(dispatch([without], { spec }), { code: 'provider-unavailable', message: /Skipped.*'ort'/ });
  assert(without.requests.every(({ url }) => url === '/v2'));
  assert.equal(warn.mock.callCount(), 1);

  const refusing = await mock(t, json({ error: 'No.', code: 'provider-unavailable' }, 400));
  assert.equal((await dispatch([refusing, having])).endpoint, having.url);
  const [listed, failed] = await describeEndpoints({ endpoints: [having.url, refusing.url] });
  assert.deepEqual(listed, { endpoint: having.url, providers: ['burn', 'ort'], uploads: false });
  assert.equal(failed.error.status, 400);
});

test('a spec file goes by its hash, and is uploaded only to a replica that lacks it', async (t) => {
  const bytes = Buffer.from('any bytes will do');
  const file = path.join(scratch(), 'a model.onnx');
  writeFileSync(file, bytes);
  const host = await mock(t, (response) => response.end(bytes));
  const route = `/v2/specs/${createHash('sha256').update(bytes).digest('hex')}`;
  const missing = json({ error: 'Send it.', code: 'spec-missing' }, 404);
  for (const specFile of [file, pathToFileURL(file), host.url, bytes, new Blob([bytes])]) {
    const server = await mock(t, (...args) => (server.requests.length > 1 ? echo : missing)(...args));
    for (const round of [1, 2]) {
      const { outputs } = await dispatch([server], { spec: { type: 'spec', specFile }, token: 'secret' });
      assert.deepEqual(outputs, inputs, `round ${round}`);
    }
    assert.deepEqual(
      server.requests.map(({ url, upload }) => [url, String(upload)]),
      ['', String(bytes), ''].map((upload) => [`${route}/infer`, upload]),
    );
  }
  assert(host.requests.every(({ headers }) => !headers.authorization));

  const port = { name: 'x', datatype: 'FP16', shape: [-1, 4], parameters: { dim_names: ['batch', null] } };
  const server = await mock(t, (response, { upload }) =>
    (upload.length ? json({ inputs: [port], outputs: [] }) : missing)(response),
  );
  const { inputMetadata } = await describeRemote({ type: 'spec', specFile: file }, { endpoints: [server.url] });
  assert.deepEqual(inputMetadata, [{ name: 'x', isTensor: true, type: 'float16', shape: ['batch', 4] }]);
});

test('outputs in JSON are read where that is exact, and a reply that does not add up is refused', async (t) => {
  let answer;
  const server = await mock(t, (response) => answer(response));
  const y = { name: 'y', datatype: 'INT64', shape: [2, 1] };
  answer = json({ outputs: [{ ...y, data: [[1], [-2]] }] });
  assert.deepEqual((await dispatch([server])).outputs, { y: tensor('int64', [2, 1], [1, -2]) });

  answer = json({ outputs: [{ ...y, datatype: 'BYTES', data: [['é'], ['']] }] });
  assert.deepEqual((await dispatch([server])).outputs, { y: tensor('string', [2, 1], ['é', '']) });

  const sized = (size, more) => ({ outputs: [{ ...y, parameters: { binary_data_size: size }, ...more }] });
  const lies = [
    json({}),
    json({ outputs: [] }),
    json({ outputs: [{ ...y, data: [1, 2 ** 53] }] }),
    json({ outputs: [{ ...y, data: [1] }] }),
    json({ outputs: [{ ...y, datatype: 'UINT8', data: [1, 256] }] }),
    json({ outputs: [{ ...y, datatype: 'BYTES', data: ['a', 1] }] }),
    binary(sized(8, { datatype: 'BYTES' }), Buffer.from([0, 0, 0, 0, 1, 0, 0, 0])),
    json({ outputs: Array(2).fill({ ...y, data: [1, 2] }) }),
    json({ outputs: [{ ...y, data: [1, 2] }] }, 200, { 'inference-header-content-length': 999 }),
    binary(sized(16), Buffer.alloc(8)),
    binary(sized(16), Buffer.alloc(24)),
    binary(sized(8), Buffer.alloc(8)),
    binary(sized(16, { shape: [-2, -1] }), Buffer.alloc(16)),
    binary(sized(16, { datatype: 'BYTES' }), Buffer.alloc(16)),
  ];
  for (answer of lies) await assert.rejects(dispatch([server], { outputs: ['y'] }), { code: 'bad-reply' });
});
