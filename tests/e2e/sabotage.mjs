// Loaded into a worker ahead of worker.js. A 'sabotage' request makes the platform misbehave in one named way.
const faults = new Set();
const devices = [];
const counts = { mapped: 0 };

function wrap(owner, method, replacement) {
  const original = owner[method];
  owner[method] = function (...args) {
    return replacement(original.bind(this), ...args);
  };
}

addEventListener('message', (event) => {
  const { type, requestId, payload } = event.data ?? {};
  // A typed array that lies about its size breaks an assertion in Rust's copy of it: a real panic.
  if (payload?.tag === 'panic') Object.defineProperty(payload.inputs.x.data, 'byteLength', { value: 4 });
  if (type !== 'sabotage') return;
  event.stopImmediatePropagation();
  if (payload === 'heal') faults.clear();
  else faults.add(payload);
  if (payload === 'lose-device') for (const device of devices.splice(0)) device.destroy();
  postMessage({ type: 'reply', requestId, ok: true, result: counts });
});

wrap(WebAssembly, 'validate', (validate, bytes) => {
  const relaxed = bytes.includes(0xfd);
  return !faults.has('no-simd') && !(relaxed && faults.has('no-relaxed-simd')) && validate(bytes);
});
wrap(Cache.prototype, 'put', (put, ...args) =>
  faults.has('full-cache') ? Promise.reject(new DOMException('Full', 'QuotaExceededError')) : put(...args),
);
wrap(CacheStorage.prototype, 'open', (open, name) =>
  faults.has('no-cache') ? Promise.reject(new DOMException('Denied', 'SecurityError')) : open(name),
);
let skippedMs = 0;
wrap(performance, 'now', (now) => {
  if (faults.delete('sleep') || faults.has('fast-clock')) skippedMs += 600_000;
  return now() + skippedMs;
});

wrap(GPU.prototype, 'requestAdapter', async (request, options) => {
  const adapter = faults.has('no-adapter') ? null : await request(options);
  if (adapter && faults.has('no-features')) Object.defineProperty(adapter, 'features', { value: new Set() });
  if (adapter && faults.has('software')) Object.defineProperty(adapter, 'info', { value: { description: 'llvmpipe' } });
  return adapter;
});
wrap(GPUAdapter.prototype, 'requestDevice', async (request, options) => {
  if (faults.has('no-device')) throw new DOMException('No device', 'OperationError');
  const device = await request(options);
  devices.push(device);
  return device;
});
wrap(GPUDevice.prototype, 'createShaderModule', (create, descriptor) =>
  create(faults.has('bad-shaders') ? { ...descriptor, code: 'not WGSL' } : descriptor),
);
wrap(GPUComputePassEncoder.prototype, 'dispatchWorkgroups', (dispatch, ...sizes) => {
  if (faults.delete('lose-device-mid-run')) for (const device of devices.splice(0)) device.destroy();
  return faults.has('bad-dispatches') ? dispatch(2 ** 31) : dispatch(...sizes);
});
wrap(GPUBuffer.prototype, 'mapAsync', (map, ...args) => {
  counts.mapped += 1;
  return map(...args);
});

// The engine's memory can be given no maximum from outside, so all of it but 64 MiB is taken first.
wrap(WebAssembly, 'instantiate', async (instantiate, ...args) => {
  const instance = await instantiate(...args);
  const { memory } = instance.exports;
  if (faults.delete('small-memory')) memory.grow(65_536 - 1024 - memory.buffer.byteLength / 65_536);
  return instance;
});
