// WebGPU under Node, from npm's `webgpu`.

/** Gives this process a `navigator.gpu`, which keeps it alive until it calls `process.exit`. */
export function useDawn({ create, globals }) {
  Object.assign(globalThis, globals);
  // Newer versions of Node have a `navigator`, without a setter.
  Object.defineProperty(globalThis, 'navigator', { value: { gpu: create([]) } });
}

/** wgpu looks for `navigator.gpu` only in a page or a worker. onnxruntime-web does not start under Node after this. */
export function poseAsWorker() {
  globalThis.WorkerGlobalScope = class {};
}
