// Small models against onnxruntime-web: written ones on every engine, and random ones with the passes on and off.
import assert from 'node:assert/strict';
import path from 'node:path';
import { after, test } from 'node:test';
import { ROOT, exec } from '../support/build.mjs';
import { reference } from '../support/reference.mjs';
import { assertClose } from '../support/tensors.mjs';
import { CASES } from './cases.mjs';
import * as families from './families.mjs';
import { BUILDS, runner, writeModels } from './harness.mjs';
import { nativeRunner } from './native.mjs';
import { randomGraph } from './random.mjs';
import { randomLayers } from './recurrent.mjs';

const RANDOM = Number(process.env.RANDOM_GRAPHS ?? 54);
/** The software adapter takes about a second for each new shader. */
const RANDOM_ON_GPU = RANDOM / 10;

const seeds = Array.from({ length: RANDOM }, (_, seed) => [`random graph ${seed}`, seed % 4 === 3 ? randomLayers : randomGraph, seed]);
const { folder, models } = writeModels([...seeds, ...Object.entries(CASES)]);
const files = models.map(({ file }) => file);
const fused = await runner(folder, files, Object.keys(BUILDS));
const general = await runner(folder, [], Object.keys(BUILDS), ['--any']);
const unfused = await runner(folder, [], ['cpu'], ['--any', '--no-fuse']);
const native = await nativeRunner(files);
after(native.close);

for (const [at, { name, file, runs, reference: twin }] of models.entries()) {
  test(name, async (t) => {
    const expected = await Promise.all(runs.map((inputs) => reference(twin, inputs)));
    const agrees = (label, run, engine) =>
      t.test(label, async () => {
        for (const [number, inputs] of runs.entries()) assertClose(await run(engine, file, inputs), expected[number], 2e-4);
      });
    await agrees('cpu', fused, 'cpu');
    await agrees('cpu, general', general, 'cpu');
    await agrees('cpu, general, not fused', unfused, 'cpu');
    await agrees('ndarray', fused, 'ndarray');
    await agrees('ndarray, general', general, 'ndarray');
    await agrees('native-cpu', native.run, 'native-cpu');
    if (at >= RANDOM_ON_GPU && at < RANDOM) return;
    await agrees('webgpu', fused, 'webgpu');
    if (at < RANDOM) await agrees('webgpu, general', general, 'webgpu');
    await agrees('native-gpu', native.run, 'native-gpu');
  });
}

test('these models hold every operator that check accepts', async () => {
  const check = async (...args) => (await exec(process.execPath, [path.join(ROOT, 'bin/onnx-kiln.js'), 'check', ...args])).trim().split('\n');
  const reports = (await check('--json', ...files, ...families.files)).map((line) => JSON.parse(line).report);
  // The reader resolves these two, so no report counts them.
  const tested = new Set(['Constant', 'Identity', ...reports.flatMap(({ operators }) => Object.keys(operators))]);
  const accepted = await check('--operators');
  assert(accepted.includes('GRU'));
  assert.deepEqual(accepted.filter((op) => !tested.has(op)), []);
});
