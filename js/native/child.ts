// The process of one native host: its requests in order, and its end.
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { Readable } from 'node:stream';
import { codeOf, type CodedError, failure, messageOf } from '../errors.js';
import type { ErrorCode } from '../protocol.js';
import { encode, FrameReader } from './frames.js';

const MAX_PENDING = 10_000;
const LAST_WORDS_CHARS = 1000;
/** How long an exited host's streams get to drain. A process that it started could keep them open for ever. */
const DRAIN_MS = 250;

export interface Answer<T> {
  result: T;
  /** One buffer for each of the result's `outputs`. */
  body: ArrayBuffer[];
}

interface Request {
  frame: Iterable<Uint8Array>;
  resolve(answer: Answer<never>): void;
  reject(error: unknown): void;
}

interface Reply {
  ok?: { outputs?: { bytes?: number }[] } | null;
  error?: { code: ErrorCode; message: string; fatal?: boolean };
}

// Pages know these two failures by their words.
const crashed = (how: string, code: ErrorCode = 'worker-failed'): CodedError =>
  failure(code, `The native worker crashed: ${how}`);

export const unavailable = (why: string): CodedError => failure('engine-unavailable', `Native ORT unavailable: ${why}`);

export class Child {
  readonly #process: ChildProcessWithoutNullStreams;
  readonly #outbox = new Readable({ objectMode: true, read() {} });
  /** Only the first has been sent, so that nothing stands between it and its cancellation. */
  readonly #pending: Request[] = [];
  readonly #gone: Promise<void>;
  #lastWords = '';
  #death: CodedError | undefined;

  constructor(program: string, args: string[]) {
    const cannotStart = (error: unknown): CodedError =>
      unavailable(`${program} did not start (${messageOf(error)}). Build with --engines native on this platform.`);
    try {
      this.#process = spawn(program, args, { windowsHide: true });
    } catch (error) {
      throw cannotStart(error);
    }
    const child = this.#process;
    this.#gone = new Promise((resolve) => {
      child.on('exit', (status, signal) => {
        const report = (): void => {
          clearTimeout(timer);
          const hint = signal === 'SIGILL' ? ' An x86-64 host needs a processor with AVX2, FMA and F16C.' : '';
          const how = signal ? `it got ${signal}` : `it exited with code ${status}`;
          this.end(crashed(`${how}.${hint} ${this.#lastWords.trim()}`.trim()));
        };
        const timer = setTimeout(report, DRAIN_MS);
        child.on('close', report);
        resolve();
      });
      child.on('error', (error) => {
        this.end(cannotStart(error));
        resolve();
      });
    });
    // Without a process there may be no streams either.
    if (child.pid === undefined) return;
    child.stderr.setEncoding('utf8').on('data', (text: string) => {
      this.#lastWords = (this.#lastWords + text).slice(-LAST_WORDS_CHARS);
    });
    // A host that has stopped listening or speaking is of no use. Its exit then says what happened.
    this.#outbox.pipe(child.stdin).on('error', () => child.kill('SIGKILL'));
    this.#listen(new FrameReader(child.stdout)).catch((error: unknown) => {
      if (codeOf(error) === 'worker-failed') child.kill('SIGKILL');
      else this.end(crashed(`${messageOf(error)}.`));
    });
    this.#keepAlive(false);
  }

  get ended(): boolean {
    return !!this.#death;
  }

  /** `body` is read until the answer comes. `signal` withdraws the request, or asks the host to stop it. */
  async request<T>(message: object, body: readonly Uint8Array[] = [], signal?: AbortSignal): Promise<Answer<T>> {
    if (this.#death) throw this.#death;
    signal?.throwIfAborted();
    if (this.#pending.length >= MAX_PENDING)
      throw failure('queue-full', `The native host has ${MAX_PENDING} requests waiting. Await some first.`);
    return new Promise<Answer<T>>((resolve, reject) => {
      const request = { frame: encode(message, body), resolve, reject };
      signal?.addEventListener('abort', () => this.#cancel(request, signal.reason));
      if (this.#pending.push(request) === 1) this.#sendNext();
    });
  }

  #sendNext(): void {
    const [next] = this.#pending;
    if (next) this.#send(next.frame);
    this.#keepAlive(!!next);
  }

  #send(frame: Iterable<Uint8Array>): void {
    for (const piece of frame) this.#outbox.push(piece);
  }

  #cancel(request: Request, reason: unknown): void {
    const position = this.#pending.indexOf(request);
    if (position === 0) this.#send(encode({ op: 'cancel' }, []));
    else if (position > 0) this.#pending.splice(position, 1)[0]!.reject(reason);
  }

  /** Fails all requests, now and later, with `cause`. Resolves when the process is gone. */
  end(cause: CodedError): Promise<void> {
    if (this.#death) return this.#gone;
    this.#death = cause;
    for (const { reject } of this.#pending.splice(0)) reject(cause);
    if (this.#process.pid === undefined) return this.#gone;
    this.#process.ref();
    this.#process.kill('SIGKILL');
    for (const stream of [this.#outbox, ...this.#process.stdio]) stream?.destroy();
    return this.#gone;
  }

  async #listen(frames: FrameReader): Promise<void> {
    while (!this.#death) {
      const { message, bodyBytes } = await frames.head();
      const { ok, error } = message as Reply;
      const lengths = ok?.outputs?.map(({ bytes = 0 }) => bytes) ?? [];
      if (!this.#pending.length || lengths.reduce((sum, bytes) => sum + bytes, 0) !== bodyBytes)
        throw failure('bad-reply', 'it sent a reply that fits no request');
      const body = [];
      for (const length of lengths) body.push(await frames.take(length));
      if (error?.fatal) return void this.end(crashed(error.message, error.code));
      const waiting = this.#pending.shift();
      this.#sendNext();
      if (error) waiting?.reject(failure(error.code, error.message));
      else waiting?.resolve({ result: ok as never, body });
    }
  }

  /** An idle host does not hold its parent, and exits by itself when that one's end closes its input. */
  #keepAlive(alive: boolean): void {
    if (this.#process.pid === undefined || this.#death) return;
    for (const handle of [this.#process, ...(this.#process.stdio as unknown as Partial<Socket>[])])
      handle?.[alive ? 'ref' : 'unref']?.();
  }
}
