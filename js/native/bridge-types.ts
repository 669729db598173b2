// The object at `globalThis.__nativeOrt`. All that is optional here is what our bridge adds to the plain shape.
import type { BackendEvent, Intent } from '../page/load-options.js';
import type { Metadata } from '../protocol.js';
import type { RawTensor } from '../raw-tensor.js';

export interface BridgeLoadOptions {
  intent: Intent;
  externalData?: readonly { path: string; data: ArrayBuffer }[];
  freeDimensionOverrides?: Record<string, number>;
  allowSoftwareGpu?: boolean;
}

export interface BridgeLoaded {
  inputNames: string[];
  outputNames: string[];
  rung: string;
  inputMetadata?: Metadata[];
  outputMetadata?: Metadata[];
  /** The hardware, in words. */
  device?: string;
  threads?: number;
  /** False where the general engine runs the model. */
  compiled?: boolean;
  /** What was tried on the way to `rung`. They are data, since a callback cannot cross between processes. */
  events?: BackendEvent[];
  /** The names of the options, other than `intent`, that the host has acted on. */
  heeded?: string[];
}

export interface Bridge {
  load(key: string, model: ArrayBuffer, options: BridgeLoadOptions): Promise<BridgeLoaded>;
  run(
    key: string,
    feeds: Record<string, RawTensor>,
    options?: { outputs?: readonly string[]; runId?: number },
  ): Promise<Record<string, RawTensor>>;
  /** Stops the run that was given this `runId`, if it has not ended. */
  cancel?(key: string, runId: number): unknown;
  release(key: string): unknown;
}
