// The launcher on a machine that lacks the tools.
import assert from 'node:assert/strict';
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { CHECKOUT } from '../../bin/cli-binary.js';
import { CACHE } from '../../bin/system.js';
import { useRust } from '../../bin/toolchain.js';
import { ROOT, exec, scratch } from '../support/build.mjs';
import { kiln, succeed, transformerLayer } from './common.mjs';

const bare = () => ({ PATH: scratch(), ONNX_KILN_CACHE: scratch() });
const model = transformerLayer().save(path.join(scratch(), 'layer.onnx'));

/** A machine that has the command compiled, and no tools. */
async function withCommandAlone() {
  await succeed(['--version']);
  const env = bare();
  const kept = path.join('cli', `${CHECKOUT}-cli`);
  mkdirSync(path.join(env.ONNX_KILN_CACHE, 'cli'));
  symlinkSync(path.join(CACHE, kept), path.join(env.ONNX_KILN_CACHE, kept), 'junction');
  return env;
}

test('without Rust, a build says what to install', async () => {
  const env = await withCommandAlone();
  const web = await kiln(['build', model, '--out', scratch()], env);
  assert.equal(web.code, 2);
  assert.match(web.stderr, /rustup\.rs[^]*rustup target add wasm32-unknown-unknown[^]*micromamba/);
  const native = await kiln(['build', model, '--out', scratch(), '--engines', 'native'], env);
  assert.equal(native.code, 2);
  assert.match(native.stderr, /No suitable Rust/);
  assert.doesNotMatch(native.stderr, /wasm32/);
});

test('a copy of the sources says that the command needs Rust', async () => {
  const copy = scratch();
  for (const part of ['bin', 'crates', 'Cargo.toml', 'Cargo.lock', 'package.json'])
    cpSync(path.join(ROOT, part), path.join(copy, part), { recursive: true });
  symlinkSync(path.join(ROOT, 'node_modules'), path.join(copy, 'node_modules'), 'junction');
  const check = exec(process.execPath, [path.join(copy, 'bin/onnx-kiln.js'), 'check', model], { env: bare() });
  await assert.rejects(check, /ended with 2:[^]*No suitable Rust(?![^]*wasm32)/);
});

test('the command links no Burn', async () => {
  await useRust();
  const tree = await exec('cargo', ['tree', '--package=onnx-kiln-cli', '--edges=normal,build', '--prefix=none'], { cwd: ROOT });
  assert.match(tree, /^onnx-kiln-compiler /m);
  assert.doesNotMatch(tree, /^burn/m);
});

test('once the command is compiled, check, gate and report need no tools, and exit codes come through', async () => {
  const env = await withCommandAlone();
  await succeed(['check', model], env);
  const [results, history, page] = ['results', 'history', 'page'].map((name) => path.join(scratch(), name));
  const gate = async (ms, ...flags) => {
    writeFileSync(results, JSON.stringify({ version: 1, branch: 'main', case: { a: 1 }, metrics: { median_ms: ms } }));
    return (await kiln(['gate', '--results', results, '--history', history, '--baseline-branch', 'main', ...flags], env)).code;
  };
  assert.equal(await gate(10, '--stage', 'post-merge'), 0);
  assert.equal(await gate(11, '--stage', 'pre-merge'), 0);
  assert.equal(await gate(12, '--stage', 'pre-merge'), 1);
  assert.equal(await gate(10, '--gate', 'unknown'), 2);
  await succeed(['report', '--history', history, '--out', page], env);
});
