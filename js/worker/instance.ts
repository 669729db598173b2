// One instantiation of an engine. A trap leaves wasm memory in an unknown state, so it ends the instance for good.
import { type CodedError, codeOf, failure, messageOf } from '../errors.js';
import { nextTask } from '../platform.js';
import type { Engine, Glue, Pause } from './bindings.js';
import type { EngineCode } from './engine-files.js';
import type * as gpu from './gpu.js';
import { type Pool, startPool } from './threads.js';
import { Turns } from './turns.js';

/** After these, the engine's heap or its device cannot be trusted. */
const FATAL = ['out-of-memory', 'gpu-error', 'gpu-lost'];

/** A load or a run. */
export interface Caller {
  /** Stops it at its next pause. */
  signal: AbortSignal;
  /** Whether the engine is at work for it, or was when the instance died. */
  isInside: boolean;
}

export class Instance {
  /** Dropped at the end, with all else that would keep the instance's memory reachable. */
  engine: Engine | undefined;
  readonly onEnd = new Set<() => void>();
  device: GPUDevice | undefined;
  /** There with a device. */
  gpu: typeof gpu | undefined;
  /** Why the instance ended, once it has. */
  death: CodedError | undefined;
  #memory: WebAssembly.Memory | undefined;
  #pool: Pool | undefined;
  #users = 0;
  readonly #turns = new Turns();
  readonly #pending = new Set<(error: Error) => void>();
  readonly started: Promise<void>;

  constructor(
    code: Promise<EngineCode>,
    readonly threads: number | undefined,
  ) {
    this.started = this.#start(code);
    this.started.catch((error: CodedError) => this.end(error));
  }

  async #start(code: Promise<EngineCode>): Promise<void> {
    const { module, glue, glueUrl } = await code;
    const onPanic = (message: string, node?: string): void =>
      this.end(failure('panic', `The engine panicked${node ? `. ${node}` : ''}: ${message}`));
    // The engine polls its futures in microtasks, where a trap would otherwise be an uncaught exception.
    const bindings = glue.default((task) =>
      queueMicrotask(() => {
        try {
          if (!this.death) task();
        } catch (error) {
          this.trapped(error);
        }
      }),
    );
    try {
      const { memory } = await bindings({ module_or_path: module });
      this.#memory = memory;
      if (this.threads)
        this.#pool = await startPool({ bindings, module, memory, glueUrl, threads: this.threads, onPanic });
    } catch (error) {
      throw failure('engine-unavailable', `The engine did not start: ${messageOf(error)}`);
    }
    this.engine = await this.#watch(() => bindings.createEngine(onPanic));
    this.device = this.engine.gpuDevice?.();
    if (this.device) this.gpu = glue as Glue & typeof gpu;
    void this.device?.lost.then(({ message }) =>
      this.end(failure('gpu-lost', `The GPU device was lost. ${message}`.trim())),
    );
  }

  get wasmBytes(): number {
    return this.#memory?.buffer.byteLength ?? 0;
  }

  get gpuBytes(): number {
    return this.engine ? this.call(() => this.engine!.gpuBytes()) : 0;
  }

  retain(): void {
    this.#users += 1;
  }

  /** Wasm memory never shrinks, so the last user's leaving ends the instance. */
  release(): void {
    if (--this.#users === 0) this.end(failure('session-disposed', 'The engine was released.'));
  }

  /** Makes a synchronous call into the engine. */
  call<T>(work: () => T): T {
    if (this.death) throw this.death;
    try {
      return work();
    } catch (error) {
      throw this.#judge(error);
    }
  }

  /** Frees one of the engine's objects. Those of a dead instance go with its memory. */
  free(object: { free(): void }): void {
    try {
      this.call(() => object.free());
    } catch {
      // `call` has ended the instance if that was needed, and a caller that is cleaning up can do no more.
    }
  }

  /**
   * Makes an asynchronous call. The engine takes one at a time, and each `pause` puts this one behind those that wait.
   * If the instance dies first, `work` is never called.
   */
  async enter<T>(caller: Caller, work: (pause: Pause) => Promise<T>): Promise<T> {
    caller.isInside = false;
    let endTurn = await this.#turns.take();
    const pause = async (): Promise<void> => {
      caller.isInside = false;
      endTurn();
      await nextTask();
      endTurn = await this.#turns.take();
      // Death has already ended the call.
      if (this.death) return endTurn();
      caller.isInside = true;
      caller.signal.throwIfAborted();
    };
    try {
      caller.signal.throwIfAborted();
      caller.isInside = !this.death;
      return await this.#watch(() => work(pause));
    } catch (error) {
      caller.signal.throwIfAborted();
      throw error;
    } finally {
      endTurn();
    }
  }

  /** A promise of a dead instance never settles, so death rejects in its place. */
  #watch<T>(work: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const promise = this.call(work);
      this.#pending.add(reject);
      promise.then(resolve, (error) => reject(this.#judge(error))).finally(() => this.#pending.delete(reject));
    });
  }

  #judge(error: unknown): unknown {
    const code = codeOf(error);
    // The engine's own errors all have a code. Anything else has unwound through Rust frames.
    if (code === 'internal') this.trapped(error);
    else if (FATAL.includes(code)) this.end(error as CodedError);
    return this.death ?? error;
  }

  /** Ends the instance for a trap that no panic announced. */
  trapped(error: unknown): void {
    const message = messageOf(error);
    // A failed allocation aborts without running the panic hook, and is all that does.
    this.end(
      /unreachable/i.test(message)
        ? failure(
            'out-of-memory',
            `The engine ran out of memory at ${this.wasmBytes >>> 20} MiB. Use smaller inputs or fewer sessions.`,
          )
        : failure('panic', `The engine stopped: ${message}`),
    );
  }

  end(cause: CodedError): void {
    this.death ??= cause;
    this.#pool?.terminate();
    this.device?.destroy();
    this.engine = this.#pool = this.#memory = undefined;
    for (const listener of this.onEnd) listener();
    this.onEnd.clear();
    for (const reject of this.#pending) reject(this.death);
    this.#pending.clear();
  }
}
