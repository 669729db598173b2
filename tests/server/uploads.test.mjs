// A fine-tune of a served model needs no compiler, and other uploads here meet a stand-in. uploads.full.mjs has the real one.
import assert from 'node:assert/strict';
import { existsSync, mkdtempSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { Graph } from '../support/onnx.mjs';
import { reference } from '../support/reference.mjs';
import { noise } from '../support/tensors.mjs';
import {
  TOKEN,
  assertOutputs,
  assertRefused,
  file,
  isRunning,
  models,
  runSpec,
  serve,
  sha256,
  tenant,
  until,
} from './common.mjs';

const inputs = { x: noise([2, 40]) };
const [tuned, novel] = ['dense-tuned', 'not-compiled'].map((stem) => readFileSync(file(stem)));

/** The stand-in notes each start and its own child, waits for `finish()`, and fails. */
async function serveUploads(...flags) {
  const [notes, temporary] = ['notes', 'temporary'].map((name) => mkdtempSync(path.join(models, name)));
  const script = `#!/bin/sh
    cd "$(dirname "$0")"
    (until [ -e finish ]; do sleep 0.02; done) &
    echo "$! token=$ONNX_KILN_TOKEN" >> starts
    wait
    echo "error: $2 has a strange node" >&2
    exit 1`;
  const [compiler, starts] = ['compiler', 'starts'].map((name) => path.join(notes, name));
  writeFileSync(compiler, script, { mode: 0o755 });
  const options = { token: TOKEN, env: { TMPDIR: temporary } };
  return {
    ...(await serve(['dense'], ['--allow-uploads', '--compiler', compiler, ...flags], options)),
    starts: () => (existsSync(starts) ? readFileSync(starts, 'utf8').split('\n').slice(0, -1) : []),
    finish: () => writeFileSync(path.join(notes, 'finish'), ''),
    folders: () => readdirSync(temporary),
  };
}

test('an upload runs for its tenant, and to others is as if it did not exist', async () => {
  const server = await serveUploads();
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
  assert.deepEqual([await server.exited, server.folders(), server.starts()], [0, [], []]);
});

test('bad uploads never reach the compiler, and leave no files', async () => {
  const server = await serveUploads('--max-upload-mb', '1');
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
  assert.deepEqual([server.starts(), server.folders()], [[], []]);
});

test("a tenant's least recently used upload goes, with its files", async () => {
  const server = await serveUploads('--max-uploads', '8');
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
  assert.equal(server.folders().length, 3);
});

test('racing uploads compile once, beside ordinary runs but not beside a PERF run', async () => {
  const server = await serveUploads('--max-queue', '8');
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
  const built = (await Promise.all(racing)).filter(({ status }) => status !== 429);
  assert.equal(built.length, 4);
  built.forEach((response) => assertRefused(response, 422, 'compile-failed', /\. upload\.onnx has a strange node$/));
  assert.match(server.starts().join(), /^\d+ token=$/);
  assertRefused(await runSpec(server, novel, inputs, { headers: tenant('a') }), 404, 'spec-missing', /X-Spec-Length/);
});

test("the time limit kills the compiler's whole tree", async () => {
  const server = await serveUploads('--upload-timeout', '1');
  assertRefused(await runSpec(server, novel, inputs, { attach: true }), 504, 'time-limit', /--upload-timeout/);
  await until(() => !isRunning(parseInt(server.starts()[0])));
  assert.deepEqual(server.folders(), []);
});

test('SIGTERM does not wait for a compilation whose client has left', async () => {
  const server = await serveUploads();
  const leave = new AbortController();
  const upload = runSpec(server, novel, inputs, { attach: true, signal: leave.signal });
  await until(() => server.starts().length);
  leave.abort();
  await assert.rejects(upload);
  process.kill(server.pid);
  assert.deepEqual([await server.exited, server.folders()], [0, []]);
  await until(() => !isRunning(parseInt(server.starts()[0])));
});
