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
  const all = options.preferredOutputLocation === 'gpu-buffer' ? [...names, 'preferredOutputLocation'] : names;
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

/** Copies the feeds before it returns, so the caller may reuse its arrays, and `send` may transfer the copies. */
export async function runHosted(
  feeds: object,
  { outputs: wanted, tag, signal }: Run,
  outputNames: readonly string[],
  send: (inputs: Record<string, RawTensor>) => Promise<Record<string, Tensor>>,
): Promise<Ran> {
  const start = performance.now();
  signal?.throwIfAborted();
  check.tensorRequest({ inputs: feeds, outputs: wanted, tag });
  const unknown = wanted?.find((name) => !outputNames.includes(name));
  if (unknown !== undefined)
    throw failure('output-unknown', `The model has no output '${unknown}', only ${outputNames.join(', ')}.`);
  const inputs = Object.entries(feeds).map(([name, feed]) => [name, copyInput(name, feed)]);
  const all = await unlessAborted(send(Object.fromEntries(inputs)), signal);
  const absent = wanted?.find((name) => !Object.hasOwn(all, name));
  if (absent !== undefined) throw failure('bad-reply', `The host's reply lacks the output '${absent}'.`);
  const totalMs = performance.now() - start;
  return {
    outputs: wanted ? Object.fromEntries(wanted.map((name) => [name, all[name]!])) : all,
    timings: { inferenceMs: totalMs, readbackMs: 0, totalMs },
  };
}
