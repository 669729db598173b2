// What an engine exports. src/bindings implements it.
import type { CheckResult, DeviceTensor, ExampleSizes, LoadOptions, Metadata, ProfileEntry, Tensor } from '../protocol.js';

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

export interface ModelRun {
  outputs: Record<string, Tensor | DeviceTensor>;
  inferenceMs: number;
  readbackMs: number;
  profile?: ProfileEntry[];
}

/** The engine's `Session`: one graph with its weights. */
export interface Model {
  describe(): { inputMetadata: Metadata[]; outputMetadata: Metadata[] };
  run(
    request: { inputs: unknown; outputs?: readonly string[]; profile?: boolean; keepOnGpu?: readonly string[] },
    pause: Pause,
    onReading: (progress: number) => void,
  ): Promise<ModelRun>;
  free(): void;
}
