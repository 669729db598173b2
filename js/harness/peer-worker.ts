// onnxruntime-web, answering the few messages that the harness sends to a package's worker.
import type * as Ort from 'onnxruntime-web';
import { messageOf } from '../errors.js';
import type { Bytes, Payload, Request, Tensor } from '../protocol.js';

let ort: typeof Ort;
let session: Ort.InferenceSession | undefined;
let loaded: Payload<'load-session'>;
let numThreads: number | undefined;
let restarts = 0;

async function source(file: { url?: string; data?: Bytes }): Promise<string | Uint8Array> {
  return file.url ?? new Uint8Array(await new Blob([file.data as BlobPart]).arrayBuffer());
}

async function load(payload: Payload<'load-session'>): Promise<Ort.InferenceSession> {
  const { manifest, options } = (loaded = payload);
  const provider = options?.executionProvider ?? 'wasm';
  // The smallest bundle that has the provider, so that the comparison of code size is fair.
  const bundle = `${new URL(import.meta.url).searchParams.get('ort')}/ort.${provider}.min.mjs`;
  ort = await import(restarts ? `${bundle}?${restarts}` : bundle);
  ort.env.logLevel = 'error';
  ort.env.wasm.numThreads = numThreads;
  const { graphUrl, graphBytes } = manifest as { graphUrl?: string; graphBytes?: Bytes };
  const files = (manifest.externalData ?? []).map(async (file) => ({ path: file.path, data: await source(file) }));
  return ort.InferenceSession.create((await source({ url: graphUrl, data: graphBytes })) as string, {
    executionProviders: [provider],
    externalData: await Promise.all(files),
    graphOptimizationLevel: (options?.graphOptimizationLevel ?? 'all') as 'all',
    logSeverityLevel: 3,
  });
}

async function run({ inputs }: Payload<'run-session'>): Promise<[object, ArrayBuffer[]]> {
  session ??= await load(loaded);
  const feeds: Record<string, Ort.Tensor> = Object.create(null);
  for (const [name, { type, data, dims }] of Object.entries(inputs as Record<string, Tensor>)) {
    feeds[name] = new ort.Tensor(type, data, dims);
  }
  const results = await session.run(feeds).catch((error: unknown) => {
    // A trap leaves its memory in any state, so the next run gets a new instance.
    if (error instanceof WebAssembly.RuntimeError) [session, restarts] = [undefined, restarts + 1];
    throw error;
  });
  const tensors = Object.entries(results).filter(([, { type, data }]) => type === 'string' || ArrayBuffer.isView(data));
  const outputs = Object.fromEntries(tensors.map(([name, { type, data, dims }]) => [name, { type, data, dims }]));
  const buffers = tensors.flatMap(([, { data }]) => (ArrayBuffer.isView(data) ? [data.buffer as ArrayBuffer] : []));
  return [{ outputs }, [...new Set(buffers)]];
}

addEventListener('message', async ({ data: { type, requestId, payload } }: MessageEvent<Request>) => {
  try {
    if (type === 'configure-runtime') numThreads = (payload as Payload<typeof type>)?.wasmThreads;
    if (type === 'load-session') {
      await session?.release();
      session = undefined;
      session = await load(payload as Payload<typeof type>);
    }
    const [result, transfer] = type === 'run-session' ? await run(payload as Payload<typeof type>) : [{}, []];
    postMessage({ type: 'reply', requestId, ok: true, result }, { transfer });
  } catch (error) {
    postMessage({ type: 'reply', requestId, ok: false, error: { message: messageOf(error) } });
  }
});
