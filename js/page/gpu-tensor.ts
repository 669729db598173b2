import { sizeOf } from '../dims.js';
import { ignore, typeError } from '../errors.js';
import type { DrawOptions, TensorHandle } from '../protocol.js';
import { attach, type Canvas } from './canvas.js';
import type { WorkerClient } from './client.js';
import type { OutputTensor } from './tensor.js';
import { Unproxied } from './unproxied.js';

/** An output that stays on the GPU. */
export class GpuTensor extends Unproxied implements OutputTensor<'float32'> {
  readonly type = 'float32';
  readonly location = 'gpu-buffer';
  readonly dims: readonly number[];
  readonly #handle: number;
  readonly #client: WorkerClient;
  #data: Float32Array | undefined;

  constructor({ dims, handle }: TensorHandle, client: WorkerClient) {
    super();
    this.dims = dims;
    this.#handle = handle;
    this.#client = client;
  }

  get size(): number {
    return sizeOf(this.dims);
  }

  get data(): Float32Array {
    if (!this.#data) throw typeError('This tensor is on the GPU. Await its getData() first.');
    return this.#data;
  }

  get gpuBuffer(): GPUBuffer | undefined {
    return this.#client.host?.handles.expose(this.#handle);
  }

  /** The form in which it feeds a run. */
  toInput(client: WorkerClient, dims: readonly number[]): TensorHandle {
    if (client !== this.#client)
      throw typeError('A tensor on the GPU can only feed sessions of the same worker. Pass its getData().');
    return { type: this.type, dims, location: this.location, handle: this.#handle };
  }

  async getData(release = false): Promise<Float32Array> {
    this.#data ??= (await this.#client.readTensor({ handle: this.#handle })).data;
    if (release) this.dispose();
    return this.#data;
  }

  async draw(canvas: Canvas, { range }: DrawOptions = {}): Promise<void> {
    await this.#client.drawTensor({ handle: this.#handle, canvasId: await attach(canvas, this.#client), range });
  }

  dispose(): void {
    this.#client.disposeTensor({ handle: this.#handle }).catch(ignore);
  }
}
