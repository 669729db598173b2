// The numbers by which a page refers to tensors that stay on the GPU, or in the engine.
import { failure, ignore, typeError } from '../errors.js';
import type { DeviceTensor } from '../protocol.js';
import type { CacheOnGpu } from './bindings.js';
import type { Instance } from './instance.js';

export interface Held {
  instance: Instance;
  /** The session whose disposal also frees the tensor. */
  owner: object;
  /** Where the engine keeps it. */
  slot?: number;
  /** Its elements, if it is a cache on the GPU. */
  cache?: CacheOnGpu & { axis: number };
  /** A buffer of its own. A cache gets one only when it is asked for, and `written` says how that went. */
  tensor?: DeviceTensor;
  written?: Promise<void>;
  /** Whether the application has that buffer, and so may have changed it. */
  isExposed?: boolean;
}

export const isOnGpu = ({ tensor, cache }: Held): boolean => !!(tensor ?? cache);

export function assertAlive(held: Held, handle: unknown): void {
  const { death } = held.instance;
  if (death && isOnGpu(held))
    throw failure('gpu-lost', `GPU tensor ${handle} went with its device; compute it again. ${death.message}`);
  if (death) throw failure('handle-unknown', `Tensor ${handle} went with its engine; send its data. ${death.message}`);
}

export function bufferOf(held: Held): DeviceTensor {
  if (held.tensor) return held.tensor;
  if (!held.cache) throw typeError('This handle is not of a tensor on the GPU. The runs that made it gave its rows.');
  const { tensor, written } = held.instance.gpu!.inRowMajorOrder(held.instance.device!, held.cache);
  written.catch(ignore);
  held.written = written;
  return (held.tensor = tensor);
}

export class Handles {
  readonly #held = new Map<number, Held>();
  /** A tensor's handle counts as a user, and so does each run that waits to read it. */
  readonly #users = new Map<Held, number>();
  #count = 0;

  /** The engine counts what it keeps. */
  get gpuBytes(): number {
    const bytes = ({ instance, tensor }: Held): number => (instance.death ? 0 : (tensor?.gpuBuffer.size ?? 0));
    return [...this.#users.keys()].reduce((sum, held) => sum + bytes(held), 0);
  }

  add(held: Held): number {
    this.#held.set(++this.#count, held);
    this.#users.set(held, 1);
    return this.#count;
  }

  get(handle: unknown): Held {
    const held = this.#held.get(handle as number);
    if (!held) throw failure('handle-unknown', `Tensor ${String(handle)} does not exist: it or its session was disposed.`);
    assertAlive(held, handle);
    return held;
  }

  /** For the application itself, on the calling thread. */
  expose(handle: number): GPUBuffer {
    const held = this.get(handle);
    held.isExposed = true;
    return bufferOf(held).gpuBuffer;
  }

  /** Keeps a tensor until `release`, even if its handle is disposed. */
  retain(handle: unknown): Held | undefined {
    const held = this.#held.get(handle as number);
    if (held) this.#users.set(held, this.#users.get(held)! + 1);
    return held;
  }

  release(held: Held): void {
    const left = this.#users.get(held)! - 1;
    if (left > 0) return void this.#users.set(held, left);
    this.#users.delete(held);
    const { tensor, instance, slot } = held;
    tensor?.gpuBuffer.destroy();
    if (slot !== undefined) instance.free({ free: () => instance.engine!.freeSlot(slot) });
  }

  dispose(handle: unknown): boolean {
    const held = this.#held.get(handle as number);
    if (held) this.release(held);
    return this.#held.delete(handle as number);
  }

  disposeOwnedBy(owner: object): void {
    for (const [handle, held] of this.#held) if (held.owner === owner) this.dispose(handle);
  }
}
