// Keeps models in Cache Storage. All files of a model are one entry, so they are stored, read and replaced together.
// Whatever goes wrong here costs a download and nothing else.
import { ignore } from '../errors.js';

export const MODEL_CACHE = 'onnx-kiln-models-v1';
const KEYS = 'https://onnx-kiln.invalid';
/** The header that lists the files which an entry's body joins. */
const CONTENTS = 'x-model-files';
const FORMAT = 2;
const MAX_ENTRIES = 64;
/** Of entries whose URLs differ in their queries alone. */
const MAX_VARIANTS = 8;
const COMPARED_BYTES = 4 << 20;

/** The path of the .onnx file among a model's files. */
export const GRAPH = '';

export interface RemoteFile {
  /** `GRAPH`, or the location of external data as the .onnx file has it. */
  path: string;
  url: string;
}

export interface StoredFile extends RemoteFile {
  /** What its host called this content. Empty if it did not say. */
  version: string;
  body: Blob;
}

export interface StoredModel {
  files: StoredFile[];
  /** Whether one load read them all. Format 1 stored each file by itself. */
  isOneUnit: boolean;
  /** Whether the host has said that they changed, too late for the load that asked. */
  isOutdated: boolean;
}

interface Contents {
  format: number;
  /** The hash that the entry is found by, if any. */
  sha256?: string;
  files: (Omit<StoredFile, 'body'> & { size: number })[];
}

const withoutQuery = (url: string): string => url.replace(/[?#].*/s, '');

function contentsOf({ headers }: Response): Contents {
  const listed = headers.get(CONTENTS);
  if (listed) return JSON.parse(decodeURIComponent(listed));
  const [url, version] = [headers.get('x-source-url') ?? '', headers.get('x-source-version') ?? ''];
  return { format: 1, files: [{ path: GRAPH, url, version, size: Infinity }] };
}

async function filesOf(entry: Response | undefined): Promise<StoredFile[]> {
  if (!entry) return [];
  const { format, files } = contentsOf(entry);
  if (format > FORMAT) return [];
  const joined = await entry.blob();
  let end = 0;
  return files.map(({ size, ...file }) => {
    const start = end;
    end = Math.min(start + size, joined.size);
    return { ...file, body: joined.slice(start, end) };
  });
}

async function haveSameBytes(a: Blob, b: Blob): Promise<boolean> {
  if (a.size !== b.size) return false;
  for (let start = 0; start < a.size; start += COMPARED_BYTES) {
    const read = async (blob: Blob): Promise<Uint8Array> =>
      new Uint8Array(await blob.slice(start, start + COMPARED_BYTES).arrayBuffer());
    const [ours, theirs] = await Promise.all([read(a), read(b)]);
    for (let at = 0; at < ours.length; at++) if (ours[at] !== theirs[at]) return false;
  }
  return true;
}

export class CacheEntry {
  readonly #key: string;
  readonly #graphKey: string;

  /** `sha256` is that of the .onnx file. It names the model in place of its URLs' queries, which may be signatures. */
  constructor(
    private readonly remoteFiles: RemoteFile[],
    private readonly sha256: string | undefined,
  ) {
    const graphUrl = remoteFiles.find(({ path }) => path === GRAPH)?.url ?? '';
    this.#graphKey = sha256 ? `${KEYS}/sha256/${sha256}` : graphUrl;
    const data = remoteFiles.filter(({ path }) => path !== GRAPH);
    const parts = data.map(({ path, url }) => [path, sha256 ? withoutQuery(url) : url]);
    const query = new URLSearchParams([[GRAPH, this.#graphKey], ...parts.sort()]);
    this.#key = data.length ? `${KEYS}/files?${query}` : this.#graphKey;
  }

  get #outdatedKey(): string {
    return `${KEYS}/outdated?${encodeURIComponent(this.#key)}`;
  }

  async read(): Promise<StoredModel | undefined> {
    try {
      const cache = await caches.open(MODEL_CACHE);
      const unit = await filesOf(await cache.match(this.#key));
      const files = unit.length ? unit : await this.#readApart(cache);
      if (!files.length) return undefined;
      return { files, isOneUnit: unit.length > 0, isOutdated: !!(await cache.match(this.#outdatedKey)) };
    } catch {
      return undefined;
    }
  }

  /** Format 1 has an entry for each file: external data under its URL, and the .onnx file as a model without any. */
  async #readApart(cache: Cache): Promise<StoredFile[]> {
    const files = this.remoteFiles.map(async ({ path, url }) => {
      const entry = await cache.match(path === GRAPH ? this.#graphKey : url);
      if (!entry || contentsOf(entry).format !== 1) return [];
      return (await filesOf(entry)).map((file) => ({ ...file, path }));
    });
    const found = (await Promise.all(files)).flat();
    // External data without its .onnx file may be another version's.
    const isGraph = ({ path }: RemoteFile): boolean => path === GRAPH;
    return found.some(isGraph) || !this.remoteFiles.some(isGraph) ? found : [];
  }

  async markOutdated(): Promise<void> {
    const mark = (cache: Cache): Promise<void> => cache.put(this.#outdatedKey, new Response());
    await caches.open(MODEL_CACHE).then(mark).catch(ignore);
  }

  /** Nothing is deleted until the new copy is safe. */
  async write(files: StoredFile[]): Promise<void> {
    const listed = files.map(({ body, ...file }) => ({ ...file, size: body.size }));
    const contents: Contents = { format: FORMAT, sha256: this.sha256, files: listed };
    const joined = new Blob(files.map(({ body }) => body));
    try {
      const cache = await caches.open(MODEL_CACHE);
      const headers = { [CONTENTS]: encodeURIComponent(JSON.stringify(contents)) };
      await cache.put(this.#key, new Response(joined, { headers }));
      await cache.delete(this.#outdatedKey);
      await this.#trim(cache, joined);
    } catch {
      // The cache is full or forbidden.
    }
  }

  /** Deletes what this entry replaces, and the oldest entries past the limits. */
  async #trim(cache: Cache, joined: Blob): Promise<void> {
    const ownUrls = this.remoteFiles.map(({ url }) => url);
    const ownPlaces = ownUrls.map(withoutQuery);
    const ownKey = new Request(this.#key).url;
    const newestFirst = [...(await cache.keys())].reverse().filter(({ url }) => url !== ownKey);
    const kept = { entries: 1, variants: 1 };
    for (const key of newestFirst) {
      const entry = await cache.match(key);
      if (!entry) continue;
      const { sha256, files } = contentsOf(entry);
      const urls = files.map(({ url }) => url);
      const isOlderVersion = urls.every((url) => ownUrls.includes(url));
      const isVariant = urls.every((url) => ownPlaces.includes(withoutQuery(url)));
      const isSurplus = kept.entries >= MAX_ENTRIES || (isVariant && kept.variants >= MAX_VARIANTS);
      // The same bytes under an earlier signature are of no more use, unless a hash finds them.
      const mayBeCopy = isVariant && !sha256;
      if (isOlderVersion || isSurplus || (mayBeCopy && (await haveSameBytes(await entry.blob(), joined)))) {
        await cache.delete(key);
        continue;
      }
      kept.entries += 1;
      if (isVariant) kept.variants += 1;
    }
  }
}
