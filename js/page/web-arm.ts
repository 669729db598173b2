// Loads a session on the package's own engines. Sessions with equal runtime settings share a worker, and so a GPU device.
import { ignore, typeError, unlessAborted } from '../errors.js';
import type * as wire from '../protocol.js';
import type { ExecutionProvider, Status } from '../protocol.js';
import type { Load, Runner } from './arm.js';
import { WorkerClient } from './client.js';
import { GpuTensor } from './gpu-tensor.js';
import { Kept } from './kept.js';
import { notify } from './listeners.js';
import { type Backend, PASSED, type SessionOptions } from './load-options.js';
import { copyOfView } from './payloads.js';
import { type OutputTensor, WRAPPED } from './tensor.js';

const BACKENDS: Record<ExecutionProvider, Backend> = { webgpu: 'web-webgpu', wasm: 'web-wasm' };

const shared = new Map<string, { client: WorkerClient; users: number }>();
let count = 0;

function borrowClient({ threads, simd = true, wasmPaths, worker = true }: SessionOptions): [WorkerClient, () => void] {
  const key = JSON.stringify([threads, simd, wasmPaths, !!worker]);
  const found = shared.get(key);
  const entry = found && !found.client.closed ? found : { client: new WorkerClient({ worker: !!worker }), users: 0 };
  shared.set(key, entry);
  entry.users += 1;
  const giveBack = (): void => {
    if (--entry.users > 0) return;
    entry.client.terminate();
    if (shared.get(key) === entry) shared.delete(key);
  };
  return [entry.client, giveBack];
}

/** Turns the statuses of a load into backend events and progress. */
function follow({ options: { onProgress }, emit }: Load): (status: Status) => void {
  let attempted: ExecutionProvider | undefined;
  let reported: number | undefined;
  return ({ stage, fallback, executionProvider, loadedBytes = 0, totalBytes, progress }) => {
    if (fallback) {
      // Going from one CPU build to another does not skip the backend.
      const kind = fallback.skipped && fallback.from === 'webgpu' ? 'skipped' : 'fallback';
      emit({ kind, backend: BACKENDS[fallback.from], reason: fallback.reason });
    }
    if (stage !== 'session-loading' || !executionProvider) return;
    if (executionProvider !== attempted) emit({ kind: 'attempt', backend: BACKENDS[(attempted = executionProvider)] });
    if (loadedBytes !== reported || progress === 1) notify(onProgress, { loadedBytes, totalBytes, progress });
    reported = loadedBytes;
  };
}

/** Takes the plain fields of a feed, which may be any library's tensor with getters. */
function toInput(feed: unknown, client: WorkerClient): unknown {
  if (typeof feed !== 'object' || !feed) return feed;
  const output = (feed as { [WRAPPED]?: OutputTensor })[WRAPPED] ?? feed;
  if (output instanceof GpuTensor) return output.toInput(client, (feed as OutputTensor).dims);
  const { image, mean, std, type, dims } = feed as Partial<wire.ImageInput & wire.Tensor>;
  if (image !== undefined) return { image, mean, std };
  const { location = 'gpuBuffer' in feed ? 'gpu-buffer' : 'cpu' } = feed as Partial<OutputTensor>;
  if (location === 'gpu-buffer') {
    if (!client.host) throw typeError('A GPUBuffer cannot be sent to a worker. Load the session with `worker: false`.');
    return { type, dims, gpuBuffer: (feed as wire.DeviceTensor).gpuBuffer };
  }
  const { data } = feed as wire.Tensor;
  // Posting a view copies, or transfers, all of its buffer.
  const isPart = ArrayBuffer.isView(data) && data.byteLength < data.buffer.byteLength;
  return { type, dims, data: isPart ? copyOfView(data) : data };
}

function runnerOf(loaded: wire.LoadResult, client: WorkerClient, giveBack: () => void): Runner {
  const { sessionId } = loaded;
  const kept = new Kept(client, (feed) => toInput(feed, client) as wire.Input);
  return {
    ...loaded,
    backend: BACKENDS[loaded.executionProvider],
    device: () => client.host?.sessions.get(sessionId)?.device,
    async run(feeds, { signal, transfer, ...request }) {
      const result = await kept.run(feeds, !!transfer, (tensors) =>
        client.runSession({ sessionId, ...tensors, ...request, quiet: true }, { signal, transfer }),
      );
      const outputs = Object.entries(result.outputs).map(([name, output]) => [
        name,
        'handle' in output ? new GpuTensor(output as wire.TensorHandle, client) : output,
      ]);
      return { ...result, outputs: Object.fromEntries(outputs) };
    },
    release() {
      kept.clear();
      return client.disposeSession({ sessionId, stop: true }).finally(giveBack);
    },
  };
}

export async function loadOnWeb(load: Load): Promise<Runner> {
  const { manifest, intent, options } = load;
  const { signal, threads, simd, wasmPaths } = options;
  signal?.throwIfAborted();
  const [client, giveBack] = borrowClient(options);
  const sessionId = `session-${++count}`;
  try {
    await unlessAborted(client.configureRuntime({ wasmThreads: threads, wasmSimd: simd, wasmPaths }), signal);
    const loadOptions: wire.LoadOptions = {
      executionProvider: intent === 'gpu' ? 'webgpu' : 'wasm',
      allowWasmFallback: true,
      ...Object.fromEntries(PASSED.map((name) => [name, options[name]])),
    };
    const loaded = await client.loadSession(
      { sessionId, manifest, options: loadOptions },
      { signal, onStatus: follow(load) },
    );
    return runnerOf(loaded, client, giveBack);
  } catch (error) {
    // An abort may have crossed with the load's success.
    client.disposeSession({ sessionId }).catch(ignore);
    giveBack();
    throw error;
  }
}
