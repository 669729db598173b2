// The package in real bundlers, runtimes and browsers, with no configuration on its account.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { onPath } from '../support/browser.mjs';
import { exec, scratch } from '../support/build.mjs';
import { ISOLATED, serve } from '../support/server.mjs';
import { assertClose } from '../support/tensors.mjs';
import { tool } from '../support/tools.mjs';
import { harness, rows, script } from './harness.mjs';

const h = await harness();
const expected = await h.expected('dense', rows(2));
const CSP = { 'content-security-policy': "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'" };

const WAYS = {
  cpu: ['cpu', { threads: 1 }],
  threads: ['cpu', { threads: 2 }],
  ndarray: ['cpu', { simd: false }],
  inline: ['cpu', { worker: false }],
  gpu: ['gpu', { allowSoftwareGpu: true }],
};

/** An application whose `done` resolves with each way's engine and result, and with a sign of life from the other arms. */
const application = (from, model) => `
  import { loadSession } from ${JSON.stringify(from)};
  import { dispatchToRemote } from ${JSON.stringify(from.endsWith('.js') ? from.replace('index', 'remote') : `${from}/remote`)};
  const x = { type: 'float32', dims: [2, 40], data: Float32Array.of(${rows(2).x.data}) };
  globalThis.done = (async () => {
    const results = {};
    for (const [name, [intent, options]] of Object.entries(${JSON.stringify(WAYS)})) {
      const { session } = await loadSession(${JSON.stringify(model)}, intent, options);
      results[name] = { engine: session.engine, y: [...(await session.run({ x })).y.data] };
    }
    globalThis.__nativeOrt = { load: async () => ({ inputNames: [], outputNames: [], rung: 'plain' }) };
    const native = (await loadSession(${JSON.stringify(model)}, 'cpu')).realizedBackend;
    const remote = await dispatchToRemote({ type: 'api', api: 'a' }, {}, 1, { endpoints: [] }).catch(({ code }) => code);
    return { ...results, arms: [native, remote] };
  })();`;

function check({ arms, ...results }, gpuBackends = ['wgpu']) {
  assert.deepEqual(arms, ['native-plain', 'remote-unconfigured']);
  for (const { y } of Object.values(results))
    assertClose({ y: { ...expected.y, data: Float32Array.from(y) } }, { y: expected.y });
  const { gpu, ...others } = results;
  assert(gpuBackends.includes(gpu.engine.backend), gpu.engine.backend);
  assert.deepEqual(
    Object.values(others).map(({ engine }) => `${engine.backend} ${engine.threads}`),
    ['flex 1', 'flex 2', 'ndarray 1', 'flex 1'],
  );
}

/** A project with the package installed. */
function project(model = 'dense.onnx') {
  const root = scratch();
  cpSync(h.pkg, path.join(root, 'node_modules/fixtures'), { recursive: true });
  cpSync(h.model('dense'), path.join(root, 'public/dense.onnx'));
  writeFileSync(path.join(root, 'package.json'), '{"type": "module"}');
  writeFileSync(path.join(root, 'index.html'), '<!doctype html><script type="module" src="./main.js"></script>');
  writeFileSync(path.join(root, 'main.js'), application('fixtures', model));
  return root;
}

async function visit(t, origin) {
  const page = await h.page(t, { origin });
  await page.waitForFunction(() => 'done' in globalThis);
  check(await page.evaluate(() => globalThis.done));
}

async function visitBuilt(t, folder) {
  const server = await serve({ 'sub-path': folder }, { headers: { ...ISOLATED, ...CSP } });
  t.after(server.close);
  const page = await h.page(t, { origin: `${server.origin}/sub-path/` });
  check(await page.evaluate(() => globalThis.done));
}

const vite = async () => import(pathToFileURL(path.join(await tool('vite'), 'dist/node/index.js')));

test('Vite, built for a sub-path', async (t) => {
  const root = project();
  await (await vite()).build({ root, base: '/sub-path/', logLevel: 'warn' });
  await visitBuilt(t, path.join(root, 'dist'));
});

test("Vite's dev server, under a sub-path", async (t) => {
  const options = { host: '127.0.0.1', port: 0, headers: ISOLATED };
  const server = await (
    await vite()
  ).createServer({ root: project(), base: '/sub-path/', logLevel: 'warn', server: options });
  t.after(() => server.close());
  await visit(t, (await server.listen()).resolvedUrls.local[0]);
});

test('webpack 5', async (t) => {
  const root = project();
  const webpack = createRequire(import.meta.url)(await tool('webpack'));
  const folder = path.join(root, 'public');
  const stats = await promisify(webpack)({
    mode: 'production',
    context: root,
    entry: './main.js',
    output: { path: folder },
    performance: false,
  });
  assert(!stats.hasErrors() && !stats.hasWarnings(), stats.toString());
  writeFileSync(path.join(folder, 'index.html'), '<!doctype html><script src="main.js"></script>');
  await visitBuilt(t, folder);
});

for (const [name, program] of [
  ['Node', () => process.execPath],
  ['Bun', async () => path.join(await tool('bun'), 'bin/bun.exe')],
]) {
  test(`${name} runs it by its name, and exits by itself`, async () => {
    const cwd = project('public/dense.onnx');
    writeFileSync(path.join(cwd, 'print.js'), "import './main.js'; console.log(JSON.stringify(await done));");
    check(JSON.parse(await exec(await program(), ['print.js'], { cwd, timeout: 60_000 })), ['flex']);
  });
}

test('Firefox', { timeout: 180_000 }, async (t) => {
  const firefox = process.env.FIREFOX_PATH ?? onPath('firefox', 'firefox-esr');
  assert(firefox, "Firefox is not on PATH. Install it (Debian's package is firefox-esr), or set FIREFOX_PATH.");
  const server = await h.serve({ headers: { ...ISOLATED, ...CSP } });
  t.after(server.close);
  const report =
    "done.catch(String).then((results) => fetch('/report', { method: 'POST', body: JSON.stringify(results) }));";
  server.routes.set('/', (_, response) =>
    response.setHeader('content-type', 'text/html').end('<script type="module" src="main.js"></script>'),
  );
  server.routes.set('/main.js', script(application('/pkg/index.js', '/models/dense.onnx') + report));
  const reported = new Promise((resolve) =>
    server.routes.set('/report', (request) => resolve(request.setEncoding('utf8').toArray())),
  );

  // Keeps Firefox from calling any host but this one.
  const profile = scratch();
  writeFileSync(
    path.join(profile, 'user.js'),
    'user_pref("network.dns.disabled", true);\nuser_pref("network.proxy.type", 0);\n',
  );
  const browser = spawn(firefox, ['--headless', '--no-remote', '--offline', '--profile', profile, server.origin], {
    stdio: 'ignore',
  });
  t.after(() => browser.kill() && once(browser, 'exit'));
  const results = JSON.parse((await reported).join(''));
  assert.equal(typeof results, 'object', results);
  check(results, ['wgpu', 'flex']);
});

test('publint finds nothing', async () => {
  const { publint } = await import(pathToFileURL(path.join(await tool('publint'), 'src/index-node.js')));
  assert.deepEqual((await publint({ pkgDir: h.pkg, level: 'warning', pack: 'npm' })).messages, []);
});
