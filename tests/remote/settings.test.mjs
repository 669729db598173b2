// The parts of the remote client that need no server: constants, the provider rule, settings and the tenant id.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as remote from '../../dist/package/remote.js';
import { exec } from '../support/build.mjs';
import { mock } from './mock.mjs';

const { configureRemote, dispatchToRemote, isRemoteConfigured, providerOf } = remote;
const ENTRY = JSON.stringify(new URL('../../dist/package/remote.js', import.meta.url));

test('the mode bits', () => {
  assert.deepEqual([remote.DATA, remote.PERF], [1, 2]);
  assert.deepEqual([0, 1, 2, 3].map(remote.hasData), [false, true, false, true]);
  assert.deepEqual([0, 1, 2, 3].map(remote.hasPerf), [false, false, true, true]);
});

test("the provider is the api's prefix", () => {
  const apis = ['burn.a', 'onnxruntime.a.b', 'tensorflow.nn.relu', 'np.add', 'torch.add', 'constructor.a', 'np'];
  assert.deepEqual(
    apis.map((api) => providerOf(api, 'given')),
    ['burn', 'ort', 'tf', 'numpy', 'torch', 'constructor', 'given'],
  );
});

test('settings come from the call, then configureRemote, then the environment', async (t) => {
  const [first, second] = [await mock(t), await mock(t)];
  const dispatch = (options) => dispatchToRemote({ type: 'api', api: 'a' }, {}, remote.DATA, options);
  process.env.ONNX_KILN_REMOTE_ENDPOINTS = ' , ';
  assert.equal(isRemoteConfigured(), false);
  await assert.rejects(dispatch(), { code: 'remote-unconfigured' });
  process.env.ONNX_KILN_REMOTE_ENDPOINTS = 'no url';
  assert.equal(isRemoteConfigured(), true);
  await assert.rejects(dispatch(), { code: 'invalid-argument' });

  Object.assign(process.env, { ONNX_KILN_REMOTE_ENDPOINTS: ` ${first.url}, `, ONNX_KILN_TOKEN: 'a' });
  assert.deepEqual([isRemoteConfigured(), first.requests], [true, []]);
  await dispatch();
  configureRemote({ endpoints: [second.url], token: 'b', tenantId: 'abcdef012345' });
  await dispatch();
  await dispatch({ token: 'c' });
  assert.deepEqual(
    [first, second].map(({ requests }) => requests.map(({ headers }) => headers.authorization)),
    [['Bearer a'], ['Bearer b', 'Bearer c']],
  );
  assert.equal(second.requests[0].headers['x-tenant-id'], 'abcdef012345');
  configureRemote({ endpoints: [] });
  assert.equal(isRemoteConfigured(), false);
});

test('bad settings are refused, without showing a secret', () => {
  const endpoints = ['localhost:8000', 'file:///a', 'http://127.0.0.1/?a', 'http://me:secret@127.0.0.1'];
  const cases = [{ endpoints: 'a' }, { token: 'secret\n' }, { timeoutMs: 0 }, { tenantId: 'abc' }];
  for (const settings of [...cases, ...endpoints.map((url) => ({ endpoints: [url] }))])
    assert.throws(
      () => configureRemote(settings),
      ({ code, message }) => code === 'invalid-argument' && !message.includes('secret'),
    );
});

test('each client makes one tenant id, and workers and children that start before its first call inherit it', async () => {
  const ask = `import(${ENTRY}).then((remote) => remote.getTenantId())`;
  const program = `
    import { execFileSync } from 'node:child_process';
    import { once } from 'node:events';
    import { Worker } from 'node:worker_threads';
    import { getTenantId } from ${ENTRY};
    const ask = process.argv[1];
    const worker = new Worker(ask + ".then((id) => require('worker_threads').parentPort.postMessage(id))", { eval: true, execArgv: [] });
    const child = execFileSync(process.execPath, ['-e', ask + '.then(console.log)']);
    console.log([...(await once(worker, 'message')), String(child).trim(), getTenantId(), getTenantId()].join());`;
  const ids = async (ONNX_KILN_TENANT_ID) => {
    const options = { env: { ...process.env, ONNX_KILN_TENANT_ID } };
    const printed = await exec(process.execPath, ['--input-type=module', '-e', program, ask], options);
    assert.match(printed, /^([\da-f]{12})(,\1){3}\n$/);
    return printed.slice(0, 12);
  };
  const [one, another, given] = await Promise.all([undefined, undefined, '00112233aabb', 'not hex'].map(ids));
  assert.notEqual(one, another);
  assert.equal(given, '00112233aabb');
});
