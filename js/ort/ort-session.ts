// What onnxruntime-web's `InferenceSession` does.
import { abortError, failure, typeError } from '../errors.js';
import { type ChromeTrace, loadSession, type Metadata, type ModelSource, type Session } from '../index.js';
import { Unproxied } from '../page/unproxied.js';
import { bytesOf } from '../raw-tensor.js';
import { env } from './env.js';
import { loadArguments } from './options.js';
import { OrtTensor, wrapOutput } from './ort-tensor.js';
import type { InferenceSession } from './session.js';

type CreateOptions = InferenceSession.SessionOptions;
type RunOptions = InferenceSession.RunOptions;
type Fetches = Record<string, OrtTensor | null>;

/** WebGPU copies whole words. */
const WORD_BYTES = 4;

export class OrtSession extends Unproxied {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly Metadata[];
  readonly outputMetadata: readonly Metadata[];
  readonly #session: Session;

  private constructor(session: Session) {
    super();
    this.inputNames = session.inputNames;
    this.outputNames = session.outputNames;
    this.inputMetadata = session.inputMetadata;
    this.outputMetadata = session.outputMetadata;
    this.#session = session;
  }

  static async create(
    model: ModelSource,
    second?: CreateOptions | number,
    third?: number | CreateOptions,
    fourth?: CreateOptions,
  ): Promise<OrtSession> {
    if (typeof second === 'number') {
      const part = new Uint8Array(model as ArrayBuffer, second, typeof third === 'number' ? third : undefined);
      return OrtSession.create(part, typeof third === 'object' ? third : fourth);
    }
    const { session } = await loadSession(model, ...(await loadArguments(second)));
    if (session.device) env.webgpu.device = session.device;
    return new OrtSession(session);
  }

  async run(feeds: object, second?: object, third?: RunOptions): Promise<Record<string, OrtTensor>> {
    const fetches = this.#fetchesIn(second);
    const options: RunOptions | undefined = fetches ? third : (second ?? third);
    if (options?.terminate) throw abortError();
    const names = fetches && (Array.isArray(fetches) ? fetches : Object.keys(fetches));
    const results = await this.#session.run(feeds as never, names, options ?? {});

    const outputs = Object.fromEntries(Object.entries(results).map(([name, output]) => [name, wrapOutput(output)]));
    for (const [name, target] of Object.entries(Array.isArray(fetches) ? {} : (fetches ?? {}))) {
      if (target) outputs[name] = await this.#fill(name, target, outputs[name]!);
    }
    return outputs;
  }

  /** An object in second place picks outputs if it names any, and is the options otherwise. */
  #fetchesIn(second: unknown): string[] | Fetches | undefined {
    if (second == null || Array.isArray(second)) return second ?? undefined;
    if (typeof second !== 'object') throw typeError('The second argument of run must be output names or options.');
    const picked = Object.entries(second).filter(
      ([name, value]) => this.outputNames.includes(name) && (value === null || value instanceof OrtTensor),
    );
    return picked.length ? Object.fromEntries(picked) : undefined;
  }

  async #fill(name: string, target: OrtTensor, output: OrtTensor): Promise<OrtTensor> {
    try {
      const [given, made] = [target, output].map(({ type, dims }) => `${type} [${dims.join(', ')}]`);
      if (given !== made) throw failure('shape-mismatch', `Output '${name}' is ${made}, but its tensor is ${given}.`);
      if (target.location === 'gpu-buffer') await this.#fillBuffer(name, target.gpuBuffer as GPUBuffer, output);
      else if (Array.isArray(target.data)) Object.assign(target.data, output.data);
      else bytesOf(target.data)!.set(bytesOf(await output.getData())!);
      return target;
    } finally {
      output.dispose();
    }
  }

  async #fillBuffer(name: string, target: GPUBuffer, output: OrtTensor): Promise<void> {
    const { device } = this.#session;
    if (!device) throw typeError(`Output '${name}' cannot go to a GPUBuffer: the session has no GPU on this thread.`);
    device.pushErrorScope('validation');
    if (output.location === 'gpu-buffer') {
      const encoder = device.createCommandEncoder();
      encoder.copyBufferToBuffer(output.gpuBuffer as GPUBuffer, 0, target, 0, output.size * WORD_BYTES);
      device.queue.submit([encoder.finish()]);
    } else {
      const bytes = bytesOf(output.data)!;
      const words = new Uint8Array(Math.ceil(bytes.length / WORD_BYTES) * WORD_BYTES);
      words.set(bytes);
      device.queue.writeBuffer(target, 0, words);
    }
    const error = await device.popErrorScope();
    if (error) throw typeError(`Output '${name}' cannot be written to its GPUBuffer: ${error.message}`);
  }

  startProfiling(): void {
    this.#session.startProfiling();
  }

  endProfiling(): ChromeTrace {
    return this.#session.endProfiling();
  }

  release(): Promise<void> {
    return this.#session.release();
  }
}
