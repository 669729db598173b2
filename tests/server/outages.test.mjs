// Clients that leave or half-close, and files that change under a running server.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { copyFileSync, mkdirSync, readFileSync, renameSync, rmSync } from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { test as unbounded } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { ENDLESS, spin } from '../support/fixtures.mjs';
import { reference } from '../support/reference.mjs';
import { noise } from '../support/tensors.mjs';
import {
  assertOutputs, assertRefused, binaryRequest, file, isRunning, models, request, runSpec, serve, serveUploads, until,
} from './common.mjs';

const test = (name, body) => unbounded(name, { timeout: 100_000 }, body);
const inputs = { x: noise([1, 40]) };
const expected = await reference(file('dense'), inputs);

async function killHost(server) {
  const pid = server.hostPid();
  process.kill(pid, 'SIGKILL');
  await until(() => !isRunning(pid));
}

/** Sends a request, and closes the sending side of the connection. */
function halfClose(server, model, feeds) {
  const body = JSON.stringify(request(feeds));
  const socket = net.connect({ port: new URL(server.url).port, host: '127.0.0.1', allowHalfOpen: true });
  return socket.end(`POST /v2/models/${model}/infer HTTP/1.1\r\nhost: localhost\r\ncontent-length: ${body.length}\r\n\r\n${body}`);
}

test('a run stops when its client leaves, and the host stays', async () => {
  const server = await serve(['spinner', 'dense']);
  const pid = server.hostPid();
  for (const mode of [1, 2]) {
    const leaving = server.call('/v2/models/spinner/infer', { ...binaryRequest(ENDLESS, { 'x-mode': mode }), signal: AbortSignal.timeout(500) });
    await assert.rejects(leaving, { name: 'AbortError' });
    assertOutputs(await server.infer('dense', inputs), expected);
  }
  assertOutputs(await server.call('/v2/models/spinner/infer', binaryRequest(spin(3))), await reference(file('spinner'), spin(3)));
  assert.equal(server.hostPid(), pid);
});

test('a client that half-closes gets its whole reply, however long that takes', async () => {
  const server = await serve(['dense']);
  const replyTo = async (socket) => {
    const [head, body] = Buffer.concat(await socket.toArray()).toString().split('\r\n\r\n');
    assert.match(head, /^HTTP\/1\.1 200 OK\r\n/);
    assertOutputs({ status: 200, json: JSON.parse(body), rest: Buffer.of() }, expected);
  };
  for (let attempt = 0; attempt < 20; attempt++) await replyTo(halfClose(server, 'dense', inputs));

  const pid = server.hostPid();
  process.kill(pid, 'SIGSTOP');
  const waiting = halfClose(server, 'dense', inputs);
  await once(waiting, 'readable');
  await sleep(100);
  process.kill(pid, 'SIGCONT');
  await replyTo(waiting);
});

test('a host in a long run does not outlive a server that is killed', async () => {
  const server = await serve(['spinner']);
  const pid = server.hostPid();
  const cutOff = assert.rejects(server.call('/v2/models/spinner/infer', binaryRequest(ENDLESS)));
  await sleep(300);
  process.kill(server.pid, 'SIGKILL');
  await cutOff;
  await until(() => !isRunning(pid));
});

test('what was loaded is served after its files are overwritten, replaced or deleted', async () => {
  mkdirSync(path.join(models, 'changing'));
  const [overwritten, replaced, deleted, split] = ['overwritten', 'replaced', 'deleted', 'split'].map((stem) => `changing/${stem}`);
  for (const stem of [overwritten, replaced, deleted]) copyFileSync(file('dense'), file(stem));
  copyFileSync(file('dense-external'), file(split));
  const data = path.join(models, 'changing/dense.data');
  copyFileSync(path.join(models, 'dense.data'), data);
  const server = await serve([overwritten, replaced, deleted, split]);

  copyFileSync(file('dense-tuned'), file(overwritten));
  copyFileSync(file('dense-tuned'), file('changing/next'));
  renameSync(file('changing/next'), file(replaced));
  rmSync(file(deleted));
  copyFileSync(path.join(models, 'dense-tuned.data'), data);
  await killHost(server);
  for (const name of ['overwritten', 'replaced', 'deleted']) assertOutputs(await server.infer(name, inputs), expected);
  assertOutputs(await server.infer('split', inputs), await reference(file('dense-external'), inputs, { external: ['dense.data'] }));
  assert.equal((await server.call('/v2/health/ready')).status, 200);
});

test('with no room for a copy, a changed file makes its model unready until it is restored', async () => {
  copyFileSync(file('dense'), file('uncopied'));
  const server = await serve(['uncopied', 'outer'], [], { env: { TMPDIR: path.join(models, 'no-such-folder') } });
  const probes = async () => {
    const routes = ['health/live', 'health/ready', 'models/uncopied/ready', 'models/outer/ready'];
    const statuses = [];
    for (const route of routes) statuses.push((await server.call(`/v2/${route}`)).status);
    const { json } = await server.call('/v2/repository/index', { body: {} });
    return [...statuses, json.find(({ name }) => name === 'uncopied').state];
  };
  copyFileSync(file('dense-tuned'), file('uncopied'));
  assert.deepEqual(await probes(), [200, 200, 200, 200, 'READY']);
  await killHost(server);
  assert.deepEqual(await probes(), [200, 503, 503, 200, 'UNAVAILABLE']);
  assertRefused(await server.infer('uncopied', inputs), 503, 'checksum-mismatch', /uncopied\.onnx has changed/);

  copyFileSync(file('dense'), file('uncopied'));
  assert.deepEqual(await probes(), [200, 200, 200, 200, 'READY']);
  assertOutputs(await server.infer('uncopied', inputs), expected);
});

test("an upload's host has a memory limit, which a served model's lacks", async () => {
  const server = await serveUploads(['outer'], ['--upload-memory-mb', '32']);
  const [onnx, small, large] = [readFileSync(file('outer')), ...[10, 1500].map((rows) => ({ column: noise([rows, 1]) }))];
  assertRefused(await runSpec(server, onnx, large, { attach: true }), 500, 'out-of-memory', /memory/);
  assertOutputs(await runSpec(server, onnx, small), await reference(onnx, small));
  assertOutputs(await server.infer('outer', large), await reference(onnx, large));
});
