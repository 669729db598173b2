import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { ENDLESS, spin } from '../support/fixtures.mjs';
import { Graph } from '../support/onnx.mjs';
import { reference } from '../support/reference.mjs';
import { noise } from '../support/tensors.mjs';
import { assertOutputs, assertRefused, binaryRequest, file, runSpec, serve, serveUploads, tenant } from './common.mjs';
import { ORT_DYLIB_PATH } from './python.mjs';

const server = await serveUploads(['dense', 'dense-external'], [], { env: { ORT_DYLIB_PATH } });
const ort = { 'x-provider': 'ort' };
const inputs = { x: noise([2, 40]) };

test('ort is listed, and runs served models', async () => {
  assert.deepEqual((await server.call('/v2')).json.providers, ['burn', 'ort']);
  for (const [stem, external] of [
    ['dense', []],
    ['dense-external', ['dense.data']],
  ]) {
    const response = await server.infer(stem, inputs, { ...ort, 'x-mode': 3 });
    assertOutputs(response, await reference(file(stem), inputs, { external }));
    assert.ok(response.json.parameters.perf_median_ms > 0);
  }
  assertRefused(await server.infer('dense', { x: noise([2, 41]) }, ort), 400, 'input-shape', /41/);
});

test('an upload for ort is private, and is none for burn', async () => {
  const onnx = readFileSync(file('not-compiled'));
  assertOutputs(await runSpec(server, onnx, inputs, { attach: true, headers: ort }), await reference(onnx, inputs));
  assertRefused(
    await runSpec(server, onnx, inputs, { headers: { ...ort, ...tenant('b') } }),
    404,
    'spec-missing',
    /lacks/,
  );
  assertRefused(await runSpec(server, onnx, inputs), 404, 'spec-missing', /lacks/);
});

test('an upload for ort reads no file of the server', async () => {
  const g = new Graph();
  g.output(g.op('Add', [g.input('x', 'float32', [512]), g.random([512])]), 'float32', [512]);
  const onnx = readFileSync(g.save(file('outside'), { external: 'outside.data' }));
  const response = await runSpec(server, onnx, { x: noise([512]) }, { attach: true, headers: ort });
  assertRefused(response, 400, 'external-data-missing', /no file of the server/);
});

test('a run on ort stops when its client leaves, and its uploads have the memory limit', { timeout: 100_000 }, async () => {
  const limited = await serveUploads(['spinner'], ['--upload-memory-mb', '256'], { env: { ORT_DYLIB_PATH } });
  await assert.rejects(limited.call('/v2/models/spinner/infer', { ...binaryRequest(ENDLESS, ort), signal: AbortSignal.timeout(2000) }));
  assertOutputs(await limited.call('/v2/models/spinner/infer', binaryRequest(spin(3), ort)), await reference(file('spinner'), spin(3)));

  const [onnx, small, large] = [readFileSync(file('outer')), ...[10, 12_000].map((rows) => ({ column: noise([rows, 1]) }))];
  assert.match((await runSpec(limited, onnx, large, { attach: true, headers: ort })).json.error, /alloc/i);
  assertOutputs(await runSpec(limited, onnx, small, { headers: ort }), await reference(onnx, small));
});

test('--device gpu runs on a GPU adapter', async () => {
  const onGpu = await serve(['dense'], ['--device', 'gpu']);
  const responses = await Promise.all([onGpu, server].map((it) => it.infer('dense', inputs, { 'x-mode': 3 })));
  assertOutputs(responses[0], await reference(file('dense'), inputs));
  assert.notEqual(...responses.map(({ json }) => json.parameters.perf_device));
});

test('--device gpu runs an upload on the GPU too', async () => {
  const [onGpu, onnx] = [await serveUploads([], ['--device', 'gpu']), readFileSync(file('not-compiled'))];
  const ask = (it) => runSpec(it, onnx, inputs, { attach: true, headers: { 'x-mode': 3, ...tenant('c') } });
  const responses = await Promise.all([onGpu, server].map(ask));
  assertOutputs(responses[0], await reference(onnx, inputs));
  assert.notEqual(...responses.map(({ json }) => json.parameters.perf_device));
});
