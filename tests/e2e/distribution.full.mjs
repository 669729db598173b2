// onnx-kiln installed away from its checkout, building a package that is then packed, installed and run.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { ROOT, scratch } from '../support/build.mjs';
import { writeFixtures } from '../support/fixtures.mjs';
import { reference } from '../support/reference.mjs';
import { serve } from '../support/server.mjs';
import { assertClose, noise } from '../support/tensors.mjs';
import { npm } from '../support/tools.mjs';

const { models } = writeFixtures();

async function pack(cwd) {
  const folder = scratch();
  const [{ filename }] = JSON.parse(
    await npm(['pack', '--json', '--ignore-scripts', '--pack-destination', folder], { cwd }),
  );
  return path.join(folder, filename);
}

async function install(spec) {
  const cwd = scratch();
  writeFileSync(path.join(cwd, 'package.json'), '{}');
  await npm(['install', '--no-audit', '--no-fund', spec], { cwd });
  return cwd;
}

const importIn = (project, name) => import(pathToFileURL(createRequire(path.join(project, 'app.js')).resolve(name)));

for (const [name, source] of [
  ['its tarball', () => pack(ROOT)],
  ['a git URL', () => `git+${pathToFileURL(ROOT)}`],
]) {
  test(`installed from ${name}, it builds a model from a URL into a package that can be published`, async (t) => {
    const server = await serve({ models });
    t.after(server.close);
    const cwd = await install(await source());
    const flags = ['--out', 'pkg', '--engines', 'cpu-fixed,native', '--name', '@example/dense', '--version', '1.2.3'];
    await npm(['exec', '--no', '--', 'onnx-kiln', 'build', `${server.origin}/models/dense.onnx`, ...flags], { cwd });

    const tarball = await pack(path.join(cwd, 'pkg'));
    assert.equal(path.basename(tarball), 'example-dense-1.2.3.tgz');
    const app = await install(tarball);
    const [model, inputs] = [path.join(models, 'dense.onnx'), { x: noise([2, 40]) }];
    const { loadSession } = await importIn(app, '@example/dense');
    const { createNativeBridge } = await importIn(app, '@example/dense/native');
    t.after(() => delete globalThis.__nativeOrt);
    for (const [backend, bridge] of [['web-wasm'], ['native-cpu', createNativeBridge()]]) {
      globalThis.__nativeOrt = bridge;
      const { session, realizedBackend } = await loadSession(model, 'cpu');
      t.after(() => session.release());
      assert.equal(realizedBackend, backend);
      assertClose(await session.run(inputs), await reference(model, inputs));
    }
    assert.equal((await importIn(cwd, 'onnx-kiln/remote')).providerOf('onnxruntime.dense'), 'ort');
  });
}
