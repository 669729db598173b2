// What an engine exports. src/bindings implements it.
import type { CheckResult, DeviceTensor, ExampleSizes, LoadOptions, Metadata, RunRequest } from '../protocol.js';
import type { RunOutputs } from './run-outputs.js';

export interface Bindings {
  (options: {
    module_or_path: WebAssembly.Module;
    memory?: WebAssembly.Memory;
  }): Promise<{ memory: WebAssembly.Memory }>;
  createEngine(onPanic: (message: string, node: string | undefined) => void): Promise<Engine>;
}

/** An engine's script. Each call of its default export makes bindings for a fresh instance. */
export interface Glue {
  /** The build and the engine that the file belongs to. */
  stamp: string;
  default(queueMicrotask: (task: () => void) => void): Bindings;
}

export interface Engine {
  load(url: string, sha256: string | undefined): Loader;
  /** A loader that keeps no weights. It only tells whether this engine has the model, or checks it. */
  identify(url: string): Loader;
  gpuBytes(): number;
  /** Frees a tensor that a run has kept. */
  freeSlot(slot: number): void;
  /** Only in the webgpu engine. */
  gpuDevice?(): GPUDevice;
  free(): void;
}

/** The engine calls it between the steps of long work. A rejection stops that work. */
export type Pause = () => Promise<void>;

export interface Loader {
  push(chunk: Uint8Array): void;
  /** Returns the path of the next external-data file that the model needs. */
  endFile(): string | undefined;
  beginFile(url: string): void;
  /** Whether the model is compiled into the engine, whatever the files that are still to come may hold. */
  isSureToBeCompiled(): boolean;
  /** Of all files so far. */
  contentHash(): bigint;
  /** Consumes the loader. */
  finish(options: Pick<LoadOptions, 'freeDimensionOverrides' | 'enableGraphCapture'>, pause: Pause): Promise<Model>;
  /** Only in a general engine: the external data that is still to come. */
  missingFiles(): string[];
  /** Only in a general engine. Consumes the loader. */
  check(sizes: Required<ExampleSizes>, pause: Pause): Promise<CheckResult>;
  free(): void;
}

/** A cache where it lies on the GPU: from the byte `offset` of a buffer of the engine's, its growing axis outermost. */
export interface CacheOnGpu extends Omit<DeviceTensor, 'gpuBuffer'> {
  room: GPUBuffer;
  offset: number;
}

export interface Signature {
  inputMetadata: Metadata[];
  outputMetadata: Metadata[];
}

/** The engine's `Session`: one graph with its weights. */
export interface Model {
  describe(): Signature;
  /** An input `{slot}` is a tensor that an earlier run has kept. */
  run(
    request: { inputs: unknown; keepOnGpu?: readonly string[] } & Pick<RunRequest, 'outputs' | 'profile' | 'keep'>,
    pause: Pause,
    outputs: RunOutputs,
  ): Promise<void>;
  free(): void;
}
