// Networks of many families from PyTorch's two exporters, also optimised and quantised, against ONNX Runtime.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { ROOT } from '../support/build.mjs';
import { generated } from '../support/python.mjs';
import { failures } from '../support/recorded.mjs';
import { tensor } from '../support/tensors.mjs';
import { BUILDS, runner } from './harness.mjs';
import { NATIVE } from './native.mjs';

const PACKAGES = ['torch==2.8.0', 'transformers==4.49.0', 'onnx==1.24.0', 'onnxscript==0.7.2', 'onnxruntime==1.32.0'];
const folder = await generated(path.join(ROOT, 'tests/models/export_zoo.py'), PACKAGES);
const { cases, decoder } = JSON.parse(readFileSync(path.join(folder, 'index.json'), 'utf8'));

for (const engine of Object.keys({ ...BUILDS, ...NATIVE })) {
  test(`${cases.length} exported models on ${engine}`, async () => assert.deepEqual(await failures(folder, cases, engine), {}));
}

const file = path.join(folder, 'distilgpt2.onnx');
const run = await runner(folder, [file], ['cpu', 'webgpu']);

// A token takes seconds on the software adapter.
for (const [engine, count] of [['cpu', decoder.tokens.length], ['webgpu', 3]]) {
  test(`distilgpt2 with a KV cache generates ONNX Runtime's tokens on ${engine}`, async () => {
    const layers = Array.from({ length: 12 }, (_, at) => at);
    const tokens = [];
    let outputs = {};
    while (tokens.length < count) {
      const fresh = tokens.length ? tokens.slice(-1) : decoder.prompt;
      outputs = await run(engine, file, {
        tokens: tensor('int64', [1, fresh.length], fresh),
        mask: tensor('int64', [1, decoder.prompt.length + tokens.length], () => 1),
        ...Object.fromEntries(layers.map((at) => [`past.${at}`, outputs[`present.${at}`] ?? tensor('float32', [1, 12, 0, 64], [])])),
      });
      const logits = outputs.logits.data;
      tokens.push(logits.reduce((best, logit, at) => (logit > logits[best] ? at : best), 0));
    }
    assert.deepEqual(tokens, decoder.tokens.slice(0, count));
  });
}
