import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { test } from 'node:test';
import { output } from '../../bin/system.js';
import { useSystemPackages } from '../../scripts/set-up.mjs';
import { ROOT, scratch } from '../support/build.mjs';
import { reference } from '../support/reference.mjs';
import { noise, tensor } from '../support/tensors.mjs';
import { assertOutputs, assertRefused, binaryRequest, file, request, send, serve, until } from './common.mjs';

// `dense` is affine, so ONNX Runtime's results for zero and for each unit vector give its result for any input.
const basis = tensor('float32', [41, 40], (at) => Number(at % 41 === 0 && at < 1600));
const { data: known } = (await reference(file('dense'), { x: basis })).y;

let seed = 0;

/** Sends inputs that no other request has, and checks the answer unless it is a 429. */
async function ask(url, headers) {
  const rows = 1 + (++seed % 7);
  const x = noise([rows, 40], { seed });
  const y = tensor('float32', [rows, 8], (at) => {
    const [row, bias] = [x.data.subarray((at >> 3) * 40).subarray(0, 40), known[320 + (at % 8)]];
    return row.reduce((sum, value, unit) => sum + value * (known[unit * 8 + (at % 8)] - bias), bias);
  });
  const options = seed % 2 ? binaryRequest({ x }, headers) : { body: request({ x }), headers };
  const response = await send(`${url}/v2/models/dense/infer`, options);
  if (response.status === 429) assertRefused(response, 429, 'queue-full', /Retry/);
  else assertOutputs(response, { y, positive: { ...y, data: y.data.map((value) => Math.max(value, 0)) } });
  return response.status;
}

test('64 clients for a minute get only right answers or 429s', async (t) => {
  const { url } = await serve(['dense'], ['--max-queue', '32']);
  const end = Date.now() + 60_000;
  const counts = Array.from({ length: 8 }, () => ({ 200: 0, 429: 0 }));
  const client = async (_, number) => {
    const headers = { 'x-tenant-id': String(number % 8).repeat(12), 'x-mode': number < 4 ? 3 : 1 };
    while (Date.now() < end) counts[number % 8][await ask(url, headers)]++;
  };
  await Promise.all(Array.from({ length: 64 }, client));
  t.diagnostic(`By tenant: ${JSON.stringify(counts)}`);
  assert.ok(counts.every((count) => count[200] > 0) && counts.some((count) => count[429] > 0));
});

/** Starts nginx with the configuration in the manual. */
async function balance(t, replicas) {
  await useSystemPackages('nginx', ['nginx'], () => output('nginx', ['-v']) !== undefined);
  const probe = net.createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const address = `127.0.0.1:${probe.address().port}`;
  await once(probe.close(), 'close');

  const [, manual] = readFileSync(path.join(ROOT, 'docs/server.md'), 'utf8').match(/```nginx\n(.*?)```/s);
  const addresses = [address, ...replicas.map(({ url }) => new URL(url).host)];
  const site = manual.replace(/127\.0\.0\.1:800(\d)/g, (_, digit) => addresses[digit]);
  const folders = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${kind};`);
  const folder = scratch();
  const settings = `daemon off; master_process off; pid pid; events {} http { access_log off; ${folders.join(' ')} ${site} }`;
  writeFileSync(path.join(folder, 'nginx.conf'), settings);
  const nginx = spawn('nginx', ['-p', folder, '-c', 'nginx.conf', '-e', 'errors'], { stdio: 'inherit' });
  t.after(() => nginx.kill());
  await until(() => send(`http://${address}/v2/health/ready`).catch(() => false));
  return `http://${address}`;
}

for (const signal of ['SIGKILL', 'SIGTERM']) {
  test(`two replicas behind nginx lose no request when one gets ${signal}`, async (t) => {
    // Only the second has `outer`, which shows that both get requests.
    const replicas = [await serve(['dense']), await serve(['dense', 'outer'])];
    const url = await balance(t, replicas);
    const listed = async () => (await send(`${url}/v2/models`)).json.models.length;
    assert.deepEqual([await listed(), await listed()].sort(), [1, 2]);

    let answered = 0;
    const client = async () => {
      while (answered < 4000) {
        assert.equal(await ask(url), 200);
        if (++answered === 1000) process.kill(replicas[0].pid, signal);
      }
    };
    await Promise.all(Array.from({ length: 16 }, client));
    assert.equal(await replicas[0].exited, signal === 'SIGTERM' ? 0 : null);
  });
}
