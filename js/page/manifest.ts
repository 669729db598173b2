import { typeError } from '../errors.js';
import type { Bytes, Manifest } from '../protocol.js';
import { absoluteUrl } from './connection.js';
import type { ModelSource, SessionOptions } from './load-options.js';
import { kindOf } from './tensor.js';

async function locate(source: ModelSource | undefined, name: string): Promise<{ url: string } | { data: Bytes }> {
  if (source instanceof URL || (typeof source === 'string' && source.trim())) return { url: await absoluteUrl(source) };
  if (kindOf(source).endsWith('ArrayBuffer')) return { data: new Uint8Array(source as ArrayBuffer) };
  if (ArrayBuffer.isView(source) || source instanceof Blob) return { data: source };
  throw typeError(`${name} must be a URL, a path, a Uint8Array, an ArrayBuffer or a Blob.`);
}

export async function manifestOf(model: ModelSource, { externalData = [], sha256 }: SessionOptions): Promise<Manifest> {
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
