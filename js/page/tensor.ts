import { sizeOf } from '../dims.js';
import { rangeError, typeError } from '../errors.js';
import type { DrawOptions, TensorArrays, TensorType } from '../protocol.js';
import { ARRAYS } from './arrays.js';
import { type Canvas, drawOnCpu } from './canvas.js';

export const TYPES = [...Object.keys(ARRAYS), 'string'] as TensorType[];

type Values = ArrayLike<number> | ArrayLike<bigint> | readonly boolean[] | readonly string[];

export const kindOf = (data: unknown): string =>
  Object.prototype.toString.call(data).slice(8, -1).replace('Clamped', '');

export const isStrings = (data: unknown): data is string[] =>
  Array.isArray(data) && Array.from(data).every((element) => typeof element === 'string');

function toArray(type: TensorType, values: Values): ArrayBufferView | string[] {
  if (!TYPES.includes(type)) throw typeError(`'${type}' is not a tensor type. These are: ${TYPES.join(', ')}.`);
  if (type === 'string') {
    if (isStrings(values)) return values;
    throw typeError('The data of a string tensor must be an array of strings.');
  }
  const Kind = ARRAYS[type];
  if (ArrayBuffer.isView(values)) {
    if (values instanceof Uint8ClampedArray && Kind === Uint8Array) return Uint8Array.from(values);
    if (kindOf(values) === Kind.name || (type === 'float16' && kindOf(values) === 'Float16Array')) return values;
  } else if (Array.isArray(values) && type !== 'float16') {
    return type.endsWith('int64')
      ? (Kind as BigInt64ArrayConstructor).from(values, BigInt)
      : (Kind as Int8ArrayConstructor).from(values, Number);
  }
  throw typeError(`The data of a ${type} tensor must be a ${Kind.name}, but is ${kindOf(values)}.`);
}

function typeOf(values: Values): TensorType {
  if (Array.isArray(values) && typeof values[0] === 'boolean') return 'bool';
  if (Array.isArray(values) && typeof values[0] === 'string') return 'string';
  const kind = kindOf(values);
  const type = kind === 'Float16Array' ? 'float16' : Object.entries(ARRAYS).find(([, { name }]) => name === kind)?.[0];
  if (!type) throw typeError(`A tensor's type cannot be told from ${kind}. Give it as the first argument.`);
  return type as TensorType;
}

/** What a run returns. */
export interface OutputTensor<T extends TensorType = TensorType> {
  readonly type: T;
  /** Throws while the tensor is on the GPU: await `getData()` first. */
  readonly data: TensorArrays[T];
  readonly dims: readonly number[];
  readonly size: number;
  readonly location: 'cpu' | 'gpu-buffer';
  /** Only for a tensor on the GPU, in a session with `worker: false`. */
  readonly gpuBuffer?: GPUBuffer;
  /** @internal Whether reading `data` costs a copy, now and in the next run. */
  readonly isCache?: boolean;
  /** With `release`, a tensor on the GPU is disposed once it has been read. */
  getData(release?: boolean): Promise<TensorArrays[T]>;
  /** Draws a float32 `[1, C, H, W]` or `[C, H, W]` image of 1, 3 or 4 channels, and gives the canvas its size. */
  draw(canvas: Canvas, options?: DrawOptions): Promise<void>;
  /** Frees GPU memory. A tensor on the CPU is left to the garbage collector. */
  dispose(): void;
}

export function checkDims(dims: readonly number[]): readonly number[] {
  if (!Array.isArray(dims) || !dims.every(Number.isSafeInteger))
    throw typeError("A tensor's dims must be an array of whole numbers.");
  if (dims.some((dim) => dim < 0)) throw rangeError(`A tensor cannot have dims [${dims.join(', ')}].`);
  return dims;
}

/** The key under which a tensor of `./ort` gives the output that it wraps, for as long as that can feed a run. */
export const WRAPPED: unique symbol = Symbol.for('onnx-kiln.wrapped');

/** A tensor on the CPU. Feeds may also be plain `{type, data, dims}` objects. */
export class Tensor<T extends TensorType = TensorType> implements OutputTensor<T> {
  type: T;
  data: TensorArrays[T];
  dims: readonly number[];

  constructor(type: T, data: Values, dims?: readonly number[]);
  constructor(data: Values, dims?: readonly number[]);
  constructor(first: T | Values, second?: Values, third?: readonly number[]) {
    const typed = typeof first === 'string';
    const values = (typed ? second : first) as Values;
    this.type = typed ? first : (typeOf(values) as T);
    this.data = toArray(this.type, values) as TensorArrays[T];
    this.dims = checkDims((typed ? third : (second as number[] | undefined)) ?? [this.data.length]);
    if (this.size !== this.data.length) {
      throw rangeError(`A tensor of ${this.data.length} values cannot have dims [${this.dims.join(', ')}].`);
    }
  }

  /** Libraries built on onnxruntime-web test with `instanceof` for tensors that onnxruntime-common has made. */
  static [Symbol.hasInstance](value: unknown): boolean {
    const { type, dims, location, getData } = (value ?? {}) as Partial<OutputTensor>;
    return (
      typeof type === 'string' && Array.isArray(dims) && typeof location === 'string' && typeof getData === 'function'
    );
  }

  get size(): number {
    return sizeOf(this.dims);
  }

  get location(): 'cpu' {
    return 'cpu';
  }

  async getData(): Promise<TensorArrays[T]> {
    return this.data;
  }

  reshape(dims: readonly number[]): Tensor<T> {
    return new Tensor(this.type, this.data, dims);
  }

  async draw(canvas: Canvas, options: DrawOptions = {}): Promise<void> {
    drawOnCpu(this, canvas, options);
  }

  dispose(): void {}
}
