// Keeps model files in Cache Storage. Whatever goes wrong here costs a download and nothing else.
import { ignore } from '../errors.js';

export const MODEL_CACHE = 'onnx-kiln-models-v1';
const SOURCE = 'x-source-url';
const VERSION = 'x-source-version';

/** What identifies a file's content, if its host says. */
function versionOf({ headers }: Response): string {
  // Hosts weaken an ETag when they compress, which they may do for GET and not for HEAD.
  return headers.get('etag')?.replace(/^W\//, '') ?? headers.get('last-modified') ?? '';
}

export class CacheEntry {
  readonly #key: string;
  /** The copy that `record` takes. It is lost if its request is aborted first. */
  download: Promise<Response | void> | undefined;

  constructor(
    private readonly url: string,
    private readonly sha256: string | undefined,
  ) {
    this.#key = sha256 ? `https://onnx-kiln.invalid/sha256/${sha256}` : url;
  }

  /** The stored file, if it is still what the host has, or if the host cannot be reached. */
  async read(signal: AbortSignal): Promise<Response | undefined> {
    try {
      const stored = await (await caches.open(MODEL_CACHE)).match(this.#key);
      if (!stored || this.sha256) return stored;
      const head = await fetch(this.url, { method: 'HEAD', cache: 'no-cache', signal }).catch(ignore);
      if (!head || head.status >= 500) return stored;
      const version = versionOf(head);
      return head.ok && version && version === stored.headers.get(VERSION) ? stored : undefined;
    } catch {
      return undefined;
    }
  }

  /** Takes a copy of a download as it arrives, for `keep`. */
  record(response: Response): void {
    if (!globalThis.caches) return;
    const headers = { [SOURCE]: this.url, [VERSION]: versionOf(response) };
    this.download = response
      .clone()
      .blob()
      .then((body) => new Response(body, { headers: { ...headers, 'content-length': String(body.size) } }))
      .catch(ignore);
  }

  /** Stores the recorded download in place of older versions from the same URL. */
  async keep(): Promise<void> {
    try {
      const download = await this.download;
      if (!download) return;
      const cache = await caches.open(MODEL_CACHE);
      for (const key of await cache.keys()) {
        if ((await cache.match(key))?.headers.get(SOURCE) === this.url) await cache.delete(key);
      }
      await cache.put(this.#key, download);
    } catch {
      // The cache is full or forbidden.
    }
  }

  async evict(): Promise<void> {
    await caches.open(MODEL_CACHE).then((cache) => cache.delete(this.#key), ignore);
  }
}
