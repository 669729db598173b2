// The harness's page. Each export is an operation that crates/cli/src/harness calls; tensors cross as files.
import type { EngineInfo, LoadOptions, Manifest, Operations, RuntimeSettings, Stats, Tensor, TensorType } from '../protocol.js';
import { fromRaw, toRaw } from '../raw-tensor.js';
import type { Cache, Conversation, Generated } from './generation.js';
import type { GpuCounts } from './gpu-counts.js';

export interface StoredTensor {
  name: string;
  type: TensorType;
  dims: readonly number[];
  /** In the folder that the request names. */
  file: string;
}

type Calls = Operations & {
  'gpu-counts': { payload: undefined; result: GpuCounts };
  generate: { payload: Conversation; result: Generated };
};

interface WithInputs {
  id: number;
  folder: string;
  inputs: StoredTensor[];
}

interface Timed {
  outputs: StoredTensor[];
  ms: number;
}

const sessionId = 'model';

/** A worker with one session: a package's, or the peer's. */
class Subject {
  inputs: Record<string, Tensor> = {};
  readonly steps: Conversation['steps'] = [];
  readonly worker: Worker;
  #pending?: { resolve(result: never): void; reject(error: Error): void };
  #requests = 0;

  constructor(url: string) {
    const script = [new URL('probe.js', import.meta.url), url].map((module) => `import ${JSON.stringify(module)};`);
    this.worker = new Worker(URL.createObjectURL(new Blob(script, { type: 'text/javascript' })), { type: 'module' });
    this.worker.onerror = (event) => this.#pending?.reject(new Error(event.message ?? 'The worker did not load.'));
    this.worker.onmessage = ({ data }) => {
      if (data.type !== 'reply') return;
      if (data.ok) this.#pending?.resolve(data.result as never);
      else this.#pending?.reject(new Error(data.error.message));
    };
  }

  call<O extends keyof Calls>(type: O, payload?: Calls[O]['payload']): Promise<Calls[O]['result']> {
    this.worker.postMessage({ type, requestId: `${++this.#requests}`, payload });
    return new Promise((resolve, reject) => (this.#pending = { resolve, reject }));
  }

  async run(): Promise<Record<string, Tensor>> {
    return (await this.call('run-session', { sessionId, inputs: this.inputs })).outputs as Record<string, Tensor>;
  }

  generate(caches: Cache[]): Promise<Generated> {
    return this.call('generate', { caches, steps: this.steps });
  }
}

const subjects = new Map<number, Subject>();

export async function open(request: {
  id: number;
  worker: string;
  runtime: Partial<RuntimeSettings>;
  manifest: Manifest;
  options: LoadOptions;
}): Promise<{ engine?: EngineInfo; fallbackReason?: string; ms: number }> {
  const { id, worker, runtime, manifest, options } = request;
  const start = performance.now();
  const subject = new Subject(worker);
  subjects.set(id, subject);
  await subject.call('configure-runtime', runtime);
  const { engine, fallbackReason } = await subject.call('load-session', { sessionId, manifest, options });
  return { engine, fallbackReason, ms: performance.now() - start };
}

async function readInputs({ folder, inputs }: WithInputs): Promise<Record<string, Tensor>> {
  const read = async ({ name, type, dims, file }: StoredTensor): Promise<[string, Tensor]> => {
    const bytes = await (await fetch(`${folder}/${file}`)).arrayBuffer();
    return [name, fromRaw(name, { type, dims, data: bytes })];
  };
  return Object.fromEntries(await Promise.all(inputs.map(read)));
}

async function storeOutputs(folder: string, produce: () => Promise<Record<string, Tensor>>): Promise<Timed> {
  const start = performance.now();
  const results = await produce();
  const ms = performance.now() - start;
  const outputs: StoredTensor[] = [];
  for (const [name, result] of Object.entries(results)) {
    const { type, dims, data } = toRaw(name, result);
    const file = `output-${outputs.length}`;
    const { ok } = await fetch(`${folder}/${file}`, { method: 'PUT', body: new Blob([data]) });
    if (!ok) throw new Error(`The output '${name}' could not be written to the temporary folder.`);
    outputs.push({ name, type, dims, file });
  }
  return { outputs, ms };
}

/** Runs once on these inputs, which `time` then reuses. */
export async function run(request: WithInputs): Promise<Timed> {
  const subject = subjects.get(request.id)!;
  subject.inputs = await readInputs(request);
  return storeOutputs(request.folder, () => subject.run());
}

/** Adds a run to the conversation that `generate` and `timeGeneration` go through. */
export async function addStep(request: WithInputs): Promise<void> {
  subjects.get(request.id)!.steps.push(await readInputs(request));
}

export const generate = ({ id, folder, caches }: { id: number; folder: string; caches: Cache[] }): Promise<Timed> =>
  storeOutputs(folder, async () => (await subjects.get(id)!.generate(caches)).outputs);

export const timeGeneration = async ({ id, caches }: { id: number; caches: Cache[] }): Promise<number[]> =>
  (await subjects.get(id)!.generate(caches)).times;

/** Each run's round trip in milliseconds, for at least one run and `ms` in all. */
export async function time({ id, ms }: { id: number; ms: number }): Promise<number[]> {
  const subject = subjects.get(id)!;
  const samples: number[] = [];
  const end = performance.now() + ms;
  do {
    const start = performance.now();
    await subject.run();
    samples.push(performance.now() - start);
  } while (performance.now() < end);
  return samples;
}

export const gpuCounts = ({ id }: { id: number }): Promise<GpuCounts> => subjects.get(id)!.call('gpu-counts');

export const stats = ({ id }: { id: number }): Promise<Stats> => subjects.get(id)!.call('get-stats');

export async function close({ id }: { id: number }): Promise<void> {
  subjects.get(id)?.worker.terminate();
  subjects.delete(id);
}
