// Loads a session on the package's own engines. Sessions with equal runtime settings share a worker, and so a GPU device.
import { ignore, typeError, unlessAborted } from '../errors.js';
import type { Bytes, ExecutionProvider, Manifest, Status } from '../protocol.js';
import { WorkerClient } from './client.js';
import { absoluteUrl } from './connection.js';
import { notify } from './listeners.js';
import type { Backend, BackendEvent, Intent, ModelSource, SessionOptions } from './load-options.js';
import { type Session, WebSession } from './session.js';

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

async function locate(source: ModelSource | undefined, name: string): Promise<{ url: string } | { data: Bytes }> {
  if (source instanceof URL || (typeof source === 'string' && source.trim())) return { url: await absoluteUrl(source) };
  if (ArrayBuffer.isView(source) || source instanceof ArrayBuffer || source instanceof Blob) return { data: source };
  throw typeError(`${name} must be a URL, a path, a Uint8Array, an ArrayBuffer or a Blob.`);
}

async function manifestOf(model: ModelSource, { externalData = [], sha256 }: SessionOptions): Promise<Manifest> {
  if (!Array.isArray(externalData)) throw typeError('externalData must be an array of {path, url} or {path, data}.');
  const graph = await locate(model, 'The model');
  const files = externalData.map(async (entry) => ({
    path: entry?.path,
    ...(await locate(entry?.url ?? entry?.data, 'The url or data of each externalData entry')),
  }));
  return {
    ...('url' in graph ? { graphUrl: graph.url } : { graphBytes: graph.data }),
    externalData: await Promise.all(files),
    sha256,
  };
}

/** Turns the statuses of a load into backend events and progress. */
function follow({ onProgress }: SessionOptions, emit: (event: BackendEvent) => void): (status: Status) => void {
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

export async function loadOnWeb(
  model: ModelSource,
  intent: Intent,
  options: SessionOptions,
  emit: (event: BackendEvent) => void,
): Promise<{ session: Session; realizedBackend: Backend }> {
  const { signal, threads, simd, wasmPaths } = options;
  const {
    allowSoftwareGpu,
    cache,
    enableGraphCapture,
    freeDimensionOverrides,
    logSeverityLevel,
    preferredOutputLocation,
  } = options;
  const manifest = await manifestOf(model, options);
  signal?.throwIfAborted();
  const [client, giveBack] = borrowClient(options);
  const sessionId = `session-${++count}`;
  try {
    const configured = client.configureRuntime({ wasmThreads: threads, wasmSimd: simd, wasmPaths });
    await (signal ? unlessAborted(configured, signal) : configured);
    const loadOptions = {
      executionProvider: intent === 'gpu' ? 'webgpu' : 'wasm',
      allowWasmFallback: true,
      ...{
        allowSoftwareGpu,
        cache,
        enableGraphCapture,
        freeDimensionOverrides,
        logSeverityLevel,
        preferredOutputLocation,
      },
    } as const;
    const loaded = await client.loadSession(
      { sessionId, manifest, options: loadOptions },
      { signal, onStatus: follow(options, emit) },
    );
    const session = new WebSession(loaded, client, giveBack);
    if (options.profile) session.startProfiling();
    return { session, realizedBackend: BACKENDS[loaded.executionProvider] };
  } catch (error) {
    // An abort may have crossed with the load's success.
    client.disposeSession({ sessionId }).catch(ignore);
    giveBack();
    throw error;
  }
}
