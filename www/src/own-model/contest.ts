// Runs a model on one engine, ours or onnxruntime-web's, in a worker of its own.
import type { Protocol, WorkerClient } from 'demo-models';
import { showProgress } from '../activity.js';
import { type EngineName, currentPackage, findGpu, hasEngine } from '../engines.js';
import type { Model } from './inspect.js';

const TIMING_MS = 1000;
const PROFILING_MS = 300;
const MOST_RUNS = 200;
const sessionId = 'model';
const THREADS = crossOriginIsolated ? Math.min(4, navigator.hardwareConcurrency) : 1;

export type Tensors = Record<string, Protocol.Tensor>;

/** Ways to make the inputs, the likeliest first. An engine takes the first that it can run. */
export type Attempts = (() => Promise<Tensors>)[];

export interface Contestant {
  title: string;
  engine: EngineName;
  isPeer: boolean;
}

export interface Measurement {
  inputs: Tensors;
  outputs: Tensors;
  loadMs: number;
  /** The median, from the request to its reply. */
  runMs: number;
  /** The mean time that each operator takes of a run. It is empty for onnxruntime-web. */
  operatorMs: Map<string, number>;
}

/** In the order of their turns, which puts the slow ones last. */
export async function contestants(): Promise<Contestant[]> {
  const gpu = await findGpu();
  const webgpu = gpu === 'software' ? 'WebGPU (emulated)' : 'WebGPU';
  const all: Contestant[] = [
    { title: 'onnx-kiln, CPU', engine: 'cpu', isPeer: false },
    { title: 'onnxruntime-web, CPU', engine: 'cpu', isPeer: true },
    { title: `onnx-kiln, ${webgpu}`, engine: 'webgpu', isPeer: false },
    { title: `onnxruntime-web, ${webgpu}`, engine: 'webgpu', isPeer: true },
    { title: 'onnx-kiln, ndarray', engine: 'ndarray', isPeer: false },
  ];
  return all.filter(({ engine }) => hasEngine(engine) && (engine !== 'webgpu' || gpu !== 'none'));
}

/** Runs at least once, and then until `budgetMs` has passed. */
async function repeat<T>(budgetMs: number, run: () => Promise<T>): Promise<T[]> {
  const results: T[] = [];
  const deadline = performance.now() + budgetMs;
  do results.push(await run());
  while (performance.now() < deadline && results.length < MOST_RUNS);
  return results;
}

async function medianRunMs(client: WorkerClient, inputs: Tensors): Promise<number> {
  const times = await repeat(TIMING_MS, async () => {
    const start = performance.now();
    await client.runSession({ sessionId, inputs });
    return performance.now() - start;
  });
  return times.sort((a, b) => a - b)[times.length >> 1]!;
}

/** Over several runs, since a browser's clock is coarser than many operators. */
async function timeOperators(client: WorkerClient, inputs: Tensors): Promise<Map<string, number>> {
  const profile = async () => (await client.runSession({ sessionId, inputs, profile: true })).profile ?? [];
  const profiles = await repeat(PROFILING_MS, profile);
  const means = new Map<string, number>();
  for (const { op, durationMs } of profiles.flat()) means.set(op, (means.get(op) ?? 0) + durationMs / profiles.length);
  return means;
}

async function firstThatRuns(client: WorkerClient, attempts: Attempts): Promise<{ inputs: Tensors; outputs: Tensors }> {
  const failures: unknown[] = [];
  for (const attempt of attempts) {
    try {
      const inputs = await attempt();
      const { outputs } = await client.runSession({ sessionId, inputs });
      return { inputs, outputs: outputs as Tensors };
    } catch (error) {
      if (client.closed) throw error;
      failures.push(error);
    }
  }
  throw failures[0];
}

async function measureOn(client: WorkerClient, who: Contestant, model: Model, attempts: Attempts): Promise<Measurement> {
  showProgress(`Loading on ${who.title}…`);
  const start = performance.now();
  await client.configureRuntime({ wasmThreads: THREADS, wasmSimd: who.engine !== 'ndarray' });
  await client.loadSession({
    sessionId,
    manifest: { graphBytes: model.graph, externalData: model.externalData },
    options: { executionProvider: who.engine === 'webgpu' ? 'webgpu' : 'wasm' },
  });
  const loadMs = performance.now() - start;

  showProgress(`Running on ${who.title}…`);
  const { inputs, outputs } = await firstThatRuns(client, attempts);
  const runMs = await medianRunMs(client, inputs);
  const operatorMs = who.isPeer ? new Map<string, number>() : await timeOperators(client, inputs);
  return { inputs, outputs, loadMs, runMs, operatorMs };
}

export async function measure(who: Contestant, model: Model, attempts: Attempts, signal: AbortSignal): Promise<Measurement> {
  const { WorkerClient } = await currentPackage();
  signal.throwIfAborted();
  const client = new WorkerClient({ worker: who.isPeer ? 'peer-worker.js?ort=./ort' : true });
  // Ending the worker stops even an operator that is under way.
  const end = (): void => client.terminate();
  signal.addEventListener('abort', end);
  try {
    return await measureOn(client, who, model, attempts);
  } finally {
    signal.removeEventListener('abort', end);
    end();
  }
}
