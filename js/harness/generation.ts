// A decoding loop as applications write it for onnxruntime-web: each cache goes back in as it came out, unread.
import type * as Ort from 'onnxruntime-web';
import type { Tensor } from '../protocol.js';

export interface Cache {
  input: string;
  output: string;
}

export interface Conversation {
  caches: Cache[];
  /** The inputs of each run. Only the first has the caches. */
  steps: Record<string, Tensor>[];
}

export interface Generated {
  /** The milliseconds of each run, until its outputs had been read. */
  times: number[];
  /** Of the last run, without the caches. */
  outputs: Record<string, Tensor>;
}

export function toFeeds(ort: typeof Ort, inputs: Record<string, Tensor>): Record<string, Ort.Tensor> {
  return Object.fromEntries(Object.entries(inputs).map(([name, { type, data, dims }]) => [name, new ort.Tensor(type, data, dims)]));
}

function release(cache: Ort.Tensor | undefined): void {
  if (cache?.location === 'gpu-buffer') cache.dispose();
}

export async function generate(ort: typeof Ort, session: Ort.InferenceSession, { caches, steps }: Conversation): Promise<Generated> {
  const readNames = session.outputNames.filter((name) => caches.every(({ output }) => output !== name));
  const past: Record<string, Ort.Tensor> = {};
  const generated: Generated = { times: [], outputs: {} };
  for (const inputs of steps) {
    const start = performance.now();
    const results = await session.run({ ...toFeeds(ort, inputs), ...past });
    for (const name of readNames) {
      const { type, data, dims } = results[name]!;
      generated.outputs[name] = { type, data, dims } as Tensor;
    }
    for (const { input, output } of caches) {
      const present = results[output]!;
      // A merged decoder gives an encoder's caches once, and then empty ones.
      if (present.size === 0 && past[input]) continue;
      release(past[input]);
      past[input] = present;
    }
    generated.times.push(performance.now() - start);
  }
  Object.values(past).forEach(release);
  return generated;
}
