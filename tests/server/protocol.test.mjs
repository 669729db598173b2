import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { deflateSync, gzipSync } from 'node:zlib';
import { reference } from '../support/reference.mjs';
import { noise, seeded, tensor } from '../support/tensors.mjs';
import { CLI, assertOutputs, assertRefused, binaryRequest, file, pkg, request, serve, sha256 } from './common.mjs';

const server = await serve(['dense', 'dense-external', 'dtypes', 'encoder'], ['--package', pkg], { command: CLI });
const inputs = { x: noise([2, 40]) };
const expected = await reference(file('dense'), inputs);
const INFER = '/v2/models/dense/infer';

test('health, readiness and listings', async () => {
  for (const route of ['health/live', 'health/ready', 'models/dense/ready', 'models/dense/versions/1/ready'])
    assert.equal((await server.call(`/v2/${route}`)).status, 200, route);
  const { name, extensions, providers, uploads } = (await server.call('/v2')).json;
  assert.deepEqual([name, providers, uploads], ['onnx-kiln', ['burn'], false]);
  assert.ok(extensions.includes('binary_tensor_data'));
  assert.deepEqual((await server.call('/v2/models')).json.models, ['dense', 'dense-external', 'dtypes', 'encoder']);
});

test('metadata gives free dimensions as -1, and their names', async () => {
  const { json } = await server.call('/v2/models/dense');
  assert.deepEqual(json.inputs, [
    { name: 'x', datatype: 'FP32', shape: [-1, 40], parameters: { dim_names: ['batch', null] } },
  ]);
  assert.deepEqual(
    json.outputs.map(({ name }) => name),
    ['y', 'positive'],
  );
  assert.equal(json.parameters.sha256, sha256(readFileSync(file('dense'))));
});

test('flat, nested, binary and compressed requests match ONNX Runtime', async () => {
  const flat = request(inputs);
  const [{ data }] = flat.inputs;
  const nested = { inputs: [{ ...flat.inputs[0], data: [data.slice(0, 40), data.slice(40)] }] };
  const binary = binaryRequest(inputs);
  for (const options of [
    { body: flat },
    { body: nested },
    binary,
    { body: gzipSync(binary.body), headers: { ...binary.headers, 'content-encoding': 'gzip' } },
    { body: deflateSync(JSON.stringify(flat)), headers: { 'content-encoding': 'deflate' } },
  ])
    assertOutputs(await server.call(INFER, options), expected);
  const external = await reference(file('dense-external'), inputs, { external: ['dense.data'] });
  assertOutputs(await server.infer('dense-external', inputs), external);
});

test('a response has the id, and only the outputs that were asked for', async () => {
  const body = { ...request(inputs), id: '<7>"', outputs: [{ name: 'positive', parameters: { binary_data: true } }] };
  const response = await server.call('/v2/models/dense/versions/1/infer', { body });
  assertOutputs(response, { positive: expected.positive });
  assert.deepEqual([response.json.id, response.json.model_name, response.rest.length], ['<7>"', 'dense', 64]);
});

test('JSON keeps int64 exact, and spells out an infinity', async () => {
  const input = (name, datatype, data, shape = '[2]') =>
    `{"name":"${name}","datatype":"${datatype}","shape":${shape},"data":${data}}`;
  const given = [
    input('half', 'FP16', '[0.25,60000]'),
    input('whole', 'INT32', '[3,-4]'),
    input('long', 'INT64', '[4503599627370497,-4611686018427387903]'),
    input('byte', 'UINT8', '[0,255]'),
    input('flag', 'BOOL', '[true]', '[]'),
  ];
  const text = String((await server.call('/v2/models/dtypes/infer', { body: `{"inputs":[${given}]}` })).bytes);
  for (const data of [
    '[0.5,"Infinity"]',
    '[9,16]',
    '[9007199254740994,-9223372036854775806]',
    '[0.0,255.0]',
    '[false]',
  ])
    assert.ok(text.includes(`"data":${data}`), `${data} in ${text}`);
});

test('X-Mode chooses outputs, timings or both', async () => {
  for (const mode of [1, 2, 3]) {
    const response = await server.infer('dense', inputs, { 'x-mode': mode });
    if (mode & 1) assertOutputs(response, expected);
    else assert.deepEqual(response.json.outputs, []);
    const timings = response.json.parameters;
    if (mode & 2)
      assert.ok(timings.perf_median_ms > 0 && timings.perf_p95_ms >= timings.perf_median_ms && timings.perf_device);
    else assert.equal(timings, undefined);
  }
  for (const mode of ['0', '4', '7', '-1', '+1', '1.0', 'DATA', '', ['1', '2']])
    assertRefused(await server.infer('dense', inputs, { 'x-mode': mode }), 400, 'invalid-argument', /X-Mode/);
});

test('each mistake gets a JSON error that names it', async () => {
  const body = request(inputs);
  const ids = tensor('int64', [1, 1], [50]);
  for (const [route, options, ...refusal] of [
    ['/v1/models', {}, 404, 'unknown-operation', /GET \/v1\/models/],
    ['/v2/models/other/ready', {}, 404, 'model-unknown', /'other'.*dense/],
    ['/v2/models/dense/versions/2', {}, 404, 'model-unknown', /version '2'/],
    ['/v2/models/%ff', {}, 400, 'invalid-argument', /%ff/],
    [INFER, {}, 405, 'invalid-argument', /GET/],
    [INFER, { body, headers: { 'content-encoding': 'br' } }, 415, 'invalid-argument', /gzip/],
    [INFER, { body, headers: { 'content-encoding': 'gzip' } }, 400, 'invalid-argument', /cannot be read/],
    [INFER, { body, headers: { 'x-tenant-id': 'abc' } }, 400, 'invalid-argument', /12 hex digits/],
    [INFER, { body, headers: { 'x-provider': 'ort' } }, 400, 'provider-unavailable', /'ort'.*burn/],
    [INFER, { body, headers: { 'x-provider': 'tf' } }, 400, 'provider-unavailable', /'tf'/],
    [INFER, { body, headers: { 'inference-header-content-length': 1e9 } }, 400, 'invalid-argument', /1000000000/],
    [INFER, { body: '{"inputs":' }, 400, 'invalid-argument', /EOF/],
    [INFER, { body: '['.repeat(1e6) }, 400, 'invalid-argument', /not the JSON of/],
    [INFER, { body: { inputs: [] } }, 400, 'input-missing', /'x'/],
    [INFER, { body: request({ x: noise([1, 41]) }) }, 400, 'input-shape', /41/],
    [INFER, { body: request({ x: tensor('int64', [1, 40], () => 1) }) }, 400, 'input-type', /int64/],
    [INFER, { body: request({ ['x'.repeat(17 << 20)]: inputs.x }) }, 413, 'limit-exceeded', /names/],
    [INFER, { body: { ...body, outputs: [{ name: 'z' }] } }, 400, 'output-unknown', /'z'/],
    [
      '/v2/models/encoder/infer',
      { body: request({ input_ids: ids, attention_mask: ids, token_type_ids: ids }) },
      400,
      'index-out-of-range',
      /50/,
    ],
    [`/v2/specs/${'0'.repeat(64)}/infer`, { body }, 403, 'uploads-disabled', /--allow-uploads/],
  ])
    assertRefused(await server.call(route, options), ...refusal);
  assertOutputs(await server.infer('dense', inputs), expected);
});

test('damaged requests get an answer or a 400', async () => {
  const next = seeded(1);
  const pick = (count) => Math.floor(next() * count);
  const { body, headers } = binaryRequest(inputs);
  const statuses = new Set();
  for (let round = 0; round < 500; round++) {
    const damaged = Buffer.from(body);
    damaged[pick(headers['inference-header-content-length'])] = '0123456789-.e[]{}",\0'.charCodeAt(pick(20));
    statuses.add((await server.call(INFER, { body: damaged, headers })).status);
  }
  assert.deepEqual([...statuses].sort(), [200, 400]);
});

test('SIGTERM reaches the server through the launcher', async () => {
  process.kill(server.pid);
  assert.equal(await server.exited, 0);
  await assert.rejects(server.call('/v2', { agent: false }), { code: 'ECONNREFUSED' });
});
