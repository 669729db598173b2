// One load of a model: choose an engine, stream the files into it, and fall back where that is allowed.
import { codeOf, failure, isFileFault, messageOf, unlessAborted } from '../errors.js';
import type { EngineInfo, ExecutionProvider, LoadOptions, Manifest, Status } from '../protocol.js';
import type { Model } from './bindings.js';
import { findAdapter } from './capabilities.js';
import { type Build, type Code, type Engines, type Lease, missingEngine, WEBGPU } from './engines.js';
import type { Caller, Instance } from './instance.js';
import { ModelFiles, type Preference } from './model-files.js';
import { type Call, Reading } from './reading.js';

const HEARTBEAT_MS = 200;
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

const changed = ({ files }: Reading): Error =>
  failure(
    'model-changed',
    `${files.graph.name} or its external data has changed since the session first loaded, so the session cannot come back. Load a new one.`,
  );

export class Load {
  readonly #reasons: string[] = [];
  #files: ModelFiles | undefined;
  #provider: ExecutionProvider;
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
      const leasing = this.#lease(builds, this.engines.offers('compiled') ? 'compiled' : 'general');
      const files: ModelFiles = new ModelFiles(manifest, { cache: !!options.cache, preference, signal: this.signal });
      this.#files = files;
      this.#beat();
      let instance: Instance | undefined;
      try {
        const reading = new Reading(files, manifest, this.signal);
        let lease = await leasing;
        instance = lease.instance;
        if (lease.info.compiled && this.engines.offers('general') && !(await this.#isCompiled(instance, reading))) {
          instance.release();
          instance = undefined;
          lease = await this.#lease(builds, 'general');
          instance = lease.instance;
        }
        const { model, contentHash } = await this.#build(instance, reading);
        const signature = this.#callsInto(instance)(() => model.describe());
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

  #lease(builds: Build[], code: Code): Promise<Lease> {
    return this.engines.lease(builds, code, this.signal, (reason) => this.#fallBack(reason, false));
  }

  #callsInto(instance: Instance): Call {
    return (work) => {
      this.#caller.isInside = !instance.death;
      return instance.call(work);
    };
  }

  /** To a session that comes back, another model is its own that has changed. */
  #explain(error: unknown, reading: Reading): unknown {
    const isOtherModel = this.request.expectedHash !== undefined && OTHER_MODEL.includes(codeOf(error));
    return isOtherModel ? changed(reading) : error;
  }

  async #isCompiled(instance: Instance, reading: Reading): Promise<boolean> {
    const call = this.#callsInto(instance);
    const loader = call(() => instance.engine!.identify(reading.files.graph.name));
    try {
      return await reading.isCompiled(loader, call);
    } catch (error) {
      throw this.#explain(error, reading);
    } finally {
      instance.free(loader);
    }
  }

  async #build(instance: Instance, reading: Reading): Promise<Pick<Loaded, 'model' | 'contentHash'>> {
    const { manifest, options, expectedHash } = this.request;
    const call = this.#callsInto(instance);
    const loader = call(() => instance.engine!.load(reading.files.graph.name, manifest.sha256));
    let consumed = false;
    try {
      await reading.readAll(loader, call);
      const contentHash = call(() => loader.contentHash());
      if (expectedHash !== undefined && contentHash !== expectedHash) throw changed(reading);
      this.#beat();
      const { freeDimensionOverrides, enableGraphCapture } = options;
      const model = await instance.enter(this.#caller, (pause) => {
        consumed = true;
        return loader.finish({ freeDimensionOverrides, enableGraphCapture }, pause);
      });
      return { model, contentHash };
    } catch (error) {
      throw this.#explain(error, reading);
    } finally {
      if (!consumed) instance.free(loader);
    }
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
