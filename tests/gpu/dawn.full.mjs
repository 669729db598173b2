// Under Node with Dawn, on Mesa's software driver: the packed benchmark, and the features that Chromium's adapter lacks.
import assert from 'node:assert/strict';
import { cpSync, readFileSync, readdirSync, rmSync, statSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { ROOT, buildPackage, exec, scratch } from '../support/build.mjs';
import { nodeAlone } from '../support/packed.mjs';
import { lavapipe } from '../support/tools.mjs';

const options = { skip: process.platform !== 'linux' && "Mesa's driver is installed on Linux only" };

const bytesIn = (folder) => readdirSync(folder, { recursive: true }).reduce((sum, name) => sum + statSync(path.join(folder, name)).size, 0);

test('the packed benchmark', options, async (t) => {
  const [packed, folder] = [scratch(), scratch()];
  await exec(process.execPath, [path.join(ROOT, 'scripts/bench-gpu.mjs'), '--pack', packed]);
  cpSync(packed, folder, { recursive: true });
  rmSync(packed, { recursive: true });
  assert.ok(bytesIn(folder) < 55e6, `${bytesIn(folder)} bytes`);

  const driver = await lavapipe();
  const run = (flags, env = driver) => exec(process.execPath, ['run.js', ...flags], { cwd: folder, env: { ...nodeAlone(), ...env } });
  const written = () => JSON.parse(readFileSync(path.join(folder, 'bench-gpu.json'), 'utf8'));

  await t.test('checks and times each model on both runtimes with Node alone, and says that the adapter is software', async () => {
    assert.match(await run(['--seconds', '0']), /Adapter: .*llvmpipe[^]*SOFTWARE ADAPTER/);
    const { adapter, size, results } = written();
    assert.deepEqual([adapter.software, size], [true, 'small']);
    assert.deepEqual([...new Set(results.map(({ model }) => model))], ['transformer', 'convolutional', 'decoder']);
    for (const figures of results.flatMap(({ ours, peer }) => [ours, peer])) {
      assert.ok(figures.error < 1e-4 && figures.median_ms > 0 && figures.dispatches > 0, JSON.stringify(figures));
    }
  });

  await t.test('gives no figure for a model that runs out of time', async () => {
    await assert.rejects(run(['--model', 'decoder', '--minutes', '0.001']), /ended with 1[^]*out of time/);
    assert.deepEqual(written().results.map(Object.keys), [['model', 'failure']]);
  });

  await t.test('explains a missing driver and a wrong flag', async () => {
    await assert.rejects(run([], { VK_ICD_FILENAMES: path.join(folder, 'absent.json') }), /ended with 3[^]*no adapter[^]*Vulkan driver/);
    await assert.rejects(run(['--size', 'huge']), /ended with 2[^]*--size is full or small/);
  });
});

for (const size of [4, 8, 16]) {
  test(`shader-f16 and subgroups of ${size} give what the plain forms do`, options, async () => {
    const pkg = await buildPackage([], { engines: 'webgpu', args: ['--any'] });
    const env = { ...process.env, ...(await lavapipe()), LP_NATIVE_VECTOR_WIDTH: String(32 * size) };
    assert.equal(await exec(process.execPath, [path.join(ROOT, 'tests/gpu/on-dawn.mjs'), pkg], { env }), `subgroups of ${size}\n`);
  });
}
