// `onnx-kiln build` and `check`, around the compiler: files, the cache and the output folder.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { before, test } from 'node:test';
import { scratch } from '../support/build.mjs';
import { descendantsOf, isRunning, until } from '../support/processes.mjs';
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
let twin;
before(async () => {
  twin = scratch();
  await Promise.all([pkg, twin].map((out) => succeed(build(out, layer))));
});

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

test('a failed build leaves the package as it was', async () => {
  const previous = contents(pkg);
  writeFileSync(file('empty.onnx'), '');
  writeFileSync(file('cut.onnx'), readFileSync(layer).subarray(0, 5000));
  writeFileSync(file('pointer.onnx'), 'version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n');
  const failed = await kiln(build(pkg, wider, ...['empty', 'cut', 'pointer', 'absent'].map((name) => file(`${name}.onnx`))));
  assert.equal(failed.code, 1);
  assert.match(failed.stderr, /empty\.onnx is empty[^]*cut\.onnx is truncated[^]*pointer\.onnx is a Git LFS[^]*error: .*absent\.onnx/);
  assert.deepEqual(contents(pkg), previous);
});

for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP', 'SIGKILL']) {
  test(`${signal} to the launcher ends cargo and rustc too, and leaves the package as it was`, async () => {
    const previous = contents(pkg);
    // It stands in for a rustc that takes long.
    const slow = file('slow-rustc');
    writeFileSync(slow, '#!/bin/sh\ncase "$*" in *root.rs*) exec sleep 600;; esac\nexec "$@"\n', { mode: 0o755 });
    const launcher = start(build(pkg, wider), { RUSTC_WRAPPER: slow });
    const exited = once(launcher, 'exit');
    await until(() => descendantsOf(launcher.pid).some(({ command }) => command === 'sleep 600'), 120_000);
    const started = descendantsOf(launcher.pid);
    launcher.kill(signal);
    assert.notEqual((await exited)[0], 0);
    await until(() => !started.some(({ pid }) => isRunning(pid)));
    assert.deepEqual(contents(pkg), previous);
  });
}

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
