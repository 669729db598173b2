// Packages in real bundlers, runtimes and browsers, with no configuration on their account: one that was compiled
// ahead of time, and onnx-kiln's own tarball.
import assert from 'node:assert/strict';
import { cpSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { ROOT, exec } from '../support/build.mjs';
import { openInFirefox, openInWebKit } from '../support/other-browsers.mjs';
import { emptyProject, install, nodeAlone, pack } from '../support/packed.mjs';
import { ISOLATED, serve } from '../support/server.mjs';
import { assertClose } from '../support/tensors.mjs';
import { tool } from '../support/tools.mjs';
import { harness, rows } from './harness.mjs';

const tarball = await pack();
const h = await harness();
const expected = await h.expected('dense', rows(2));
const CSP = { 'content-security-policy': "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'" };

const PACKAGES = [
  {
    name: 'fixtures',
    isCompiled: true,
    scripts: 'node_modules/fixtures',
    install() {
      const root = emptyProject();
      cpSync(h.pkg, path.join(root, 'node_modules/fixtures'), { recursive: true });
      return root;
    },
  },
  { name: 'onnx-kiln', isCompiled: false, scripts: 'node_modules/onnx-kiln/dist/runtime', install: () => install(tarball) },
];

const WAYS = {
  cpu: ['cpu', { threads: 1 }],
  threads: ['cpu', { threads: 2 }],
  ndarray: ['cpu', { simd: false }],
  inline: ['cpu', { worker: false }],
  gpu: ['gpu', { allowSoftwareGpu: true }],
};

/** The specifiers of a package's entry points: by its name, or as a page without a bundler has them. */
const byName = ({ name }) => ({ index: name, ort: `${name}/ort`, remote: `${name}/remote`, worker: `${name}/worker.js` });
const byPath = ({ scripts }) =>
  Object.fromEntries(['index', 'ort', 'remote', 'worker'].map((entry) => [entry, `./${scripts}/${entry}.js`]));

/** Statements that run the model in a worker of the application's own, and define `worker`, `engine` and `outputs`. */
const OWN_WORKER = {
  page: (specifier) => `
    const worker = new Worker(new URL('${specifier}', import.meta.url), { type: 'module' });
    const call = (type, payload) => new Promise((resolve, reject) => {
      worker.onerror = ({ message }) => reject(new Error('The worker failed: ' + message));
      worker.onmessage = ({ data }) => data.type === 'reply' && (data.ok ? resolve(data.result) : reject(data.error));
      worker.postMessage({ type, requestId: type, payload });
    });
    const manifest = { graphUrl: new URL(model, location.href).href };
    const { engine } = await call('load-session', { sessionId: 'a', manifest, options: { executionProvider: 'wasm' } });
    const { outputs } = await call('run-session', { sessionId: 'a', inputs: { x } });`,
  node: (specifier) => `
    const worker = new WorkerClient({ worker: import.meta.resolve('${specifier}') });
    const manifest = { graphUrl: new URL(model, import.meta.url).href };
    const { engine } = await worker.loadSession({ sessionId: 'a', manifest, options: { executionProvider: 'wasm' } });
    const { outputs } = await worker.runSession({ sessionId: 'a', inputs: { x } });`,
};

/** An application whose `done` resolves with each way's engine and result, and with a sign of life from the other arms. */
const application = (from, place) => `
  import { loadSession, WorkerClient } from '${from.index}';
  import * as ort from '${from.ort}';
  import { dispatchToRemote } from '${from.remote}';
  const model = '${place === 'node' ? 'public/dense.onnx' : 'dense.onnx'}';
  const x = { type: 'float32', dims: [2, 40], data: Float32Array.of(${rows(2).x.data}) };
  globalThis.done = (async () => {
    const results = {};
    for (const [name, [intent, options]] of Object.entries(${JSON.stringify(WAYS)})) {
      const { session } = await loadSession(model, intent, options);
      results[name] = { engine: session.engine, y: [...(await session.run({ x })).y.data] };
    }
    const session = await ort.InferenceSession.create(model);
    const viaOrt = [...(await session.run({ x: new ort.Tensor(x.type, x.data, x.dims) })).y.data];
    ${OWN_WORKER[place](from.worker)}
    worker.terminate();
    const ownWorker = { engine, y: [...outputs.y.data] };

    globalThis.__nativeOrt = { load: async () => ({ inputNames: [], outputNames: [], rung: 'plain' }) };
    const native = (await loadSession(model, 'cpu')).realizedBackend;
    const remote = await dispatchToRemote({ type: 'api', api: 'a' }, {}, 1, { endpoints: [] }).catch(({ code }) => code);
    return { ...results, viaOrt, ownWorker, arms: [native, remote] };
  })();`;

function check({ isCompiled }, { arms, viaOrt, ...results }, { gpuBackends = ['wgpu'] } = {}) {
  assert.deepEqual(arms, ['native-plain', 'remote-unconfigured']);
  for (const y of [viaOrt, ...Object.values(results).map(({ y }) => y)])
    assertClose({ y: { ...expected.y, data: Float32Array.from(y) } }, { y: expected.y });
  for (const { engine } of Object.values(results)) assert.equal(engine.compiled, isCompiled);
  const { gpu, cpu, threads, ndarray, inline } = results;
  assert(gpuBackends.includes(gpu.engine.backend), gpu.engine.backend);
  assert.deepEqual(
    [cpu, threads, ndarray, inline].map(({ engine }) => `${engine.backend} ${engine.threads}`),
    ['flex 1', 'flex 2', 'ndarray 1', 'flex 1'],
  );
}

/** A project with the package installed, whose main.js is `main`. */
async function project(pkg, main) {
  const root = await pkg.install();
  cpSync(h.model('dense'), path.join(root, 'public/dense.onnx'));
  writeFileSync(path.join(root, 'index.html'), '<!doctype html><script type="module" src="./main.js"></script>');
  writeFileSync(path.join(root, 'main.js'), main);
  return root;
}

const bundledProject = (pkg) => project(pkg, application(byName(pkg), 'page'));

/** A folder that a static host serves as it is. `after` follows the application in its script. */
async function plainSite(pkg, after = '') {
  const root = await project(pkg, application(byPath(pkg), 'page') + after);
  cpSync(h.model('dense'), path.join(root, 'dense.onnx'));
  return root;
}

async function host(t, folder) {
  const server = await serve({ 'sub-path': folder }, { headers: { ...ISOLATED, ...CSP } });
  t.after(server.close);
  return { ...server, url: `${server.origin}/sub-path/` };
}

async function visit(t, origin) {
  const page = await h.page(t, { origin });
  await page.waitForFunction(() => 'done' in globalThis);
  return page.evaluate(() => globalThis.done);
}

async function visitBuilt(t, folder) {
  const page = await h.page(t, { origin: (await host(t, folder)).url });
  return page.evaluate(() => globalThis.done);
}

const vite = async () => import(pathToFileURL(path.join(await tool('vite'), 'dist/node/index.js')));

const RUNTIMES = { Node: () => process.execPath, Bun: async () => path.join(await tool('bun'), 'bin/bun.exe') };
const BROWSERS = { Firefox: openInFirefox, WebKit: openInWebKit };
const REPORT = `done.catch((error) => error.message).then((results) => fetch('/report', { method: 'POST', body: JSON.stringify(results) }));`;

for (const pkg of PACKAGES) {
  test(`${pkg.name}: a plain page on a static host`, async (t) => {
    check(pkg, await visitBuilt(t, await plainSite(pkg)));
  });

  test(`${pkg.name}: Vite, built for a sub-path`, async (t) => {
    const root = await bundledProject(pkg);
    await (await vite()).build({ root, base: '/sub-path/', logLevel: 'warn' });
    check(pkg, await visitBuilt(t, path.join(root, 'dist')));
  });

  test(`${pkg.name}: Vite's dev server, under a sub-path`, async (t) => {
    const options = { host: '127.0.0.1', port: 0, headers: ISOLATED };
    const config = { root: await bundledProject(pkg), base: '/sub-path/', logLevel: 'warn', server: options };
    const server = await (await vite()).createServer(config);
    t.after(() => server.close());
    check(pkg, await visit(t, (await server.listen()).resolvedUrls.local[0]));
  });

  test(`${pkg.name}: webpack 5`, async (t) => {
    const root = await bundledProject(pkg);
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
    check(pkg, await visitBuilt(t, folder));
  });

  for (const [name, program] of Object.entries(RUNTIMES)) {
    test(`${pkg.name}: ${name} runs it by its name, with no other tool, and exits by itself`, async () => {
      const cwd = await project(pkg, `${application(byName(pkg), 'node')} console.log(JSON.stringify(await done));`);
      const printed = await exec(await program(), ['main.js'], { cwd, env: nodeAlone(), timeout: 60_000 });
      check(pkg, JSON.parse(printed), { gpuBackends: ['flex'] });
    });
  }

  for (const [name, open] of Object.entries(BROWSERS)) {
    test(`${pkg.name}: ${name}`, { timeout: 600_000 }, async (t) => {
      const server = await host(t, await plainSite(pkg, REPORT));
      const reported = new Promise((resolve) =>
        server.routes.set('/report', (request) => resolve(request.setEncoding('utf8').toArray())),
      );
      await open(t, server.url);
      const results = JSON.parse((await reported).join(''));
      assert.equal(typeof results, 'object', results);
      check(pkg, results, { gpuBackends: ['wgpu', 'flex'] });
    });
  }

  test(`${pkg.name}: strict TypeScript finds its types`, async () => {
    const from = byName(pkg);
    const cwd = await pkg.install();
    const source = `
      import { loadSession } from '${from.index}';
      import { InferenceSession } from '${from.ort}';
      import { dispatchToRemote } from '${from.remote}';
      export const isCompiled: boolean | undefined = (await loadSession('a.onnx', 'gpu')).session.engine.compiled;
      export const names: readonly string[] = (await InferenceSession.create('a.onnx')).inputNames;
      // @ts-expect-error
      await loadSession('a.onnx', 'tpu');
      // @ts-expect-error
      await dispatchToRemote();`;
    writeFileSync(path.join(cwd, 'main.ts'), source);
    const flags = ['--strict', '--noEmit', '--module', 'nodenext', '--target', 'es2022'];
    await exec(process.execPath, [path.join(ROOT, 'node_modules/typescript/bin/tsc'), ...flags, 'main.ts'], { cwd });
  });

  test(`${pkg.name}: publint finds nothing`, async () => {
    const { publint } = await import(pathToFileURL(path.join(await tool('publint'), 'src/index-node.js')));
    const pkgDir = path.join(await pkg.install(), 'node_modules', pkg.name);
    assert.deepEqual((await publint({ pkgDir, level: 'warning', pack: false })).messages, []);
  });
}
