// index.js and ort.js in a page.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertClose } from '../support/tensors.mjs';
import { harness, rows, script } from './harness.mjs';

const h = await harness();

/** Runs `work(kiln, argument)` in a new page, where `kiln` is the package and `failure(promise)` describes a rejection. */
async function inPage(t, work, argument, entry = '/pkg/index.js') {
  const page = await h.page(t);
  const kiln = await page.evaluateHandle((entry) => {
    globalThis.failure = (promise) =>
      promise.then(
        () => 'no failure',
        ({ name, code, message }) => ({ name, code, message }),
      );
    return import(entry);
  }, entry);
  return Object.assign(await kiln.evaluate(work, argument), { page });
}
/* global failure */

test('importing the package starts and fetches nothing', async (t) => {
  const earlier = h.server.requests.length;
  const { page } = await inPage(t, (kiln) => ({ engine: !!kiln.createInferenceEngine('/models/encoder.onnx') }));
  assert.deepEqual(page.workers(), []);
  assert.deepEqual(
    h.server.requests.slice(earlier).filter((line) => /pkg|models/.test(line)),
    ['GET /pkg/index.js'],
  );
});

test('WorkerClient keeps inputs usable unless asked to transfer them', async (t) => {
  const seen = await inPage(
    t,
    async ({ WorkerClient }, inputs) => {
      const client = new WorkerClient();
      const stages = [];
      client.onStatus(() => {
        throw new Error('a faulty listener');
      });
      const stop = client.onStatus(({ stage }) => stages.push(stage));
      client.loadSession({
        sessionId: 'a',
        manifest: { graphUrl: 'models/dense.onnx' },
        options: { executionProvider: 'wasm' },
      });
      const { outputs } = await client.runSession({ sessionId: 'a', inputs });
      stop();
      const kept = inputs.x.data.length;
      await client.runSession({ sessionId: 'a', inputs }, { transfer: true });
      const refused = await client
        .runSession({ sessionId: '', inputs: {} })
        .catch((error) => [error instanceof TypeError, error.code]);
      const unsendable = await failure(client.runSession({ sessionId: 'a', inputs: { x: () => {} } }));
      return { outputs, lengths: [kept, inputs.x.data.length], stages, refused, unsendable };
    },
    rows(2),
  );
  assertClose(seen.outputs, await h.expected('dense', rows(2)));
  assert.deepEqual(
    [seen.lengths, seen.refused, seen.unsendable.code],
    [[80, 0], [true, 'invalid-argument'], 'invalid-argument'],
  );
  assert.equal(seen.stages.filter((stage) => stage === 'inference-complete').length, 1);
});

test('pending calls reject on abort, on terminate, and when the worker dies or cannot load', async (t) => {
  h.server.routes.set('/never.onnx', () => {});
  h.server.routes.set('/dying.js', script('onmessage = () => { throw new Error("boom"); };'));
  const seen = await inPage(t, async ({ WorkerClient }) => {
    const request = { sessionId: 'a', manifest: { graphUrl: '/never.onnx' }, options: { executionProvider: 'wasm' } };
    const client = new WorkerClient();
    const abort = new AbortController();
    const aborted = await failure(client.loadSession(request, { signal: abort.signal, onStatus: () => abort.abort() }));
    const { sessions } = await client.getStats();
    const pending = failure(client.loadSession(request));
    client.terminate();
    const broken = ['/absent.js', '/dying.js'].map((worker) => failure(new WorkerClient({ worker }).getStats()));
    return { aborted, sessions, errors: await Promise.all([pending, failure(client.getStats()), ...broken]) };
  });
  assert.deepEqual([seen.aborted.name, seen.sessions], ['AbortError', []]);
  assert.deepEqual(
    seen.errors.map(({ code }) => code),
    ['worker-terminated', 'worker-terminated', 'worker-failed', 'worker-failed'],
  );
  assert.match(seen.errors[2].message, /absent\.js/);
  assert.match(seen.errors[3].message, /boom/);
});

test('loadSession takes a URL, bytes or a Blob; sessions share one worker, which the last release ends', async (t) => {
  const { outputs, released, page } = await inPage(
    t,
    async ({ loadSession }, inputs) => {
      const blob = await (await fetch('/models/dense.onnx')).blob();
      const padded = new Uint8Array([1, ...(await blob.bytes()), 1]).subarray(1, -1);
      const models = [
        'models/dense.onnx',
        new URL('/models/dense.onnx', origin),
        blob,
        await blob.arrayBuffer(),
        padded,
      ];
      globalThis.sessions = await Promise.all(
        models.map(async (model) => (await loadSession(model, 'cpu', { threads: 1 })).session),
      );
      const outputs = await Promise.all(globalThis.sessions.map((session) => session.run(inputs)));
      await globalThis.sessions[0][Symbol.asyncDispose]();
      return { outputs, released: await failure(globalThis.sessions[0].run(inputs)) };
    },
    rows(2),
  );
  for (const result of outputs) assertClose(result, await h.expected('dense', rows(2)));
  assert.equal(released.code, 'session-disposed');
  assert.equal(page.workers().length, 1);
  const closed = page.workers()[0].waitForEvent('close');
  await page.evaluate(() => Promise.all(globalThis.sessions.map((session) => session.release())));
  await closed;
});

test("'gpu' uses WebGPU or falls back, and events tell which", async (t) => {
  const { tries, refused } = await inPage(t, async ({ loadSession, onBackendEvent }) => {
    const attempt = async (intent, options) => {
      const events = [];
      const stop = onBackendEvent(({ kind, backend, reason }) =>
        events.push(`${kind} ${backend}${reason ? `: ${reason}` : ''}`),
      );
      const { realizedBackend, session } = await loadSession('/models/dense.onnx', intent, options);
      stop();
      return { realizedBackend, events, software: session.engine.adapter?.software };
    };
    const tries = [await attempt('cpu'), await attempt('gpu', { allowSoftwareGpu: true }), await attempt('gpu')];
    return { tries, refused: await failure(loadSession('/models/dense.onnx', 'webgpu')) };
  });
  const [cpu, gpu, auto] = tries;
  assert.deepEqual([cpu.realizedBackend, cpu.events], ['web-wasm', ['attempt web-wasm', 'success web-wasm']]);
  assert.deepEqual([gpu.realizedBackend, gpu.events], ['web-webgpu', ['attempt web-webgpu', 'success web-webgpu']]);
  if (gpu.software)
    assert.match(auto.events.join('\n'), /^skipped web-webgpu: .*software.*\nattempt web-wasm\nsuccess web-wasm$/);
  else assert.deepEqual(auto, gpu);
  assert.match(refused.message, /'gpu' or 'cpu'/);
});

test("run takes outputs and options in onnxruntime-web's forms, and profiles export as a Chrome trace", async (t) => {
  const { picked, trace, empty, progress } = await inPage(
    t,
    async ({ loadSession }, inputs) => {
      const progress = [];
      const { session } = await loadSession('/models/dense.onnx', 'cpu', {
        profile: true,
        onProgress: (event) => progress.push(event),
      });
      const picked = [];
      for (const rest of [
        [],
        [['y']],
        [{ positive: null }],
        [{ tag: 'a' }],
        [['y'], { tag: 'b' }],
        [undefined, { tag: 'c' }],
      ]) {
        const outputs = await session.run(inputs, ...rest);
        picked.push(Object.keys(outputs).join());
        for (const output of Object.values(outputs)) output.dispose();
      }
      const trace = JSON.stringify(session.endProfiling());
      await session.run(inputs);
      return { picked, trace, empty: session.endProfiling(), progress };
    },
    rows(2),
  );
  assert.deepEqual(picked, ['y,positive', 'y', 'positive', 'y,positive', 'y', 'y,positive']);
  const { traceEvents } = JSON.parse(trace);
  assert.deepEqual(
    traceEvents.filter(({ cat }) => cat === 'run').map(({ name }) => name),
    ['run', 'run', 'run', 'a', 'b', 'c'],
  );
  assert(
    traceEvents.some(({ name }) => /^(MatMul0|Add1)$/.test(name)) &&
      traceEvents.every(({ ph, ts, dur }) => ph === 'X' && ts >= 0 && dur >= 0),
  );
  assert.deepEqual(empty.traceEvents, []);
  assert(progress.at(-1).progress === 1 && progress.at(-1).loadedBytes > 1000);
});

test('otherwise supplies the session for a graph that is not in the package, and for nothing else', async (t) => {
  h.server.routes.set('/never.onnx', () => {});
  const seen = await inPage(t, async ({ loadSession }) => {
    const otherwise = (model, intent) => ({ model, intent });
    const abort = new AbortController();
    return {
      other: await loadSession('/models/not-compiled.onnx', 'gpu', { otherwise }),
      absent: await failure(loadSession('/models/absent.onnx', 'gpu', { otherwise })),
      aborted: await failure(
        loadSession('/never.onnx', 'cpu', { otherwise, signal: abort.signal, onProgress: () => abort.abort() }),
      ),
    };
  });
  assert.deepEqual(seen.other, {
    session: { model: '/models/not-compiled.onnx', intent: 'gpu' },
    realizedBackend: 'other',
  });
  assert.deepEqual([seen.absent.code, seen.aborted.name], ['http-status', 'AbortError']);
});

test('code written for onnxruntime-web runs on ./ort', async (t) => {
  const seen = await inPage(
    t,
    async (ort, x) => {
      ort.env.wasm.numThreads = 1;
      ort.env.wasm.wasmPaths = '/ort/';
      const externalData = [{ path: 'dense.data', data: '/models/dense.data' }];
      const dense = await ort.InferenceSession.create('/models/dense-external.onnx', {
        executionProviders: ['webgpu', 'wasm'],
        externalData,
      });
      const outputs = await dense.run({ x: new ort.Tensor('float32', [...x.data], x.dims) });
      const dtypes = await ort.default.InferenceSession.create('/models/dtypes.onnx', {
        graphOptimizationLevel: 'all',
      });
      const { half2, long2 } = await dtypes.run({
        half: new ort.Tensor(Float16Array.of(1.5)),
        whole: new ort.Tensor(Int32Array.of(1)),
        long: new ort.Tensor('int64', [4]),
        byte: new ort.Tensor(Uint8Array.of(1)),
        flag: new ort.Tensor([true], []),
      });
      await dense.release();
      const mistakes = [
        ['float32', [1], [2]],
        ['float32', Int32Array.of(1)],
        ['string', [1]],
      ];
      const refused = await Promise.all(mistakes.map((args) => failure((async () => new ort.Tensor(...args))())));
      return {
        outputs,
        facts: [outputs.y instanceof ort.Tensor, outputs.y.size, half2.data[0], long2.data[0]],
        refused,
      };
    },
    rows(2).x,
    '/pkg/ort.js',
  );
  assertClose(seen.outputs, await h.expected('dense-external', rows(2), { external: ['dense.data'] }));
  assert.deepEqual(seen.facts, [true, 16, 3, 8n]);
  assert.deepEqual(
    seen.refused.map(({ name }) => name),
    ['RangeError', 'TypeError', 'TypeError'],
  );
});

const STRICT = { 'content-security-policy': "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'" };
const SHARED = { 'access-control-allow-origin': '*' };

for (const place of ['a strict CSP', 'another origin']) {
  test(`a script tag works with ${place}, with threads and on WebGPU`, async (t) => {
    const isolated = { 'cross-origin-opener-policy': 'same-origin', 'cross-origin-embedder-policy': 'require-corp' };
    const [site, cdn] = await Promise.all(
      [{ ...isolated, ...(place === 'a strict CSP' && STRICT) }, SHARED].map((headers) => h.serve({ headers })),
    );
    t.after(() => [site, cdn].forEach((server) => server.close()));
    site.routes.set('/', (_, response) =>
      response.setHeader('content-type', 'text/html').end('<script type="module" src="app.js"></script>'),
    );
    site.routes.set(
      '/app.js',
      script(`
      import { loadSession } from '${place === 'another origin' ? cdn.origin : ''}/pkg/index.js';
      import { noise } from '/support/tensors.mjs';
      globalThis.done = Promise.all(['cpu', 'gpu'].map(async (intent) => {
        const { session } = await loadSession('models/dense.onnx', intent, { threads: 2, allowSoftwareGpu: true });
        return [session.engine, await session.run({ x: noise([2, 40]) })];
      }));`),
    );
    const results = await (await h.page(t, site)).evaluate(() => globalThis.done);
    assert.deepEqual(
      results.map(([{ backend, threads }]) => [backend, threads]),
      [
        ['flex', 2],
        ['wgpu', 1],
      ],
    );
    for (const [, outputs] of results) assertClose(outputs, await h.expected('dense', rows(2)));
  });
}
