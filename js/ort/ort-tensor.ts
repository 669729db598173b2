// What onnxruntime-web's `Tensor` does. On the CPU, and for any output, it wraps a tensor of `loadSession`.
import { sizeOf } from '../dims.js';
import { rangeError, typeError } from '../errors.js';
import { type Canvas, type OutputTensor, Tensor as PlainTensor } from '../index.js';
import { checkDims, kindOf, WRAPPED } from '../page/tensor.js';
import { Unproxied } from '../page/unproxied.js';
import type { DrawOptions } from '../protocol.js';
import type { TensorFromUrlOptions, TensorToImageDataOptions } from './image-options.js';
import { type ImageSource, planesOf, toDataURL, toImageData } from './images.js';
import type { Tensor } from './tensor.js';

type Dims = readonly number[];

/** A tensor by its location, which is one of the constructor's forms. */
interface Parts {
  location: Tensor.DataLocation;
  type: Tensor.Type;
  dims: Dims;
  data?: Tensor.DataType;
  output?: OutputTensor;
  gpuBuffer?: unknown;
  texture?: unknown;
  mlTensor?: unknown;
  download?(): Promise<Tensor.DataType>;
  dispose?(): void;
}

type ResourceOptions = Pick<Parts, 'dims' | 'download' | 'dispose'> & { dataType?: Tensor.Type };

/** onnxruntime-web gives values rather than bits wherever the platform can hold them. */
function asValues(type: unknown, data: unknown): unknown {
  if (type !== 'float16' || !globalThis.Float16Array) return data;
  if (Array.isArray(data)) return Float16Array.from(data);
  if (kindOf(data) !== 'Uint16Array') return data;
  const { buffer, byteOffset, length } = data as Uint16Array;
  return new Float16Array(buffer, byteOffset, length);
}

/** Two elements share a byte. */
function nibbles(type: 'int4' | 'uint4', given: unknown, givenDims?: Dims): Parts {
  if (Array.isArray(given)) throw typeError(`The data of a ${type} tensor must be packed in a typed array.`);
  // onnxruntime-web's types have an Int8Array for int4, and its code a Uint8Array.
  const isSigned = type === 'int4' && kindOf(given) === 'Int8Array';
  const { data } = new PlainTensor(isSigned ? 'int8' : 'uint8', given as Uint8Array);
  const dims = checkDims(givenDims ?? [data.length]);
  if (![sizeOf(dims), Math.ceil(sizeOf(dims) / 2)].includes(data.length))
    throw rangeError(`A ${type} tensor of ${data.length} bytes cannot have dims [${dims.join(', ')}].`);
  return { location: 'cpu', type, dims, data };
}

function fromData(...[first, second, third]: unknown[]): Parts {
  if (first === 'int4' || first === 'uint4') return nibbles(first, second, third as Dims | undefined);
  const { type, dims, data } = new PlainTensor(first as never, asValues(first, second) as never, third as never);
  return { location: 'cpu', type, dims, data };
}

function partsOf(given: unknown[]): Parts {
  const [first] = given;
  if (typeof first !== 'object' || !first || !('location' in first)) return fromData(...given);
  const parts = first as Parts;
  if (parts.location === 'cpu-pinned') return { ...fromData(parts.type, parts.data, parts.dims), location: 'cpu-pinned' };
  return { ...parts, dims: checkDims(parts.dims) };
}

const isOnCpu = (location: Tensor.DataLocation): boolean => location === 'cpu' || location === 'cpu-pinned';

export class OrtTensor extends Unproxied {
  readonly type: Tensor.Type;
  /** Libraries reshape by setting it. */
  dims: Dims;
  readonly size: number;
  #parts!: Parts;
  #isDownloading = false;

  constructor(...given: unknown[]) {
    super();
    const parts = partsOf(given);
    this.type = parts.type;
    this.dims = parts.dims;
    this.size = sizeOf(parts.dims);
    this.#become(parts);
  }

  /** Libraries test with `instanceof` for tensors that onnxruntime-common has made too. */
  static [Symbol.hasInstance](value: unknown): boolean {
    return value instanceof PlainTensor;
  }

  static async fromImage(image: ImageSource, options?: TensorFromUrlOptions): Promise<OrtTensor> {
    const { data, dims } = await planesOf(image, options);
    return new OrtTensor(data, dims);
  }

  static fromGpuBuffer(gpuBuffer: unknown, { dataType = 'float32', ...options }: ResourceOptions): OrtTensor {
    return new OrtTensor({ ...options, location: 'gpu-buffer', type: dataType, gpuBuffer });
  }

  static fromMLTensor(mlTensor: unknown, { dataType = 'float32', ...options }: ResourceOptions): OrtTensor {
    return new OrtTensor({ ...options, location: 'ml-tensor', type: dataType, mlTensor });
  }

  static fromTexture(texture: unknown, { width, height, ...options }: Record<'width' | 'height', number>): OrtTensor {
    return new OrtTensor({ ...options, location: 'texture', type: 'float32', dims: [1, height, width, 4], texture });
  }

  static fromPinnedBuffer(type: Tensor.Type, data: Tensor.DataType, dims: Dims = [data.length]): OrtTensor {
    return new OrtTensor({ location: 'cpu-pinned', type, data, dims });
  }

  /** A copy, such as `postMessage` makes, takes the data along if the CPU has it. */
  #become(parts: Parts): void {
    this.#parts = parts;
    Object.defineProperty(this, 'data', { ...DATA, enumerable: isOnCpu(parts.location) });
  }

  get #live(): Parts {
    if (this.location === 'none') throw typeError('The tensor is disposed.');
    return this.#parts;
  }

  #resource(name: string, resource: unknown): unknown {
    if (!resource) throw typeError(`This tensor has no ${name} on this thread. Its location is '${this.location}'.`);
    return resource;
  }

  #refuseWhileDownloading(): void {
    if (this.#isDownloading) throw typeError('The tensor is being downloaded. Await its getData() first.');
  }

  get location(): Tensor.DataLocation {
    return this.#parts.location;
  }

  get data(): Tensor.DataType {
    const parts = this.#live;
    if (!isOnCpu(parts.location)) throw typeError('This tensor is not on the CPU. Await its getData() first.');
    return (parts.data ??= asValues(this.type, parts.output!.data) as Tensor.DataType);
  }

  /** Private in onnxruntime-web, but widely read. transformers.js looks at each feed's, which must not join a cache. */
  get cpuData(): Tensor.DataType | undefined {
    const { location, data, output } = this.#parts;
    return isOnCpu(location) && !output?.isCache ? this.data : data;
  }

  set cpuData(data: Tensor.DataType) {
    this.#become({ location: 'cpu', type: this.type, dims: this.dims, data });
  }

  get gpuBuffer(): unknown {
    const { gpuBuffer, output } = this.#live;
    return this.#resource('gpuBuffer', gpuBuffer ?? output?.gpuBuffer);
  }

  get texture(): unknown {
    return this.#resource('texture', this.#live.texture);
  }

  get mlTensor(): unknown {
    return this.#resource('mlTensor', this.#live.mlTensor);
  }

  get [WRAPPED](): OutputTensor | undefined {
    const { data, output } = this.#live;
    return data ? undefined : output;
  }

  async getData(releaseData = false): Promise<Tensor.DataType> {
    const parts = this.#live;
    if (isOnCpu(parts.location)) return this.data;
    if (!parts.download) throw typeError('This tensor was made without a `download` function.');
    this.#refuseWhileDownloading();
    this.#isDownloading = true;
    try {
      const data = await parts.download();
      if (releaseData) parts.dispose?.();
      this.#become({ ...parts, location: 'cpu', data, download: undefined, ...(releaseData && { dispose: undefined }) });
      return data;
    } finally {
      this.#isDownloading = false;
    }
  }

  dispose(): void {
    this.#refuseWhileDownloading();
    this.#parts.dispose?.();
    this.#become({ location: 'none', type: this.type, dims: this.dims });
  }

  reshape(dims: Dims): OrtTensor {
    const parts = this.#live;
    if (parts.download || parts.dispose) throw typeError('A tensor that owns memory on the GPU cannot be reshaped.');
    return parts.location === 'cpu' ? new OrtTensor(this.type, this.data, dims) : new OrtTensor({ ...parts, dims });
  }

  toImageData(options?: TensorToImageDataOptions): ImageData {
    return toImageData(this, options);
  }

  toDataURL(options?: TensorToImageDataOptions): string {
    return toDataURL(this, options);
  }

  async draw(canvas: Canvas, options?: DrawOptions): Promise<void> {
    const drawn = this[WRAPPED] ?? new PlainTensor(this.type as 'float32', this.data as Float32Array, this.dims);
    await drawn.draw(canvas, options);
  }
}

const DATA = Object.getOwnPropertyDescriptor(OrtTensor.prototype, 'data');

export function wrapOutput(output: OutputTensor): OrtTensor {
  const { location, type, dims } = output;
  const ownership = location === 'gpu-buffer' && { download: () => output.getData(), dispose: () => output.dispose() };
  return new OrtTensor({ location, type, dims, output, ...ownership });
}
