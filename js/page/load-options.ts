import type { Bytes, LoadOptions, WasmPaths, WasmSimd } from '../protocol.js';

/** A URL, a path under Node, or the file's bytes. */
export type ModelSource = string | URL | Bytes;

export type Intent = 'gpu' | 'cpu';

export type Backend = 'web-webgpu' | 'web-wasm';

export interface BackendEvent {
  kind: 'attempt' | 'success' | 'fallback' | 'skipped';
  backend: Backend;
  /** One line, with 'fallback' and 'skipped'. */
  reason?: string;
}

export interface Progress {
  loadedBytes: number;
  /** Where the host gives lengths, like `progress`, which goes from 0 to 1. */
  totalBytes?: number;
  progress?: number;
}

type Passed =
  | 'allowSoftwareGpu'
  | 'cache'
  | 'enableGraphCapture'
  | 'freeDimensionOverrides'
  | 'logSeverityLevel'
  | 'preferredOutputLocation';

export interface SessionOptions extends Pick<LoadOptions, Passed> {
  /** Starts profiling at once. */
  profile?: boolean;
  /** `path` is the location as it is written inside the .onnx file. */
  externalData?: readonly ({ path: string; url: string | URL } | { path: string; data: ModelSource })[];
  onProgress?: (progress: Progress) => void;
  signal?: AbortSignal;
  sha256?: string;
  threads?: number;
  simd?: WasmSimd;
  wasmPaths?: WasmPaths;
  /** `false` runs the session on the calling thread. */
  worker?: boolean;
}
