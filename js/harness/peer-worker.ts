// onnxruntime-web, answering the few messages that the harness sends to a package's worker. The query names its folder in
// `ort`, or in `library` a module with the same API.
import type * as Ort from 'onnxruntime-web';
import { messageOf } from '../errors.js';
import type { Bytes, Payload, Request, RuntimeSettings, Tensor } from '../protocol.js';
import { type Conversation, generate, toFeeds } from './generation.js';

type Message = Request | { type: 'generate'; requestId: string; payload: Conversation };

let ort: typeof Ort;
let session: Ort.InferenceSession | undefined;
let loaded: Payload<'load-session'>;
let runtime: Partial<RuntimeSettings> | undefined;
let restarts = 0;

async function source(file: { url?: string; data?: Bytes }): Promise<string | Uint8Array> {
  return file.url ?? new Uint8Array(await new Blob([file.data as BlobPart]).arrayBuffer());
}

async function load(payload: Payload<'load-session'>): Promise<Ort.InferenceSession> {
  const { manifest, options } = (loaded = payload);
  const provider = options?.executionProvider ?? 'wasm';
  const query = new URL(import.meta.url).searchParams;
  // The smallest bundle that has the provider, so that the comparison of code size is fair.
  const bundle = query.get('library') ?? `${query.get('ort')}/ort.${provider}.min.mjs`;
  ort = await import(restarts ? `${bundle}?${restarts}` : bundle);
  ort.env.logLevel = 'error';
  ort.env.wasm.numThreads = runtime?.wasmThreads;
  ort.env.wasm.simd = runtime?.wasmSimd;
  const { graphUrl, graphBytes } = manifest as { graphUrl?: string; graphBytes?: Bytes };
  const files = (manifest.externalData ?? []).map(async (file) => ({ path: file.path, data: await source(file) }));
  return ort.InferenceSession.create((await source({ url: graphUrl, data: graphBytes })) as string, {
    executionProviders: [provider],
    externalData: await Promise.all(files),
    graphOptimizationLevel: (options?.graphOptimizationLevel ?? 'all') as 'all',
    preferredOutputLocation: options?.preferredOutputLocation,
    logSeverityLevel: 3,
    ...(query.has('library') && { allowSoftwareGpu: true }),
  });
}

async function run({ inputs }: Payload<'run-session'>): Promise<[object, ArrayBuffer[]]> {
  session ??= await load(loaded);
  const feeds = toFeeds(ort, inputs as Record<string, Tensor>);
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

/** The reply's result, and the buffers that move with it. */
async function answer({ type, payload }: Message): Promise<[object, ArrayBuffer[]]> {
  if (type === 'run-session') return run(payload as Payload<typeof type>);
  if (type === 'generate') return [await generate(ort, session!, payload), []];
  if (type === 'configure-runtime') runtime = payload as Payload<typeof type>;
  if (type === 'load-session') {
    await session?.release();
    session = undefined;
    session = await load(payload as Payload<typeof type>);
  }
  return [{}, []];
}

addEventListener('message', async ({ data: message }: MessageEvent<Message>) => {
  const { requestId } = message;
  try {
    const [result, transfer] = await answer(message);
    postMessage({ type: 'reply', requestId, ok: true, result }, { transfer });
  } catch (error) {
    postMessage({ type: 'reply', requestId, ok: false, error: { message: messageOf(error) } });
  }
});
