// `checkModel`, under Node. The demo's tests use it in a page.
import assert from 'node:assert/strict';
import path from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { buildPackage } from '../support/build.mjs';
import { fixturePackage } from '../support/fixtures.mjs';
import { Graph } from '../support/onnx.mjs';

const importFrom = (pkg) => import(pathToFileURL(path.join(pkg, 'index.js')));
const { pkg: compiledOnly, models } = await fixturePackage();
const { checkModel } = await importFrom(await buildPackage([], { engines: 'cpu-fixed', args: ['--any'] }));
const at = (name) => path.join(models, name);

test('a model that runs gets its signature, its report, and inputs of the given sizes', async () => {
  const { verdict, signature, report, examples } = await checkModel(at('encoder.onnx'), { sizes: { batch: 3, sequence: 5 } });
  assert.equal(verdict, 'runs');
  assert.deepEqual(signature.outputs, [{ name: 'last_hidden_state', dtype: 'float32', shape: ['batch', 'sequence', 16] }]);
  assert.equal(report.operators.Gather, 2);
  const { dims, values } = examples[0][0];
  assert.deepEqual(dims, [3, 5]);
  assert(values.uniform.high < 50);
});

test('a refusal lists every node', async () => {
  const g = new Graph();
  g.output(g.op('Frobnicate', [g.op('Frobnicate', [g.input('x', 'float32', [1])])]), 'float32');
  const { verdict, problems } = await checkModel(g.encode());
  assert.equal(verdict, 'refused');
  assert.deepEqual(problems.map(({ node }) => node), ['Frobnicate0', 'Frobnicate1']);
});

test('external data is asked for, and then read', async () => {
  const model = at('dense-external.onnx');
  assert.deepEqual(await checkModel(model), { verdict: 'incomplete', missingFiles: ['dense.data'] });
  assert.equal((await checkModel(model, { externalData: [{ path: 'dense.data', url: at('dense.data') }] })).verdict, 'runs');
});

test('bad arguments, an abort and a package without the general engines are errors', async () => {
  const model = at('dense.onnx');
  await assert.rejects(checkModel(new Uint8Array()), { code: 'model-empty' });
  await assert.rejects(checkModel(model, { sizes: { batch: -1 } }), { name: 'RangeError', message: /sizes.batch/ });
  await assert.rejects(checkModel(model, { shapes: { x: 2 } }), { name: 'TypeError', message: /shapes.x/ });
  await assert.rejects(checkModel(model, { signal: AbortSignal.abort() }), { name: 'AbortError' });
  await assert.rejects((await importFrom(compiledOnly)).checkModel(model), { code: 'engine-missing', message: /--any/ });
});
