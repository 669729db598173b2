import type { Bytes, LoadOptions, WasmPaths, WasmSimd } from '../protocol.js';
import type { Arm } from './arm.js';

/** A URL, a path under Node, or the file's bytes. */
export type ModelSource = string | URL | Bytes;

export type Intent = 'gpu' | 'cpu';

/** A native one ends in its rung, and a remote one in its provider. */
export type Backend = 'web-webgpu' | 'web-wasm' | `native-${string}` | `remote-${string}`;

export interface BackendEvent {
  kind: 'attempt' | 'success' | 'fallback' | 'skipped';
  /** 'native' stands for the whole bridge. */
  backend: Backend | 'native';
  /** One line, with 'fallback' and 'skipped'. */
  reason?: string;
}

export interface Progress {
  loadedBytes: number;
  /** Where the host gives lengths, like `progress`, which goes from 0 to 1. */
  totalBytes?: number;
  progress?: number;
}

export interface Remote {
  readonly load: Arm;
}

/** The options that go to a worker as they are. */
export const PASSED = [
  'allowSoftwareGpu',
  'cache',
  'enableGraphCapture',
  'freeDimensionOverrides',
  'logSeverityLevel',
  'preferredOutputLocation',
] as const;

export interface SessionOptions extends Pick<LoadOptions, (typeof PASSED)[number]> {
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
  /** Runs the session on a server. The subpath `./remote` makes the value, with `remoteSession`. */
  remote?: Remote;
}
