// Makes a request's payload what it was at the call, whatever the caller does with its parts afterwards.
import { kindOf } from './tensor.js';

/** A typed array with a buffer of its own. Node's `Buffer` has another `slice`, which copies nothing. */
export function copyOfView<T extends ArrayBufferView>(view: T): T {
  const { slice } = Object.getPrototypeOf(Uint8Array.prototype) as Uint8Array;
  return 'length' in view ? (slice.call(view) as unknown as T) : view;
}

/** Copies what `postMessage` refuses or shares: proxies, as Vue makes of arrays and objects, and shared memory. */
export function plainCopy(value: unknown): unknown {
  if (Array.isArray(value)) return Array.from(value, plainCopy);
  if (ArrayBuffer.isView(value)) return kindOf(value.buffer) === 'SharedArrayBuffer' ? copyOfView(value) : value;
  if (kindOf(value) !== 'Object') return value;
  return Object.fromEntries(Object.entries(value as object).map(([key, part]) => [key, plainCopy(part)]));
}

/** What a message would do for a run's inputs, for a host on the calling thread. That secures GPU buffers itself. */
export function withClonedInputs(payload: unknown, transfer: Transferable[]): unknown {
  const { inputs } = (payload ?? {}) as { inputs?: Record<string, { gpuBuffer?: unknown } | null> };
  if (!inputs || kindOf(inputs) !== 'Object') return payload;
  const cloneable = Object.entries(inputs).filter(([, input]) => !input?.gpuBuffer);
  const clones = structuredClone(Object.fromEntries(cloneable), { transfer });
  return { ...(payload as object), inputs: { ...inputs, ...clones } };
}

export function transferables(value: unknown, found = new Set<Transferable>()): Set<Transferable> {
  if (ArrayBuffer.isView(value)) transferables(value.buffer, found);
  else if (value instanceof ArrayBuffer || (globalThis.ImageBitmap && value instanceof ImageBitmap)) found.add(value);
  else if (globalThis.OffscreenCanvas && value instanceof OffscreenCanvas) found.add(value);
  else if (typeof value === 'object' && value) for (const part of Object.values(value)) transferables(part, found);
  return found;
}
