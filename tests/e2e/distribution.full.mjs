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

for (const [name, source] of [
  ['its tarball', () => pack(ROOT)],
  ['a git URL', () => `git+${pathToFileURL(ROOT)}`],
]) {
  test(`installed from ${name}, it builds a model from a URL into a package that can be published`, async (t) => {
    const server = await serve({ models });
    t.after(server.close);
    const cwd = await install(await source());
    const flags = ['--out', 'pkg', '--engines', 'cpu-fixed', '--name', '@example/dense', '--version', '1.2.3'];
    await npm(['exec', '--no', '--', 'onnx-kiln', 'build', `${server.origin}/models/dense.onnx`, ...flags], { cwd });

    const tarball = await pack(path.join(cwd, 'pkg'));
    assert.equal(path.basename(tarball), 'example-dense-1.2.3.tgz');
    const entry = createRequire(path.join(await install(tarball), 'app.js')).resolve('@example/dense');
    const [model, inputs] = [path.join(models, 'dense.onnx'), { x: noise([2, 40]) }];
    const { session } = await (await import(pathToFileURL(entry))).loadSession(model, 'cpu');
    t.after(() => session.release());
    assertClose(await session.run(inputs), await reference(model, inputs));
  });
}
