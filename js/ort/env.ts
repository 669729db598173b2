import type { PlatformType } from './platform-type.js';

// eslint-disable-next-line @typescript-eslint/no-namespace -- applications name these as `Env.WebGpuFlags` and so on
export declare namespace Env {
  type WasmPathPrefix = string;
  interface WasmFilePaths {
    wasm?: URL | string;
    mjs?: URL | string;
  }
  type WasmPrefixOrFilePaths = WasmPathPrefix | WasmFilePaths;

  interface WebAssemblyFlags {
    /** 0 and undefined choose a default. */
    numThreads?: number;
    simd?: boolean | 'fixed' | 'relaxed';
    wasmPaths?: WasmPrefixOrFilePaths;
    /** Puts WebGPU sessions in a worker too. Those on the CPU always are. */
    proxy?: boolean;
    /** This and the rest are ignored. */
    trace?: boolean;
    initTimeout?: number;
    wasmBinary?: ArrayBufferLike | Uint8Array;
  }

  /** All are ignored. */
  interface WebGLFlags {
    contextId?: 'webgl' | 'webgl2';
    readonly context: WebGLRenderingContext;
    matmulMaxBatchSize?: number;
    textureCacheMode?: 'initializerOnly' | 'full';
    pack?: boolean;
    async?: boolean;
  }

  interface WebGpuProfilingDataV1TensorMetadata {
    dims: readonly number[];
    dataType: string;
  }
  interface WebGpuProfilingDataV1
    extends Record<'kernelId' | 'startTime' | 'endTime', number>,
      Record<'kernelType' | 'kernelName' | 'programName', string>,
      Record<'inputsMetadata' | 'outputsMetadata', readonly WebGpuProfilingDataV1TensorMetadata[]> {
    version: 1;
  }
  type WebGpuProfilingData = WebGpuProfilingDataV1;

  interface WebGpuFlags {
    /** The engine's device, once a WebGPU session has been created. It takes the place of any that was set. */
    get device(): Promise<PlatformType<'GPUDevice'>>;
    set device(device: PlatformType<'GPUDevice'>);
    /** This and the rest are ignored. */
    adapter: PlatformType<'GPUAdapter'>;
    powerPreference?: 'low-power' | 'high-performance';
    forceFallbackAdapter?: boolean;
    validateInputContent?: boolean;
    profilingMode?: 'off' | 'default';
    profiling: { mode?: 'off' | 'default'; ondata?: (data: WebGpuProfilingData) => void };
  }
}

export interface Env {
  logLevel?: 'verbose' | 'info' | 'warning' | 'error' | 'fatal';
  debug?: boolean;
  trace?: boolean;
  /** Has no `web`, from which libraries would derive the address of onnxruntime-web's own files. */
  readonly versions: Readonly<{ common: string; web?: string; node?: string; 'react-native'?: string }>;
  readonly wasm: Env.WebAssemblyFlags;
  readonly webgl: Env.WebGLFlags;
  readonly webgpu: Env.WebGpuFlags;
  [name: string]: unknown;
}

/** Read at each `InferenceSession.create`. */
export const env: Env = {
  logLevel: 'warning',
  versions: { common: 'onnx-kiln' },
  wasm: {},
  webgl: {} as Env.WebGLFlags,
  webgpu: { profiling: {} } as Env.WebGpuFlags,
};
