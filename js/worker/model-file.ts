// One file of a model, as a sequence of chunks.
import { codeOf, failure, ignore, messageOf } from '../errors.js';
import type { Bytes } from '../protocol.js';

const SLICE_BYTES = 1 << 20;
/** How far a download may run ahead while the engine is still being fetched and compiled. */
const READ_AHEAD_BYTES = 64 << 20;
const STALL_MS = 120_000;
/** A longer gap between two checks is the machine's sleep or a busy thread, and no silence of the host. */
const LONGEST_GAP_MS = 5000;

/** Gets the file from wherever it is. The signal aborts when the file is closed. */
export type Fetch = (signal: AbortSignal) => Promise<Response>;

export const responseOf = (blob: Blob): Response =>
  new Response(blob, { headers: { 'content-length': String(blob.size) } });

export class ModelFile {
  /** The file's size, where it is known. */
  totalBytes: number | undefined;
  loadedBytes = 0;
  #chunks: Uint8Array[] = [];
  /** The chunks that `peek` has given. */
  #peeked: Uint8Array[] = [];
  readonly #stop = new AbortController();
  #bufferedBytes = 0;
  /** For how long the host has been awaited. Undefined while it is not. */
  #silentMs: number | undefined = 0;
  #lastCheck = performance.now();
  #outcome: { error?: unknown } | undefined;
  #wakeReader = ignore;
  #wakeSource = ignore;

  /** Starts reading at once. `name` stands for the file in messages. */
  constructor(
    readonly name: string,
    source: Fetch | Bytes,
    signal: AbortSignal,
  ) {
    signal.addEventListener('abort', () => this.close(signal.reason), { signal: this.#stop.signal });
    const reading = source instanceof Uint8Array ? this.#slice(source) : this.#download(source as Fetch | Blob);
    reading.then(
      () => this.#settle({}),
      (error: unknown) => this.#settle({ error: this.#explain(error) }),
    );
  }

  /** The next chunk, or undefined at the end. */
  async read(): Promise<Uint8Array | undefined> {
    while (!this.#chunks.length && !this.#outcome) await new Promise<void>((wake) => (this.#wakeReader = wake));
    this.#stop.signal.throwIfAborted();
    if (this.#outcome?.error) throw this.#outcome.error;
    const chunk = this.#chunks.shift();
    this.#bufferedBytes -= chunk?.length ?? 0;
    this.#wakeSource();
    return chunk;
  }

  /** Like `read`, but `rewind` brings the chunk back. */
  async peek(): Promise<Uint8Array | undefined> {
    const chunk = await this.read();
    if (chunk) this.#peeked.push(chunk);
    return chunk;
  }

  rewind(): void {
    for (const chunk of this.#peeked) this.#bufferedBytes += chunk.length;
    this.#chunks = this.#peeked.concat(this.#chunks);
    this.#peeked = [];
  }

  /** Fails the file if its host has been silent for too long. Call it several times a second. */
  checkStall(): void {
    const now = performance.now();
    const gap = Math.min(now - this.#lastCheck, LONGEST_GAP_MS);
    this.#lastCheck = now;
    if (this.#outcome || this.#silentMs === undefined) return;
    this.#silentMs += gap;
    if (this.#silentMs >= STALL_MS) this.close(failure('network', `${this.name} sent nothing for ${STALL_MS / 1000} seconds.`));
  }

  close(reason?: unknown): void {
    this.#stop.abort(reason);
    this.#chunks = [];
    this.#peeked = [];
    this.#settle({});
    this.#wakeSource();
  }

  #settle(outcome: { error?: unknown }): void {
    this.#outcome ??= outcome;
    this.#wakeReader();
  }

  #add(chunk: Uint8Array): void {
    this.#chunks.push(chunk);
    this.#bufferedBytes += chunk.length;
    this.loadedBytes += chunk.length;
    // Another origin's Content-Encoding is hidden, so its length may turn out to be the compressed one.
    if (this.loadedBytes > this.totalBytes!) this.totalBytes = undefined;
    this.#wakeReader();
  }

  #explain(error: unknown): unknown {
    if (codeOf(error) !== 'internal') return error;
    const what = this.loadedBytes
      ? `The connection dropped after ${this.loadedBytes} bytes of ${this.name}`
      : `${this.name} could not be fetched; check the network, and CORS if it is on another origin`;
    return failure('network', `${what} (${messageOf(error)}).`);
  }

  async #slice(bytes: Uint8Array): Promise<void> {
    this.totalBytes = bytes.length;
    for (let start = 0; start < bytes.length; start += SLICE_BYTES)
      this.#add(bytes.subarray(start, start + SLICE_BYTES));
  }

  async #download(source: Fetch | Blob): Promise<void> {
    const { body, headers } = source instanceof Blob ? responseOf(source) : await source(this.#stop.signal);
    if (!headers.has('content-encoding')) this.totalBytes = Number(headers.get('content-length')) || undefined;
    const reader = body?.getReader();
    try {
      while (reader && !this.#outcome) {
        if (this.#bufferedBytes >= READ_AHEAD_BYTES) {
          this.#silentMs = undefined;
          await new Promise<void>((wake) => (this.#wakeSource = wake));
          continue;
        }
        this.#silentMs = 0;
        const { value } = await reader.read();
        if (!value) return void (this.totalBytes = this.loadedBytes);
        if (!this.#outcome) this.#add(value);
      }
    } finally {
      reader?.cancel().catch(ignore);
    }
  }
}
