import assert from 'node:assert/strict';
import { existsSync, linkSync, mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { Graph } from '../support/onnx.mjs';
import { reference } from '../support/reference.mjs';
import { noise } from '../support/tensors.mjs';
import {
  CLI,
  assertOutputs,
  assertRefused,
  file,
  generalPackage,
  host as compiledHost,
  isRunning,
  models,
  pkg as compiledPackage,
  runSpec,
  serveUploads,
  sha256,
  tenant,
  until,
} from './common.mjs';

const inputs = { x: noise([2, 40]) };
const [tuned, novel] = ['dense-tuned', 'not-compiled'].map((stem) => readFileSync(file(stem)));
const general = await generalPackage();

/** No program is on its PATH, so nothing could compile an upload. */
async function serveDense(flags, options) {
  const temporary = mkdtempSync(path.join(models, 'temporary'));
  const server = await serveUploads(['dense'], flags, { env: { TMPDIR: temporary, PATH: '' }, ...options });
  return { ...server, leftovers: () => readdirSync(temporary) };
}

/** Once the server is up, a script takes its program's place. That notes each start, and waits for `finish()`. */
async function serveSlowly(...flags) {
  const folder = mkdtempSync(path.join(models, 'slow'));
  const [program, starts, finish] = ['host', 'starts', 'finish'].map((name) => path.join(folder, name));
  linkSync(general.host, program);
  const server = await serveUploads(['dense'], flags, { command: [program] });
  rmSync(program);
  const script = `#!/bin/sh
    echo "$$ token=$ONNX_KILN_TOKEN" >> '${starts}'
    until [ -e '${finish}' ]; do sleep 0.02; done
    exec '${general.host}' "$@"`;
  writeFileSync(program, script, { mode: 0o755 });
  return {
    ...server,
    starts: () => (existsSync(starts) ? readFileSync(starts, 'utf8').split('\n').slice(0, -1) : []),
    finish: () => writeFileSync(finish, ''),
  };
}

test('any graph runs, and comes back after its host is killed', async () => {
  const server = await serveDense();
  const expected = await reference(novel, inputs);
  const racing = [0, 1, 2].map(() => runSpec(server, novel, inputs, { attach: true }));
  assertOutputs(await server.infer('dense', inputs), await reference(file('dense'), inputs));
  for (const response of await Promise.all(racing)) assertOutputs(response, expected);
  assertRefused(await runSpec(server, novel, { x: noise([2, 41]) }), 400, 'input-shape', /41/);

  const [pid, ...others] = server.uploadPids();
  assert.deepEqual(others, []);
  process.kill(pid, 'SIGKILL');
  await until(() => !isRunning(pid));
  assertOutputs(await runSpec(server, novel, inputs, { headers: { 'x-mode': 3 } }), expected);

  process.kill(server.pid, 'SIGKILL');
  await server.exited;
  assert.deepEqual(server.leftovers(), []);
});

test('an unsupported graph is refused with all of its unsupported nodes, and is not kept', async () => {
  const server = await serveDense();
  const g = new Graph();
  const operators = Array.from({ length: 200 }, (_, number) => `Strange${number}`);
  const last = operators.reduce((x, op) => g.op(op, [x], { domain: 'org.example' }), g.input('x', 'float32', [2, 40]));
  g.output(last, 'float32', [2, 40]);
  const onnx = Buffer.from(g.encode());
  const response = await runSpec(server, onnx, inputs, { attach: true });
  assertRefused(response, 422, 'compile-failed', /^The upload/);
  assert.deepEqual(operators.filter((op) => !response.json.error.includes(`org.example.${op} `)), []);
  assertRefused(await runSpec(server, onnx, inputs), 404, 'spec-missing', /X-Spec-Length/);
  await until(() => server.uploadPids().length === 0);
});

test('`onnx-kiln serve` builds a host that takes uploads', async () => {
  const server = await serveUploads(['dense'], [], { command: CLI });
  assertOutputs(await runSpec(server, novel, inputs, { attach: true }), await reference(novel, inputs));
  assertOutputs(await server.infer('dense', inputs), await reference(file('dense'), inputs));
});

test('a server for uploads needs no model, and the command passes its flags on', async () => {
  const flags = ['--package', general.pkg, '--max-upload-mb', '1', '--cors-origin', 'https://a.example,https://b.example'];
  const server = await serveUploads([], flags, { command: CLI });
  assert.deepEqual((await server.call('/v2/models')).json, { models: [] });
  assert.equal((await server.call('/v2/health/ready')).status, 200);
  const options = { attach: true, headers: { origin: 'https://b.example' } };
  assertOutputs(await runSpec(server, novel, inputs, options), await reference(novel, inputs));
  assertRefused(await runSpec(server, Buffer.alloc(2 << 20), inputs, options), 413, 'limit-exceeded', /1 MiB/);
});

test('a host without the general engine refuses to start with uploads', async () => {
  await assert.rejects(serveUploads(['dense'], [], { command: [compiledHost] }), /with 1: .*--any/s);
  await assert.rejects(serveUploads(['dense'], ['--package', compiledPackage], { command: CLI }), /with 1: .*--any/s);
});

test('an upload runs for its tenant, and to others is as if it did not exist', async () => {
  const server = await serveDense();
  const [route, expected] = [`/v2/specs/${sha256(tuned)}`, await reference(tuned, inputs)];
  const view = async (headers) => {
    const asked = [
      runSpec(server, tuned, inputs, { headers }),
      ...[route, '/v2/models', `/v2/models/${sha256(tuned)}`].map((it) => server.call(it, { headers })),
    ];
    return (await Promise.all(asked)).map(({ status, json }) => ({ status, json }));
  };
  const before = await view(tenant('a'));
  assert.deepEqual(
    before.map(({ json }) => json.code),
    ['spec-missing', 'spec-missing', undefined, 'model-unknown'],
  );

  assertOutputs(await runSpec(server, tuned, inputs, { attach: true, headers: tenant('a') }), expected);
  assertOutputs(await runSpec(server, tuned, inputs, { headers: tenant('A') }), expected);
  assert.equal((await server.call(route, { headers: tenant('a') })).json.inputs[0].name, 'x');
  for (const other of [tenant('b'), tenant('0'), {}]) assert.deepEqual(await view(other), before);
  assertOutputs(await server.infer('dense', inputs, tenant('a')), await reference(file('dense'), inputs));

  assert.equal((await server.call(route, { body: tuned, headers: tenant('b') })).json.outputs[0].name, 'y');
  assertOutputs(await runSpec(server, tuned, inputs, { headers: tenant('b') }), expected);
  process.kill(server.pid);
  assert.deepEqual([await server.exited, server.leftovers()], [0, []]);
});

test('bad uploads leave neither a file nor a host', async () => {
  const server = await serveDense(['--max-upload-mb', '1']);
  const g = new Graph();
  g.output(g.op('Add', [g.input('x', 'float32', [512]), g.random([512])]), 'float32', [512]);
  const outside = readFileSync(g.save(file('outside'), { external: 'outside.data' }));
  for (const [onnx, options, ...refusal] of [
    [tuned, { headers: { authorization: '' } }, 401, 'unauthorized', /token/],
    [tuned, { hash: sha256(novel) }, 400, 'checksum-mismatch', new RegExp(sha256(tuned))],
    [tuned, { hash: '..%2F..%2Fx' }, 400, 'invalid-argument', /64 hex digits/],
    [tuned, { attach: false, headers: { 'x-spec-length': 1e5 } }, 400, 'invalid-argument', /X-Spec-Length/],
    [Buffer.alloc(2 << 20), {}, 413, 'limit-exceeded', /--max-upload-mb/],
    [Buffer.from('<html>'), {}, 400, 'model-html', /HTML/],
    [tuned.subarray(0, 99), {}, 400, 'model-truncated', /truncated/],
    [readFileSync(file('dense-external')), {}, 400, 'external-data-missing', /no file of the server/],
    [outside, {}, 400, 'external-data-missing', /no file of the server/],
  ])
    assertRefused(await runSpec(server, onnx, inputs, { attach: true, ...options }), ...refusal);
  assert.deepEqual(server.leftovers(), []);
  await until(() => server.uploadPids().length === 0);
});

test("a tenant's least recently used upload goes, with its host", async () => {
  const server = await serveDense(['--max-uploads', '8']);
  // Each ends with another doc string.
  const [first, second, third] = [1, 2, 3].map((last) => Buffer.concat([tuned, Buffer.from([0x32, 1, last])]));
  const status = async (onnx, digit, attach) =>
    (await runSpec(server, onnx, inputs, { attach, headers: tenant(digit) })).status;
  for (const step of [
    [first, 'b', true],
    [first, 'a', true],
    [second, 'a', true],
    [first, 'a'],
    [third, 'a', true],
  ])
    assert.equal(await status(...step), 200);
  assert.deepEqual([await status(first, 'a'), await status(second, 'a'), await status(first, 'b')], [200, 404, 200]);
  await until(() => server.uploadPids().length === 3);
});

test('racing uploads load once, beside ordinary runs but not beside a PERF run', async () => {
  const server = await serveSlowly('--max-queue', '8');
  const racing = Array.from({ length: 5 }, () =>
    runSpec(server, novel, inputs, { attach: true, headers: tenant('a') }),
  );
  assert.equal((await Promise.race(racing)).status, 429);
  await until(() => server.starts().length);
  let measured = false;
  const measuring = server.infer('dense', inputs, { 'x-mode': 2, ...tenant('b') }).finally(() => (measured = true));
  for (let run = 0; run < 50; run++) assert.equal((await server.infer('dense', inputs)).status, 200);
  assert.equal(measured, false);

  server.finish();
  assert.equal((await measuring).status, 200);
  const loaded = (await Promise.all(racing)).filter(({ status }) => status !== 429);
  assert.equal(loaded.length, 4);
  for (const response of loaded) assertOutputs(response, await reference(novel, inputs));
  assert.match(server.starts().join(), /^\d+ token=$/);
});

test('the time limit kills the host of an upload that does not load', async () => {
  const server = await serveSlowly('--upload-timeout', '1');
  assertRefused(await runSpec(server, novel, inputs, { attach: true }), 504, 'time-limit', /--upload-timeout/);
  await until(() => !isRunning(parseInt(server.starts()[0])));
});

/** Sends an upload, and leaves while it loads. */
async function leaveUpload(server) {
  const leave = new AbortController();
  const upload = runSpec(server, novel, inputs, { attach: true, signal: leave.signal });
  await until(() => server.starts().length);
  leave.abort();
  await assert.rejects(upload);
}

test('a load goes on after its client has left', async () => {
  const server = await serveSlowly();
  await leaveUpload(server);
  server.finish();
  assertOutputs(await runSpec(server, novel, inputs), await reference(novel, inputs));
});

test('SIGTERM does not wait for a load whose client has left', async () => {
  const server = await serveSlowly();
  await leaveUpload(server);
  process.kill(server.pid);
  assert.equal(await server.exited, 0);
  await until(() => !isRunning(parseInt(server.starts()[0])));
});
