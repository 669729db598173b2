// onnxruntime-web's `InferenceSession`, as its types have it.
import type { ChromeTrace, ModelSource, RunOptions as OwnRunOptions, SessionOptions as OwnOptions } from '../index.js';
import type { Tensor as WireTensor } from '../protocol.js';
import { OrtSession } from './ort-session.js';
import type { PlatformType } from './platform-type.js';
import type { OnnxValue, OnnxValueDataLocation, Tensor } from './tensor.js';
import type { LoraAdapter } from './unsupported.js';

export type FileUrlOrPath = string;
export type FileBlob = Blob;
export type FileData = Uint8Array | ArrayBufferLike;
export type FileType = FileUrlOrPath | FileBlob | FileData;
export interface ExternalDataFileDescription {
  /** The location as it is written inside the .onnx file. */
  path: string;
  data: FileType;
}
export type ExternalDataFileType = ExternalDataFileDescription | FileUrlOrPath;
export interface OnnxModelOptions {
  externalData?: readonly ExternalDataFileType[];
}

type Severity = 0 | 1 | 2 | 3 | 4;
type Provider<Name extends string, Settings = unknown> = { readonly name: Name } & Partial<Settings>;
type Flags<Names extends string> = Record<Names, boolean>;
type BufferKind = 'storage' | 'uniform' | 'queryResolve' | 'default';

/** The options of `loadSession` that onnxruntime-web lacks. */
type Additions = Omit<OwnOptions, 'externalData' | 'preferredOutputLocation' | 'logSeverityLevel'>;

// eslint-disable-next-line @typescript-eslint/no-namespace -- applications name these as `InferenceSession.RunOptions` and so on
export declare namespace InferenceSession {
  type OnnxValueMapType = { readonly [name: string]: OnnxValue };
  type NullableOnnxValueMapType = { readonly [name: string]: OnnxValue | null };
  type FeedsType = OnnxValueMapType;
  type FetchesType = readonly string[] | NullableOnnxValueMapType;
  type ReturnType = OnnxValueMapType;

  interface SessionOptions extends OnnxModelOptions, Additions {
    /** Only the first counts: WebGPU with a fallback to the CPU, or the CPU. */
    executionProviders?: readonly ExecutionProviderConfig[];
    preferredOutputLocation?: OnnxValueDataLocation | { readonly [outputName: string]: OnnxValueDataLocation };
    logSeverityLevel?: Severity;
    enableProfiling?: boolean;
    /** This and the rest are ignored. */
    graphOptimizationLevel?: 'disabled' | 'basic' | 'extended' | 'layout' | 'all';
    executionMode?: 'sequential' | 'parallel';
    enableCpuMemArena?: boolean;
    enableMemPattern?: boolean;
    intraOpNumThreads?: number;
    interOpNumThreads?: number;
    optimizedModelFilePath?: string;
    profileFilePrefix?: string;
    logId?: string;
    logVerbosityLevel?: number;
    epContextDataRead?: { callback: (name: string) => Uint8Array; maxDataSize: number };
    extra?: Record<string, unknown>;
  }

  interface RunOptions extends OwnRunOptions {
    /** Fails the run before it begins. */
    terminate?: boolean;
    /** This and the rest are ignored. */
    logSeverityLevel?: Severity;
    logVerbosityLevel?: number;
    activeLoraAdapters?: readonly LoraAdapter[];
    extra?: Record<string, unknown>;
  }

  interface ExecutionProviderOption {
    readonly name: string;
  }
  type CpuExecutionProviderOption = Provider<'cpu', Flags<'useArena'>>;
  type CudaExecutionProviderOption = Provider<'cuda', { deviceId: number }>;
  type DmlExecutionProviderOption = Provider<'dml', { deviceId: number }>;
  type TensorRtExecutionProviderOption = Provider<'tensorrt', { deviceId: number }>;
  type WebAssemblyExecutionProviderOption = Provider<'wasm'>;
  type WebGLExecutionProviderOption = Provider<'webgl'>;
  type XnnpackExecutionProviderOption = Provider<'xnnpack'>;
  type NnapiExecutionProviderOption = Provider<'nnapi', Flags<'useFP16' | 'useNCHW' | 'cpuDisabled' | 'cpuOnly'>>;
  type QnnExecutionProviderOption = Provider<'qnn', { backendType: string; backendPath: string; enableFp16Precision: boolean }>;
  type CoreMLExecutionProviderOption = Provider<
    'coreml',
    { coreMlFlags: number } & Flags<'useCPUOnly' | 'useCPUAndGPU' | 'enableOnSubgraph' | 'onlyEnableDeviceWithANE'>
  >;
  type WebGpuExecutionProviderOption = Provider<
    'webgpu',
    {
      preferredLayout: 'NCHW' | 'NHWC';
      forceCpuNodeNames: readonly string[];
      validationMode: 'disabled' | 'wgpuOnly' | 'basic' | 'full';
      device: PlatformType<'GPUDevice'>;
    } & Flags<'enableRobustness' | 'enableMatmulFp32Accumulation'> &
      Record<`${BufferKind}BufferCacheMode`, 'disabled' | 'lazyRelease' | 'simple' | 'bucket'>
  >;
  type WebNNExecutionProviderName = Provider<'webnn'>;
  interface WebNNContextOptions {
    deviceType?: 'cpu' | 'gpu' | 'npu';
    numThreads?: number;
    powerPreference?: 'default' | 'low-power' | 'high-performance';
  }
  type WebNNOptionsWithoutMLContext = Provider<'webnn', WebNNContextOptions & { context: never }>;
  type WebNNOptionsWithMLContext = Provider<'webnn', WebNNContextOptions> & {
    context: PlatformType<'MLContext'>;
    deviceType: 'cpu' | 'gpu' | 'npu';
  };
  type WebNNOptionsWebGpu = WebNNExecutionProviderName & { context: PlatformType<'MLContext'>; gpuDevice: PlatformType<'GPUDevice'> };
  type WebNNExecutionProviderOption = WebNNOptionsWithoutMLContext | WebNNOptionsWithMLContext | WebNNOptionsWebGpu;

  interface ExecutionProviderOptionMap {
    coreml: CoreMLExecutionProviderOption;
    cpu: CpuExecutionProviderOption;
    cuda: CudaExecutionProviderOption;
    dml: DmlExecutionProviderOption;
    nnapi: NnapiExecutionProviderOption;
    qnn: QnnExecutionProviderOption;
    tensorrt: TensorRtExecutionProviderOption;
    wasm: WebAssemblyExecutionProviderOption;
    webgl: WebGLExecutionProviderOption;
    webgpu: WebGpuExecutionProviderOption;
    webnn: WebNNExecutionProviderOption;
    xnnpack: XnnpackExecutionProviderOption;
  }
  type ExecutionProviderName = keyof ExecutionProviderOptionMap;
  type ExecutionProviderConfig = ExecutionProviderOptionMap[ExecutionProviderName] | ExecutionProviderOption | string;

  interface ValueMetadataBase {
    readonly name: string;
  }
  interface NonTensorValueMetadata extends ValueMetadataBase {
    readonly isTensor: false;
  }
  interface TensorValueMetadata extends ValueMetadataBase {
    readonly isTensor: true;
    readonly type: Tensor.Type;
    readonly shape: readonly (number | string)[];
  }
  type ValueMetadata = NonTensorValueMetadata | TensorValueMetadata;
}

type Feeds = { readonly [name: string]: OnnxValue | WireTensor };

export interface InferenceSession {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly outputMetadata: readonly InferenceSession.ValueMetadata[];
  run(feeds: Feeds, options?: InferenceSession.RunOptions): Promise<InferenceSession.ReturnType>;
  /** A tensor among `fetches` is filled with that output, and returned in its place. */
  run(
    feeds: Feeds,
    fetches: InferenceSession.FetchesType,
    options?: InferenceSession.RunOptions,
  ): Promise<InferenceSession.ReturnType>;
  startProfiling(): void;
  /** Always gives a trace. The type leaves room for onnxruntime-web's sessions, which give nothing. */
  endProfiling(): ChromeTrace | void;
  release(): Promise<void>;
}

export interface InferenceSessionFactory {
  create(model: ModelSource | ArrayBufferLike, options?: InferenceSession.SessionOptions): Promise<InferenceSession>;
  create(
    buffer: ArrayBufferLike,
    byteOffset: number,
    byteLength?: number,
    options?: InferenceSession.SessionOptions,
  ): Promise<InferenceSession>;
}

export const InferenceSession = OrtSession as unknown as InferenceSessionFactory;
