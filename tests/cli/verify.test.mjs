// `onnx-kiln verify` and `bench`, in a real browser.
import assert from 'node:assert/strict';
import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { before, test } from 'node:test';
import { buildPackage, scratch } from '../support/build.mjs';
import { Graph } from '../support/onnx.mjs';
import { reference } from '../support/reference.mjs';
import { tensor } from '../support/tensors.mjs';
import { kiln, parseLines, saveProto, succeed, transformerLayer } from './common.mjs';

const folder = scratch();
const file = (...parts) => path.join(folder, ...parts);
const layer = transformerLayer().save(file('layer.onnx'), { external: 'layer weights.data' });
let pkg;
before(async () => (pkg = await buildPackage([layer])));

async function verify(...args) {
  const { code, stdout, stderr } = await kiln(['verify', ...args, '--json']);
  assert.ok(stdout, stderr);
  return { code, ...JSON.parse(stdout) };
}

test('every engine build is compared with onnxruntime-web', async () => {
  const { code, trials } = await verify(layer, '--package', pkg, '--shape', 'batch=2,sequence=5', '--range', 'ids=0:49');
  assert.equal(code, 0, JSON.stringify(trials));
  for (const engine of ['webgpu', 'cpu-relaxed', 'cpu-fixed', 'cpu-relaxed-threads', 'cpu-fixed-threads', 'ndarray']) {
    const { inputs, outputs: [y] } = trials.find((trial) => trial.engine === engine);
    assert.deepEqual([inputs, y.name, y.matches], ['2x5', 'y', true]);
    assert.ok(y.largest_value > 1 && y.largest_error < 1e-4);
  }
});

test('a test data folder is checked against its stored outputs too', async () => {
  const ids = tensor('int64', [1, 3], [7, 8, 49]);
  const { y } = await reference(layer, { ids }, { external: ['layer weights.data'] });
  for (const set of [0, 1]) {
    mkdirSync(file('data', `test_data_set_${set}`), { recursive: true });
    y.data[33] += set;
    saveProto(file('data', `test_data_set_${set}`, 'input_0.pb'), ids);
    saveProto(file('data', `test_data_set_${set}`, 'output_0.pb'), y);
  }
  const { code, trials } = await verify(layer, '--package', pkg, '--engines', 'cpu-fixed', '--data', file('data'));
  assert.equal(code, 1);
  assert.deepEqual(trials.map(({ outputs }) => outputs.map(({ matches }) => matches)), [[true, true], [true, false]]);
  assert.match(trials[1].outputs[1].detail, /at \[0, 1, 1\]/);
});

test('an .npy file reaches the model, which may refuse it', async () => {
  const header = "{'descr': '<i4', 'fortran_order': False, 'shape': (1, 2), }\n";
  const npy = (...ids) => Buffer.concat([Buffer.from(`\x93NUMPY\x01\0${String.fromCharCode(header.length)}\0${header}`, 'latin1'), Buffer.from(Int32Array.from(ids).buffer)]);
  const args = ['verify', layer, '--package', pkg, '--engines', 'cpu-fixed', '--input', `ids=${file('ids.npy')}`];
  writeFileSync(file('ids.npy'), npy(3, 49));
  assert.match((await succeed(args)).stdout, /cpu-fixed +1x2 +y .* ok/);
  writeFileSync(file('ids.npy'), npy(3, 50));
  const { code, stderr } = await kiln(args);
  assert.equal(code, 2);
  assert.match(stderr, /onnxruntime-web failed.*50/);
});

test('an engine that does not start is a failure, even if another could stand in', async () => {
  const broken = scratch();
  cpSync(pkg, broken, { recursive: true });
  writeFileSync(path.join(broken, 'cpu-relaxed.wasm'), 'not wasm');
  const { code, trials } = await verify(layer, '--package', broken, '--engines', 'cpu-relaxed');
  assert.equal(code, 1);
  assert.match(trials[0].error, /The worker chose .* instead/);
});

test('--locate names the first node that differs', async () => {
  // With no tolerance, the first two nodes are exact and the long sums of the third are rounded differently.
  const g = new Graph();
  const x = g.op('Abs', [g.op('Neg', [g.input('x', 'float32', [8, 512])])]);
  g.output(g.op('Relu', [g.op('MatMul', [x, g.random([512, 16])], { out: 'product' })], { out: 'y' }), 'float32', [8, 16]);
  const { code, located } = await verify(g.save(file('sums.onnx')), '--engines', 'cpu-relaxed', '--tolerance', '0', '--locate');
  assert.deepEqual([code, located.matched, located.culprit.node, located.culprit.value], [1, 2, 'MatMul2', 'product']);
});

test('bench writes a record for each engine and shape, which gate takes as it is', async () => {
  const [results, history] = [file('results.jsonl'), file('history.jsonl')];
  const shapes = ['--shape', 'sequence=4', '--shape', 'sequence=6'];
  const job = ['--stage', 'post-merge', '--branch', 'main', '--case', 'machine=test'];
  const flags = ['--package', pkg, '--engines', 'webgpu,cpu-fixed', '--seconds', '0', '--out', results];
  assert.match((await succeed(['bench', layer, ...flags, ...shapes, ...job])).stdout, /median ms.*dispatches/);
  const records = parseLines(readFileSync(results, 'utf8'));
  const cases = ['webgpu', 'cpu-fixed'].flatMap((engine) => ['1x4', '1x6'].map((shape) => ({ engine, machine: 'test', model: 'layer', shape })));
  assert.deepEqual(records.map((record) => record.case), cases);
  for (const { case: { engine }, metrics } of records) {
    const gpu = engine === 'webgpu' ? ['dispatches', 'pipelines', 'gpu_bytes'] : [];
    const names = ['median_ms', 'p95_ms', 'runs_per_second', 'first_result_ms', 'peak_memory_bytes', ...gpu];
    for (const name of names) assert.ok(metrics[name] > 0, `${name} on ${engine}`);
    const wasmBytes = readFileSync(path.join(pkg, `${engine}.wasm`)).length;
    assert.ok(metrics.code_bytes > wasmBytes / 10 && metrics.code_bytes < wasmBytes);
  }

  await succeed(['gate', '--results', results, '--history', history]);
  records[0].metrics.dispatches *= 2;
  writeFileSync(results, records.map((record) => JSON.stringify(record)).join('\n'));
  const { code, stdout } = await kiln(['gate', '--results', results, '--history', history, '--stage', 'pre-merge', '--baseline-branch', 'main', '--json']);
  assert.deepEqual([code, JSON.parse(stdout).map(({ regression }) => regression)], [1, [true, false, false, false]]);
});

test('bench --peer adds the peer and the ratio', async () => {
  const results = file('peer.jsonl');
  await succeed(['bench', layer, '--package', pkg, '--engines', 'cpu-fixed', '--peer', '--seconds', '0', '--out', results]);
  const [{ metrics }] = parseLines(readFileSync(results, 'utf8'));
  assert.ok(Math.abs(metrics.speedup / (metrics.peer_median_ms / metrics.median_ms) - 1) < 1e-9);
  assert.ok(metrics.peer_code_bytes > metrics.code_bytes);
});
