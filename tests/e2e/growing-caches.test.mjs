// A decoder's caches stay in the engine between runs, and nobody can tell but by the time.
import assert from 'node:assert/strict';
import path from 'node:path';
import { after, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import * as peer from 'onnxruntime-web';
import { buildPackage } from '../support/build.mjs';
import { ENGINES, remoteWorker } from '../support/remote.mjs';
import { assertClose, noise, tensor } from '../support/tensors.mjs';
import { DEPTH, HEADS, ortLibrary, wander, WIDTH } from './conversations.mjs';
import { DECODERS } from './decoders.mjs';
import { harness, script } from './harness.mjs';

const h = await harness();
const pkg = await buildPackage([], { args: ['--any'] });
const server = await h.serve({}, { pkg });
after(server.close);
for (const [name, graph] of Object.entries(DECODERS)) graph.save(h.model(name));

peer.env.wasm.numThreads = 1;

async function expected(name, options) {
  const session = await peer.InferenceSession.create(DECODERS[name].encode(), { logSeverityLevel: 3 });
  return wander(session, ortLibrary(peer), options);
}

const toleranceOf = (name) => (name.endsWith('half') ? 2e-3 : 1e-4);

const SETTINGS = {
  cpu: ['cpu', { threads: 1 }],
  ndarray: ['cpu', { simd: false }],
  webgpu: ['gpu', { allowSoftwareGpu: true }],
  'webgpu, staying there': ['gpu', { allowSoftwareGpu: true, preferredOutputLocation: 'gpu-buffer' }],
};

/** Runs `work(tools, argument)` in a new page. `traffic` counts the bytes of tensors that cross to the worker and back. */
async function inPage(t, work, argument) {
  const page = await h.page(t, server);
  const tools = await page.evaluateHandle(async () => {
    const bytesIn = (value) =>
      ArrayBuffer.isView(value) ? value.byteLength : Object.values(Object(value) === value ? value : {}).reduce((sum, part) => sum + bytesIn(part), 0);
    const traffic = { bytes: 0 };
    let worker;
    globalThis.Worker = class extends Worker {
      constructor(...given) {
        super(...given);
        // eslint-disable-next-line @typescript-eslint/no-this-alias
        worker = this;
        this.addEventListener('message', ({ data }) => (traffic.bytes += bytesIn(data)));
      }
      postMessage(message, transfer) {
        traffic.bytes += bytesIn(message);
        super.postMessage(message, transfer);
      }
    };
    const stats = () =>
      new Promise((resolve) => {
        worker.addEventListener('message', ({ data }) => data.operation === 'get-stats' && resolve(data.result));
        worker.postMessage({ type: 'get-stats', requestId: 'stats' });
      });
    return { ...(await import('/pkg/index.js')), ...(await import('/e2e/conversations.mjs')), traffic, stats };
  });
  return tools.evaluate(work, argument);
}

for (const [place, settings] of Object.entries(SETTINGS)) {
  const onGpu = !!settings[1].preferredOutputLocation;
  const names = place === 'cpu' ? Object.keys(DECODERS) : ['windowed', 'merged'];

  test(`retries, forks, edits, batches and beams give onnxruntime-web's results: ${place}`, async (t) => {
    const results = await inPage(
      t,
      async ({ loadSession, wander, PLAIN }, [names, settings, onGpu]) => {
        const results = [];
        for (const name of names) {
          const { session } = await loadSession(`/models/${name}.onnx`, ...settings);
          results.push([session.engine.backend, await wander(session, PLAIN, { onGpu })]);
        }
        return results;
      },
      [names, settings, onGpu],
    );
    for (const [at, name] of names.entries()) {
      const [backend, outputs] = results[at];
      assert.equal(backend, ENGINES[place.split(',')[0]].backend);
      const wanted = await expected(name, { onGpu });
      await t.test(name, () => assertClose(outputs, wanted, toleranceOf(name)));
    }
  });
}

test('only new rows cross to the page, and none back, while two conversations take turns', async (t) => {
  const names = Object.keys(DECODERS);
  const costs = await inPage(
    t,
    async ({ loadSession, Conversation, PLAIN, traffic }, names) => {
      const costs = {};
      for (const name of names) {
        const { session } = await loadSession(`/models/${name}.onnx`, 'cpu');
        const states = [await Conversation.begin(session, PLAIN).say(130), await Conversation.begin(session, PLAIN).say(200)];
        for (let step = 0; step < 4; step++) {
          traffic.bytes = 0;
          for (const at of [0, 1]) states[at] = await states[at].say(1);
        }
        costs[name] = traffic.bytes / states.length;
      }
      return costs;
    },
    names,
  );
  const row = WIDTH * Float32Array.BYTES_PER_ELEMENT;
  // Beside `x` and `y`: a key and a value, with two lengths, or with a flag and what the encoder heard.
  const [grouped, merged] = [row + 8, 2 * row + 1 + 130 * row];
  const others = { 'group-query': grouped, windowed: grouped, 'joined-half': row, merged, 'merged-once': merged };
  assert.deepEqual(costs, Object.fromEntries(names.map((name) => [name, 2 * row + (others[name] ?? 2 * row)])));
});

test('a float16 cache gives the same results whether or not it was read', async (t) => {
  const [unread, read] = await inPage(t, async ({ loadSession, Conversation, PLAIN }) => {
    const { session } = await loadSession('/models/joined-half.onnx', 'cpu');
    const talk = async (each) => (await (await Conversation.begin(session, PLAIN).say(3)).goOn(3, each)).y.data;
    return [await talk(), await talk(({ past }) => Object.values(past).map(({ data }) => data))];
  });
  assert.deepEqual(unread, read);
});

test('memory stays flat through 2,000 tokens and 50 conversations that nobody disposes of', async (t) => {
  const { before, long, early, late, same } = await inPage(t, async ({ loadSession, Conversation, PLAIN, stats }) => {
    const { session } = await loadSession('/models/multi-head.onnx', 'cpu', { threads: 1 });
    const talk = async (prompt, steps) => (await Conversation.begin(session, PLAIN).say(prompt)).goOn(steps);
    const first = await talk(1, 9);
    const before = await stats();
    const last = await talk(1, 1999);
    const long = await stats();
    const sizes = [];
    for (let count = 0; count < 50; count++) sizes.push(await talk(500, 4).then(stats));
    await session.release();
    const start = ({ past }) => String(past.old_k.data.subarray(0, 160));
    return { before, long, early: sizes[4], late: sizes[49], same: start(first) === start(last) };
  });
  const cacheBytes = 2 * 2000 * WIDTH * Float32Array.BYTES_PER_ELEMENT;
  assert(long.wasmBytes - before.wasmBytes <= 6 * cacheBytes, `grew by ${long.wasmBytes - before.wasmBytes}`);
  assert.deepEqual([late.wasmBytes, same], [early.wasmBytes, true]);
});

test('caches on the GPU take no more memory from one conversation to the next', async (t) => {
  const [early, late] = await inPage(t, async ({ loadSession, Conversation, PLAIN, stats }) => {
    const { session } = await loadSession('/models/multi-head.onnx', 'gpu', { allowSoftwareGpu: true });
    const sizes = [];
    for (let count = 0; count < 6; count++) sizes.push(await (await Conversation.begin(session, PLAIN).say(40)).goOn(4).then(stats));
    return [sizes[2].gpuBytes, sizes[5].gpuBytes];
  });
  assert(early > 0 && late <= early, `${early} bytes became ${late}`);
});

test('a conversation outlives its GPU device, and a cache has a gpuBuffer that may be written', async (t) => {
  const { whole, interrupted, edited, written } = await inPage(t, async ({ loadSession, Conversation, PLAIN }) => {
    const options = { allowSoftwareGpu: true, worker: false, logSeverityLevel: 3 };
    const prompt = async (more) => Conversation.begin((await loadSession('/models/joined.onnx', 'gpu', { ...options, ...more })).session, PLAIN).say(3);
    const answer = async (state) => ({ y: await PLAIN.read((await state.goOn(2)).y) });

    const state = await prompt();
    const whole = await answer(state);
    state.session.device.destroy();
    const interrupted = await answer(state);
    state.past.old_v.data.fill(9, 0, 4);

    const onGpu = await prompt({ preferredOutputLocation: 'gpu-buffer' });
    onGpu.session.device.queue.writeBuffer(onGpu.past.old_v.gpuBuffer, 0, new Float32Array(4).fill(9));
    return { whole, interrupted, edited: await answer(state), written: await answer(onGpu) };
  });
  assertClose(interrupted, whole);
  assertClose(written, edited);
  assert.notDeepEqual(edited, whole);
});

test('./ort keeps caches in a page, in a worker and under Node', async (t) => {
  const work = `
    import * as ort from '/pkg/ort.js';
    import { ortLibrary, wander } from '/e2e/conversations.mjs';
    export const results = await wander(await ort.InferenceSession.create('/models/joined-half.onnx'), ortLibrary(ort));
    if (!globalThis.document) postMessage(results);`;
  server.routes.set('/work.js', script(work));
  const inBrowser = await inPage(t, async () => [
    (await import('/work.js')).results,
    await new Promise((resolve) => (new Worker('/work.js', { type: 'module' }).onmessage = ({ data }) => resolve(data))),
  ]);
  const wanted = await expected('joined-half');
  for (const results of inBrowser) assertClose(results, wanted, toleranceOf('half'));
  const ort = await import(pathToFileURL(path.join(pkg, 'ort.js')));
  assertClose(await wander(await ort.InferenceSession.create(h.model('merged')), ortLibrary(ort)), await expected('merged'));
});

test("the protocol's `keep` gives handles with the new rows, and checks them as inputs", async (t) => {
  const worker = await remoteWorker(await h.page(t, server), '/pkg/worker.js');
  for (const sessionId of ['joined', 'joined-half']) {
    await worker.call('load-session', { sessionId, manifest: { graphUrl: `/models/${sessionId}.onnx` }, options: ENGINES.cpu.options });
  }
  const x = noise([1, 1, WIDTH]);
  const request = (old_k, old_v, more) => ({ sessionId: 'joined', inputs: { x, old_k, old_v }, keep: [], ...more });
  const old = noise([1, HEADS, 3, DEPTH]);
  const plain = (await worker.call('run-session', request(old, old, { keep: undefined }))).outputs;
  const { outputs: { new_k, new_v }, kept } = await worker.call('run-session', request(old, old, { keep: ['old_v'] }));
  assert.deepEqual(new_k, { type: 'float32', dims: plain.new_k.dims, location: 'engine', handle: new_k.handle, axis: 2, rows: plain.new_k.data });
  assert.deepEqual([Object.keys(kept), new_v.past, new_v.rows.length], [['old_v'], 'old_v', WIDTH]);

  const next = (await worker.call('run-session', request(new_k, new_v))).outputs;
  assert.deepEqual([next.new_k.past, next.new_k.dims[2], next.new_k.rows.length], ['old_k', 5, WIDTH]);
  const wanted = (await worker.call('run-session', request(plain.new_k, plain.new_v, { keep: undefined }))).outputs;
  assertClose((await worker.call('run-session', request(new_k, new_v, { keep: undefined }))).outputs, wanted);

  const codeOf = async (...given) => (await worker.refusal('run-session', request(...given))).code;
  assert.equal(await codeOf(new_k, new_v, { sessionId: 'joined-half' }), 'input-type');
  assert.equal(await codeOf(new_k, tensor('float32', [2, HEADS, 0, DEPTH], [])), 'shape-mismatch');
  assert.equal(await codeOf(new_k, new_v, { keep: true }), 'invalid-argument');
  assert.equal(await codeOf(new_k, new_v, { keep: ['absent'] }), 'input-unknown');
  assert.equal((await worker.refusal('read-tensor', new_k)).code, 'invalid-argument');
  assert.deepEqual(await worker.call('dispose-tensor', { handle: [new_k.handle, kept.old_v] }), { disposed: true });
  assert.equal(await codeOf(new_k, new_v), 'handle-unknown');
});
