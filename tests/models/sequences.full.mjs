// PyTorch's lists and optionals as its exporters write them, and ONNX's node tests on sequences, on the general engine.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { ROOT } from '../support/build.mjs';
import { generated } from '../support/python.mjs';
import { failures } from '../support/recorded.mjs';

const PACKAGES = ['torch==2.8.0', 'transformers==4.49.0', 'onnx==1.24.0', 'onnxscript==0.7.2', 'onnxruntime==1.32.0'];
const folder = await generated(path.join(ROOT, 'tests/models/export_sequences.py'), PACKAGES);
const cases = JSON.parse(readFileSync(path.join(folder, 'index.json'), 'utf8'));

for (const engine of ['cpu', 'webgpu']) {
  test(`${cases.length} models with sequences or optionals, on ${engine}`, async () => {
    assert.deepEqual(await failures(folder, cases, engine, { general: true }), {});
  });
}
