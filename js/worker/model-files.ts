// One reading of a model's files. Those behind URLs come all from the cache, or all from their hosts.
import { sha256Of } from '../digest.js';
import { codeOf, failure, ignore, isBadContent, isFileFault } from '../errors.js';
import { request } from '../platform.js';
import type { Bytes, ExternalData, Manifest } from '../protocol.js';
import { CacheEntry, GRAPH, type RemoteFile, type StoredFile, type StoredModel } from './model-cache.js';
import { ModelFile, responseOf } from './model-file.js';
import { resumable } from './resumable.js';
import { isUsable, versionOf } from './revalidate.js';

/** How long a load waits to hear whether its stored copy is current. */
const PATIENCE_MS = 4000;

/** `newest` is the stored copy unless the hosts have another. `stored` takes any copy, and `host` none. */
export type Preference = 'newest' | 'stored' | 'host';

export interface ReadOptions {
  cache: boolean;
  preference: Preference;
  signal: AbortSignal;
}

/** URLs whose last answer was not the model. The browser's HTTP cache may have kept that answer. */
const suspectUrls = new Set<string>();

const sourceOf = (entry: ExternalData): string | Bytes => ('url' in entry ? entry.url : entry.data);

export class ModelFiles {
  readonly graph: ModelFile;
  readonly opened: ModelFile[] = [];
  readonly #remote: RemoteFile[];
  /** The stored files that this reading uses. */
  readonly #chosen: Promise<StoredFile[]>;
  readonly #downloads: Promise<StoredFile | void>[] = [];
  #entry: CacheEntry | undefined;
  #stored: StoredModel | undefined;
  #usedStored = false;

  /** Starts on the .onnx file at once. */
  constructor(
    private readonly manifest: Manifest,
    private readonly options: ReadOptions,
  ) {
    const graph = 'graphUrl' in manifest ? manifest.graphUrl : manifest.graphBytes;
    const data = (manifest.externalData ?? []).map((entry) => ({ path: entry.path, url: sourceOf(entry) }));
    const isRemote = (file: { url: unknown }): file is RemoteFile =>
      typeof file.url === 'string' && file.url.startsWith('http');
    const mayCache = options.cache && !!globalThis.caches;
    this.#remote = mayCache ? [{ path: GRAPH, url: graph }, ...data].filter(isRemote) : [];
    this.#chosen = this.#remote.length ? this.#choose(graph).catch(() => []) : Promise.resolve([]);
    this.graph = this.#open(GRAPH, graph, 'The given model');
  }

  openData(entry: ExternalData): ModelFile {
    return this.#open(entry.path, sourceOf(entry), `The data given for '${entry.path}'`);
  }

  /** Also fails a file whose host has been silent for too long. `totalBytes` is NaN until each length is known. */
  progress(): { loadedBytes: number; totalBytes: number } {
    for (const file of this.opened) file.checkStall();
    return {
      loadedBytes: this.opened.reduce((sum, file) => sum + file.loadedBytes, 0),
      totalBytes: this.opened.reduce((sum, file) => sum + file.totalBytes!, 0),
    };
  }

  /** Resolves when `close` can no longer cut short the copies that `keep` stores. */
  async recorded(): Promise<void> {
    await Promise.all(this.#downloads);
  }

  /** Caches the files, once they have turned out to be a model. */
  async keep(): Promise<void> {
    for (const { name } of this.opened) suspectUrls.delete(name);
    const downloads = await Promise.all(this.#downloads);
    if (!downloads.length || !downloads.every((file): file is StoredFile => !!file)) return;
    await this.#entry?.write([...(await this.#chosen), ...downloads]);
  }

  /** Takes note of a failure. Returns where another reading may do better, if anywhere. */
  remedy(error: unknown): Preference | undefined {
    if (isFileFault(error)) for (const { name } of this.opened) suspectUrls.add(name);
    // The copy may be damaged. It stays until a download has succeeded.
    if (this.#usedStored) return isBadContent(error) || codeOf(error) === 'network' ? 'host' : undefined;
    // The host has moved on to another model, and the copy is the one that the hash names.
    const hasNamedCopy = this.#stored?.isOneUnit && this.options.preference === 'newest';
    return hasNamedCopy && codeOf(error) === 'checksum-mismatch' ? 'stored' : undefined;
  }

  close(): void {
    for (const file of this.opened) file.close();
  }

  async #choose(graph: string | Bytes): Promise<StoredFile[]> {
    // External data belongs to its graph, also to one that is given as bytes.
    const sha256 = this.manifest.sha256 ?? (typeof graph === 'string' ? undefined : await sha256Of(graph));
    const entry = (this.#entry = new CacheEntry(this.#remote, sha256));
    const { preference } = this.options;
    const stored = (this.#stored = preference === 'host' ? undefined : await entry.read());
    if (!stored) return [];
    return preference === 'stored' || (await this.#isCurrent(entry, stored)) ? stored.files : [];
  }

  async #isCurrent(entry: CacheEntry, { files, isOneUnit, isOutdated }: StoredModel): Promise<boolean> {
    const isVouchedFor = (file: StoredFile): boolean => file.path === GRAPH && isOneUnit && !!this.manifest.sha256;
    const urlOf = (file: StoredFile): string => this.#remote.find(({ path }) => path === file.path)?.url ?? file.url;
    const doubtful = files.filter((file) => !isVouchedFor(file));
    const answers = Promise.all(doubtful.map((file) => isUsable(file, urlOf(file), this.options.signal)));
    const verdict = answers.then((usable) => usable.every(Boolean));
    if (isOutdated || doubtful.some((file) => urlOf(file) !== file.url)) return verdict;

    const prompt = await Promise.race([verdict, new Promise<void>((resolve) => setTimeout(resolve, PATIENCE_MS))]);
    if (prompt !== undefined) return prompt;
    // A host that is always slow must not keep the old copy in use for ever.
    void verdict.then((isCurrent) => (isCurrent ? undefined : entry.markOutdated()));
    return true;
  }

  #open(path: string, source: string | Bytes, otherwise: string): ModelFile {
    // A data: URL would put the whole model into messages.
    const name = typeof source === 'string' && !source.startsWith('data:') ? source : otherwise;
    const fetched = (signal: AbortSignal): Promise<Response> => this.#fetch({ path, url: source as string }, name, signal);
    const file = new ModelFile(name, typeof source === 'string' ? fetched : source, this.options.signal);
    this.opened.push(file);
    return file;
  }

  async #fetch({ path, url }: RemoteFile, name: string, signal: AbortSignal): Promise<Response> {
    const stored = (await this.#chosen).find((file) => file.path === path);
    this.#usedStored ||= !!stored;
    if (stored) return responseOf(stored.body);

    const cache = suspectUrls.has(name) ? 'reload' : this.options.cache ? 'no-cache' : undefined;
    const answer = await request(url, { signal, cache });
    if (!answer.ok) {
      throw failure('http-status', `${name} answered HTTP ${`${answer.status} ${answer.statusText}`.trim()}.`);
    }
    const response = resumable(url, answer, signal);
    if (this.#remote.some((file) => file.path === path)) {
      const copy = response.clone().blob();
      this.#downloads.push(copy.then((body) => ({ path, url, version: versionOf(response), body }), ignore));
    }
    return response;
  }
}
