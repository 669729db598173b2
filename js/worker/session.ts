// One session: its load, its queue of runs, its return after the engine has died, and its disposal.
import { abortError, codeOf, failure, ignore, unlessAborted } from '../errors.js';
import { nextTask } from '../platform.js';
import type { LoadOptions, LoadResult, Manifest, RunRequest, RunResult } from '../protocol.js';
import type { Pause } from './bindings.js';
import type { Engines } from './engines.js';
import type { Handles } from './handles.js';
import type { Caller } from './instance.js';
import { Load, type Loaded, type Report } from './load.js';
import { OutputBuffers } from './output-buffers.js';
import { RunInputs } from './run-inputs.js';
import { handlesOf, RunOutputs } from './run-outputs.js';

const MAX_QUEUED_RUNS = 10_000;

/** A request that is being served. */
export interface Job {
  report: Report;
  /** Goes into each status. */
  sessionId?: string;
  /** Set for as long as the request can be cancelled. */
  cancel?: () => void;
}

interface QueuedRun {
  request: RunRequest;
  inputs: RunInputs;
  job: Job;
  /** For the run's own stages. */
  report: Report;
  stop: AbortController;
  resolve(result: RunResult): void;
  reject(error: unknown): void;
}

export interface Services {
  engines: Engines;
  handles: Handles;
  /** Frees the session's id. */
  forget(session: Session): void;
}

export class Session {
  readonly #loading: Promise<LoadResult>;
  readonly #abort = new AbortController();
  /** The load requests that wait for `#loading`. */
  readonly #waiting = new Set<Job>();
  readonly #queue = new Set<QueuedRun>();
  readonly #buffers = new OutputBuffers();
  #running: QueuedRun | undefined;
  #loaded: Loaded | undefined;
  /** Of the first load's files. A reload must find the same. */
  #contentHash: bigint | undefined;
  #lastDeath: string | undefined;
  /** The outputs that `preferredOutputLocation` wants on the GPU, and that a GPUBuffer can hold. */
  #keptOnGpu: string[] = [];
  #draining: Promise<void> | undefined;

  constructor(
    readonly id: string,
    readonly manifest: Manifest,
    readonly options: LoadOptions,
    private readonly services: Services,
    first: Job,
  ) {
    this.#waiting.add(first);
    this.#loading = this.#load();
    this.#loading.catch(() => services.forget(this));
  }

  get device(): GPUDevice | undefined {
    return this.#loaded?.instance.device;
  }

  async #load(): Promise<LoadResult> {
    const start = performance.now();
    const { signature, provider, engine, fallbackReason } = await this.#place(this.#abort.signal, (status) => {
      for (const job of this.#waiting) job.report(status);
    });
    const { inputMetadata, outputMetadata } = signature;
    return {
      sessionId: this.id,
      executionProvider: provider,
      inputNames: inputMetadata.map(({ name }) => name),
      outputNames: outputMetadata.map(({ name }) => name),
      inputMetadata,
      outputMetadata,
      loadMs: performance.now() - start,
      engine,
      ...(fallbackReason && { fallbackReason }),
    };
  }

  async #place(signal: AbortSignal, report: Report): Promise<Loaded> {
    const request = { manifest: this.manifest, options: this.options, expectedHash: this.#contentHash };
    this.#loaded = await new Load(this.services.engines, request, signal, (status) => {
      if (status.fallback) this.#log(2, status.message);
      report(status);
    }).run();
    this.#contentHash = this.#loaded.contentHash;
    const where = this.options.preferredOutputLocation;
    this.#keptOnGpu = this.#loaded.signature.outputMetadata
      .filter(({ name, type }) => type === 'float32' && (typeof where === 'object' ? where[name] : where) === 'gpu-buffer')
      .map(({ name }) => name);
    this.#log(1, `Loaded on ${JSON.stringify(this.#loaded.engine)}.`);
    this.#loaded.instance.onEnd.add(this.#orphan);
    if (signal.aborted) this.#unload();
    signal.throwIfAborted();
    return this.#loaded;
  }

  /** Lets go of a dead engine at once, so that an idle session does not pin its memory. */
  readonly #orphan = (): void => {
    this.#lastDeath = this.#loaded?.instance.death?.message;
    this.#loaded = undefined;
  };

  #unload(): void {
    if (!this.#loaded) return;
    const { instance, model } = this.#loaded;
    instance.onEnd.delete(this.#orphan);
    this.#loaded = undefined;
    instance.free(model);
    instance.release();
  }

  #log(severity: number, message: string): void {
    if (severity < (this.options.logSeverityLevel ?? 2)) return;
    console[severity < 2 ? 'info' : 'warn'](`onnx-kiln [${this.id}]: ${message}`);
  }

  /** Waits for the load on behalf of one request. The load stops when all such requests are cancelled. */
  async ready(job: Job): Promise<LoadResult> {
    const own = new AbortController();
    this.#waiting.add(job);
    job.cancel = () => {
      own.abort(abortError());
      this.#waiting.delete(job);
      if (this.#waiting.size > 0 || this.#loaded) return;
      this.#abort.abort(abortError());
      this.services.forget(this);
    };
    try {
      const result = await unlessAborted(this.#loading, own.signal);
      const { executionProvider } = result;
      job.report({ stage: 'session-ready', message: 'The session is ready.', executionProvider, progress: 1 });
      return result;
    } finally {
      this.#waiting.delete(job);
    }
  }

  run(request: RunRequest, job: Job): Promise<RunResult> {
    if (this.#queue.size >= MAX_QUEUED_RUNS) {
      throw failure(
        'queue-full',
        `Session '${this.id}' has ${MAX_QUEUED_RUNS} runs waiting. Await some before sending more.`,
      );
    }
    const inputs = new RunInputs(request.inputs, this.services.handles, this.device);
    return new Promise((resolve, reject) => {
      const report = request.quiet ? ignore : job.report;
      const run = { request, inputs, job, report, stop: new AbortController(), resolve, reject };
      job.cancel = () => (run === this.#running ? run.stop.abort(abortError()) : this.#refuse(run, abortError()));
      report({
        stage: 'inference-queued',
        message: 'The run is queued.',
        executionProvider: this.#loaded?.provider,
      });
      this.#queue.add(run);
      this.#draining ??= this.#drain();
    });
  }

  #refuse(run: QueuedRun, error: unknown): void {
    this.#queue.delete(run);
    run.job.cancel = undefined;
    run.inputs.release();
    run.reject(error);
  }

  async #drain(): Promise<void> {
    await this.#loading.catch((error: unknown) => {
      for (const run of this.#queue) this.#refuse(run, error);
    });
    for (const run of this.#queue) {
      this.#queue.delete(run);
      this.#running = run;
      await this.#execute(run).then(run.resolve, run.reject);
      this.#running = undefined;
      // A short run on the CPU never pauses. This lets in a `cancel` or a `dispose` for the runs behind it, and
      // costs a caller who awaits each run nothing, since it passes while the reply travels.
      await nextTask();
      if (this.#queue.size === 0) this.#buffers.prepare();
    }
    this.#draining = undefined;
  }

  async #execute(run: QueuedRun): Promise<RunResult> {
    const { request, job, report, stop } = run;
    const start = performance.now();
    try {
      const { loaded, ran } = await this.#computeOnLiveEngine(run);
      const { inferenceMs, readbackMs } = ran;
      const { handles } = this.services;
      const results = ran.withHandles(request.outputs, (held) =>
        handles.add(Object.assign(held, { instance: loaded.instance, owner: this })),
      );
      // `cancel` has promised an AbortError, even where it came after the last pause.
      if (codeOf(stop.signal.reason) === 'aborted') {
        for (const handle of handlesOf(results)) handles.dispose(handle);
        throw stop.signal.reason;
      }
      const timings = { inferenceMs, readbackMs, totalMs: performance.now() - start };
      const message = `Run${request.tag ? ` '${request.tag}'` : ''} took ${timings.totalMs.toFixed(1)} ms.`;
      this.#log(0, message);
      report({ stage: 'inference-complete', message, executionProvider: loaded.provider, progress: 1 });
      return { sessionId: this.id, ...results, timings, ...(this.#isProfiled(request) && { profile: ran.profile }) };
    } finally {
      job.cancel = undefined;
      run.inputs.release();
      this.#buffers.end();
    }
  }

  async #computeOnLiveEngine(run: QueuedRun): Promise<{ loaded: Loaded; ran: RunOutputs }> {
    const caller: Caller = { signal: run.stop.signal, isInside: false };
    for (let losses = 0; ;) {
      const loaded = this.#loaded && !this.#loaded.instance.death ? this.#loaded : await this.#recover(run);
      try {
        return { loaded, ran: await loaded.instance.enter(caller, (pause) => this.#infer(loaded, run, pause)) };
      } catch (error) {
        // The run is repeated only if it did not cause the death: it was waiting, or the device went away.
        const blameless = !caller.isInside || (codeOf(error) === 'gpu-lost' && losses++ === 0);
        if (error !== loaded.instance.death || !blameless) throw error;
      }
    }
  }

  async #recover({ job: { report }, stop }: QueuedRun): Promise<Loaded> {
    const message = `Reloading the session on a new engine. ${this.#lastDeath ?? ''}`.trim();
    this.#log(2, message);
    report({ stage: 'session-recovering', message });
    this.#unload();
    const loaded = await this.#place(stop.signal, report);
    report({
      stage: 'session-ready',
      message: 'The session is back.',
      executionProvider: loaded.provider,
      progress: 1,
    });
    return loaded;
  }

  #isProfiled(request: RunRequest): boolean {
    return request.profile ?? this.options.profile ?? false;
  }

  async #infer(loaded: Loaded, { request, inputs, report }: QueuedRun, pause: Pause): Promise<RunOutputs> {
    const { instance, model, signature, provider: executionProvider } = loaded;
    const isOnGpu = executionProvider === 'webgpu';
    report({ stage: 'inference-running', message: 'The run has begun.', executionProvider });
    // A run that loses its GPU starts again, from the same inputs.
    this.#buffers.begin(isOnGpu ? {} : request.inputs);
    const outputs = new RunOutputs(signature, this.#buffers, (progress) =>
      report({ stage: 'outputs-reading', message: 'Reading the outputs.', executionProvider, progress }),
    );
    const work = {
      inputs: await inputs.resolve(instance),
      outputs: request.outputs ?? undefined,
      profile: this.#isProfiled(request),
      keep: request.keep,
      keepOnGpu: isOnGpu ? this.#keptOnGpu : undefined,
    };
    await model.run(work, pause, outputs);
    return outputs;
  }

  /** Resolves when the load and the queued runs have ended. */
  async idle(): Promise<void> {
    await this.#loading.catch(ignore);
    await this.#draining;
  }

  /** With `stop`, the run under way ends at its next pause. */
  async dispose(stop: boolean): Promise<void> {
    const disposed = (when: string): Error => failure('session-disposed', `Session '${this.id}' was disposed ${when}.`);
    for (const run of this.#queue) this.#refuse(run, disposed('before this run began'));
    if (stop) this.#running?.stop.abort(disposed('during this run'));
    await this.idle();
    this.services.handles.disposeOwnedBy(this);
    this.#unload();
  }
}
