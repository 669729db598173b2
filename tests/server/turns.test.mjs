// These tests pause the host with SIGSTOP, so that what waits, and in which order, does not depend on timing.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { isStopped } from '../support/processes.mjs';
import { reference } from '../support/reference.mjs';
import { noise } from '../support/tensors.mjs';
import { assertOutputs, assertRefused, childrenOf, file, isRunning, serve, tenant, until } from './common.mjs';

const inputs = { x: noise([1, 40]) };
const expected = await reference(file('dense'), inputs);

/** Sends one request more than the `share` that the queue takes, and returns those that it took. */
async function fill(server, share, ask) {
  const sent = Array.from({ length: share + 1 }, ask);
  const [refused, response] = await Promise.race(sent.map(async (reply, at) => [at, await reply]));
  assertRefused(response, 429, 'queue-full', /--max-queue\)/);
  assert.equal(response.headers['retry-after'], '1');
  assert.equal((await server.call('/v2/health/ready')).status, 200);
  return sent.toSpliced(refused, 1);
}

/** A signal takes effect some time after it is sent, and the host could answer in between. */
async function pause(server) {
  const pid = server.hostPid();
  process.kill(pid, 'SIGSTOP');
  await until(() => isStopped(pid));
  return { pid, resume: () => process.kill(pid, 'SIGCONT') };
}

test('a tenant that floods neither fills the queue for another nor goes first', async () => {
  const server = await serve(['outer'], ['--max-queue', '24']);
  const { resume } = await pause(server);
  let order = '';
  const ask = (digit) => async () => {
    const response = await server.infer('outer', { column: noise([600, 1]) }, tenant(digit));
    if (response.status === 200) order += digit;
    return response;
  };
  const waiting = [...(await fill(server, 12, ask('a'))), ...(await fill(server, 6, ask('b')))];
  resume();
  await Promise.all(waiting);
  assert.equal(order.length, 18);
  // Responses are written side by side, so neighbours may swap.
  assert.ok(order.lastIndexOf('b') < 15, order);
});

test('clients that leave give up their places, and cost neither the host nor a later answer', async () => {
  const server = await serve(['dense'], ['--max-queue', '8']);
  const { pid, resume } = await pause(server);
  const leave = new AbortController();
  const left = await fill(server, 4, () => server.infer('dense', { x: noise([3, 40]) }, {}, { signal: leave.signal }));
  leave.abort();
  await Promise.allSettled(left);
  // A malformed request is a 429 while there is no place for it.
  await until(async () => (await server.call('/v2/models/dense/infer', { body: '' })).status === 400);
  resume();
  assertOutputs(await server.infer('dense', inputs), expected);
  assert.equal(server.hostPid(), pid);
});

test('a killed host costs only the run under way', async () => {
  const server = await serve(['dense', 'outer'], ['--max-queue', '8']);
  const { pid } = await pause(server);
  const waiting = await fill(server, 4, () => server.infer('dense', inputs));
  process.kill(pid, 'SIGKILL');
  const responses = await Promise.all(waiting);
  const failed = responses.filter(({ status }) => status !== 200);
  assert.ok(failed.length <= 1);
  failed.forEach((response) => assertRefused(response, 503, 'host-crashed', /SIGKILL/));
  responses.filter(({ status }) => status === 200).forEach((response) => assertOutputs(response, expected));
  assert.equal((await server.infer('outer', { column: noise([2, 1]) })).status, 200);
});

test('a run that does not end is stopped', async () => {
  const server = await serve(['dense'], ['--run-timeout', '1']);
  const { pid } = await pause(server);
  assertRefused(await server.infer('dense', inputs), 504, 'time-limit', /1 s/);
  await until(() => !isRunning(pid));
  assertOutputs(await server.infer('dense', inputs), expected);
});

for (const signal of ['SIGTERM', 'SIGINT']) {
  test(`${signal} to the process group finishes what is under way, takes no more, and leaves nothing`, async () => {
    const server = await serve(['dense'], ['--max-queue', '8']);
    const children = childrenOf(server.pid);
    const { resume } = await pause(server);
    const waiting = await fill(server, 4, () => server.infer('dense', inputs));
    process.kill(-server.pid, signal);
    await until(() => server.log().includes('Finishing'));
    await assert.rejects(server.infer('dense', inputs, {}, { agent: false }), { code: 'ECONNREFUSED' });
    resume();
    for (const response of await Promise.all(waiting)) assertOutputs(response, expected);
    assert.equal(await server.exited, 0);
    await until(() => !children.some(({ pid }) => isRunning(pid)));
  });
}

test('hosts do not outlive a server that is killed', async () => {
  const server = await serve(['dense']);
  const pid = server.hostPid();
  process.kill(server.pid, 'SIGKILL');
  await until(() => !isRunning(pid));
});
