// One runtime with one model, in a process of its own: it starts cold, and a crash of the driver ends nothing else.
// `Side` calls its operations.
import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { countGpuCalls } from '../../js/harness/gpu-counts.js';
import { findAdapter } from '../../js/worker/capabilities.js';
import { poseAsWorker, useDawn } from '../../tests/support/dawn.mjs';

/** @typedef {import('./models.mjs').Case} Case */
/** @typedef {import('./models.mjs').Feeds} Feeds */
/** @typedef {'ours' | 'peer' | 'reference'} Runtime the reference is the peer on the CPU */
/** @typedef {Record<string, {getData(): Promise<Float32Array>, dispose(): void}>} Results */
/** @typedef {{run(feeds: object): Promise<Results>, tensor(feed: Feeds[string]): object}} Session */

/** @type {Session} */
let session;
/** @type {Record<string, string>} */
let caches;
/** @type {Case} */
let current;
let counts = { dispatches: 0, pipelines: 0 };

async function openGpu() {
  useDawn(await import('./dawn/index.js'));
  counts = countGpuCalls();
}

/** The peer's memory is shared, and Dawn's binding takes no views of that. A browser makes such a copy too. */
function copySharedUploads() {
  const { writeBuffer } = GPUQueue.prototype;
  GPUQueue.prototype.writeBuffer = function (buffer, offset, data, ...range) {
    const isShared = data instanceof Uint8Array && data.buffer instanceof SharedArrayBuffer;
    writeBuffer.call(this, buffer, offset, isShared ? data.slice() : data, ...range);
  };
}

/**
 * @param {string} file
 * @returns {Promise<() => Promise<Session>>}
 */
async function ours(file) {
  poseAsWorker();
  const { loadSession } = await import('./kiln/index.js');
  const preferredOutputLocation = Object.keys(caches).length ? 'gpu-buffer' : 'cpu';
  return async () => {
    // The folder has no CPU engine, so there is nothing to fall back to.
    const loaded = await loadSession(file, 'gpu', { worker: false, allowSoftwareGpu: true, preferredOutputLocation });
    return { run: (feeds) => loaded.session.run(feeds), tensor: (feed) => feed };
  };
}

/**
 * @param {string} file
 * @param {'webgpu' | 'wasm'} provider
 * @returns {Promise<() => Promise<Session>>}
 */
async function peer(file, provider) {
  if (provider === 'webgpu') copySharedUploads();
  const ort = await import('./peer/index.js');
  ort.env.logLevel = 'error';
  ort.env.webgpu.powerPreference = 'high-performance';
  ort.env.wasm.numThreads = 1;
  ort.env.wasm.wasmBinary = gunzipSync(readFileSync(new URL('peer/engine.wasm.gz', import.meta.url)));
  const kept = provider === 'webgpu' ? Object.values(caches) : [];
  const preferredOutputLocation = Object.fromEntries(kept.map((name) => [name, 'gpu-buffer']));
  return async () => {
    const options = { executionProviders: [provider], preferredOutputLocation, logSeverityLevel: 3 };
    const created = await ort.InferenceSession.create(readFileSync(file), options);
    return { run: (feeds) => created.run(feeds), tensor: ({ type, data, dims }) => new ort.Tensor(type, data, dims) };
  };
}

/**
 * Goes through the case once.
 * @returns {Promise<{y: Float32Array, times: number[], dispatches: number}>} the last run's result and dispatches
 */
async function pass() {
  const outcome = { y: new Float32Array(), times: /** @type {number[]} */ ([]), dispatches: 0 };
  /** @type {Results | undefined} */
  let previous;
  for (const given of current.setUp ? [current.setUp, ...current.runs] : current.runs) {
    const feeds = Object.fromEntries(Object.entries(given).map(([name, feed]) => [name, session.tensor(feed)]));
    for (const [past, present] of Object.entries(caches)) feeds[past] ??= previous?.[present];

    const [start, dispatched] = [performance.now(), counts.dispatches];
    const results = await session.run(feeds);
    outcome.y = await results.y.getData();
    dispose(previous);
    previous = results;
    if (given !== current.setUp) outcome.times.push(performance.now() - start);
    outcome.dispatches = counts.dispatches - dispatched;
  }
  dispose(previous);
  return outcome;
}

/** @param {Results} [results] */
function dispose(results = {}) {
  for (const result of Object.values(results)) result.dispose();
}

export const operations = {
  async adapter() {
    await openGpu();
    const info = await findAdapter();
    const adapter = await navigator.gpu.requestAdapter({ powerPreference: 'high-performance' });
    const features = ['shader-f16', 'subgroups', 'timestamp-query'].filter((name) => adapter?.features.has(name));
    return { ...info, device: adapter?.info.device, features };
  },

  /**
   * @param {{runtime: Runtime, file: string, caches: Record<string, string>}} model
   * @returns {Promise<number>} the milliseconds that the load took
   */
  async load(model) {
    const { runtime, file } = model;
    caches = model.caches;
    if (runtime !== 'reference') await openGpu();
    const create = runtime === 'ours' ? await ours(file) : await peer(file, runtime === 'peer' ? 'webgpu' : 'wasm');
    const start = performance.now();
    session = await create();
    return performance.now() - start;
  },

  /**
   * Runs a case, which `time` then repeats.
   * @param {Case} given
   */
  async start(given) {
    current = given;
    return { ...(await pass()), pipelines: counts.pipelines };
  },

  /**
   * @param {number} ms
   * @returns {Promise<{y: Float32Array, times: number[], dispatches: number}>} for at least one pass, and `ms` in all
   */
  async time(ms) {
    const end = performance.now() + ms;
    const times = [];
    for (;;) {
      const outcome = await pass();
      times.push(...outcome.times);
      if (performance.now() >= end) return { ...outcome, times };
    }
  },
};

process.on('message', (/** @type {{operation: keyof typeof operations, payload: never}} */ { operation, payload }) => {
  operations[operation](payload).then(
    (result) => process.send?.({ result }),
    (error) => process.send?.({ error: String(error?.message ?? error) }),
  );
});
// Dawn would keep the process alive.
process.on('disconnect', () => process.exit());
