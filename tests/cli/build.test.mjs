// `onnx-kiln build` and `check`, around the compiler: files, downloads, the cache and the output folder.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { after, before, test } from 'node:test';
import { scratch } from '../support/build.mjs';
import { serve } from '../support/server.mjs';
import { kiln, parseLines, start, succeed, transformerLayer } from './common.mjs';

const models = scratch();
const file = (name) => path.join(models, name);
const layer = transformerLayer().save(file('layer.onnx'));
const tuned = transformerLayer({ seed: 2 }).save(file('tuned.onnx'), { external: 'tuned.data' });
const wider = transformerLayer({ hidden: 48 }).save(file('wider.onnx'));
const build = (out, ...args) => ['build', ...args, '--out', out, '--engines', 'cpu-fixed'];

function contents(folder) {
  const names = readdirSync(folder, { recursive: true }).filter((name) => statSync(path.join(folder, name)).isFile());
  return Object.fromEntries(names.map((name) => [name, readFileSync(path.join(folder, name), 'base64')]));
}

const pkg = scratch();
let server, twin;
before(async () => {
  server = await serve({ models });
  twin = scratch();
  await Promise.all([pkg, twin].map((out) => succeed(build(out, layer))));
});
after(() => server.close());

test('two builds at once give the same package', () => {
  assert.ok(contents(pkg)['cpu-fixed.wasm']);
  assert.deepEqual(contents(twin), contents(pkg));
});

test('other weights for the same graph compile nothing, and share its code', async () => {
  const out = scratch();
  const { stderr } = await succeed(build(out, tuned, layer, layer, '--name', '@team/net', '--version', '1.2.3-rc.1'));
  assert.match(stderr, /same graph as 'tuned'[^]*cpu-fixed is up to date/);
  assert.equal(contents(out)['cpu-fixed.wasm'], contents(pkg)['cpu-fixed.wasm']);
  const { name, version } = JSON.parse(readFileSync(path.join(out, 'package.json')));
  assert.deepEqual([name, version], ['@team/net', '1.2.3-rc.1']);
});

test('a failed or interrupted build leaves the package as it was', async () => {
  const previous = contents(pkg);
  writeFileSync(file('empty.onnx'), '');
  writeFileSync(file('cut.onnx'), readFileSync(layer).subarray(0, 5000));
  writeFileSync(file('pointer.onnx'), 'version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n');
  const failed = await kiln(build(pkg, wider, ...['empty', 'cut', 'pointer', 'absent'].map((name) => file(`${name}.onnx`))));
  assert.equal(failed.code, 1);
  assert.match(failed.stderr, /empty\.onnx is empty[^]*cut\.onnx is truncated[^]*pointer\.onnx is a Git LFS[^]*error: .*absent\.onnx/);

  const child = start(build(pkg, wider));
  const closed = once(child, 'close');
  for await (const line of createInterface(child.stderr)) if (line.startsWith('Compiling cpu-fixed')) child.kill('SIGTERM');
  assert.notEqual((await closed)[0], 0);
  assert.deepEqual(contents(pkg), previous);
});

test('mistakes in the flags are refused before anything is compiled', async () => {
  const project = scratch();
  writeFileSync(path.join(project, 'package.json'), '{}');
  const cases = [
    [build(project, wider), /package\.json was not written by onnx-kiln/],
    [build(layer, wider), /is a file/],
    [['build', wider, '--out', pkg, '--engines', 'cuda'], /no engine 'cuda'/],
    [build(pkg, wider, '--name', 'My Net'), /npm takes/],
    [build(pkg, wider, '--version', '1'), /--version/],
  ];
  for (const [args, expected] of cases) {
    const { code, stderr } = await kiln(args);
    assert.notEqual(code, 0);
    assert.match(stderr, expected);
    assert.doesNotMatch(stderr, /Translating/);
  }
  assert.deepEqual(readdirSync(project), ['package.json']);
});

test('check --package tells which files fit', async () => {
  const { code, stdout } = await kiln(['check', tuned, wider, file('absent.onnx'), '--package', pkg, '--json']);
  const [fits, differs, absent] = parseLines(stdout);
  assert.deepEqual([code, fits.ok, differs.ok, absent.ok], [1, true, false, false]);
  assert.match(differs.package[0].difference, /48/);
  assert.match((await succeed(['check', tuned, '--package', pkg])).stdout, /fits .*, as 'layer'/);
});

test('a URL is downloaded once, with its external data', async () => {
  const statuses = [];
  const bytes = readFileSync(tuned);
  server.routes.set('/me/net/resolve/main/tuned.onnx', (request, response) => {
    statuses.push(request.headers['if-none-match'] === '"1"' ? 304 : 200);
    assert.equal(request.headers.authorization, 'Bearer secret');
    response.writeHead(statuses.at(-1), { etag: '"1"' }).end(bytes);
  });
  server.routes.set('/me/net/resolve/main/tuned.data', (_, response) => response.end(readFileSync(file('tuned.data'))));
  const env = { HF_ENDPOINT: server.origin, HF_TOKEN: 'secret' };
  for (let i = 0; i < 2; i++) await succeed(['check', 'hf:me/net/tuned.onnx', '--package', pkg], env);
  assert.deepEqual(statuses.slice(1), [304]);
  assert.ok(server.requests.includes('GET /me/net/resolve/main/tuned.data'));
});

test('a failed download names its URL and cause, and is not kept', async () => {
  const url = `${server.origin}/flaky.onnx`;
  const bytes = readFileSync(layer);
  const escaping = transformerLayer().save(path.join(scratch(), 'a.onnx'), { external: `../${path.basename(scratch())}/a.data` });
  const cases = [
    [(response) => response.writeHead(404).end(), /answered 404/],
    [(response) => response.writeHead(200, { etag: '"1"' }).end('<!doctype html>'), /is an HTML page/],
    [(response) => response.writeHead(200, { 'content-length': bytes.length }).write('\x08', () => response.destroy()), /dropped/],
    [(response) => response.end(readFileSync(escaping)), /outside/],
  ];
  for (const [answer, expected] of cases) {
    server.routes.set('/flaky.onnx', (_, response) => answer(response));
    const { code, stderr } = await kiln(['check', url]);
    assert.equal(code, 1);
    assert.match(stderr, expected);
    assert.ok(stderr.split('\n').some((line) => line.startsWith('error') && line.includes(url)), stderr);
  }
  server.routes.set('/flaky.onnx', (_, response) => response.end(bytes));
  await succeed(['check', url]);
});
