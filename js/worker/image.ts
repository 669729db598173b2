import { typeError } from '../errors.js';
import type { Rgb, Tensor } from '../protocol.js';
import * as check from './validate.js';

export interface Normalisation {
  mean: Rgb;
  std: Rgb;
}

export function checkImage(input: check.Fields, name: string): Normalisation & { image: ImageBitmap } {
  const { image, mean = [0, 0, 0], std = [1, 1, 1] } = input;
  check.expect(
    !!globalThis.ImageBitmap && image instanceof ImageBitmap,
    `Input '${name}': image`,
    'an ImageBitmap',
    image,
  );
  if (!(image as ImageBitmap).width) throw typeError(`Input '${name}': the ImageBitmap is closed.`);
  const rgb = (value: unknown, field: string): Rgb =>
    check.numbers(value, `Input '${name}': ${field}`, 3) as unknown as Rgb;
  return { image: image as ImageBitmap, mean: rgb(mean, 'mean'), std: rgb(std, 'std') };
}

/** The CPU engines' form of an image input. */
export function imageToPlanes(image: ImageBitmap, { mean, std }: Normalisation): Tensor<'float32'> {
  const { width, height } = image;
  const context = new OffscreenCanvas(width, height).getContext('2d', { willReadFrequently: true })!;
  context.drawImage(image, 0, 0);
  const pixels = context.getImageData(0, 0, width, height).data;
  const area = width * height;
  const data = new Float32Array(3 * area);
  for (let channel = 0; channel < 3; channel++) {
    const [offset, spread] = [mean[channel]!, std[channel]!];
    for (let i = 0; i < area; i++) data[channel * area + i] = (pixels[4 * i + channel]! / 255 - offset) / spread;
  }
  return { type: 'float32', data, dims: [1, 3, height, width] };
}
