import type { CheckResult, ExampleSizes } from '../protocol.js';
import { WorkerClient } from './client.js';
import type { ModelSource, SessionOptions } from './load-options.js';
import { manifestOf } from './manifest.js';

export type CheckOptions = ExampleSizes & Pick<SessionOptions, 'externalData' | 'signal' | 'wasmPaths'>;

/** Says whether the general engines run a model, and what they make of it. A file that is no model is an error. */
export async function checkModel(model: ModelSource, options: CheckOptions = {}): Promise<CheckResult> {
  const { externalData, signal, wasmPaths, sizes, shapes } = options;
  const manifest = await manifestOf(model, { externalData });
  const client = new WorkerClient();
  try {
    await client.request('configure-runtime', { wasmThreads: 1, wasmPaths }, { signal });
    return await client.checkModel({ manifest, sizes, shapes }, { signal });
  } finally {
    client.terminate();
  }
}
