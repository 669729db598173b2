export interface GpuCounts {
  dispatches: number;
  pipelines: number;
}

/** Counts this thread's calls of the WebGPU API from now on, in the object that it returns. */
export function countGpuCalls(): GpuCounts {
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
  return counts;
}
