// The launcher on a machine that lacks the tools.
import assert from 'node:assert/strict';
import { symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { CACHE } from '../../bin/system.js';
import { scratch } from '../support/build.mjs';
import { kiln, succeed } from './common.mjs';

const bare = () => ({ PATH: scratch(), ONNX_KILN_CACHE: scratch() });

test('without Rust, it says what to install', async () => {
  const build = await kiln(['build', 'a.onnx', '--out', scratch()], bare());
  assert.equal(build.code, 2);
  assert.match(build.stderr, /rustup\.rs[^]*rustup target add wasm32-unknown-unknown[^]*micromamba/);
  const check = await kiln(['check', 'a.onnx'], bare());
  assert.match(check.stderr, /No suitable Rust/);
  assert.doesNotMatch(check.stderr, /wasm32/);
});

test('once the command is compiled, gate and report need no tools, and exit codes come through', async () => {
  await succeed(['--version']);
  const env = bare();
  symlinkSync(path.join(CACHE, 'cli'), path.join(env.ONNX_KILN_CACHE, 'cli'), 'junction');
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
