// What a session on a native host and one on a server do alike.
import { failure, typeError, unlessAborted } from '../errors.js';
import type { Ran, Run } from '../page/arm.js';
import type { SessionOptions } from '../page/load-options.js';
import type { Tensor } from '../protocol.js';
import { type RawTensor, toRaw } from '../raw-tensor.js';
import { checkImage, imageToPlanes } from '../worker/image.js';
import * as check from '../worker/validate.js';

/** Says that a session works, but without these options. */
export function warnUnheeded(host: string, names: string[], options: SessionOptions): void {
  const where = options.preferredOutputLocation;
  const locations = typeof where === 'object' ? Object.values(where) : [where];
  const all = locations.includes('gpu-buffer') ? [...names, 'preferredOutputLocation'] : names;
  if (all.length && (options.logSeverityLevel ?? 2) <= 2)
    console.warn(`onnx-kiln: ${host} does not take ${all.join(' or ')}.`);
}

function copyInput(name: string, feed: check.Fields | null): RawTensor {
  if (feed?.image !== undefined) {
    const { image, ...normalisation } = checkImage(feed, name);
    return copyInput(name, { ...imageToPlanes(image, normalisation) });
  }
  if (feed?.location === 'gpu-buffer' || (feed?.location === undefined && feed?.gpuBuffer))
    throw typeError(`Input '${name}' is on the page's GPU, but this session runs elsewhere. Pass its getData().`);
  return toRaw(name, feed);
}

/** Should stop the host's work when the signal aborts. It may transfer the inputs. */
type Send = (inputs: Record<string, RawTensor>, outputs: Run['outputs'], signal: AbortSignal) => Promise<Record<string, Tensor>>;

/** The runs of one session. */
export class HostedRuns {
  readonly #underWay = new Set<AbortController>();

  constructor(
    private readonly outputNames: readonly string[],
    private readonly send: Send,
  ) {}

  /** Copies the feeds before it returns, so the caller may reuse its arrays. */
  async run(feeds: object, { outputs: wanted, tag, signal }: Run): Promise<Ran> {
    const start = performance.now();
    signal?.throwIfAborted();
    check.tensorRequest({ inputs: feeds, outputs: wanted, tag });
    const unknown = wanted?.find((name) => !this.outputNames.includes(name));
    if (unknown !== undefined)
      throw failure('output-unknown', `The model has no output '${unknown}', only ${this.outputNames.join(', ')}.`);
    const inputs = Object.entries(feeds).map(([name, feed]) => [name, copyInput(name, feed)]);
    const all = await this.#stoppable((stop) => this.send(Object.fromEntries(inputs), wanted, stop), signal);
    const absent = wanted?.find((name) => !Object.hasOwn(all, name));
    if (absent !== undefined) throw failure('bad-reply', `The host's reply lacks the output '${absent}'.`);
    const totalMs = performance.now() - start;
    return {
      outputs: wanted ? Object.fromEntries(wanted.map((name) => [name, all[name]!])) : all,
      timings: { inferenceMs: totalMs, readbackMs: 0, totalMs },
    };
  }

  stopAll(): void {
    for (const run of this.#underWay) run.abort(failure('session-disposed', 'The session was released during this run.'));
  }

  async #stoppable<T>(work: (stop: AbortSignal) => Promise<T>, signal: AbortSignal | undefined): Promise<T> {
    const own = new AbortController();
    const abort = (): void => own.abort(signal?.reason);
    signal?.addEventListener('abort', abort);
    this.#underWay.add(own);
    try {
      return await unlessAborted(work(own.signal), own.signal);
    } finally {
      signal?.removeEventListener('abort', abort);
      this.#underWay.delete(own);
    }
  }
}
