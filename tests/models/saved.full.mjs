// Networks as ONNX Runtime's optimisers save them, on the general engine, against onnxruntime-web.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { ROOT } from '../support/build.mjs';
import { generated } from '../support/python.mjs';
import { reference } from '../support/reference.mjs';
import { assertClose, tensor } from '../support/tensors.mjs';
import { runner } from './harness.mjs';

const PACKAGES = ['torch==2.8.0', 'transformers==4.49.0', 'onnx==1.24.0', 'onnxscript==0.7.2', 'onnxruntime==1.32.0'];
/** onnxruntime-web has no kernels for these, so it runs the file that they were fused from. */
const FOR_OTHER_DEVICES = ['BiasAdd', 'BiasSplitGelu', 'GemmFastGelu', 'GroupNorm', 'NhwcConv', 'RelativePositionBias', 'SkipGroupNorm'];
/** Each shader takes the software adapter about a second. */
const ON_WEBGPU = ['bert-o3.onnx', 'resnet-extended.onnx', 'unet-fused.onnx'];

const folder = await generated(path.join(ROOT, 'tests/models/export_saved.py'), PACKAGES);
const cases = JSON.parse(readFileSync(path.join(folder, 'index.json'), 'utf8'));
const run = await runner(folder, [], ['cpu', 'webgpu'], ['--any']);

test('the optimisers have fused what they are known to', () => {
  const written = new Set(cases.flatMap(({ operators }) => operators));
  const expected = ['Attention', 'BiasGelu', 'EmbedLayerNormalization', 'FusedConv', 'FusedGemm', 'FusedMatMul', 'GroupNorm', 'NhwcConv'];
  assert.deepEqual(expected.filter((operator) => !written.has(operator)), []);
});

for (const { file, source, operators, inputs: stored } of cases) {
  const inputs = Object.fromEntries(Object.entries(stored).map(([name, { type, dims, values }]) => [name, tensor(type, dims, values)]));
  const twin = operators.some((operator) => FOR_OTHER_DEVICES.includes(operator)) ? source : file;
  for (const engine of ON_WEBGPU.includes(file) ? ['cpu', 'webgpu'] : ['cpu']) {
    test(`${file}, on ${engine}`, async () => {
      assertClose(await run(engine, file, inputs), await reference(path.join(folder, twin), inputs), 2e-4);
    });
  }
}
