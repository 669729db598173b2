import assert from 'node:assert/strict';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import http from 'node:http';
import net from 'node:net';
import path from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { scratch } from '../support/build.mjs';
import { noise } from '../support/tensors.mjs';
import {
  CLI,
  TOKEN,
  assertRefused,
  binaryRequest,
  request,
  responseTo,
  send,
  serve,
  tenant,
  until,
} from './common.mjs';

const ORIGIN = 'https://app.example';
const INFER = '/v2/models/dense/infer';
const inputs = { x: noise([1, 40]) };
const open = await serve(['dense'], ['--max-body-mb', '1']);
const tokenFile = path.join(scratch(), 'token');
writeFileSync(tokenFile, `\ufeff${TOKEN}\r\n`);
const guarded = await serve(['dense'], ['--token-file', tokenFile, '--cors-origin', `${ORIGIN}/`]);
const bearer = { authorization: `Bearer ${TOKEN}` };

test('it listens on loopback, and without a token refuses to start in any way that needs one', async () => {
  assert.match(open.url, /^http:\/\/127\.0\.0\.1:\d+$/);
  await assert.rejects(serve(['dense'], ['--host', '0.0.0.0'], { command: CLI }), /with 1: .*needs a bearer token/s);
  for (const flags of [['--host', '::'], ['--allow-uploads'], ['--cors-origin', '*']])
    await assert.rejects(serve(['dense'], flags), /needs a bearer token/);
  await assert.rejects(serve(['dense'], ['--token-file', '/dev/null']), /is empty/);
  await assert.rejects(serve(['dense'], ['--cors-origin', 'app.example']), /scheme/);
});

test('a model that cannot be loaded stops the start', async () => {
  await assert.rejects(serve(['dense', 'not-compiled']), /with 1: .*not-compiled is not compiled/s);
  await assert.rejects(serve([]), /with 2: .*<MODEL>/s);
});

test('with a token, all but the health probes need it', async () => {
  for (const authorization of ['', TOKEN, `Basic ${TOKEN}`, `Bearer ${TOKEN}x`, `Bearer ${TOKEN.slice(0, -1)}`]) {
    const response = await guarded.infer('dense', inputs, { authorization });
    assertRefused(response, 401, 'unauthorized', /token/);
    assert.equal(response.headers['www-authenticate'], 'Bearer');
  }
  for (const route of ['/v2', '/v2/models', '/v2/models/dense', '/v2/models/other', '/other'])
    assert.equal((await guarded.call(route)).status, 401, route);
  for (const probe of ['live', 'ready']) assert.equal((await guarded.call(`/v2/health/${probe}`)).status, 200);
  assert.equal((await guarded.infer('dense', inputs, { ...bearer, host: 'models.example' })).status, 200);
  assert.ok(!guarded.log().includes(TOKEN));
});

test('only listed origins get through, and they can read errors too', async () => {
  const asking = { 'access-control-request-method': 'POST', 'access-control-request-headers': 'authorization,x-mode' };
  const preflight = await guarded.call(INFER, { method: 'OPTIONS', headers: { ...asking, origin: ORIGIN } });
  assert.deepEqual(
    [preflight.status, preflight.headers['access-control-allow-headers']],
    [200, 'authorization,x-mode'],
  );
  for (const { headers } of [preflight, await guarded.infer('dense', inputs, { origin: ORIGIN })])
    assert.equal(headers['access-control-allow-origin'], ORIGIN);
  const { headers } = await guarded.infer('dense', inputs, { ...bearer, origin: ORIGIN });
  assert.match(headers['access-control-expose-headers'], /inference-header-content-length/);

  for (const response of [
    await open.infer('dense', inputs, { origin: ORIGIN, 'content-type': 'text/plain' }),
    await open.infer('dense', inputs, { origin: 'null' }),
    await guarded.infer('dense', inputs, { ...bearer, origin: `${ORIGIN}.other.example` }),
    await guarded.call(INFER, { method: 'OPTIONS', headers: { ...asking, origin: 'http://app.example' } }),
  ]) {
    assertRefused(response, 403, 'origin-forbidden', /--cors-origin/);
    assert.equal(response.headers['access-control-allow-origin'], undefined);
  }
});

test("without a token, a site's name that points at loopback is refused", async () => {
  for (const host of ['site.example:8000', '127.0.0.1.site.example', 'localhost.site.example'])
    assertRefused(await open.call('/v2/models', { headers: { host } }), 403, 'host-forbidden', /site\.example/);
  for (const host of ['localhost:8000', '[::1]:8000', 'app.localhost', 'nginx_upstream'])
    assert.equal((await open.call('/v2/models', { headers: { host } })).status, 200, host);
});

test('a body past the limit is a 413: declared, streamed or compressed', async () => {
  const declared = http.request(open.url + INFER, { method: 'POST', headers: { 'content-length': 1e12 } });
  declared.flushHeaders();
  const large = Buffer.alloc(16 << 20, ' ');
  for (const response of [
    await responseTo(declared),
    await open.call(INFER, { body: large }),
    await open.call(INFER, { body: large, headers: { 'transfer-encoding': 'chunked' } }),
    await open.call(INFER, { body: gzipSync(large), headers: { 'content-encoding': 'gzip' } }),
  ])
    assertRefused(response, 413, 'limit-exceeded', /1 MiB/);
  declared.destroy();
  const body = JSON.stringify(request(inputs)).padEnd(1 << 20);
  assert.equal((await open.call(INFER, { body })).status, 200);
});

test('a client that sends all before it reads still sees its refusal', async () => {
  const socket = net.connect(new URL(guarded.url).port, '127.0.0.1').pause();
  socket.write(`POST ${INFER} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: ${32 << 20}\r\n\r\n`);
  assert.ifError(await new Promise((done) => socket.write(Buffer.alloc(32 << 20), done)));
  assert.match(String(Buffer.concat(await socket.toArray())), /^HTTP\/1.1 401/);
});

test('stalled clients hold no place in the queue, and are cut off', async () => {
  const server = await serve(['dense'], ['--client-timeout', '1']);
  const silent = net.connect(new URL(server.url).port, '127.0.0.1').resume();
  silent.write('POST /v2 HTTP/1.1\r\nHo');
  const closed = once(silent, 'close');
  const stalled = Array.from({ length: 100 }, async () => {
    const slow = http.request(server.url + INFER, { method: 'POST', headers: { 'content-length': 100 } });
    slow.write('{');
    assertRefused(await responseTo(slow), 408, 'time-limit', /--client-timeout/);
    slow.destroy();
  });
  assert.equal((await server.infer('dense', inputs)).status, 200);
  await Promise.all([closed, ...stalled]);
});

test("a tenant's unfinished bodies use up its share of memory, and not another's", async () => {
  const server = await serve(['dense'], ['--max-queue-mb', '8']);
  const body = JSON.stringify(request(inputs)).padEnd(3 << 19);
  const unfinished = [0, 1, 2].map(() => {
    const slow = http.request(server.url + INFER, {
      method: 'POST',
      headers: { ...tenant('a'), 'content-length': 2 << 20 },
    });
    slow.write(body);
    return slow;
  });
  assertRefused(await Promise.any(unfinished.map(responseTo)), 429, 'queue-full', /--max-queue-mb/);
  assert.equal((await send(server.url + INFER, { body, headers: tenant('b') })).status, 200);
  unfinished.forEach((slow) => slow.destroy());
  assertRefused(
    await server.call(INFER, { body: body.padEnd(5 << 20), headers: tenant('c') }),
    413,
    'limit-exceeded',
    /4 MiB/,
  );
});

test('a response counts as memory until it is read, or its client is cut off', async () => {
  const server = await serve(['invert'], ['--max-queue-mb', '200', '--client-timeout', '2']);
  const image = { type: 'float32', dims: [1, 3, 1024, 2048], data: new Float32Array(6 << 20) };
  const [url, options] = [`${server.url}/v2/models/invert/infer`, binaryRequest({ image })];
  const unread = http.request(url, { method: 'POST', headers: options.headers }).end(options.body);
  const [response] = await once(unread, 'response');
  assertRefused(await send(url, options), 429, 'queue-full', /--max-queue-mb/);
  await until(async () => (await send(url, options)).status === 200);
  await assert.rejects(response.toArray(), { code: 'ECONNRESET' });
});
