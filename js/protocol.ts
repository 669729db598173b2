// Every message that crosses between a page and worker.js. docs/protocol.md gives their behaviour.

/** The array that carries each element type. `float16` travels as its bits. */
export interface TensorArrays {
  float32: Float32Array;
  float64: Float64Array;
  float16: Uint16Array;
  int8: Int8Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  uint8: Uint8Array;
  uint16: Uint16Array;
  uint32: Uint32Array;
  uint64: BigUint64Array;
  bool: Uint8Array;
  string: string[];
}

export type TensorType = keyof TensorArrays;

export interface Tensor<T extends TensorType = TensorType> {
  type: T;
  data: TensorArrays[T];
  dims: readonly number[];
}

/** A `float16` input may hold values in a Float16Array in place of bits. */
export interface HalfTensor {
  type: 'float16';
  data: ArrayBufferView & { readonly [Symbol.toStringTag]: 'Float16Array' };
  dims: readonly number[];
}

/** An output that stays on the GPU until `dispose-tensor`, or until its session goes. */
export interface TensorHandle {
  type: 'float32';
  dims: readonly number[];
  location: 'gpu-buffer';
  handle: number;
}

/** A tensor that a run with `keep` left in the engine. It lives as a `TensorHandle` does. */
export interface EngineHandle {
  location: 'engine';
  handle: number;
}

/** An output that stays in the engine. It is the input named `past`, if any, and then `rows` along `axis`. */
export interface CacheOutput extends EngineHandle {
  type: 'float32' | 'float16';
  /** Of the whole. */
  dims: readonly number[];
  axis: number;
  past?: string;
  /** In row-major order. Those of one run share a buffer. */
  rows: Float32Array | Uint16Array;
}

/** A tensor in a buffer of the engine's device. It cannot cross threads. */
export interface DeviceTensor {
  type: 'float32';
  dims: readonly number[];
  gpuBuffer: GPUBuffer;
}

export type Rgb = readonly [number, number, number];

/** Becomes a `float32` tensor `[1, 3, height, width]` of `(pixel / 255 - mean) / std`. */
export interface ImageInput {
  image: ImageBitmap;
  mean?: Rgb;
  std?: Rgb;
}

export type Input = Tensor | HalfTensor | TensorHandle | EngineHandle | DeviceTensor | ImageInput;
export type Output = Tensor | TensorHandle | CacheOutput;

export interface Metadata {
  name: string;
  isTensor: true;
  type: TensorType;
  /** A symbolic dimension is given by its name. */
  shape: readonly (number | string)[];
}

export type WasmSimd = boolean | 'relaxed' | 'fixed';
export type WasmPaths = string | { mjs?: string; wasm?: string };

export interface RuntimeSettings {
  wasmThreads: number;
  wasmSimd: WasmSimd;
  wasmPaths: WasmPaths;
}

export type Bytes = ArrayBufferView | ArrayBuffer | Blob;
export type ExternalData = { path: string; url: string } | { path: string; data: Bytes };

export type Manifest = ({ graphUrl: string } | { graphBytes: Bytes }) & {
  externalData?: readonly ExternalData[];
  /** The SHA-256 of the .onnx file, in hex. */
  sha256?: string;
};

export type ExecutionProvider = 'webgpu' | 'wasm';

export type OutputLocation = 'cpu' | 'gpu-buffer';

export interface LoadOptions {
  executionProvider?: ExecutionProvider;
  allowWasmFallback?: boolean;
  allowSoftwareGpu?: boolean;
  freeDimensionOverrides?: Record<string, number>;
  logSeverityLevel?: number;
  enableGraphCapture?: boolean;
  cache?: boolean;
  profile?: boolean;
  /** For all outputs, or by name. */
  preferredOutputLocation?: OutputLocation | Record<string, OutputLocation>;
  /** Settled at compile time; accepted and ignored. */
  graphOptimizationLevel?: string;
  /** Settled at compile time; accepted and ignored. */
  webgpu?: { preferredLayout?: string; validationMode?: string; forceCpuNodeNames?: readonly string[] };
}

export interface AdapterInfo {
  vendor: string;
  architecture: string;
  description: string;
  software: boolean;
}

export interface EngineInfo {
  /** A worker reports only the first three. */
  backend: 'wgpu' | 'flex' | 'ndarray' | 'native' | 'remote';
  /** Of WebAssembly. */
  simd: 'relaxed' | 'fixed' | false;
  /** 0 where a native or remote host does not say. */
  threads: number;
  /** True for code that was compiled for this graph, false for the general engine. A remote server does not say. */
  compiled?: boolean;
  adapter?: AdapterInfo;
  /** A native host's hardware, in words. */
  device?: string;
}

export interface LoadResult {
  sessionId: string;
  executionProvider: ExecutionProvider;
  inputNames: string[];
  outputNames: string[];
  inputMetadata: Metadata[];
  outputMetadata: Metadata[];
  loadMs: number;
  engine: EngineInfo;
  /** Why the engine that was asked for is not the one that runs. */
  fallbackReason?: string;
}

export interface RunRequest {
  sessionId: string;
  inputs: Record<string, Input>;
  outputs?: readonly string[];
  tag?: string;
  /** Overrides the session's `profile` option for this run. */
  profile?: boolean;
  /** Leaves a decoder's caches in the engine, and with them the float inputs that it names. */
  keep?: readonly string[];
  /** Spares the statuses of the run's own stages, each of which wakes the page. */
  quiet?: boolean;
}

export interface Timings {
  inferenceMs: number;
  readbackMs: number;
  totalMs: number;
}

export interface ProfileEntry {
  node: string;
  op: string;
  /** Counted from the start of the run. */
  startMs: number;
  durationMs: number;
}

export interface RunResult {
  sessionId: string;
  outputs: Record<string, Output>;
  /** The handles of the inputs that `keep` named. */
  kept?: Record<string, number>;
  timings: Timings;
  profile?: ProfileEntry[];
}

export interface DrawOptions {
  /** The values drawn as black and as full intensity. The default is `[0, 1]`. */
  range?: readonly [number, number];
}

export interface Stats {
  wasmBytes: number;
  gpuBytes: number;
  sessions: string[];
}

/** Something to say about one node. */
export interface Problem {
  node: string;
  op: string;
  reason: string;
}

export interface Port {
  name: string;
  dtype: TensorType;
  /** A symbolic dimension is given by its name. Without a shape, any will do. */
  shape: (number | string)[] | null;
}

/** What the compiler makes of a model. */
export interface Report {
  /** By element type. */
  weights: Record<string, { tensors: number; bytes: number }>;
  /** How many nodes use each. */
  operators: Record<string, number>;
  /** How often each was made. */
  fusions: Record<string, number>;
  missedFusions: Problem[];
  /** The nodes for which a GPU hands a tensor back to the CPU. */
  gpuReads: Problem[];
}

/** The sizes to use in example inputs. */
export interface ExampleSizes {
  /** By the name of a dimension. */
  sizes?: Record<string, number>;
  /** By the name of an input. */
  shapes?: Record<string, readonly number[]>;
}

/** An input that suits a model, before its values are drawn. */
export interface ExampleInput {
  name: string;
  dtype: TensorType;
  dims: number[];
  /** The bounds are inclusive for integers. A list repeats, in row-major order. */
  values: { uniform: { low: number; high: number } } | { cycle: number[] } | { words: string[] };
}

export type CheckResult =
  | { verdict: 'runs'; signature: { inputs: Port[]; outputs: Port[] }; report: Report; examples: ExampleInput[][] }
  | { verdict: 'refused'; message: string; problems: Problem[] }
  | { verdict: 'incomplete'; missingFiles: string[] };

export type RequestId = string | number;

export interface Operations {
  'configure-runtime': { payload: Partial<RuntimeSettings> | undefined; result: RuntimeSettings };
  'check-model': { payload: { manifest: Manifest } & ExampleSizes; result: CheckResult };
  'load-session': { payload: { sessionId: string; manifest: Manifest; options?: LoadOptions }; result: LoadResult };
  'run-session': { payload: RunRequest; result: RunResult };
  'dispose-session': {
    /** With `stop`, a long run that is under way fails, rather than being waited for. */
    payload: { sessionId: string; stop?: boolean };
    result: { sessionId: string; disposed: boolean };
  };
  'dispose-all': { payload: undefined; result: { disposedSessionIds: string[] } };
  cancel: { payload: { requestId: RequestId }; result: { cancelled: boolean } };
  'get-stats': { payload: undefined; result: Stats };
  'read-tensor': { payload: { handle: number }; result: Tensor<'float32'> };
  'dispose-tensor': { payload: { handle: number | readonly number[] }; result: { disposed: boolean } };
  'attach-canvas': { payload: { canvasId: string; canvas: OffscreenCanvas }; result: { canvasId: string } };
  'detach-canvas': { payload: { canvasId: string }; result: { detached: boolean } };
  'draw-tensor': { payload: { handle: number; canvasId: string } & DrawOptions; result: { canvasId: string } };
}

export type Operation = keyof Operations;
export type Payload<O extends Operation> = Operations[O]['payload'];
export type Result<O extends Operation> = Operations[O]['result'];

export interface Request<O extends Operation = Operation> {
  type: O;
  requestId: RequestId;
  payload?: Payload<O>;
}

/** docs/errors.md gives each code's cause and remedy. */
export type ErrorCode =
  | 'aborted'
  | 'already-configured'
  | 'bad-reply'
  | 'checksum-mismatch'
  | 'compile-failed'
  | 'engine-mismatch'
  | 'engine-missing'
  | 'engine-unavailable'
  | 'external-data-missing'
  | 'file-unreadable'
  | 'gpu-error'
  | 'gpu-lost'
  | 'gpu-unavailable'
  | 'handle-unknown'
  | 'host-crashed'
  | 'host-forbidden'
  | 'http-status'
  | 'index-out-of-range'
  | 'input-length'
  | 'input-missing'
  | 'input-shape'
  | 'input-type'
  | 'input-unknown'
  | 'internal'
  | 'invalid-argument'
  | 'invalid-value'
  | 'limit-exceeded'
  | 'model-changed'
  | 'model-empty'
  | 'model-html'
  | 'model-lfs-pointer'
  | 'model-malformed'
  | 'model-not-compiled'
  | 'model-unsupported'
  | 'model-truncated'
  | 'model-unknown'
  | 'network'
  | 'not-initialized'
  | 'origin-forbidden'
  | 'out-of-memory'
  | 'output-unknown'
  | 'panic'
  | 'provider-unavailable'
  | 'queue-full'
  | 'remote-unavailable'
  | 'remote-unconfigured'
  | 'session-conflict'
  | 'session-disposed'
  | 'session-unknown'
  | 'shape-mismatch'
  | 'spec-missing'
  | 'time-limit'
  | 'timeout'
  | 'unauthorized'
  | 'unknown-operation'
  | 'uploads-disabled'
  | 'worker-failed'
  | 'worker-terminated';

export interface WireError {
  name: string;
  message: string;
  stack: string;
  code: ErrorCode;
}

export type Reply<O extends Operation = Operation> = { type: 'reply'; operation: O; requestId: RequestId } & (
  { ok: true; result: Result<O> } | { ok: false; error: WireError }
);

export type Stage =
  | 'runtime-configuring'
  | 'runtime-ready'
  | 'session-loading'
  | 'session-fallback'
  | 'session-recovering'
  | 'session-ready'
  | 'inference-queued'
  | 'inference-running'
  | 'outputs-reading'
  | 'inference-complete'
  | 'session-disposing'
  | 'session-disposed'
  | 'worker-disposing'
  | 'worker-disposed';

export interface Status {
  type: 'status';
  stage: Stage;
  message: string;
  timestampMs: number;
  requestId?: RequestId;
  sessionId?: string;
  executionProvider?: ExecutionProvider;
  progress?: number;
  loadedBytes?: number;
  totalBytes?: number;
  /** With `session-fallback`: what was given up, why, and whether it was passed over untried. */
  fallback?: { from: ExecutionProvider; reason: string; skipped: boolean };
}

/** Sent first by the page API, which knows where a bundler has put the engines. It gets no reply. */
export interface Locate {
  type: 'locate';
  engines: EngineLocations;
  /** What relative URLs are resolved against. */
  base: string;
}

export type EngineLocations = Record<string, { glue: string; wasm: string } | undefined>;
