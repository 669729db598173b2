// A text encoder on the CPU, behind plain arrays of token ids.
import { failure, ignore, typeError } from '../errors.js';
import { loadSession } from './load-session.js';
import { plainCopy } from './payloads.js';
import type { Session } from './session.js';
import { type OutputTensor, Tensor } from './tensor.js';
import { Unproxied } from './unproxied.js';

const OUTPUTS = ['last_hidden_state', 'token_embeddings'];

export interface InferenceEngineConfig {
  modelPath?: string;
  numThreads?: number;
  enableSimd?: boolean;
  /** Accepted and ignored: the engine always reuses its memory. */
  enableCpuMemArena?: boolean;
}

/** One row for each text, all of one length. */
export type Rows = readonly (readonly number[])[];

function flatten(name: string, rows: Rows, [batch, length]: [number, number]): number[] {
  if (!Array.isArray(rows) || rows.length !== batch) throw typeError(`${name} must be an array of ${batch} rows.`);
  return rows.flatMap((row: readonly number[], index) => {
    if (row?.length !== length) {
      throw typeError(
        `The rows are ragged: ${name}[${index}] has length ${row?.length}, not ${length}. Pad them to the same length.`,
      );
    }
    const values = Array.from(row);
    const bad = values.findIndex((value) => !Number.isSafeInteger(value));
    if (bad >= 0) throw typeError(`${name}[${index}][${bad}] must be an integer, but is ${String(values[bad])}.`);
    return values;
  });
}

function meanDirection(tokens: Float32Array, mask: readonly number[], width: number): Float32Array {
  // The mean is the sum over a count, which normalising cancels.
  const sum = new Float64Array(width);
  mask.forEach((weight, token) => {
    if (weight) for (let i = 0; i < width; i++) sum[i]! += weight * tokens[token * width + i]!;
  });
  const norm = Math.sqrt(sum.reduce((total, value) => total + value * value, 0)) || 1;
  return Float32Array.from(sum, (value) => value / norm);
}

export class ONNXInferenceEngine extends Unproxied {
  readonly #config: InferenceEngineConfig;
  #session: Session | undefined;
  #loading: { path: string; abort: AbortController; done: Promise<void> } | undefined;

  constructor(config: InferenceEngineConfig = {}) {
    super();
    this.#config = { ...config };
  }

  /** Loads the model, once. `modelPath` overrides the constructor's. */
  async initialize(modelPath?: string): Promise<void> {
    if (this.#loading) {
      const { path, done } = this.#loading;
      if (modelPath && modelPath !== path)
        console.warn(`onnx-kiln: the engine keeps ${path}. Call dispose() before loading ${modelPath}.`);
      return done;
    }
    const path = modelPath || this.#config.modelPath;
    if (!path) throw typeError('A model path is required. Give it to the constructor or to initialize().');
    const { numThreads: threads = 1, enableSimd: simd = true } = this.#config;
    const abort = new AbortController();
    const done = loadSession(path, 'cpu', { threads, simd, signal: abort.signal }).then(
      async ({ session }) => {
        if (abort.signal.aborted) await session.release();
        abort.signal.throwIfAborted();
        this.#session = session;
      },
      (error: unknown) => {
        if (this.#loading?.abort === abort) this.#loading = undefined;
        throw error;
      },
    );
    this.#loading = { path, abort, done };
    return done;
  }

  isInitialized(): boolean {
    return !!this.#session;
  }

  getModelInfo(): { inputs: string[]; outputs: string[] } | null {
    return this.#session ? { inputs: [...this.#session.inputNames], outputs: [...this.#session.outputNames] } : null;
  }

  /** The vector of every token, as `[batch, length, width]` in row-major order. */
  async infer(inputIds: Rows, attentionMask: Rows, tokenTypeIds?: Rows): Promise<Float32Array> {
    const session = this.#session;
    if (!session) throw failure('not-initialized', 'The inference engine is not initialized. Call initialize() first.');
    const output = OUTPUTS.find((name) => session.outputNames.includes(name));
    if (!output)
      throw failure(
        'output-unknown',
        `The model has neither ${OUTPUTS.join(' nor ')}, only ${session.outputNames.join(', ')}.`,
      );
    if (!Array.isArray(inputIds)) throw typeError('inputIds must be an array of rows.');
    const dims: [number, number] = [inputIds.length, inputIds[0]?.length ?? 0];
    const ids = flatten('inputIds', inputIds, dims);
    const columns: Record<string, number[] | undefined> = {
      input_ids: ids,
      attention_mask: flatten('attentionMask', attentionMask, dims),
      token_type_ids: tokenTypeIds ? flatten('tokenTypeIds', tokenTypeIds, dims) : ids.map(() => 0),
    };
    // A plain native host gives no metadata.
    const feed = (name: string, index: number): [string, Tensor][] =>
      columns[name] ? [[name, new Tensor(session.inputMetadata[index]?.type ?? 'int64', columns[name], dims)]] : [];
    const feeds = Object.fromEntries(session.inputNames.flatMap(feed));
    const { type, data } = (await session.run(feeds as never, [output], { transfer: true }))[output] as OutputTensor;
    if (type !== 'float32') throw typeError(`The model's ${output} is ${type}, not float32. Use loadSession for it.`);
    return data as Float32Array;
  }

  inferSingle(
    inputIds: readonly number[],
    attentionMask: readonly number[],
    tokenTypeIds?: readonly number[],
  ): Promise<Float32Array> {
    return this.infer([inputIds], [attentionMask], tokenTypeIds && [tokenTypeIds]);
  }

  /** For each row, the mean of its unmasked tokens' vectors, scaled to length 1. */
  async embed(inputIds: Rows, attentionMask: Rows, tokenTypeIds?: Rows): Promise<Float32Array[]> {
    const masks = plainCopy(attentionMask) as Rows;
    const tokens = await this.infer(inputIds, masks, tokenTypeIds);
    const rowSize = tokens.length / masks.length;
    return masks.map((mask, row) => meanDirection(tokens.subarray(row * rowSize), mask, rowSize / mask.length || 0));
  }

  /** Frees the model, or stops its load. The engine is uninitialised at once, and may be initialised again. */
  async dispose(): Promise<void> {
    const [session, loading] = [this.#session, this.#loading];
    this.#session = this.#loading = undefined;
    loading?.abort.abort();
    await Promise.all([session?.release(), loading?.done.catch(ignore)]);
  }
}

export function createInferenceEngine(modelPath?: string): ONNXInferenceEngine {
  return new ONNXInferenceEngine({ modelPath });
}
