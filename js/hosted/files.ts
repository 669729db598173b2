// A worker streams a model's files. A native host and a server are handed them whole.
import { sha256Of } from '../digest.js';
import { failure } from '../errors.js';
import { notify } from '../page/listeners.js';
import type { SessionOptions } from '../page/load-options.js';
import type { Manifest } from '../protocol.js';
import { concat } from '../raw-tensor.js';
import type { ModelFile } from '../worker/model-file.js';
import { ModelFiles, type Preference } from '../worker/model-files.js';
import * as check from '../worker/validate.js';

const HEARTBEAT_MS = 200;

export interface Files extends Pick<ModelFiles, 'keep' | 'remedy'> {
  /** What messages call the model. */
  name: string;
  /** Never the caller's own buffer, like each `data`. */
  model: ArrayBuffer;
  externalData: { path: string; data: ArrayBuffer }[];
}

async function whole(file: ModelFile): Promise<ArrayBuffer> {
  const chunks = [];
  for (let chunk; (chunk = await file.read());) chunks.push(chunk);
  return concat(chunks).buffer;
}

export async function readFiles(given: Manifest, options: SessionOptions, preference: Preference = 'newest'): Promise<Files> {
  const { onProgress, signal = new AbortController().signal } = options;
  // The URLs are absolute already.
  const manifest = check.manifest(given, 'file:///');
  const { sha256, externalData = [] } = manifest;
  signal.throwIfAborted();
  const files = new ModelFiles(manifest, { cache: !!options.cache, preference, signal });
  for (const entry of externalData) files.openData(entry);
  const beat = (): void => {
    const { loadedBytes, totalBytes } = files.progress();
    notify(onProgress, { loadedBytes, ...(totalBytes > 0 && { totalBytes, progress: loadedBytes / totalBytes }) });
  };
  const heartbeat = setInterval(beat, HEARTBEAT_MS);
  try {
    const [model, ...data] = (await Promise.all(files.opened.map(whole))) as [ArrayBuffer, ...ArrayBuffer[]];
    beat();
    await files.recorded();
    const { name } = files.graph;
    const found = sha256 && (await sha256Of(model));
    if (found !== sha256) throw failure('checksum-mismatch', `${name} has the SHA-256 ${found}, not ${sha256}.`);
    signal.throwIfAborted();
    return {
      name,
      model,
      externalData: externalData.map(({ path }, i) => ({ path, data: data[i]! })),
      keep: () => files.keep(),
      remedy: (error) => files.remedy(error),
    };
  } catch (error) {
    const remedy = files.remedy(error);
    if (remedy) return readFiles(given, options, remedy);
    throw error;
  } finally {
    clearInterval(heartbeat);
    files.close();
  }
}
