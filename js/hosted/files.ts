// A worker streams a model's files. A native host and a server are handed them whole.
import { codeOf, failure, isBadContent, isFileFault, typeError } from '../errors.js';
import { notify } from '../page/listeners.js';
import type { SessionOptions } from '../page/load-options.js';
import type { Bytes, Manifest } from '../protocol.js';
import { concat } from '../raw-tensor.js';
import { ModelFile } from '../worker/model-file.js';
import * as check from '../worker/validate.js';

const HEARTBEAT_MS = 200;

export interface Files {
  /** What messages call the model. */
  name: string;
  /** Never the caller's own buffer, like each `data`. */
  model: ArrayBuffer;
  externalData: { path: string; data: ArrayBuffer }[];
  /** Caches the files, once they have turned out to be a model. */
  keep(): Promise<unknown>;
  /** Resolves with whether a damaged entry of the cache may have caused the error, so that a download is worth a try. */
  blame(error: unknown): Promise<boolean>;
}

export async function sha256Of(bytes: ArrayBuffer): Promise<string> {
  if (!crypto.subtle) throw typeError("A model's SHA-256 can only be computed in a page from HTTPS or localhost.");
  return hex(new Uint8Array(await crypto.subtle.digest('SHA-256', bytes)));
}

export const hex = (bytes: Uint8Array): string =>
  Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('');

async function whole(file: ModelFile): Promise<ArrayBuffer> {
  const chunks = [];
  for (let chunk; (chunk = await file.read());) chunks.push(chunk);
  return concat(chunks).buffer;
}

/** URLs whose last answer was not the model. The browser's HTTP cache may have kept that answer. */
const suspectUrls = new Set<string>();

export async function readFiles(given: Manifest, options: SessionOptions): Promise<Files> {
  const { onProgress, signal = new AbortController().signal } = options;
  // The URLs are absolute already.
  const manifest = check.manifest(given, 'file:///');
  const { sha256, externalData = [] } = manifest;
  signal.throwIfAborted();
  const open = (source: string | Bytes, otherwise: string, sha256?: string): ModelFile => {
    const name = ModelFile.nameOf(source, otherwise);
    return new ModelFile(name, source, { cache: !!options.cache, sha256, refetch: suspectUrls.has(name), signal });
  };
  const graph = open('graphUrl' in manifest ? manifest.graphUrl : manifest.graphBytes, 'The given model', sha256);
  const files = [
    graph,
    ...externalData.map((entry) => open('url' in entry ? entry.url : entry.data, `The data given for '${entry.path}'`)),
  ];
  const keep = (): Promise<unknown> => {
    for (const { name } of files) suspectUrls.delete(name);
    return Promise.all(files.map(({ cacheEntry }) => cacheEntry?.keep()));
  };
  const blame = async (error: unknown): Promise<boolean> => {
    if (isFileFault(error)) for (const { name } of files) suspectUrls.add(name);
    const damaged = files.filter(({ fromCache }) => fromCache && (isBadContent(error) || codeOf(error) === 'network'));
    await Promise.all(damaged.map(({ cacheEntry }) => cacheEntry?.evict()));
    return damaged.length > 0;
  };
  const beat = (): void => {
    for (const file of files) file.checkStall();
    const loadedBytes = files.reduce((sum, file) => sum + file.loadedBytes, 0);
    const totalBytes = files.reduce((sum, file) => sum + file.totalBytes!, 0);
    notify(onProgress, { loadedBytes, ...(totalBytes > 0 && { totalBytes, progress: loadedBytes / totalBytes }) });
  };
  const heartbeat = setInterval(beat, HEARTBEAT_MS);
  try {
    const [model, ...data] = (await Promise.all(files.map(whole))) as [ArrayBuffer, ...ArrayBuffer[]];
    beat();
    await Promise.all(files.map(({ cacheEntry }) => cacheEntry?.download));
    const found = sha256 && (await sha256Of(model));
    if (found !== sha256) throw failure('checksum-mismatch', `${graph.name} has the SHA-256 ${found}, not ${sha256}.`);
    signal.throwIfAborted();
    return {
      name: graph.name,
      model,
      externalData: externalData.map(({ path }, i) => ({ path, data: data[i]! })),
      keep,
      blame,
    };
  } catch (error) {
    if (await blame(error)) return readFiles(given, { ...options, cache: false });
    throw error;
  } finally {
    clearInterval(heartbeat);
    for (const file of files) file.close();
  }
}
