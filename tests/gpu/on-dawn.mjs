// `node on-dawn.mjs PACKAGE`: compares each kernel that uses an optional feature with its plain form, and prints what it used.
import assert from 'node:assert/strict';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { poseAsWorker, useDawn } from '../support/dawn.mjs';
import { assertClose, numbers } from '../support/tensors.mjs';
import { tool } from '../support/tools.mjs';
import { EXTREME_PRODUCTS, FEATURE_MODELS, FEATURE_RUNS, HALVES, ONES, everyHalf, identityRows } from './features.mjs';

const importFrom = (folder) => import(pathToFileURL(path.join(folder, 'index.js')));
useDawn(await importFrom(await tool('webgpu')));
poseAsWorker();
const { loadSession } = await importFrom(process.argv[2]);

let isPlain, shaders;
const { requestAdapter } = GPU.prototype;
GPU.prototype.requestAdapter = async function (options) {
  const adapter = await requestAdapter.call(this, options);
  return isPlain ? Object.defineProperty(adapter, 'features', { value: new Set() }) : adapter;
};
const { createShaderModule } = GPUDevice.prototype;
GPUDevice.prototype.createShaderModule = function (descriptor) {
  shaders.push(descriptor.code);
  return createShaderModule.call(this, descriptor);
};

/** Each session gets a new device, since the last release ends the engine. `mark` is in the shaders that are not plain. */
async function run(graph, runs, { plain, mark }) {
  [isPlain, shaders] = [plain, []];
  const { session } = await loadSession(graph().encode(), 'gpu', { worker: false, allowSoftwareGpu: true });
  const results = [];
  for (const inputs of runs) results.push(await session.run(inputs));
  await session.release();
  assert.equal(shaders.some((code) => code.includes(mark)), !plain, `${graph.name}: ${mark}`);
  return results;
}

for (const [name, runs] of Object.entries(FEATURE_RUNS)) {
  const expected = await run(FEATURE_MODELS[name], runs, { plain: true, mark: 'enable subgroups' });
  const found = await run(FEATURE_MODELS[name], runs, { plain: false, mark: 'enable subgroups' });
  for (const [at, outputs] of found.entries()) assertClose(outputs, expected[at], 1e-5);
}

const weights = numbers(HALVES);
// The second has enough rows for tiles.
const identities = [256, 768].map((rows) => ({ x: identityRows(rows) }));
for (const plain of [true, false]) {
  for (const { y } of await run(everyHalf, identities, { plain, mark: 'alias Weight = f16' })) {
    assert.equal(y.data.findIndex((value, at) => value !== weights[at % weights.length]), -1);
  }
  const [{ y }] = await run(FEATURE_MODELS.extremeHalves, [ONES], { plain, mark: 'alias Weight = f16' });
  assert.deepEqual([...y.data], EXTREME_PRODUCTS);
}

const { info } = await navigator.gpu.requestAdapter();
console.log(`subgroups of ${info.subgroupMinSize}`);
process.exit();
