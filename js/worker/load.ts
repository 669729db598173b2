// One load of a model: choose an engine, stream the files into it, and fall back where that is allowed.
import { codeOf, failure, isBadContent, isFileFault, messageOf, unlessAborted } from '../errors.js';
import { nextTask } from '../platform.js';
import type { Bytes, EngineInfo, ExecutionProvider, LoadOptions, Manifest, Status } from '../protocol.js';
import type { Loader, Model } from './bindings.js';
import { findAdapter } from './capabilities.js';
import { type Build, type Engines, missingEngine, WEBGPU } from './engines.js';
import type { Instance } from './instance.js';
import { ModelFile } from './model-file.js';

const HEARTBEAT_MS = 200;
/** How long a load keeps the thread before it lets messages and the heartbeat in. */
const SLICE_MS = 50;

export type Report = (status: Omit<Status, 'type' | 'timestampMs' | 'requestId'>) => void;

/** A model in an engine. The holder must free the model and release the instance. */
export interface Loaded {
  instance: Instance;
  model: Model;
  signature: ReturnType<Model['describe']>;
  provider: ExecutionProvider;
  engine: EngineInfo;
  fallbackReason?: string;
}

/** URLs whose last answer was not the model. The browser's HTTP cache may have kept that answer. */
const suspectUrls = new Set<string>();

const plainPath = (path: string): string => path.replaceAll('\\', '/').replace(/^(\.\/)+/, '');

export class Load {
  readonly #reasons: string[] = [];
  #files: ModelFile[] = [];
  #provider: ExecutionProvider;
  #lastPause = performance.now();
  /** Whether this load's latest call reached the engine. */
  #entered = false;

  constructor(
    private readonly engines: Engines,
    private readonly manifest: Manifest,
    private readonly options: LoadOptions,
    private readonly signal: AbortSignal,
    private readonly report: Report,
  ) {
    this.#provider = options.executionProvider ?? 'webgpu';
  }

  async run(): Promise<Loaded> {
    this.#beat();
    const heartbeat = setInterval(() => this.#beat(), HEARTBEAT_MS);
    try {
      const loaded = await (this.#provider === 'wasm' ? this.#onCpu() : this.#onGpuOrCpu());
      return { ...loaded, ...(this.#reasons.length > 0 && { fallbackReason: this.#reasons.join(' ') }) };
    } finally {
      clearInterval(heartbeat);
    }
  }

  async #onGpuOrCpu(): Promise<Loaded> {
    const { allowWasmFallback, allowSoftwareGpu } = this.options;
    let tried = false;
    let reason: string;
    try {
      if (!this.engines.has(WEBGPU)) throw missingEngine('webgpu');
      const adapter = await unlessAborted(findAdapter(), this.signal);
      if (adapter.software && allowWasmFallback && !allowSoftwareGpu) {
        throw new Error(
          'The WebGPU adapter is a software one, slower than the CPU engine; allowSoftwareGpu uses it anyway.',
        );
      }
      tried = true;
      return await this.#attempt([{ ...WEBGPU, adapter }]);
    } catch (error) {
      if (!allowWasmFallback || this.signal.aborted || isFileFault(error)) throw error;
      reason = messageOf(error);
    }
    this.#fallBack(reason, !tried);
    try {
      return await this.#onCpu();
    } catch (error) {
      this.signal.throwIfAborted();
      throw failure(codeOf(error), `${messageOf(error)} (On the CPU, after WebGPU failed: ${reason})`);
    }
  }

  #onCpu(): Promise<Loaded> {
    const { builds, shortfall } = this.engines.cpuBuilds();
    if (shortfall) this.#fallBack(shortfall, true);
    return this.#attempt(builds);
  }

  #fallBack(cause: string, skipped: boolean): void {
    const reason = cause.replace(/\s+/g, ' ').trim();
    const fallback = { from: this.#provider, reason, skipped };
    this.#provider = 'wasm';
    this.#reasons.push(reason);
    this.report({ stage: 'session-fallback', message: `Falling back: ${reason}`, executionProvider: 'wasm', fallback });
  }

  async #attempt(builds: Build[]): Promise<Loaded> {
    for (let retries = 2; ; retries--) {
      this.signal.throwIfAborted();
      // The engine is asked for first, and the model downloads while it compiles.
      const leasing = this.engines.lease(builds, this.signal, (reason) => this.#fallBack(reason, false));
      const { manifest } = this;
      const graph = this.#open(
        'graphUrl' in manifest ? manifest.graphUrl : manifest.graphBytes,
        'The given model',
        manifest.sha256,
      );
      this.#beat();
      let instance: Instance | undefined;
      try {
        const lease = await leasing;
        instance = lease.instance;
        const model = await this.#build(instance, graph);
        const signature = this.#call(instance, () => model.describe());
        await Promise.all(this.#files.map((file) => file.cacheEntry?.keep()));
        for (const file of this.#files) suspectUrls.delete(file.name);
        return { instance, model, signature, provider: this.#provider, engine: lease.info };
      } catch (error) {
        // Another session's panic, or a lost device, can end the instance under this load.
        const interrupted = error === instance?.death && (codeOf(error) === 'gpu-lost' || !this.#entered);
        instance?.release();
        const cached = this.#files.filter((file) => file.fromCache);
        if (isFileFault(error)) for (const file of this.#files) suspectUrls.add(file.name);
        const damaged = cached.length > 0 && (isBadContent(error) || codeOf(error) === 'network');
        if (damaged) await Promise.all(cached.map((file) => file.cacheEntry?.evict()));
        if (!retries || !(interrupted || damaged)) throw error;
      } finally {
        for (const file of this.#files) file.close();
        this.#files = [];
      }
    }
  }

  #call<T>(instance: Instance, work: () => T): T {
    this.#entered = false;
    return instance.call(() => {
      this.#entered = true;
      return work();
    });
  }

  #open(source: string | Bytes, otherwise: string, sha256?: string): ModelFile {
    const name = ModelFile.nameOf(source, otherwise);
    const file = new ModelFile(name, source, {
      cache: !!this.options.cache,
      sha256,
      refetch: suspectUrls.has(name),
      signal: this.signal,
    });
    this.#files.push(file);
    return file;
  }

  #openExternal(path: string, graph: ModelFile): ModelFile {
    const entry = this.manifest.externalData?.find((listed) => plainPath(listed.path) === plainPath(path));
    if (entry) return this.#open('url' in entry ? entry.url : entry.data, `The data given for '${path}'`);
    throw failure(
      'external-data-missing',
      `${graph.name} keeps weights in '${path}', which externalData does not list. Add {path: ${JSON.stringify(path)}, url}.`,
    );
  }

  async #build(instance: Instance, graph: ModelFile): Promise<Model> {
    const loader = this.#call(instance, () => instance.engine!.load(graph.name, this.manifest.sha256));
    let consumed = false;
    try {
      for (let path = await this.#feed(instance, loader, graph); path !== undefined;) {
        const file = this.#openExternal(path, graph);
        this.#call(instance, () => loader.beginFile(file.name));
        path = await this.#feed(instance, loader, file);
      }
      this.#beat();
      const { freeDimensionOverrides, enableGraphCapture } = this.options;
      this.#entered = false;
      return await instance.enter(() => {
        this.signal.throwIfAborted();
        consumed = this.#entered = true;
        return loader.finish({ freeDimensionOverrides, enableGraphCapture }, () => this.#pause());
      });
    } finally {
      if (!consumed) instance.free(loader);
    }
  }

  async #feed(instance: Instance, loader: Loader, file: ModelFile): Promise<string | undefined> {
    for (let chunk; (chunk = await file.read());) {
      this.#call(instance, () => loader.push(chunk!));
      await this.#pause();
    }
    return this.#call(instance, () => loader.endFile());
  }

  /** Lets timers and messages in, if this load has kept the thread for a while. Rejects once cancelled. */
  #pause(): Promise<void> | undefined {
    if (!this.signal.aborted && performance.now() - this.#lastPause < SLICE_MS) return undefined;
    return nextTask().then(() => {
      this.#lastPause = performance.now();
      this.signal.throwIfAborted();
    });
  }

  #beat(): void {
    const files = this.#files;
    for (const file of files) file.checkStall();
    const loadedBytes = files.reduce((sum, file) => sum + file.loadedBytes, 0);
    const totalBytes = files.reduce((sum, file) => sum + file.totalBytes!, 0);
    // While listed files remain unopened, a share would later go backwards.
    const known = totalBytes > 0 && files.length > (this.manifest.externalData?.length ?? 0);
    this.report({
      stage: 'session-loading',
      message: `Loading the model (${loadedBytes} bytes read).`,
      executionProvider: files.length ? this.#provider : undefined,
      loadedBytes,
      ...(known && { totalBytes, progress: loadedBytes / totalBytes }),
    });
  }
}
