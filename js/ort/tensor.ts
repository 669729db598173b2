// onnxruntime-web's `Tensor`, as its types have it.
import type { Canvas } from '../page/canvas.js';
import type { DrawOptions, TensorArrays } from '../protocol.js';
import type { ConversionUtils, OptionsDimensions, OptionsFormat, TensorFromUrlOptions } from './image-options.js';
import { OrtTensor } from './ort-tensor.js';
import type { PlatformType } from './platform-type.js';

// eslint-disable-next-line @typescript-eslint/no-namespace -- applications name these as `Tensor.Type` and so on
export declare namespace Tensor {
  /** At run time, `float16` is a Float16Array wherever the platform has one. */
  interface DataTypeMap extends TensorArrays {
    uint4: Uint8Array;
    int4: Int8Array;
  }
  type Type = keyof DataTypeMap;
  type DataType = DataTypeMap[Type];
  type ElementTypeMap = { [T in Type]: T extends 'bool' ? boolean : DataTypeMap[T][number] };
  type ElementType = ElementTypeMap[Type];
  type DataLocation = 'none' | 'cpu' | 'cpu-pinned' | 'texture' | 'gpu-buffer' | 'ml-tensor';

  type TextureType = WebGLTexture;
  type GpuBufferTypeFallback = { size: number; mapState: 'unmapped' | 'pending' | 'mapped' };
  type GpuBufferType = PlatformType<'GPUBuffer', GpuBufferTypeFallback>;
  type MLTensorTypeFallback = { destroy(): void };
  type MLTensorType = PlatformType<'MLTensor', MLTensorTypeFallback>;
  type CpuPinnedDataTypes = Exclude<Type, 'string'>;
  type TextureDataTypes = 'float32';
  type GpuBufferDataTypes = 'float32' | 'float16' | 'int32' | 'int64' | 'uint32' | 'uint8' | 'bool';
  type MLTensorDataTypes = GpuBufferDataTypes | 'int8' | 'uint64' | 'uint4' | 'int4';
}

type Dims = readonly number[];

export interface TypedTensor<T extends Tensor.Type> extends ConversionUtils {
  readonly type: T;
  readonly dims: Dims;
  readonly size: number;
  readonly location: Tensor.DataLocation;
  /** Each of these four throws unless the tensor lies there. */
  readonly data: Tensor.DataTypeMap[T];
  readonly gpuBuffer: Tensor.GpuBufferType;
  readonly texture: Tensor.TextureType;
  readonly mlTensor: Tensor.MLTensorType;
  /** Brings the tensor to the CPU. With `releaseData`, what it had on the GPU is then freed. */
  getData(releaseData?: boolean): Promise<Tensor.DataTypeMap[T]>;
  /** Shares the data. */
  reshape(dims: Dims): TypedTensor<T>;
  dispose(): void;
  /** As in `loadSession`'s results. It is optional here so that onnxruntime-common's tensors have this type too. */
  draw?(canvas: Canvas, options?: DrawOptions): Promise<void>;
}

// eslint-disable-next-line @typescript-eslint/no-empty-object-type -- an alias would not merge with the namespace
export interface Tensor extends TypedTensor<Tensor.Type> {}

export type NonTensorType = never;
export type OnnxValue = Tensor;
export type OnnxValueDataLocation = Tensor.DataLocation;

/** How a tensor outside the CPU's memory is read, and how it is freed. */
interface Ownership<T extends Tensor.Type> {
  download?(): Promise<Tensor.DataTypeMap[T]>;
  dispose?(): void;
}

interface Placed<T extends Tensor.Type, Location extends Tensor.DataLocation> {
  readonly type: T;
  readonly dims: Dims;
  readonly location: Location;
}

export interface CpuPinnedConstructorParameters<T extends Tensor.CpuPinnedDataTypes = Tensor.CpuPinnedDataTypes>
  extends Placed<T, 'cpu-pinned'> {
  readonly data: Tensor.DataTypeMap[T];
}
export interface TextureConstructorParameters<T extends Tensor.TextureDataTypes = Tensor.TextureDataTypes>
  extends Placed<T, 'texture'>, Ownership<T> {
  readonly texture: Tensor.TextureType;
}
export interface GpuBufferConstructorParameters<T extends Tensor.GpuBufferDataTypes = Tensor.GpuBufferDataTypes>
  extends Placed<T, 'gpu-buffer'>, Ownership<T> {
  readonly gpuBuffer: Tensor.GpuBufferType;
}
export interface MLTensorConstructorParameters<T extends Tensor.MLTensorDataTypes = Tensor.MLTensorDataTypes>
  extends Placed<T, 'ml-tensor'>, Ownership<T> {
  readonly mlTensor: Tensor.MLTensorType;
}

interface ResourceOptions<T extends Tensor.Type> extends Ownership<T> {
  readonly dims: Dims;
  /** float32 by default. */
  dataType?: T;
}
export type TensorFromGpuBufferOptions<T extends Tensor.GpuBufferDataTypes> = ResourceOptions<T>;
export type TensorFromMLTensorOptions<T extends Tensor.MLTensorDataTypes> = ResourceOptions<T>;
export interface TensorFromTextureOptions<T extends Tensor.TextureDataTypes>
  extends Required<OptionsDimensions>, OptionsFormat, Ownership<T> {}

export interface TensorFactory {
  fromImage(
    image: ImageData | HTMLImageElement | ImageBitmap | string,
    options?: TensorFromUrlOptions,
  ): Promise<TypedTensor<'float32'> | TypedTensor<'uint8'>>;
  /** The buffer must belong to `env.webgpu.device`, and its usage must include COPY_SRC. */
  fromGpuBuffer<T extends Tensor.GpuBufferDataTypes>(
    buffer: Tensor.GpuBufferType,
    options: TensorFromGpuBufferOptions<T>,
  ): TypedTensor<T>;
  fromPinnedBuffer<T extends Tensor.CpuPinnedDataTypes>(type: T, buffer: Tensor.DataTypeMap[T], dims?: Dims): TypedTensor<T>;
  /** This and the next feed a run only after `getData()`. */
  fromTexture<T extends Tensor.TextureDataTypes = 'float32'>(
    texture: Tensor.TextureType,
    options: TensorFromTextureOptions<T>,
  ): TypedTensor<'float32'>;
  fromMLTensor<T extends Tensor.MLTensorDataTypes>(
    tensor: Tensor.MLTensorType,
    options: TensorFromMLTensorOptions<T>,
  ): TypedTensor<T>;
}

type Wide = 'int64' | 'uint64';

export interface TensorConstructor extends TensorFactory {
  new (type: 'string', data: readonly string[], dims?: Dims): TypedTensor<'string'>;
  new (type: 'bool', data: Uint8Array | readonly boolean[], dims?: Dims): TypedTensor<'bool'>;
  new (type: 'uint8', data: Uint8ClampedArray, dims?: Dims): TypedTensor<'uint8'>;
  new <T extends Wide>(
    type: T,
    data: Tensor.DataTypeMap[T] | readonly bigint[] | readonly number[],
    dims?: Dims,
  ): TypedTensor<T>;
  new <T extends Exclude<Tensor.Type, 'string' | 'bool' | Wide>>(
    type: T,
    data: Tensor.DataTypeMap[T] | readonly number[],
    dims?: Dims,
  ): TypedTensor<T>;
  new (data: Float32Array, dims?: Dims): TypedTensor<'float32'>;
  new (data: Float64Array, dims?: Dims): TypedTensor<'float64'>;
  new (data: Int8Array, dims?: Dims): TypedTensor<'int8'>;
  new (data: Int16Array, dims?: Dims): TypedTensor<'int16'>;
  new (data: Int32Array, dims?: Dims): TypedTensor<'int32'>;
  new (data: BigInt64Array, dims?: Dims): TypedTensor<'int64'>;
  new (data: Uint8Array | Uint8ClampedArray, dims?: Dims): TypedTensor<'uint8'>;
  new (data: Uint16Array, dims?: Dims): TypedTensor<'uint16'>;
  new (data: Uint32Array, dims?: Dims): TypedTensor<'uint32'>;
  new (data: BigUint64Array, dims?: Dims): TypedTensor<'uint64'>;
  new (data: readonly string[], dims?: Dims): TypedTensor<'string'>;
  new (data: readonly boolean[], dims?: Dims): TypedTensor<'bool'>;
  new (
    type: Tensor.Type,
    data: Tensor.DataType | readonly number[] | readonly string[] | readonly bigint[] | readonly boolean[],
    dims?: Dims,
  ): Tensor;
  new (data: Tensor.DataType, dims?: Dims): Tensor;
}

export const Tensor = OrtTensor as unknown as TensorConstructor;
