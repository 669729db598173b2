// onnxruntime-web, answering the few messages that the harness sends to a package's worker.
import type * as Ort from 'onnxruntime-web';
import { messageOf } from '../errors.js';
import type { Payload, Request, Tensor } from '../protocol.js';

let ort: typeof Ort;
let session: Ort.InferenceSession;
let numThreads: number | undefined;

async function load({ manifest, options }: Payload<'load-session'>): Promise<object> {
  const provider = options?.executionProvider ?? 'wasm';
  // The smallest bundle that has the provider, so that the comparison of code size is fair.
  ort = await import(`${new URL(import.meta.url).searchParams.get('ort')}/ort.${provider}.min.mjs`);
  ort.env.logLevel = 'error';
  ort.env.wasm.numThreads = numThreads;
  const files = (manifest.externalData ?? []) as { path: string; url: string }[];
  session = await ort.InferenceSession.create((manifest as { graphUrl: string }).graphUrl, {
    executionProviders: [provider],
    externalData: files.map(({ path, url }) => ({ path, data: url })),
    logSeverityLevel: 3,
  });
  return {};
}

async function run({ inputs }: Payload<'run-session'>): Promise<[object, ArrayBuffer[]]> {
  const feeds: Record<string, Ort.Tensor> = Object.create(null);
  for (const [name, { type, data, dims }] of Object.entries(inputs as Record<string, Tensor>)) {
    feeds[name] = new ort.Tensor(type, data, dims);
  }
  const results = Object.entries(await session.run(feeds)).filter(([, { data }]) => ArrayBuffer.isView(data));
  const outputs = Object.fromEntries(results.map(([name, { type, data, dims }]) => [name, { type, data, dims }]));
  return [{ outputs }, [...new Set(results.map(([, { data }]) => (data as Uint8Array<ArrayBuffer>).buffer))]];
}

addEventListener('message', async ({ data: { type, payload } }: MessageEvent<Request>) => {
  try {
    if (type === 'configure-runtime') numThreads = (payload as Payload<typeof type>)?.wasmThreads;
    const loaded = type === 'load-session' ? await load(payload as Payload<typeof type>) : {};
    const [result, transfer] = type === 'run-session' ? await run(payload as Payload<typeof type>) : [loaded, []];
    postMessage({ type: 'reply', ok: true, result }, { transfer });
  } catch (error) {
    postMessage({ type: 'reply', ok: false, error: { message: messageOf(error) } });
  }
});
