// Follows the README from the installation to a first result, in an empty project.
import assert from 'node:assert/strict';
import { cpSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { exec } from '../support/build.mjs';
import { emptyProject, nodeAlone, pack } from '../support/packed.mjs';
import { examplesOf } from './examples.mjs';

const examples = examplesOf('README.md');
const first = (language) => examples.find((example) => example.language === language).code;
const [installation, build] = first('sh').split('\n');
const program = first('js');

const cwd = emptyProject();
const shell = (command) => exec('sh', ['-c', command], { cwd });

async function assertPrints(source, env) {
  writeFileSync(path.join(cwd, 'first.mjs'), source);
  const [, promised] = /console\.log\(.*\); *\/\/ (.*)/.exec(source);
  assert.equal(await exec(process.execPath, ['first.mjs'], { cwd, env }), `${promised}\n`);
}

test('it installs from a tarball', async () => {
  cpSync(await pack(), path.join(cwd, 'onnx-kiln.tgz'));
  await shell(installation.replace('npm install onnx-kiln', 'npm install ./onnx-kiln.tgz'));
  assert.match(await shell('npx --no -- onnx-kiln --version'), /^onnx-kiln \d/);
});

test('the example prints what it says with no build, and with no Rust on the PATH', async () => {
  const [before, after] = first('diff').split('\n').map((line) => line.slice(2));
  assert(program.includes(before));
  await assertPrints(program.replace(before, after), { ...process.env, PATH: nodeAlone().PATH });
});

test('the example prints what it says when compiled', async () => {
  await shell(build);
  await assertPrints(program, process.env);
});
