// Models that the command fetches, from hosts that misbehave.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { after, before, describe, test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { CACHE } from '../../bin/system.js';
import { scratch } from '../support/build.mjs';
import { serve } from '../support/server.mjs';
import { kiln, succeed, transformerLayer } from './common.mjs';

function filesOf(graph, external = 'weights.data') {
  const folder = scratch();
  const onnx = readFileSync(graph.save(path.join(folder, 'model.onnx'), { external }));
  return { onnx, data: readFileSync(path.join(folder, external)) };
}
const [FIRST, SECOND] = [1, 2].map((seed) => filesOf(transformerLayer({ seed })));
const HTML = '<!doctype html><title>Sign in</title>';
const send = (bytes, headers) => (_, response) => response.writeHead(200, headers).end(bytes);
const refuse = (status, headers) => (_, response) => response.writeHead(status, headers).end();
const half = (bytes, then) => (_, response) =>
  response.writeHead(200, { 'content-length': bytes.length }).write(bytes.subarray(0, 99), () => then?.(response));

let server, elsewhere;
before(async () => ([server, elsewhere] = await Promise.all([serve(), serve()])));
after(() => [server, elsewhere].forEach((host) => host.close()));

/** A new model on the hub, whose answers `onnx` and `data` can be changed. */
function hosted(answers) {
  const name = crypto.randomUUID();
  const folder = `/me/${name}/resolve/main`;
  const model = { onnx: send(FIRST.onnx), data: send(FIRST.data), ...answers };
  server.routes.set(`${folder}/${name}.onnx`, (...exchange) => model.onnx(...exchange));
  server.routes.set(`${folder}/weights.data`, (...exchange) => model.data(...exchange));
  return Object.assign(model, {
    url: `${server.origin}${folder}/${name}.onnx`,
    onHub: `hf:me/${name}/${name}.onnx`,
    cached() {
      const files = readdirSync(path.join(CACHE, 'models'), { recursive: true }).find((file) => file.endsWith(`${name}.onnx`));
      const read = (file) => readFileSync(path.join(CACHE, 'models', path.dirname(files), file));
      return files && { onnx: read(`${name}.onnx`), data: read('weights.data') };
    },
  });
}

describe('downloads', { concurrency: true }, () => {
  test('a file is downloaded again only when it has changed', async () => {
    const statuses = [];
    const tagged = (bytes, etag) => (request, response) => {
      statuses.push(request.headers['if-none-match'] === etag ? 304 : 200);
      response.writeHead(statuses.at(-1), { etag }).end(bytes);
    };
    const model = hosted({ onnx: tagged(FIRST.onnx, '"1"'), data: tagged(FIRST.data, '"1"') });
    await succeed(['check', model.url]);
    await succeed(['check', model.url]);
    model.data = tagged(SECOND.data, '"2"');
    await succeed(['check', model.url]);
    assert.deepEqual(statuses, [200, 200, 304, 304, 304, 200]);
    assert.deepEqual(model.cached(), { onnx: FIRST.onnx, data: SECOND.data });
  });

  test('a failure names its URL and cause, and nothing is kept', async () => {
    const escaping = filesOf(transformerLayer(), `../${path.basename(scratch())}/a.data`);
    const cases = [
      [{ onnx: refuse(404) }, /answered 404/],
      [{ onnx: refuse(503, { 'retry-after': 0 }) }, /answered 503/],
      [{ onnx: send(HTML) }, /is an HTML page/],
      [{ onnx: half(FIRST.onnx, (response) => response.destroy()) }, /dropped/],
      [{ onnx: refuse(302, { location: '' }) }, /redirects more than/],
      [{ onnx: send(escaping.onnx) }, /outside/],
      [{ data: send(HTML) }, /weights\.data is an HTML page/],
      [{ data: send(FIRST.data.subarray(1)) }, /weights\.data is truncated/],
    ];
    for (const [answers, expected] of cases) {
      const model = hosted(answers);
      const { code, stderr } = await kiln(['check', model.url]);
      assert.equal(code, 1);
      assert.match(stderr, expected);
      assert.ok(stderr.split('\n').some((line) => line.startsWith('error') && line.includes(server.origin)), stderr);
      assert.equal(model.cached(), undefined);
    }
  });

  test('no bad answer harms an earlier download, which an outage falls back on whole', async () => {
    const model = hosted();
    await succeed(['check', model.url]);
    const outages = [refuse(429, { 'retry-after': 3600 }), refuse(503, { 'retry-after': 0 }), refuse(502), send(HTML), half(SECOND.onnx, (response) => response.destroy())];
    for (const answer of [...outages, refuse(404), send('\x08')]) {
      for (const answers of [{ onnx: answer }, { onnx: send(SECOND.onnx), data: answer }]) {
        Object.assign(model, answers);
        const { code, stderr } = await kiln(['check', model.url]);
        assert.deepEqual([code, /copy downloaded earlier/.test(stderr)], outages.includes(answer) ? [0, true] : [1, false], stderr);
        assert.deepEqual(model.cached(), FIRST);
      }
    }
  });

  test('a busy host is asked again when it says', async () => {
    const times = [];
    const busy = refuse(429, { 'retry-after': 2 });
    const model = hosted({ onnx: (...exchange) => (times.push(Date.now()) === 1 ? busy : send(FIRST.onnx))(...exchange) });
    await succeed(['check', model.url]);
    assert.ok(times.length === 2 && times[1] - times[0] >= 1990, times.join());
  });

  test('a host may compress without being asked', async () => {
    const [onnx, data] = [FIRST.onnx, FIRST.data].map((bytes) => send(gzipSync(bytes), { 'content-encoding': 'gzip' }));
    const model = hosted({ onnx, data });
    await succeed(['check', model.url]);
    assert.deepEqual(model.cached(), FIRST);
  });

  test('the token follows a redirect on the hub and no other, and an empty one is not sent', async () => {
    const tokens = [];
    const noting = (answer) => (request, response) => (tokens.push(request.headers.authorization), answer(request, response));
    const model = hosted({ onnx: noting(refuse(307, { location: '/renamed.onnx' })), data: noting(send(FIRST.data)) });
    server.routes.set('/renamed.onnx', noting(refuse(302, { location: `${elsewhere.origin}/stored.onnx` })));
    elsewhere.routes.set('/stored.onnx', noting(send(FIRST.onnx)));
    for (const [HF_TOKEN, sent] of [['secret\n', 'Bearer secret'], ['', undefined]]) {
      await succeed(['check', model.onHub], { HF_ENDPOINT: server.origin, HF_TOKEN });
      assert.deepEqual(tokens.splice(0), [sent, sent, undefined, sent]);
    }
  });

  test('a repository and a dtype stand for its files, also when the hub has gone down', async () => {
    const repository = `me/${crypto.randomUUID()}`;
    const stems = ['encoder_model', 'encoder_model_q4', 'decoder_model_q4', 'decoder_model_merged_q4'];
    const listing = `/api/models/${repository}/revision/v2`;
    server.routes.set(listing, send(JSON.stringify({ siblings: stems.map((stem) => ({ rfilename: `onnx/${stem}.onnx` })) })));
    // The files themselves are missing, so the errors say which were wanted, and nothing is compiled.
    const build = async (...flags) => (await kiln(['build', `hf:${repository}@v2`, '--out', scratch(), ...flags], { HF_ENDPOINT: server.origin })).stderr;
    const wanted = (stderr) => [...stderr.matchAll(/resolve\/v2\/onnx\/(\w+)\.onnx answered 404/g)].map(([, stem]) => stem);

    assert.match(await build(), /Add --dtype with one of fp32, q4\./);
    assert.match(await build('--dtype', 'q8'), /no model for the dtype q8\. It has fp32, q4\./);
    assert.deepEqual(wanted(await build('--dtype', 'q4')), ['decoder_model_merged_q4', 'encoder_model_q4']);
    server.routes.set(listing, refuse(500));
    assert.deepEqual(wanted(await build('--dtype', 'fp32')), ['encoder_model']);
  });

  test("external data gets the model's query, unless that signs the model alone", async () => {
    for (const needsQuery of [true, false]) {
      const data = (request, response) => (request.url.endsWith('?sig=a%2Fb') === needsQuery ? send(FIRST.data) : refuse(403))(request, response);
      const model = hosted({ data });
      await succeed(['check', `${model.url}?sig=a%2Fb`]);
      assert.deepEqual(model.cached(), FIRST);
    }
  });

  // These two wait out the real limit, side by side.
  test('a body that stalls is given up', { timeout: 150_000 }, async () => {
    const { code, stderr } = await kiln(['check', hosted({ onnx: half(FIRST.onnx) }).url]);
    assert.equal(code, 1);
    assert.match(stderr, /stalled/);
  });

  test("so is that of the gate's history", { timeout: 150_000 }, async () => {
    server.routes.set('/history/_search', half(Buffer.alloc(999, ' ')));
    const results = path.join(scratch(), 'results');
    writeFileSync(results, JSON.stringify({ version: 1, case: { a: 1 }, metrics: { median_ms: 1 } }));
    const { code, stdout, stderr } = await kiln(['gate', '--results', results, '--history', `${server.origin}/history`, '--stage', 'pre-merge']);
    assert.equal(code, 0);
    assert.match(stdout + stderr, /CHECK SKIPPED.*timeout/);
  });
});
