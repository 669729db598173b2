// Real exports of scikit-learn, XGBoost and LightGBM on the general engine, against onnxruntime-web.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { ROOT, scratch } from '../support/build.mjs';
import { Graph } from '../support/onnx.mjs';
import { generated } from '../support/python.mjs';
import { reference } from '../support/reference.mjs';
import { assertClose, tensor } from '../support/tensors.mjs';
import { exposed, feed, floats, times } from './classical.mjs';
import { runner } from './harness.mjs';

const PACKAGES = [
  'scikit-learn==1.9.1',
  'skl2onnx==1.20.0',
  'onnxmltools==1.16.0',
  // The ordinary package for Linux brings CUDA's libraries along.
  `${process.platform === 'linux' ? 'xgboost-cpu' : 'xgboost'}==3.2.0`,
  'lightgbm==4.7.0',
  'pandas==3.1.2',
  'onnx==1.24.0',
  'packaging',
];
/** One of each kind, since the software adapter takes a second for each shader. */
const ON_GPU = ['table', 'logistic-three', 'svc-probabilities-three', 'perceptrons-two', 'gaussian-bayes-three', 'xgboost-two', 'lightgbm-three'];

const folder = await generated(path.join(ROOT, 'tests/models/export_classical.py'), PACKAGES);
const names = readdirSync(folder).flatMap((file) => (file.endsWith('.json') ? path.parse(file).name : []));
const run = await runner(folder, [], ['cpu', 'webgpu'], ['--any']);

function feedsOf(name) {
  const feeds = Object.entries(JSON.parse(readFileSync(path.join(folder, `${name}.json`), 'utf8')));
  return Object.fromEntries(feeds.map(([input, { type, dims, values }]) => [input, tensor(type, dims, values)]));
}

for (const [engine, chosen] of [['cpu', names], ['webgpu', ON_GPU]]) {
  for (const name of chosen) {
    test(`${name}, on ${engine}`, async () => {
      const [file, feeds] = [path.join(folder, `${name}.onnx`), feedsOf(name)];
      assertClose(await run(engine, file, feeds), await reference(file, feeds));
    });
  }
}

test("a classifier that was exported with the defaults is refused, with the exporter's option", async () => {
  await assert.rejects(run('cpu', path.join(folder, 'zipmap.onnx'), {}), /ZipMap.*zipmap=False/);
});

test('a tree of a million nodes, half a million deep, loads and runs', async () => {
  // Each branch sends its own number, and all below, to a leaf with that weight.
  const BRANCHES = 500_000;
  const ids = times(2 * BRANCHES + 1, (id) => id);
  const isBranch = (id) => id % 2 === 0 && id < 2 * BRANCHES;
  const leaves = ids.filter((id) => !isBranch(id));
  const g = new Graph();
  const feeds = feed(g, 'x', tensor('float32', [3, 1], [0, 123_456, 1e9]));
  exposed(g, 'y', 'TreeEnsembleRegressor', ['x'], {
    n_targets: 1,
    nodes_treeids: ids.map(() => 0),
    nodes_nodeids: ids,
    nodes_featureids: ids.map(() => 0),
    nodes_modes: ids.map((id) => (isBranch(id) ? 'BRANCH_LEQ' : 'LEAF')),
    nodes_values: floats(ids.map((id) => id >> 1)),
    nodes_hitrates: floats(ids.map(() => 1)),
    nodes_missing_value_tracks_true: ids.map(() => 0),
    nodes_truenodeids: ids.map((id) => (isBranch(id) ? id + 1 : 0)),
    nodes_falsenodeids: ids.map((id) => (isBranch(id) ? id + 2 : 0)),
    target_treeids: leaves.map(() => 0),
    target_nodeids: leaves,
    target_ids: leaves.map(() => 0),
    target_weights: floats(leaves.map((id) => id >> 1)),
  });
  const elsewhere = scratch();
  const runThere = await runner(elsewhere, [], ['cpu'], ['--any']);
  const outputs = await runThere('cpu', g.save(path.join(elsewhere, 'deep.onnx')), feeds);
  assertClose(outputs, { 'y 0': tensor('float32', [3, 1], [0, 123_456, BRANCHES]) }, 0);
});
