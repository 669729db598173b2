// Results, metadata and input errors, which must be the same on every engine.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { afterEach, before, describe, test } from 'node:test';
import { ENGINES } from '../support/remote.mjs';
import { assertClose, noise, tensor } from '../support/tensors.mjs';
import { harness, rows } from './harness.mjs';

const h = await harness();

const tokens = (batch, length, id = (index) => (7 * index) % 50) => ({
  input_ids: tensor('int64', [batch, length], id),
  attention_mask: tensor('int64', [batch, length], (index) => Number(index % 4 < 3)),
  token_type_ids: tensor('int64', [batch, length], (index) => index % 2),
});

const { x } = rows(2);
const BAD_INPUTS = [
  ['dense', {}, 'input-missing', /'x'/],
  ['dense', { x, extra: x }, 'input-unknown', /extra/],
  ['dense', { x: 5 }, 'invalid-argument', /'x'/],
  ['dense', { x: null }, 'invalid-argument', /'x'/],
  ['dense', { x: noise([2, 40], { type: 'int32' }) }, 'input-type', /int32.*float32|float32.*int32/],
  ['dense', { x: { ...x, data: [...x.data] } }, 'input-type', /Float32Array/],
  ['dense', { x: { ...x, dims: [80] } }, 'input-shape', /'x'/],
  ['dense', { x: { ...x, dims: [4, 20] } }, 'input-shape', /40/],
  ['dense', { x: { ...x, dims: [3, 40] } }, 'input-length', /80.*120/],
  ['dense', { x: { ...x, dims: [-2, -40] } }, 'invalid-argument', /dims/],
  ['dense', { x: { ...x, dims: [2 ** 32 + 2, 40] } }, 'limit-exceeded', /'x'/],
  ['encoder', { ...tokens(1, 3), attention_mask: tokens(1, 4).attention_mask }, 'shape-mismatch', /^Node .*\[1, 3, 16\] and \[1, 4, 1\]/],
  ['encoder', tokens(1, 3, () => 50), 'index-out-of-range', /50/],
  ['encoder', tokens(1, 13), 'shape-mismatch', /13/],
];
const messagesByEngine = {};

for (const [engine, { backend, options }] of Object.entries(ENGINES)) {
  describe(engine, () => {
    // One worker serves all, and one session keeps its engine alive, since a software GPU compiles shaders slowly.
    let worker;
    before(async () => (worker = await h.worker({ after() {} }, engine)));
    afterEach(async () => {
      await worker.load('keeper', {}, { graphUrl: '/models/invert.onnx' });
      const { sessions } = await worker.call('get-stats');
      for (const sessionId of sessions) if (sessionId !== 'keeper') await worker.call('dispose-session', { sessionId });
    });

    test("a load describes the model, and fetches no other engine's files", async () => {
      const earlier = h.server.requests.length;
      const { loadMs, engine: info, ...loaded } = await worker.load('dense');
      const port = (name, width) => ({ name, isTensor: true, type: 'float32', shape: ['batch', width] });
      assert.deepEqual(loaded, {
        sessionId: 'dense',
        executionProvider: options.executionProvider,
        inputNames: ['x'],
        outputNames: ['y', 'positive'],
        inputMetadata: [port('x', 40)],
        outputMetadata: [port('y', 8), port('positive', 8)],
      });
      assert.deepEqual(
        [info.backend, info.compiled, info.threads, 'adapter' in info, loadMs > 0],
        [backend, true, 1, engine === 'webgpu', true],
      );
      const file = engine === 'cpu' ? 'cpu-relaxed' : engine;
      assert.deepEqual(h.server.requests.slice(earlier).sort(), [
        'GET /models/dense.onnx',
        `GET /pkg/${file}.js`,
        `GET /pkg/${file}.wasm`,
      ]);
    });

    test("results are onnxruntime-web's", async () => {
      const dtypes = {
        half: tensor('float16', [3], [0x3c00, 0xc200, 0x3555]),
        whole: tensor('int32', [3], [-3, 7, 40_000]),
        long: tensor('int64', [3], [-5, 0, 70_000]),
        byte: tensor('uint8', [3], [0, 128, 255]),
        flag: tensor('bool', [], [1]),
      };
      const cases = [
        ['dense', rows(1)],
        ['dense', rows(33)],
        ['dense', rows(0)],
        ['dense-tuned', rows(2)],
        ['encoder', tokens(2, 12)],
        ['encoder', tokens(1, 1)],
        ['dtypes', dtypes],
      ];
      for (const [name, inputs] of cases) {
        await worker.load(name);
        assertClose(await worker.run(name, inputs), await h.expected(name, inputs));
      }
      assert.deepEqual((await worker.run('encoder', tokens(1, 0))).last_hidden_state.dims, [1, 0, 16]);
    });

    test('external data comes from a URL or from bytes', async () => {
      const expected = await h.expected('dense-external', rows(2), { external: ['dense.data'] });
      const bytes = (name) => new Uint8Array(readFileSync(path.join(h.models, name)));
      const manifests = {
        urls: {
          graphUrl: '/models/dense-external.onnx',
          externalData: [{ path: './dense.data', url: '/models/dense.data' }],
        },
        bytes: {
          graphBytes: bytes('dense-external.onnx'),
          externalData: [{ path: 'dense.data', data: bytes('dense.data') }],
        },
      };
      for (const [name, manifest] of Object.entries(manifests)) {
        await worker.load(name, {}, manifest);
        assertClose(await worker.run(name, rows(2)), expected);
      }
    });

    test('bad inputs are named, and harm nothing', async () => {
      await Promise.all([worker.load('dense'), worker.load('encoder')]);
      const messages = (messagesByEngine[engine] = []);
      for (const [sessionId, inputs, code, pattern] of BAD_INPUTS) {
        const error = await worker.refusal('run-session', { sessionId, inputs });
        assert.equal(error.code, code, error.message);
        assert.match(error.message, pattern);
        messages.push(error.message);
      }
      await worker.assertRuns();
      assert(!(await worker.stages()).includes('session-recovering'));
    });

    test('fixed dimensions are shown and enforced, also with graph capture', async () => {
      const { inputMetadata } = await worker.load('dense', {
        freeDimensionOverrides: { batch: 2 },
        enableGraphCapture: true,
      });
      assert.deepEqual(inputMetadata[0].shape, [2, 40]);
      assert.equal((await worker.refusal('run-session', { sessionId: 'dense', inputs: rows(3) })).code, 'input-shape');
      for (const seed of [1, 2, 3]) await worker.assertRuns(seed);
    });

    test('a profile names the nodes', async () => {
      await worker.load('encoder', { profile: true });
      const request = { sessionId: 'encoder', inputs: tokens(1, 4) };
      const { profile } = await worker.call('run-session', request);
      assert(
        profile.some(({ node }) => /^LayerNormalization\d+$/.test(node)),
        JSON.stringify(profile),
      );
      assert(profile.every(({ op, startMs, durationMs }) => op && startMs >= 0 && durationMs >= 0));
      assert(!('profile' in (await worker.call('run-session', { ...request, profile: false }))));
    });

    test('memory is flat over many lives, and the last dispose gives it back', async () => {
      await worker.load('encoder');
      const live = (times) =>
        worker.inPage(
          async (client, [times, options, inputs]) => {
            for (let life = 0; life < times; life++) {
              await client.call('load-session', {
                sessionId: 'dense',
                manifest: { graphUrl: '/models/dense.onnx' },
                options,
              });
              await client.call('run-session', { sessionId: 'dense', inputs });
              await client.call('dispose-session', { sessionId: 'dense' });
            }
            return client.call('get-stats');
          },
          [times, options, rows(64)],
        );
      const warm = await live(3);
      assert.deepEqual([warm.wasmBytes > 0, warm.gpuBytes > 0], [true, engine === 'webgpu']);
      assert.deepEqual(await live(engine === 'webgpu' ? 8 : 50), warm);
      await worker.call('dispose-all');
      assert.deepEqual(await worker.call('get-stats'), { wasmBytes: 0, gpuBytes: 0, sessions: [] });
      await worker.load('dense');
      await worker.assertRuns();
    });
  });
}

test('each bad input gives the same message on every engine', () => {
  assert.equal(messagesByEngine.cpu.length, BAD_INPUTS.length);
  for (const engine of Object.keys(ENGINES)) assert.deepEqual(messagesByEngine[engine], messagesByEngine.cpu);
});
