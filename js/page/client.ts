import { type CodedError, failure, fromWire, ignore, messageOf, typeError } from '../errors.js';
import type { Operation, Payload, Reply, RequestId, Result, RunResult, Status } from '../protocol.js';
import { handlesOf } from '../worker/run-outputs.js';
import { connect, type Connection } from './connection.js';
import { notify, subscribe } from './listeners.js';
import { plainCopy, transferables, withClonedInputs } from './payloads.js';
import { Unproxied } from './unproxied.js';

export interface WorkerClientOptions {
  /** The URL of a worker.js other than this package's own, or `false` to run on the calling thread. */
  worker?: boolean | string | URL;
  onStatus?: (status: Status) => void;
}

export interface RequestOptions {
  /** Rejects the call at once, and cancels the request if the worker still can. */
  signal?: AbortSignal;
  /** Gives the payload's buffers and images to the worker, which saves a copy and leaves them unusable here. */
  transfer?: boolean;
  /** Hears this request's statuses only. */
  onStatus?: (status: Status) => void;
}

interface Pending {
  resolve(result: never): void;
  reject(error: unknown): void;
  onStatus?: (status: Status) => void;
}

/** One worker, with a promise for each operation of its protocol. */
export class WorkerClient extends Unproxied {
  readonly #pending = new Map<RequestId, Pending>();
  readonly #listeners = new Set<(status: Status) => void>();
  #connection: Connection | undefined;
  readonly #early: { message: unknown; transfer: Transferable[] }[] = [];
  readonly #inline: boolean;
  #death: CodedError | undefined;
  #count = 0;

  constructor({ worker = true, onStatus }: WorkerClientOptions = {}) {
    super();
    if (onStatus) this.#listeners.add(onStatus);
    this.#inline = worker === false;
    const onError = (reason: string): void => this.#end(failure('worker-failed', `The worker failed: ${reason}.`));
    connect(worker, { onMessage: (message) => this.#receive(message), onError })
      .then((connection) => {
        if (this.#death) return connection.terminate();
        this.#connection = connection;
        connection.keepAlive(this.#pending.size > 0);
        for (const { message, transfer } of this.#early.splice(0)) connection.post(message, transfer);
      })
      .catch((error: unknown) => onError(messageOf(error)));
  }

  /** Whether the worker has failed or been terminated. */
  get closed(): boolean {
    return !!this.#death;
  }

  /** @internal */
  get host(): Connection['host'] {
    return this.#connection?.host;
  }

  /** Hears every status. Returns a function that stops that. */
  onStatus(listener: (status: Status) => void): () => void {
    return subscribe(this.#listeners, listener);
  }

  async request<O extends Operation>(type: O, payload: Payload<O>, options: RequestOptions = {}): Promise<Result<O>> {
    const { signal, onStatus } = options;
    if (this.#death) throw this.#death;
    signal?.throwIfAborted();
    const requestId = `c${++this.#count}`;
    let abort = ignore;
    try {
      return await new Promise<Result<O>>((resolve, reject) => {
        this.#pending.set(requestId, { resolve, reject, onStatus });
        this.#post({ type, requestId }, payload, !!options.transfer);
        abort = () => {
          reject(signal?.reason);
          this.cancel({ requestId }).catch(ignore);
        };
        signal?.addEventListener('abort', abort);
      });
    } finally {
      signal?.removeEventListener('abort', abort);
      this.#pending.delete(requestId);
      this.#connection?.keepAlive(this.#pending.size > 0);
    }
  }

  configureRuntime(settings?: Payload<'configure-runtime'>): Promise<Result<'configure-runtime'>> {
    return this.request('configure-runtime', settings);
  }

  checkModel(payload: Payload<'check-model'>, options?: RequestOptions): Promise<Result<'check-model'>> {
    return this.request('check-model', payload, options);
  }

  loadSession(payload: Payload<'load-session'>, options?: RequestOptions): Promise<Result<'load-session'>> {
    return this.request('load-session', payload, options);
  }

  runSession(payload: Payload<'run-session'>, options?: RequestOptions): Promise<Result<'run-session'>> {
    return this.request('run-session', payload, options);
  }

  disposeSession(payload: Payload<'dispose-session'>): Promise<Result<'dispose-session'>> {
    return this.request('dispose-session', payload);
  }

  disposeAll(): Promise<Result<'dispose-all'>> {
    return this.request('dispose-all', undefined);
  }

  cancel(payload: Payload<'cancel'>): Promise<Result<'cancel'>> {
    return this.request('cancel', payload);
  }

  getStats(): Promise<Result<'get-stats'>> {
    return this.request('get-stats', undefined);
  }

  readTensor(payload: Payload<'read-tensor'>): Promise<Result<'read-tensor'>> {
    return this.request('read-tensor', payload);
  }

  disposeTensor(payload: Payload<'dispose-tensor'>): Promise<Result<'dispose-tensor'>> {
    return this.request('dispose-tensor', payload);
  }

  /** Transfers the canvas. */
  attachCanvas(payload: Payload<'attach-canvas'>): Promise<Result<'attach-canvas'>> {
    return this.request('attach-canvas', payload, { transfer: true });
  }

  detachCanvas(payload: Payload<'detach-canvas'>): Promise<Result<'detach-canvas'>> {
    return this.request('detach-canvas', payload);
  }

  drawTensor(payload: Payload<'draw-tensor'>): Promise<Result<'draw-tensor'>> {
    return this.request('draw-tensor', payload);
  }

  /** Stops the worker and rejects every pending call. */
  terminate(): void {
    this.#end(failure('worker-terminated', 'The worker was terminated.'));
  }

  #post(envelope: { type: Operation; requestId: RequestId }, given: unknown, transfers: boolean): void {
    try {
      const payload = plainCopy(given);
      const transfer = transfers ? [...transferables(payload)] : [];
      const isInlineRun = this.#inline && envelope.type === 'run-session';
      const message = { ...envelope, payload: isInlineRun ? withClonedInputs(payload, transfer) : payload };
      // A message that must wait for the thread is copied now, as it would be if it were sent now.
      if (!this.#connection)
        this.#early.push(this.#inline ? { message, transfer } : structuredClone({ message, transfer }, { transfer }));
      this.#connection?.keepAlive(true);
      this.#connection?.post(message, transfer);
    } catch (error) {
      throw typeError(`The request cannot be sent to the worker: ${messageOf(error)}`);
    }
  }

  #receive(message: Reply | Status): void {
    const pending = this.#pending.get(message.requestId!);
    if (message.type === 'status') {
      for (const listener of [...this.#listeners, pending?.onStatus]) notify(listener, message);
    } else if (!message.ok) {
      pending?.reject(fromWire(message.error));
    } else if (pending) {
      pending.resolve(message.result as never);
    } else if (message.operation === 'run-session') {
      // The caller has aborted, and so will never dispose what the run left behind.
      const handle = handlesOf(message.result as RunResult);
      if (handle.length) this.disposeTensor({ handle }).catch(ignore);
    }
  }

  #end(cause: CodedError): void {
    if (this.#death) return;
    this.#death = cause;
    this.#connection?.terminate();
    for (const { reject } of this.#pending.values()) reject(cause);
  }
}
