// The frames of crates/wire: two little-endian lengths, of four and eight bytes, then the JSON, then the body.
import { failure } from '../errors.js';

const PREFIX_BYTES = 12;
const MAX_JSON_BYTES = 16 << 20;
/** Node refuses a single write of 2 GiB. */
const PIECE_BYTES = 64 << 20;

/** The pieces to write, in order. The body is not copied. */
export function encode(message: object, body: readonly Uint8Array[]): Uint8Array[] {
  const json = Buffer.from(JSON.stringify(message));
  if (json.length > MAX_JSON_BYTES)
    throw failure('limit-exceeded', `A request's names and dims take more than ${MAX_JSON_BYTES} bytes.`);
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32LE(json.length);
  prefix.writeBigUInt64LE(BigInt(body.reduce((sum, part) => sum + part.length, 0)), 4);
  const pieces: Uint8Array[] = [Buffer.concat([prefix, json])];
  for (const part of body) {
    for (let start = 0; start < part.length; start += PIECE_BYTES)
      pieces.push(part.subarray(start, start + PIECE_BYTES));
  }
  return pieces;
}

export class FrameReader {
  readonly #chunks: AsyncIterator<Uint8Array>;
  #rest: Uint8Array = new Uint8Array();

  constructor(stream: AsyncIterable<Uint8Array>) {
    this.#chunks = stream[Symbol.asyncIterator]();
  }

  /** Reads up to a frame's body. */
  async head(): Promise<{ message: unknown; bodyBytes: number }> {
    const prefix = Buffer.from(await this.take(PREFIX_BYTES));
    const jsonBytes = prefix.readUInt32LE();
    if (jsonBytes > MAX_JSON_BYTES) throw failure('bad-reply', 'it wrote something that is not a frame');
    const message: unknown = JSON.parse(Buffer.from(await this.take(jsonBytes)).toString());
    return { message, bodyBytes: Number(prefix.readBigUInt64LE(4)) };
  }

  /** The next `length` bytes, in a buffer of their own. Rejects with the code `worker-failed` if the stream ends first. */
  async take(length: number): Promise<ArrayBuffer> {
    const bytes = new Uint8Array(length);
    for (let filled = 0; filled < length;) {
      if (!this.#rest.length) {
        const { done, value } = await this.#chunks.next().catch(() => ({ done: true, value: undefined }) as const);
        if (done) throw failure('worker-failed', 'its output ended');
        this.#rest = value;
      }
      const part = this.#rest.subarray(0, length - filled);
      bytes.set(part, filled);
      filled += part.length;
      this.#rest = this.#rest.subarray(part.length);
    }
    return bytes.buffer;
  }
}
