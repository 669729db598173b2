// What `loadSession` asks of each place where a model can run: a worker, a native host or a server.
import type { EngineInfo, Manifest, Metadata, RunRequest, RunResult, Tensor } from '../protocol.js';
import type { Backend, BackendEvent, Intent, SessionOptions } from './load-options.js';
import type { OutputTensor } from './tensor.js';

export interface Load {
  manifest: Manifest;
  intent: Intent;
  options: SessionOptions;
  emit(event: BackendEvent): void;
}

export interface Run extends Pick<RunRequest, 'outputs' | 'tag' | 'profile'> {
  signal?: AbortSignal;
  transfer?: boolean;
}

export interface Ran extends Pick<RunResult, 'timings' | 'profile'> {
  outputs: Record<string, Tensor | OutputTensor>;
}

/** A loaded model. */
export interface Runner {
  backend: Backend;
  inputNames: readonly string[];
  outputNames: readonly string[];
  inputMetadata: readonly Metadata[];
  outputMetadata: readonly Metadata[];
  engine: EngineInfo;
  device?(): GPUDevice | undefined;
  run(feeds: object, run: Run): Promise<Ran>;
  release(): Promise<unknown>;
}

export type Arm = (load: Load) => Promise<Runner>;
