import { failure, ignore, typeError } from '../errors.js';
import type { Models } from '../models.js';
import type * as wire from '../protocol.js';
import type { Runner } from './arm.js';
import { type OutputTensor, Tensor } from './tensor.js';
import { type ChromeTrace, type ProfiledRun, toChromeTrace } from './trace.js';
import { Unproxied } from './unproxied.js';

/** The newest runs that a profile keeps. */
const MAX_PROFILED_RUNS = 1000;

export type ModelName = keyof Models;

export type Feed<T> =
  | wire.Tensor<T & wire.TensorType>
  | (T extends 'float16' ? wire.HalfTensor : T extends 'float32' ? wire.DeviceTensor | wire.ImageInput : never);

export type Feeds<M extends ModelName = ModelName> = M extends unknown
  ? { readonly [Name in keyof Models[M]['inputs']]: Feed<Models[M]['inputs'][Name]> }
  : never;

type Outputs<M extends ModelName> = {
  [Name in keyof Models[M]['outputs']]: OutputTensor<Models[M]['outputs'][Name] & wire.TensorType>;
};

export type OutputName<M extends ModelName = ModelName> = M extends unknown
  ? keyof Models[M]['outputs'] & string
  : never;

/** Where the model is not named, this has the outputs of every model in the package. */
export type Results<M extends ModelName = ModelName> = {
  [Name in OutputName<M>]: M extends unknown ? (Name extends keyof Outputs<M> ? Outputs<M>[Name] : never) : never;
};

export interface RunOptions {
  /** Labels the run in logs and profiles. */
  tag?: string;
  signal?: AbortSignal;
  /** Gives the feeds' buffers to the worker, which saves a copy and leaves them unusable here. */
  transfer?: boolean;
  onTimings?: (timings: wire.Timings) => void;
}

export interface Session<M extends ModelName = ModelName> extends AsyncDisposable {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly wire.Metadata[];
  readonly outputMetadata: readonly wire.Metadata[];
  /** What ran the model when it loaded. */
  readonly engine: wire.EngineInfo;
  /** Only on WebGPU with `worker: false`. */
  readonly device: GPUDevice | undefined;
  run(feeds: Feeds<M>, options?: RunOptions): Promise<Results<M>>;
  run<Name extends OutputName<M>>(
    feeds: Feeds<M>,
    outputNames: readonly Name[] | { readonly [N in Name]: null } | undefined,
    options?: RunOptions,
  ): Promise<Pick<Results<M>, Name>>;
  startProfiling(): void;
  /** Stops profiling, and returns the runs since it began. */
  endProfiling(): ChromeTrace;
  release(): Promise<void>;
}

/** What is the same wherever the model runs. */
export class ModelSession extends Unproxied implements Session {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly wire.Metadata[];
  readonly outputMetadata: readonly wire.Metadata[];
  readonly engine: wire.EngineInfo;
  readonly #runner: Runner;
  #profiled: ProfiledRun[] | undefined;
  #released: Promise<void> | undefined;

  constructor(runner: Runner) {
    super();
    this.inputNames = runner.inputNames;
    this.outputNames = runner.outputNames;
    this.inputMetadata = runner.inputMetadata;
    this.outputMetadata = runner.outputMetadata;
    this.engine = runner.engine;
    this.#runner = runner;
  }

  get device(): GPUDevice | undefined {
    return this.#runner.device?.();
  }

  async run(feeds: object, second?: object, third?: RunOptions): Promise<Results> {
    if (this.#released) throw failure('session-disposed', 'The session has been released.');
    if (typeof feeds !== 'object' || !feeds || Array.isArray(feeds))
      throw typeError('feeds must be an object of tensors by input name.');
    const outputs = this.#outputsIn(second, third !== undefined);
    const { tag, signal, transfer, onTimings }: RunOptions = (outputs ? third : (second ?? third)) ?? {};
    const profiled = this.#profiled;
    const result = await this.#runner.run(feeds, { outputs, tag, profile: !!profiled, signal, transfer });
    const { timings, profile } = result;
    if (
      profiled &&
      profiled.push({ timings, profile, tag, startMs: performance.now() - timings.totalMs }) > MAX_PROFILED_RUNS
    )
      profiled.shift();
    onTimings?.(timings);
    const wrap = (output: wire.Tensor | OutputTensor): OutputTensor =>
      'location' in output ? output : new Tensor(output.type, output.data, output.dims);
    return Object.fromEntries(Object.entries(result.outputs).map(([name, output]) => [name, wrap(output)]));
  }

  /** As in onnxruntime-web, an object in second place picks outputs if it names any, and is the options otherwise. */
  #outputsIn(second: unknown, optionsFollow: boolean): string[] | undefined {
    if (second == null) return undefined;
    if (Array.isArray(second)) return [...second];
    if (typeof second !== 'object') throw typeError('The second argument of run must be output names or options.');
    const picks = ([name, value]: [string, unknown]): boolean =>
      value === null || (this.outputNames.includes(name) && value instanceof Tensor);
    const entries = Object.entries(second);
    if (!entries.length || (!optionsFollow && !entries.some(picks))) return undefined;
    if (entries.some(([, value]) => value != null))
      throw typeError('Outputs cannot be written into given tensors. Pass null for each.');
    return Object.keys(second);
  }

  startProfiling(): void {
    this.#profiled ??= [];
  }

  endProfiling(): ChromeTrace {
    const runs = this.#profiled ?? [];
    this.#profiled = undefined;
    return toChromeTrace(runs);
  }

  release(): Promise<void> {
    // A host that has died holds nothing to release.
    return (this.#released ??= this.#runner.release().then(ignore, ignore));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }
}
