// Kernels that use subgroups, against their plain forms and onnxruntime-web. dawn.full.mjs has other subgroup sizes.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertClose } from '../support/tensors.mjs';
import { EXTREME_PRODUCTS, FEATURE_RUNS, ONES } from './features.mjs';
import { harness } from './harness.mjs';
import { MODELS } from './models.mjs';

const h = await harness(MODELS);

for (const [name, runs] of Object.entries(FEATURE_RUNS)) {
  test(`${name} gives the same with subgroups and without`, async (t) => {
    const [plain, featured] = [await h.worker(t, { modest: true }), await h.worker(t)];
    for (const worker of [plain, featured]) await worker.load(name);
    for (const inputs of runs) {
      const outputs = await plain.run(name, inputs);
      assertClose(outputs, await h.expected(name, inputs));
      assertClose(await featured.run(name, inputs), outputs, 1e-5);
    }
    assert.equal((await plain.watch()).subgroupShaders, 0);
    assert.ok((await featured.watch()).subgroupShaders > 0, 'the adapter has no subgroups');
  });
}

test('float16 weights keep their infinities, NaN and subnormal numbers', async (t) => {
  const worker = await h.worker(t);
  await worker.load('extremeHalves');
  assert.deepEqual([...(await worker.run('extremeHalves', ONES)).y.data], EXTREME_PRODUCTS);
});
