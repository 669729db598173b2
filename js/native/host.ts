// The requests of a native host, as crates/wire/src/messages.rs defines them.
import { type CodedError, failure } from '../errors.js';
import type { TensorType } from '../protocol.js';
import { type RawTensor, viewInput } from '../raw-tensor.js';
import { Child, unavailable } from './child.js';

const VERSION = 1;

export interface HostOptions {
  hostPath: string;
  threads?: number;
}

export interface Hello {
  version: number;
  threads: number;
}

export interface HostLoad {
  key: string;
  /** What messages call the model. */
  name: string;
  device: 'cpu' | 'gpu';
  model: Uint8Array;
  externalData: readonly { path: string; data: Uint8Array }[];
  freeDimensionOverrides?: Record<string, number>;
  refuseSoftwareGpu?: boolean;
}

export interface Port {
  name: string;
  type: TensorType;
  shape: (number | string)[] | null;
}

export interface Loaded {
  rung: string;
  device: string;
  compiled: boolean;
  inputs: Port[];
  outputs: Port[];
}

interface Ran {
  outputs: { name: string; type: TensorType; dims: number[] }[];
}

/** One host process. It does not come back once it has ended. */
export class NativeHost {
  readonly #child: Child;
  readonly #hello: Promise<Hello>;

  constructor({ hostPath, threads }: HostOptions) {
    this.#child = new Child(hostPath, ['pipe', ...(threads ? ['--threads', String(threads)] : [])]);
    this.#hello = this.#child.request<Hello>({ op: 'hello' }).then(({ result }) => {
      if (result?.version === VERSION) return result;
      throw unavailable(`${hostPath} is from another version of onnx-kiln. Build the package again.`);
    });
    this.#hello.catch((error) => this.#child.end(error));
  }

  get ended(): boolean {
    return this.#child.ended;
  }

  hello(): Promise<Hello> {
    return this.#hello;
  }

  async load({ model, externalData, ...rest }: HostLoad): Promise<Loaded> {
    await this.#hello;
    const lengths = {
      model: { bytes: model.length },
      externalData: externalData.map(({ path, data }) => ({ path, source: { bytes: data.length } })),
    };
    const body = [model, ...externalData.map(({ data }) => data)];
    return (await this.#child.request<Loaded>({ op: 'load', ...rest, ...lengths }, body)).result;
  }

  /** A feed's data is a typed array or a buffer. */
  async run(key: string, feeds: object, outputs?: readonly string[], signal?: AbortSignal): Promise<Record<string, RawTensor>> {
    const views = Object.entries(feeds).map(([name, feed]) => ({ name, ...viewInput(name, feed) }));
    const inputs = views.map((view) => ({ ...view, bytes: view.bytes.length }));
    const { result, body } = await this.#child.request<Ran>(
      { op: 'run', key, inputs, outputs },
      views.map(({ bytes }) => bytes),
      signal,
    );
    return Object.fromEntries(result.outputs.map(({ name, type, dims }, i) => [name, { type, dims, data: body[i]! }]));
  }

  async release(key: string): Promise<void> {
    await this.#child.request({ op: 'release', key });
  }

  /** Fails what is under way, and resolves when the process is gone. */
  close(): Promise<void> {
    return this.#child.end(closedError());
  }
}

export const closedError = (): CodedError =>
  failure('worker-terminated', 'Native worker not available: it was closed.');
