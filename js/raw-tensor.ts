// Tensors as plain bytes, the form in which they cross to another process or machine.
import { sizeOf } from './dims.js';
import { failure, typeError } from './errors.js';
import { packStrings, unpackStrings } from './packed-strings.js';
import { ARRAYS } from './page/arrays.js';
import { isStrings, kindOf, TYPES } from './page/tensor.js';
import type { Tensor, TensorType } from './protocol.js';

/**
 * Row-major and little-endian. A `bool` is one byte, a `float16` its bits, and a `string` its length in four bytes and
 * then its UTF-8.
 */
export interface RawTensor {
  type: TensorType;
  dims: readonly number[];
  data: ArrayBuffer;
}

export const isType = (type: unknown): type is TensorType => TYPES.includes(type as TensorType);

export const isDims = (dims: unknown): dims is number[] =>
  Array.isArray(dims) && Array.from(dims).every((dim) => Number.isSafeInteger(dim) && dim >= 0);

/** A view of the bytes of a buffer or a typed array, of any realm. */
export function bytesOf(data: unknown): Uint8Array | undefined {
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  return kindOf(data).endsWith('ArrayBuffer') ? new Uint8Array(data as ArrayBuffer) : undefined;
}

export function concat(parts: readonly Uint8Array[]): Uint8Array<ArrayBuffer> {
  const whole = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    whole.set(part, offset);
    offset += part.length;
  }
  return whole;
}

function checkLength(name: string, dims: readonly number[], held: number): void {
  const needed = sizeOf(dims);
  if (held !== needed)
    throw failure('input-length', `Input '${name}' holds ${held} elements, but its dims [${dims}] need ${needed}.`);
}

function stringBytes(name: string, dims: readonly number[], data: unknown): Uint8Array {
  const packed = kindOf(data) === 'ArrayBuffer' ? bytesOf(data) : undefined;
  const strings = packed ? unpackStrings(packed) : data;
  if (!isStrings(strings)) throw failure('input-type', `Input '${name}' needs an array of strings for data.`);
  checkLength(name, dims, strings.length);
  return packed ?? packStrings(strings);
}

/** Checks an input, whose data is an array or a buffer, and returns it with a view of its bytes. */
export function viewInput(name: string, input: unknown): { type: TensorType; dims: number[]; bytes: Uint8Array } {
  const { type, dims, data } = (input ?? {}) as Partial<Tensor>;
  if (typeof type !== 'string') throw typeError(`Input '${name}' must be a tensor: {type, data, dims}.`);
  if (!isType(type)) throw failure('input-type', `Input '${name}' has the type ${type}, which no model takes.`);
  if (!isDims(dims)) throw typeError(`Input '${name}' needs dims: an array of whole numbers.`);
  if (type === 'string') return { type, dims: [...dims], bytes: stringBytes(name, dims, data) };
  const [Kind, kind] = [ARRAYS[type], kindOf(data)];
  const fits = kind === Kind.name || kind === 'ArrayBuffer' || (type === 'float16' && kind === 'Float16Array');
  if (!fits) throw failure('input-type', `Input '${name}' has ${kind} for data, but ${type} takes ${Kind.name}.`);
  // A buffer that was transferred away is empty, and refuses new views.
  const bytes = (data as ArrayBufferView).byteLength ? bytesOf(data)! : new Uint8Array();
  checkLength(name, dims, bytes.length / Kind.BYTES_PER_ELEMENT);
  return { type, dims: [...dims], bytes };
}

/** Checks an input, and returns a copy that the caller's later changes do not reach. */
export function toRaw(name: string, input: unknown): RawTensor {
  const { type, dims, bytes } = viewInput(name, input);
  return { type, dims, data: bytes.slice().buffer };
}

/** Checks an output of another program, and gives it its array, in a buffer of its own. */
export function fromRaw(name: string, raw: unknown): Tensor {
  const { type, dims, data } = (raw ?? {}) as Partial<RawTensor>;
  const bytes = bytesOf(data);
  if (!isType(type) || !isDims(dims) || !bytes)
    throw failure('bad-reply', `Output '${name}' is not a tensor of a known type, with dims and bytes.`);
  if (type === 'string') {
    const strings = unpackStrings(bytes);
    if (strings?.length === sizeOf(dims)) return { type, dims: [...dims], data: strings };
    throw failure('bad-reply', `Output '${name}' does not hold the ${sizeOf(dims)} strings that [${dims}] needs.`);
  }
  const Kind = ARRAYS[type];
  const needed = sizeOf(dims) * Kind.BYTES_PER_ELEMENT;
  if (bytes.length !== needed)
    throw failure('bad-reply', `Output '${name}' has ${bytes.length} bytes, but ${type} [${dims}] needs ${needed}.`);
  return { type, dims: [...dims], data: new Kind(data instanceof ArrayBuffer ? data : bytes.slice().buffer) };
}
