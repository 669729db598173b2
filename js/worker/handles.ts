// The numbers by which a page refers to tensors that stay on the GPU.
import { failure } from '../errors.js';
import type { DeviceTensor, TensorHandle } from '../protocol.js';
import type { Instance } from './instance.js';

export interface Held {
  tensor: DeviceTensor;
  instance: Instance;
  /** The session whose disposal also frees the tensor. */
  owner: object;
}

export function assertAlive({ instance: { death } }: Held, handle: unknown): void {
  if (death) throw failure('gpu-lost', `GPU tensor ${handle} went with its device; compute it again. ${death.message}`);
}

export class Handles {
  readonly #held = new Map<number, Held>();
  /** A tensor's handle counts as a user, and so does each run that waits to read it. */
  readonly #users = new Map<Held, number>();
  #count = 0;

  get gpuBytes(): number {
    return [...this.#users.keys()].reduce(
      (sum, held) => sum + (held.instance.death ? 0 : held.tensor.gpuBuffer.size),
      0,
    );
  }

  add(held: Held): TensorHandle {
    this.#held.set(++this.#count, held);
    this.#users.set(held, 1);
    return { type: held.tensor.type, dims: held.tensor.dims, location: 'gpu-buffer', handle: this.#count };
  }

  get(handle: unknown): Held {
    const held = this.#held.get(handle as number);
    if (!held)
      throw failure('handle-unknown', `GPU tensor ${String(handle)} does not exist: it or its session was disposed.`);
    assertAlive(held, handle);
    return held;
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
    held.tensor.gpuBuffer.destroy();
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
