// One load of a model: choose an engine, stream the files into it, and fall back where that is allowed.
import { codeOf, failure, isFileFault, messageOf, unlessAborted } from '../errors.js';
import { nextTask } from '../platform.js';
import type { EngineInfo, ExecutionProvider, LoadOptions, Manifest, Status } from '../protocol.js';
import type { Loader, Model } from './bindings.js';
import { findAdapter } from './capabilities.js';
import { type Build, type Engines, missingEngine, WEBGPU } from './engines.js';
import type { Caller, Instance } from './instance.js';
import type { ModelFile } from './model-file.js';
import { ModelFiles, type Preference } from './model-files.js';

const HEARTBEAT_MS = 200;
/** How long the reading of files keeps the thread before it lets messages and the heartbeat in. */
const SLICE_MS = 50;
/** What a sound file of another model causes. */
const OTHER_MODEL = ['model-not-compiled', 'external-data-missing'];

export type Report = (status: Omit<Status, 'type' | 'timestampMs' | 'requestId'>) => void;

/** A model in an engine. The holder must free the model and release the instance. */
export interface Loaded {
  instance: Instance;
  model: Model;
  /** Of all the files that it was read from. */
  contentHash: bigint;
  signature: ReturnType<Model['describe']>;
  provider: ExecutionProvider;
  engine: EngineInfo;
  fallbackReason?: string;
}

export interface LoadRequest {
  manifest: Manifest;
  options: LoadOptions;
  /** For a session that comes back: the `contentHash` of its first load. */
  expectedHash?: bigint;
}

const plainPath = (path: string): string => path.replaceAll('\\', '/').replace(/^(\.\/)+/, '');

export class Load {
  readonly #reasons: string[] = [];
  #files: ModelFiles | undefined;
  #provider: ExecutionProvider;
  #lastPause = performance.now();
  readonly #caller: Caller;

  constructor(
    private readonly engines: Engines,
    private readonly request: LoadRequest,
    private readonly signal: AbortSignal,
    private readonly report: Report,
  ) {
    this.#provider = request.options.executionProvider ?? 'webgpu';
    this.#caller = { signal, isInside: false };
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
    const { allowWasmFallback, allowSoftwareGpu } = this.request.options;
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
    const { manifest, options, expectedHash } = this.request;
    // The stored copy may be the only one left of the weights that a session had.
    let preference: Preference = expectedHash === undefined ? 'newest' : 'stored';
    for (let retries = 2; ; retries--) {
      this.signal.throwIfAborted();
      // The engine is asked for first, and the model downloads while it compiles.
      const leasing = this.engines.lease(builds, this.signal, (reason) => this.#fallBack(reason, false));
      const files: ModelFiles = new ModelFiles(manifest, { cache: !!options.cache, preference, signal: this.signal });
      this.#files = files;
      this.#beat();
      let instance: Instance | undefined;
      try {
        const lease = await leasing;
        instance = lease.instance;
        const { model, contentHash } = await this.#build(instance, files);
        const signature = this.#call(instance, () => model.describe());
        await files.keep();
        return { instance, model, contentHash, signature, provider: this.#provider, engine: lease.info };
      } catch (error) {
        // Another session's panic, or a lost device, can end the instance under this load.
        const interrupted = error === instance?.death && (codeOf(error) === 'gpu-lost' || !this.#caller.isInside);
        instance?.release();
        const remedy = files.remedy(error);
        if (!retries || !(interrupted || remedy)) throw error;
        preference = remedy ?? preference;
      } finally {
        files.close();
        this.#files = undefined;
      }
    }
  }

  #call<T>(instance: Instance, work: () => T): T {
    this.#caller.isInside = !instance.death;
    return instance.call(work);
  }

  #openExternal(path: string, files: ModelFiles): ModelFile {
    const entry = this.request.manifest.externalData?.find((listed) => plainPath(listed.path) === plainPath(path));
    if (entry) return files.openData(entry);
    throw failure(
      'external-data-missing',
      `${files.graph.name} keeps weights in '${path}', which externalData does not list. Add {path: ${JSON.stringify(path)}, url}.`,
    );
  }

  /** Streams all files into the loader, and returns their hash. */
  async #read(instance: Instance, loader: Loader, files: ModelFiles): Promise<bigint> {
    const { expectedHash } = this.request;
    const changed = (): Error =>
      failure(
        'model-changed',
        `${files.graph.name} or its external data has changed since the session first loaded, so the session cannot come back. Load a new one.`,
      );
    try {
      for (let path = await this.#feed(instance, loader, files.graph); path !== undefined;) {
        const file = this.#openExternal(path, files);
        this.#call(instance, () => loader.beginFile(file.name));
        path = await this.#feed(instance, loader, file);
      }
    } catch (error) {
      throw expectedHash !== undefined && OTHER_MODEL.includes(codeOf(error)) ? changed() : error;
    }
    const contentHash = this.#call(instance, () => loader.contentHash());
    if (expectedHash !== undefined && contentHash !== expectedHash) throw changed();
    return contentHash;
  }

  async #build(instance: Instance, files: ModelFiles): Promise<Pick<Loaded, 'model' | 'contentHash'>> {
    const loader = this.#call(instance, () => instance.engine!.load(files.graph.name, this.request.manifest.sha256));
    let consumed = false;
    try {
      const contentHash = await this.#read(instance, loader, files);
      this.#beat();
      const { freeDimensionOverrides, enableGraphCapture } = this.request.options;
      const model = await instance.enter(this.#caller, (pause) => {
        consumed = true;
        return loader.finish({ freeDimensionOverrides, enableGraphCapture }, pause);
      });
      return { model, contentHash };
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
    const { loadedBytes = 0, totalBytes = 0 } = this.#files?.progress() ?? {};
    // While listed files remain unopened, a share would later go backwards.
    const known = totalBytes > 0 && this.#files!.opened.length > (this.request.manifest.externalData?.length ?? 0);
    this.report({
      stage: 'session-loading',
      message: `Loading the model (${loadedBytes} bytes read).`,
      executionProvider: this.#files && this.#provider,
      loadedBytes,
      ...(known && { totalBytes, progress: loadedBytes / totalBytes }),
    });
  }
}
