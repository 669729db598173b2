// A download that goes on where its connection dropped, if its host allows that and the file is unchanged.
import { ignore, unlessAborted } from '../errors.js';
import { concat } from '../raw-tensor.js';
import { versionOf } from './revalidate.js';

/** The waits ahead of each try. A machine that wakes takes seconds to find its network. */
const DELAYS_MS = [100, 1000, 4000];
/** These bytes are asked for again and compared, since two versions of a file can share a date. */
const OVERLAP_BYTES = 16 << 10;

type Reader = ReadableStreamDefaultReader<Uint8Array>;

class Download {
  #reader: Reader;
  #received = 0;
  /** The last of those bytes, and what of them the current connection has yet to repeat. */
  #tail: Uint8Array = new Uint8Array();
  #unconfirmed: Uint8Array = new Uint8Array();
  /** Since a new byte last came. */
  #tries = 0;

  constructor(
    private readonly url: string,
    private readonly version: string,
    body: ReadableStream<Uint8Array>,
    private readonly signal: AbortSignal,
  ) {
    this.#reader = body.getReader();
  }

  /** The next bytes, or undefined at the end. */
  async read(): Promise<Uint8Array | undefined> {
    for (;;) {
      const result = await this.#reader.read().catch((drop: unknown) => this.#reconnect(drop));
      if (!result) continue;
      const fresh = this.#confirm(result.value);
      if (result.done) return undefined;
      if (!fresh.length) continue;
      this.#received += fresh.length;
      this.#tail = concat([this.#tail, fresh.subarray(-OVERLAP_BYTES)]).subarray(-OVERLAP_BYTES);
      this.#tries = 0;
      return fresh;
    }
  }

  cancel(): Promise<void> {
    return this.#reader.cancel().catch(ignore);
  }

  /** Takes the repeated bytes off a chunk. There is none at the body's end. */
  #confirm(chunk: Uint8Array | undefined): Uint8Array {
    const repeated = this.#unconfirmed.subarray(0, chunk?.length);
    if (repeated.some((byte, at) => byte !== chunk?.[at])) throw new Error('the file has changed since');
    this.#unconfirmed = this.#unconfirmed.subarray(repeated.length);
    return chunk?.subarray(repeated.length) ?? repeated;
  }

  /** Throws `drop` if the download cannot go on. */
  async #reconnect(drop: unknown): Promise<void> {
    const { url, signal } = this;
    const start = this.#received - this.#tail.length;
    while (this.#tries < DELAYS_MS.length) {
      await unlessAborted(new Promise((resolve) => setTimeout(resolve, DELAYS_MS[this.#tries++])), signal);
      // If-Range would need a preflight, which few hosts of models answer.
      const init: RequestInit = { headers: { range: `bytes=${start}-` }, cache: 'no-store', signal };
      const answer = await fetch(url, init).catch(ignore);
      if (!answer) continue;
      if (!answer.body || !this.#continuesAt(start, answer)) {
        answer.body?.cancel().catch(ignore);
        break;
      }
      this.#reader = answer.body.getReader();
      this.#unconfirmed = this.#tail;
      return;
    }
    throw drop;
  }

  #continuesAt(start: number, answer: Response): boolean {
    // Another origin may hide this header. The overlap then shows whether the range is right.
    const isRightRange = answer.headers.get('content-range')?.startsWith(`bytes ${start}-`) ?? true;
    return answer.status === 206 && isRightRange && versionOf(answer) === this.version;
  }
}

/** `response` is the whole file at `url`. */
export function resumable(url: string, response: Response, signal: AbortSignal): Response {
  const version = versionOf(response);
  if (!version || !response.body) return response;
  const download = new Download(url, version, response.body, signal);
  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const chunk = await download.read();
      if (chunk) controller.enqueue(chunk);
      else controller.close();
    },
    cancel: () => download.cancel(),
  });
  return new Response(body, { headers: response.headers });
}
