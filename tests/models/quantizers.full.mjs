// What ONNX Runtime's quantisers write, on the general engine, against ONNX Runtime.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { ROOT } from '../support/build.mjs';
import { generated } from '../support/python.mjs';
import { failures } from '../support/recorded.mjs';

const PACKAGES = ['torch==2.8.0', 'transformers==4.49.0', 'onnx==1.24.0', 'onnxscript==0.7.2', 'onnxruntime==1.32.0'];
const folder = await generated(path.join(ROOT, 'tests/models/quantize_zoo.py'), PACKAGES);
const { cases, operators } = JSON.parse(readFileSync(path.join(folder, 'index.json'), 'utf8'));

test('the quantisers wrote the operators that these models are for', () => {
  const qlinear = 'Add AveragePool Concat Conv GlobalAveragePool LeakyRelu MatMul Mul Sigmoid Softmax Where'.split(' ').map((op) => `QLinear${op}`);
  const others = 'DequantizePacked GatherBlockQuantized MatMulBnb4 MatMulNBits NhwcMaxPool QAttention QEmbedLayerNormalization QGemm'.split(' ');
  assert.deepEqual([...qlinear, ...others].filter((op) => !operators[op]), []);
});

// The software adapter takes about a second for each new shader.
const onGpu = cases.filter((name) => /^cnn-QOperator-QInt8-saved$|^bert-(QOperator-4bit-False|bnb4-1)$/.test(name));

for (const [engine, names] of Object.entries({ cpu: cases, ndarray: cases, webgpu: onGpu })) {
  test(`${names.length} quantised models on ${engine}`, async () => assert.deepEqual(await failures(folder, names, engine, { general: true }), {}));
}
