// Gives a handle to each tensor that a run leaves on the GPU or in the engine.
import type { CacheOutput, DeviceTensor, RunResult } from '../protocol.js';
import type { CacheOnGpu, Model, ModelRun } from './bindings.js';
import type { Held } from './handles.js';

type Hold = (held: Omit<Held, 'instance' | 'owner'>) => number;

/** `keep` is the request's. */
export function withHandles(
  ran: ModelRun,
  { inputMetadata, outputMetadata }: ReturnType<Model['describe']>,
  keep: readonly string[],
  hold: Hold,
): Pick<RunResult, 'outputs' | 'kept'> {
  const outputs = ran.outputs as RunResult['outputs'];
  for (const { position, slot, dims, axis, past, start, end } of ran.caches?.list ?? []) {
    const { name, type } = outputMetadata[position] as { name: string; type: CacheOutput['type'] };
    const onGpu = ran.outputs[name] as CacheOnGpu | undefined;
    if (onGpu) {
      outputs[name] = { type: onGpu.type, dims, location: 'gpu-buffer', handle: hold({ slot, cache: { ...onGpu, axis } }) };
      continue;
    }
    const Rows = type === 'float32' ? Float32Array : Uint16Array;
    const rows = new Rows(ran.caches!.bytes, start, (end - start) / Rows.BYTES_PER_ELEMENT);
    const cache: CacheOutput = { type, dims, location: 'engine', handle: hold({ slot }), axis, rows };
    if (past !== undefined) cache.past = inputMetadata[past]!.name;
    outputs[name] = cache;
  }
  for (const name in outputs) {
    if (!('gpuBuffer' in outputs[name]!)) continue;
    const tensor = ran.outputs[name] as DeviceTensor;
    outputs[name] = { type: tensor.type, dims: tensor.dims, location: 'gpu-buffer', handle: hold({ tensor }) };
  }
  const kept = ran.keptInputs.map((slot, at) => [keep[at], hold({ slot })]);
  return kept.length ? { outputs, kept: Object.fromEntries(kept) } : { outputs };
}

export function handlesOf({ outputs, kept = {} }: Pick<RunResult, 'outputs' | 'kept'>): number[] {
  return [...Object.values(outputs).flatMap((output) => ('handle' in output ? output.handle : [])), ...Object.values(kept)];
}
