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

export class Handles {
  readonly #held = new Map<number, Held>();
  #count = 0;

  get gpuBytes(): number {
    return [...this.#held.values()].reduce(
      (sum, held) => sum + (held.instance.death ? 0 : held.tensor.gpuBuffer.size),
      0,
    );
  }

  add(held: Held): TensorHandle {
    this.#held.set(++this.#count, held);
    return { type: held.tensor.type, dims: held.tensor.dims, location: 'gpu-buffer', handle: this.#count };
  }

  get(handle: unknown): Held {
    const held = this.#held.get(handle as number);
    if (!held)
      throw failure('handle-unknown', `GPU tensor ${String(handle)} does not exist: it or its session was disposed.`);
    const { death } = held.instance;
    if (death)
      throw failure('gpu-lost', `GPU tensor ${handle} went with its device; compute it again. ${death.message}`);
    return held;
  }

  dispose(handle: unknown): boolean {
    this.#held.get(handle as number)?.tensor.gpuBuffer.destroy();
    return this.#held.delete(handle as number);
  }

  disposeOwnedBy(owner: object): void {
    for (const [handle, held] of this.#held) if (held.owner === owner) this.dispose(handle);
  }
}
