// The pages of a new buffer take longer to get than to fill. So large outputs are written over the buffers that a run's
// message carried, or into ones that were made while the worker was idle.
import type { Fields } from './validate.js';

/** From this size on, a new buffer gets new pages. */
const LARGE_BYTES = 2 ** 16;
const PAGE_BYTES = 4096;
const MAX_BYTES_AHEAD = 64 << 20;

/** The large, plain buffers of some inputs, each once. */
function largeBuffers(inputs: object): ArrayBuffer[] {
  const arrays = Object.values(inputs).map((input: Fields | null) => (input?.gpuBuffer ? undefined : input?.data));
  const large = arrays.filter((data) => ArrayBuffer.isView(data) && data.byteLength >= LARGE_BYTES) as ArrayBufferView[];
  const plain = large.map(({ buffer }) => buffer).filter((buffer) => buffer instanceof ArrayBuffer);
  return [...new Set(plain)].filter((buffer) => !Reflect.get(buffer, 'resizable'));
}

function withPages(byteLength: number): ArrayBuffer {
  const bytes = new Uint8Array(byteLength);
  for (let at = 0; at < byteLength; at += PAGE_BYTES) bytes[at] = 1;
  return bytes.buffer;
}

function takeFrom(buffers: ArrayBuffer[], byteLength: number): ArrayBuffer | undefined {
  const position = buffers.findIndex((buffer) => buffer.byteLength === byteLength);
  return position < 0 ? undefined : buffers.splice(position, 1)[0];
}

/** Those of one session. */
export class OutputBuffers {
  #carried: ArrayBuffer[] = [];
  /** The garbage collector may take them back from a session that stays idle. */
  #ahead: WeakRef<ArrayBuffer[]> | undefined;
  /** The sizes that this run, and the one before it, found no carried buffer for. */
  #lacking: number[] = [];
  #lackedBefore: number[] = [];

  /** `inputs` are copies, which the engine reads before it gives any output. */
  begin(inputs: object): void {
    this.#carried = largeBuffers(inputs);
    [this.#lackedBefore, this.#lacking] = [this.#lacking, []];
  }

  copyOf(bytes: Uint8Array): ArrayBuffer {
    if (bytes.length < LARGE_BYTES) return bytes.slice().buffer;
    const carried = takeFrom(this.#carried, bytes.length);
    if (!carried) this.#lacking.push(bytes.length);
    const buffer = carried ?? takeFrom(this.#ahead?.deref() ?? [], bytes.length) ?? new ArrayBuffer(bytes.length);
    new Uint8Array(buffer).set(bytes);
    return buffer;
  }

  end(): void {
    this.#carried = [];
    this.#ahead = undefined;
  }

  /** Makes buffers of the sizes that both of the last two runs lacked. */
  prepare(): void {
    const steady = this.#lacking.filter((size) => this.#lackedBefore.includes(size));
    const total = steady.reduce((sum, size) => sum + size, 0);
    if (total > 0 && total <= MAX_BYTES_AHEAD) this.#ahead = new WeakRef(steady.map(withPages));
  }
}
