// Moves tensors between GPU buffers and the rest of the browser.
import { typeError } from '../errors.js';
import type { DeviceTensor, DrawOptions } from '../protocol.js';
import { imageToPlanes, type Normalisation } from './image.js';

export async function readTensor(device: GPUDevice, { dims, gpuBuffer }: DeviceTensor): Promise<Float32Array> {
  const size = dims.reduce((product, dim) => product * dim, 4);
  const staging = device.createBuffer({ size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
  try {
    const encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(gpuBuffer, 0, staging, 0, size);
    device.queue.submit([encoder.finish()]);
    await staging.mapAsync(GPUMapMode.READ);
    return new Float32Array(staging.getMappedRange().slice(0));
  } finally {
    staging.destroy();
  }
}

export async function drawTensor(
  device: GPUDevice,
  tensor: DeviceTensor,
  canvas: OffscreenCanvas | HTMLCanvasElement,
  { range: [low, high] = [0, 1] }: DrawOptions,
): Promise<void> {
  const [channels = 0, height = 0, width = 0] = tensor.dims.slice(-3);
  if (![1, 3, 4].includes(channels)) throw typeError(`A tensor of shape [${tensor.dims}] is not an image.`);
  const planes = await readTensor(device, tensor);
  const image = new ImageData(width, height);
  image.data.forEach((_, i) => {
    const channel = i % 4;
    const value = channel === 3 && channels < 4 ? high : planes[(channel % channels) * width * height + (i >> 2)]!;
    image.data[i] = (255 * (value - low)) / (high - low);
  });
  (Object.assign(canvas, { width, height }).getContext('2d') as CanvasRenderingContext2D).putImageData(image, 0, 0);
}

export async function imageToTensor(device: GPUDevice, image: ImageBitmap, normalisation: Normalisation): Promise<DeviceTensor> {
  const { type, dims, data } = imageToPlanes(image, normalisation);
  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
  const gpuBuffer = device.createBuffer({ size: data.byteLength, usage });
  device.queue.writeBuffer(gpuBuffer, 0, data);
  return { type, dims, gpuBuffer };
}
