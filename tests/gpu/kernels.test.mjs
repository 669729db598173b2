// Each kernel against onnxruntime-web or its definition, on a device with the least that WebGPU promises.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertClose, noise, tensor } from '../support/tensors.mjs';
import { harness } from './harness.mjs';
import { ENCODER, FUNCTIONS, MODELS, PAIR_FUNCTIONS } from './models.mjs';

const h = await harness(MODELS);

function agrees(title, name, cases, tolerance) {
  test(title, async (t) => {
    const worker = await h.worker(t, { modest: true });
    await worker.load(name);
    for (const inputs of cases) assertClose(await worker.run(name, inputs), await h.expected(name, inputs), tolerance);
  });
}

const shapes = (...list) => list.map((dims, seed) => ({ x: noise(dims, { seed }) }));

// In each list, the last shape is large enough for whole tiles, or for a row to be reduced in pieces.
agrees('softmax, normalisation, reductions and copies', 'rows', shapes([1, 1, 37], [3, 67, 37], [1, 1100, 37]));
agrees('linear layers, 4-bit weights and MatMul', 'products', shapes([1, 1, 37], [2, 19, 37], [24, 67, 37]));
agrees('convolutions, pooling and resizing', 'images', shapes([1, 3, 4, 5], [2, 3, 9, 7], [1, 3, 61, 53]));
// One wrong level of one activation would be 1e-3 of the largest result.
agrees('8-bit products are exact', 'quantized', shapes([1, 6, 3, 37], [1, 6, 90, 37]), 1e-6);

const LOWEST = -3.4028234663852886e38;
const sentences = (batch, length, masked) => ({
  x: noise([batch, length, ENCODER.width]),
  mask: tensor('float32', [batch, 1, 1, length], masked),
});
agrees('attention over several tiles of keys, some wholly masked', 'encoder', [
  sentences(1, 1, () => 0),
  sentences(2, 17, (at) => (at > 13 ? LOWEST : 0)),
  sentences(1, 75, (at) => (at < 40 ? -Infinity : 0)),
]);

test('functions follow IEEE 754 at the edges of their domains, and keep their precision', async (t) => {
  const sizes = [0, 1e-6, 1 / 3, 0.5, 0.999, 1, 1.001, 1.5, 2, 2.5, 3, 10, 45, 80, 101, 1000.5, 65_504, Infinity];
  const values = [NaN, ...sizes.flatMap((size) => (size ? [size, -size] : [0]))];
  const [a, b] = [(at) => Math.floor(at / values.length), (at) => at % values.length]
    .map((pick) => tensor('float32', [values.length ** 2], (at) => values[pick(at)]));
  const worker = await h.worker(t, { modest: true });
  await worker.load('functions');
  const outputs = await worker.run('functions', { a, b });
  assert.ok((await worker.watch()).dispatchWorkgroups >= Object.keys(outputs).length, 'the host did the work');

  const wrong = Object.entries({ ...FUNCTIONS, ...PAIR_FUNCTIONS }).flatMap(([op, define]) => {
    const share = ['Div', 'Mod'].includes(op) ? 0 : 3e-5;
    const at = outputs[op].data.findIndex((found, i) => {
      const wanted = Math.fround(define(a.data[i], b.data[i]));
      // A GPU may flush the smallest numbers to zero.
      const slack = Number.isFinite(wanted) ? share * Math.abs(wanted) + 1e-37 : 0;
      return !(found === wanted || Object.is(found, wanted) || Math.abs(found - wanted) <= slack);
    });
    return at < 0 ? [] : [`${op}(${a.data[at]}, ${b.data[at]}) is ${outputs[op].data[at]}`];
  });
  assert.deepEqual(wrong, []);
});
