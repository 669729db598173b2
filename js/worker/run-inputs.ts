// The inputs of one run, from its request to its end. A message carries a copy of all but what is on the GPU, so that
// is secured here, before the caller can change or dispose of it.
import { codeOf, typeError } from '../errors.js';
import type { DeviceTensor } from '../protocol.js';
import { assertAlive, bufferOf, type Handles, isOnGpu } from './handles.js';
import { checkImage, imageToPlanes } from './image.js';
import type { Instance } from './instance.js';
import type { Fields } from './validate.js';

/** Gives an input as the engine takes it. */
type Resolve = (instance: Instance) => unknown;

export class RunInputs {
  readonly #inputs: [string, Resolve][];
  readonly #cleanUps: (() => void)[] = [];

  constructor(
    inputs: object,
    private readonly handles: Handles,
    device: GPUDevice | undefined,
  ) {
    const secure = (name: string, input: Fields | null): Resolve => {
      if (input?.handle !== undefined) return this.#retained(name, input);
      if (input?.image !== undefined) return (instance) => this.#fromImage(name, input, instance);
      if (device && input?.gpuBuffer instanceof GPUBuffer) return this.#copied(input, input.gpuBuffer, device);
      return () => input;
    };
    this.#inputs = Object.entries(inputs).map(([name, input]) => [name, secure(name, input)]);
  }

  async resolve(instance: Instance): Promise<Record<string, unknown>> {
    const resolved: [string, unknown][] = [];
    for (const [name, resolve] of this.#inputs) {
      const input = resolve(instance);
      resolved.push([name, input instanceof Promise ? await input : input]);
    }
    return Object.fromEntries(resolved);
  }

  release(): void {
    for (const cleanUp of this.#cleanUps.splice(0)) cleanUp();
  }

  #retained(name: string, { handle, dims }: Fields): Resolve {
    const retained = this.handles.retain(handle);
    if (retained) this.#cleanUps.push(() => this.handles.release(retained));
    return (instance) => {
      const held = retained ?? this.handles.get(handle);
      assertAlive(held, handle);
      if (held.instance !== instance) {
        const place = isOnGpu(held) ? 'on the GPU' : 'in an engine';
        throw typeError(`Input '${name}' is ${place}, but this session runs elsewhere.`);
      }
      const own = (held.cache ?? held.tensor)?.dims;
      const isReshaped = own && Array.isArray(dims) && String(dims) !== String(own);
      if (held.slot !== undefined && !held.isExposed && !isReshaped) return { slot: held.slot };
      return isReshaped ? { ...bufferOf(held), dims } : bufferOf(held);
    };
  }

  #copied(input: Fields, source: GPUBuffer, device: GPUDevice): Resolve {
    const size = source.size - (source.size % Float32Array.BYTES_PER_ELEMENT);
    device.pushErrorScope('validation');
    const copy = device.createBuffer({ size, usage: GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST });
    const encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(source, 0, copy, 0, size);
    device.queue.submit([encoder.finish()]);
    const failed = device.popErrorScope().then(Boolean, () => true);
    this.#cleanUps.push(() => copy.destroy());
    // The engine names what is wrong with a buffer that cannot be copied.
    return async () => ((await failed) ? input : { ...input, gpuBuffer: copy });
  }

  async #fromImage(name: string, input: Fields, { device, gpu }: Instance): Promise<unknown> {
    const { image, ...normalisation } = checkImage(input, name);
    try {
      if (!device) return imageToPlanes(image, normalisation);
      const tensor: DeviceTensor = await gpu!.imageToTensor(device, image, normalisation);
      this.#cleanUps.push(() => tensor.gpuBuffer.destroy());
      return tensor;
    } catch (error) {
      throw codeOf(error) === 'internal'
        ? typeError(`Input '${name}': the image cannot be read (${String(error)}).`)
        : error;
    }
  }
}
