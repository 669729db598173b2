// Collects what one run gives. The engine calls the methods that src/bindings/results.rs lists, with views of its memory.
import { unpackStrings } from '../packed-strings.js';
import { ARRAYS } from '../page/arrays.js';
import type { CacheOutput, DeviceTensor, Output, ProfileEntry, RunRequest, RunResult, Tensor } from '../protocol.js';
import type { CacheOnGpu, Signature } from './bindings.js';
import type { Held } from './handles.js';
import type { OutputBuffers } from './output-buffers.js';

/** Gives a handle to a tensor that stays on the GPU or in the engine. */
type Hold = (held: Omit<Held, 'instance' | 'owner'>) => number;

const FLOAT_BYTES = Float32Array.BYTES_PER_ELEMENT;

export class RunOutputs {
  readonly profile: ProfileEntry[] = [];
  inferenceMs = 0;
  readbackMs = 0;
  /** By name. A handle is made only once the run has succeeded. */
  readonly #outputs = new Map<string, (hold: Hold) => Output>();
  readonly #onGpu = new Map<number, DeviceTensor | CacheOnGpu>();
  readonly #keptInputs: [name: string, slot: number][] = [];
  #rows: Uint8Array | undefined;
  #rowsEnd = 0;

  constructor(
    private readonly signature: Signature,
    private readonly buffers: OutputBuffers,
    readonly noteReading: (progress: number) => void,
  ) {}

  addElements(position: number, dims: Uint32Array, bytes: Uint8Array): void {
    const { name, type } = this.signature.outputMetadata[position]!;
    const data = type === 'string' ? unpackStrings(bytes.slice())! : new ARRAYS[type](this.buffers.copyOf(bytes));
    const tensor = { type, data, dims: [...dims] } as Tensor;
    this.#outputs.set(name, () => tensor);
  }

  addOnGpu(position: number, tensor: DeviceTensor | CacheOnGpu): void {
    this.#onGpu.set(position, tensor);
    if (!('gpuBuffer' in tensor)) return;
    const { name } = this.signature.outputMetadata[position]!;
    const { type, dims } = tensor;
    this.#outputs.set(name, (hold) => ({ type, dims, location: 'gpu-buffer', handle: hold({ tensor }) }));
  }

  /** A decoder has dozens of caches, and each buffer that crosses to a page costs more than a token's rows. So they share one. */
  expectRows(caches: number, bytes: number): void {
    this.#rows = new Uint8Array(bytes + caches * FLOAT_BYTES);
  }

  addCache(position: number, sizes: Uint32Array, slot: number, axis: number, past: number | undefined, bytes: Uint8Array): void {
    const { name, type } = this.signature.outputMetadata[position] as { name: string; type: CacheOutput['type'] };
    const dims = [...sizes];
    const onGpu = this.#onGpu.get(position) as CacheOnGpu | undefined;
    if (onGpu) {
      const cache = { ...onGpu, axis };
      this.#outputs.set(name, (hold) => ({ type: cache.type, dims, location: 'gpu-buffer', handle: hold({ slot, cache }) }));
      return;
    }
    const start = Math.ceil(this.#rowsEnd / FLOAT_BYTES) * FLOAT_BYTES;
    this.#rows!.set(bytes, start);
    this.#rowsEnd = start + bytes.length;
    const Rows = ARRAYS[type];
    const rows = new Rows(this.#rows!.buffer as ArrayBuffer, start, bytes.length / Rows.BYTES_PER_ELEMENT);
    this.#outputs.set(name, (hold) => {
      const cache: CacheOutput = { type, dims, location: 'engine', handle: hold({ slot }), axis, rows };
      if (past !== undefined) cache.past = this.signature.inputMetadata[past]!.name;
      return cache;
    });
  }

  addKeptInput(position: number, slot: number): void {
    this.#keptInputs.push([this.signature.inputMetadata[position]!.name, slot]);
  }

  addTiming(node: string, op: string, startMs: number, durationMs: number): void {
    this.profile.push({ node, op, startMs, durationMs });
  }

  setTimes(inferenceMs: number, readbackMs: number): void {
    this.inferenceMs = inferenceMs;
    this.readbackMs = readbackMs;
  }

  /** `wanted` is the request's. */
  withHandles(wanted: RunRequest['outputs'], hold: Hold): Pick<RunResult, 'outputs' | 'kept'> {
    const names = wanted ?? this.signature.outputMetadata.map(({ name }) => name);
    // From entries, so that an output named `__proto__` is a property like any other.
    const outputs = Object.fromEntries([...new Set(names)].map((name) => [name, this.#outputs.get(name)!(hold)]));
    const kept = this.#keptInputs.map(([name, slot]) => [name, hold({ slot })]);
    return kept.length ? { outputs, kept: Object.fromEntries(kept) } : { outputs };
  }
}

export function handlesOf({ outputs, kept = {} }: Pick<RunResult, 'outputs' | 'kept'>): number[] {
  return [...Object.values(outputs).flatMap((output) => ('handle' in output ? output.handle : [])), ...Object.values(kept)];
}
