// Runs in a worker before the worker's own script, and counts its calls of the WebGPU API.

export interface GpuCounts {
  dispatches: number;
  pipelines: number;
}

const counts: GpuCounts = { dispatches: 0, pipelines: 0 };

function count(counter: keyof GpuCounts, prototype: object, methods: string[]): void {
  for (const method of methods) {
    const apply = (target: () => unknown, self: unknown, args: unknown[]): unknown => {
      counts[counter]++;
      return Reflect.apply(target, self, args);
    };
    Reflect.set(prototype, method, new Proxy(Reflect.get(prototype, method), { apply }));
  }
}

if ('GPUDevice' in globalThis) {
  count('dispatches', GPUComputePassEncoder.prototype, ['dispatchWorkgroups', 'dispatchWorkgroupsIndirect']);
  count('pipelines', GPUDevice.prototype, ['createComputePipeline', 'createComputePipelineAsync']);
}

addEventListener('message', (event) => {
  if (event.data.type !== 'gpu-counts') return;
  event.stopImmediatePropagation();
  postMessage({ type: 'reply', ok: true, result: counts });
});
