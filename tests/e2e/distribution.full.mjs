// onnx-kiln installed away from its checkout: from its tarball, with its platform's package, and from a git URL.
import assert from 'node:assert/strict';
import { existsSync, lstatSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { kiln, succeed } from '../cli/common.mjs';
import { ROOT, exec, scratch } from '../support/build.mjs';
import { writeFixtures } from '../support/fixtures.mjs';
import { Graph } from '../support/onnx.mjs';
import { INSTALL, emptyProject, install, nodeAlone, pack } from '../support/packed.mjs';
import { reference } from '../support/reference.mjs';
import { serve } from '../support/server.mjs';
import { assertClose, noise } from '../support/tensors.mjs';
import { npm } from '../support/tools.mjs';

const { version, devDependencies } = JSON.parse(readFileSync(path.join(ROOT, 'package.json')));
const { models } = writeFixtures();
const model = path.join(models, 'dense.onnx');
const inputs = { x: noise([2, 40]) };

const tarball = await pack();
const plain = await install(tarball);

const rootIn = (project) => path.join(project, 'node_modules/onnx-kiln');
const importIn = (project, name) => import(pathToFileURL(createRequire(path.join(project, 'app.js')).resolve(name)));

function assertSmall(t, project) {
  const folder = path.join(project, 'node_modules');
  const entries = readdirSync(folder, { recursive: true }).map((name) => lstatSync(path.join(folder, name)));
  const bytes = entries.reduce((sum, { size }) => sum + size, 0);
  t.diagnostic(`${bytes} bytes`);
  assert(bytes <= 40e6, `${bytes} bytes`);
}

/** Returns the load's result. */
async function assertRuns(t, { loadSession }) {
  const loaded = await loadSession(model, 'cpu');
  t.after(() => loaded.session.release());
  assertClose(await loaded.session.run(inputs), await reference(model, inputs));
  return loaded;
}

/** Builds a model from a URL into a package, then packs, installs and runs that. */
async function assertBuilds(t, cwd) {
  const server = await serve({ models });
  t.after(server.close);
  const flags = ['--out', 'pkg', '--engines', 'cpu-fixed,native', '--name', '@example/dense', '--version', '1.2.3'];
  await npm(['exec', '--no', '--', 'onnx-kiln', 'build', `${server.origin}/models/dense.onnx`, ...flags], { cwd });

  const built = await pack(path.join(cwd, 'pkg'));
  assert.equal(path.basename(built), 'example-dense-1.2.3.tgz');
  const app = await install(built);
  const { createNativeBridge } = await importIn(app, '@example/dense/native');
  t.after(() => delete globalThis.__nativeOrt);
  for (const [backend, bridge] of [['web-wasm'], ['native-cpu', createNativeBridge()]]) {
    globalThis.__nativeOrt = bridge;
    assert.equal((await assertRuns(t, await importIn(app, '@example/dense'))).realizedBackend, backend);
  }
  assert.equal((await importIn(cwd, 'onnx-kiln/remote')).providerOf('onnxruntime.dense'), 'ort');
}

test('the tarball installs at most 40 MB, with the manual and without the optional peers', (t) => {
  assertSmall(t, plain);
  assert.deepEqual(readdirSync(path.join(rootIn(plain), 'docs')), readdirSync(path.join(ROOT, 'docs')));
  for (const peer of ['onnxruntime-web', 'playwright-core']) assert(!existsSync(path.join(plain, 'node_modules', peer)));
});

test('with Node alone, it gives its version and the help of every command', async () => {
  const env = nodeAlone();
  const print = async (...args) => (await succeed(args, env, rootIn(plain))).stdout;
  assert.equal(await print('--version'), `onnx-kiln ${version}\n`);
  const commands = (await print('--help')).match(/(?<=^ {2})(?!help)[a-z]+/gm);
  assert(commands.includes('build') && commands.includes('setup'), commands.join());
  for (const command of commands) assert.match(await print(command, '--help'), new RegExp(`Usage: onnx-kiln ${command}`));
});

test('with Node alone, it checks files and URLs', async (t) => {
  const server = await serve({ models });
  t.after(server.close);
  const g = new Graph();
  g.output(g.op('NoSuchOperator', [g.input('x', 'float32', [1])]), 'float32');
  const refused = g.save(path.join(scratch(), 'refused.onnx'));

  const args = ['check', model, `${server.origin}/models/dense.onnx`, refused];
  const { code, stdout, stderr } = await kiln(args, nodeAlone(), rootIn(plain));
  assert.equal(code, 1);
  assert.match(stderr, /NoSuchOperator/);
  assert.equal(stdout, (await kiln(args)).stdout);
});

test('with Node alone, it writes a package of the general engines, and says what compiling needs', async (t) => {
  const out = scratch();
  await succeed(['build', '--any', '--engines', 'cpu-fixed,webgpu', '--out', out], nodeAlone(), rootIn(plain));
  const engines = readdirSync(out).filter((name) => name.endsWith('.wasm'));
  assert.deepEqual(engines, ['any-cpu-fixed.wasm', 'any-webgpu.wasm']);
  const { session } = await assertRuns(t, await import(pathToFileURL(path.join(out, 'index.js'))));
  assert.equal(session.engine.compiled, false);
  const check = await succeed(['check', model, '--package', out], nodeAlone(), rootIn(plain));
  assert.match(check.stdout, /runs on the general engines/);

  const { code, stderr } = await kiln(['build', model, '--out', scratch()], nodeAlone(), rootIn(plain));
  assert.equal(code, 2);
  assert.match(stderr, /rustup\.rs/);
});

test('verify and bench say how to get the optional peers, and then run the general engines without Rust', async () => {
  const cwd = await install(tarball);
  // The browser's start script needs the system's programs.
  const env = { ...nodeAlone(), PATH: '/usr/bin:/bin' };
  const flags = [model, '--any', '--engines', 'cpu-fixed'];
  const [verify, bench] = [['verify', ...flags], ['bench', ...flags, '--seconds', '0']];
  const complaint = async (args) => (await kiln(args, env, rootIn(cwd))).stderr;
  const add = (name) => npm([...INSTALL, '--ignore-scripts', `${name}@${devDependencies[name]}`], { cwd });

  assert.match(await complaint(verify), /npm install --save-dev playwright-core onnxruntime-web\n/);
  assert.match(await complaint(bench), /npm install --save-dev playwright-core\n/);
  await add('playwright-core');
  const results = path.join(cwd, 'results.jsonl');
  await succeed([...bench, '--out', results], env, rootIn(cwd));
  assert.equal(JSON.parse(readFileSync(results)).case.any, true);
  assert.match(await complaint([...bench, '--peer']), /npm install --save-dev onnxruntime-web\n/);
  await add('onnxruntime-web');
  assert.match((await succeed(verify, env, rootIn(cwd))).stdout, /Every output matches/);
});

test('installed from its tarball, it builds a model from a URL into a package that can be published', (t) =>
  assertBuilds(t, plain));

test("the launcher prefers the platform's package, with which only engines are compiled", async (t) => {
  const folder = scratch();
  await exec(process.execPath, [path.join(ROOT, 'scripts/pack-platform.mjs'), folder]);
  const cwd = await install(tarball, await pack(folder));
  assertSmall(t, cwd);

  const own = path.join(rootIn(cwd), 'dist/programs');
  for (const name of readdirSync(own)) writeFileSync(path.join(own, name), 'damaged');
  await succeed(['check', model], nodeAlone(), rootIn(cwd));
  const out = scratch();
  const { stderr } = await succeed(['build', model, '--engines', 'cpu-fixed', '--out', out], {}, rootIn(cwd));
  assert.doesNotMatch(stderr, /onnx-kiln: Compiling/);
  const { session } = await assertRuns(t, await import(pathToFileURL(path.join(out, 'index.js'))));
  assert.equal(session.engine.compiled, true);

  await npm(['uninstall', `onnx-kiln-${process.platform}-${process.arch}`], { cwd });
  assert.match((await kiln(['--version'], nodeAlone(), rootIn(cwd))).stderr, /is damaged\. Install its package again/);
});

test('installed from a git URL, it says what it must build, and then does what the tarball does', async (t) => {
  const cwd = emptyProject();
  // `script` gives npm a terminal.
  const command = `npm ${INSTALL.join(' ')} "$SOURCE"`;
  const env = { ...process.env, SOURCE: `git+${pathToFileURL(ROOT)}` };
  const shown = await exec('script', ['--quiet', '--return', '--command', command, '/dev/null'], { cwd, env });
  assert.match(shown, /the command and the general engines are compiled now/);

  assertSmall(t, cwd);
  await assertRuns(t, await importIn(cwd, 'onnx-kiln'));
  await succeed(['check', model], nodeAlone(), rootIn(cwd));
  await assertBuilds(t, cwd);
});
