// Between images and tensors. A model must get the numbers that it got from onnxruntime-web, so its oddities are kept.
import { failure, typeError } from '../errors.js';
import { kindOf } from '../page/tensor.js';
import type {
  ImageFormat,
  OptionsNormalizationParameters,
  TensorFromUrlOptions,
  TensorToImageDataOptions,
} from './image-options.js';

export type ImageSource = ImageData | HTMLImageElement | ImageBitmap | string;

const RGBA = 'RGBA';
const BRIGHTEST = 255;

function contextOf(width: number, height: number): CanvasRenderingContext2D {
  const canvas = globalThis.document?.createElement('canvas') ?? new OffscreenCanvas(1, 1);
  return Object.assign(canvas as HTMLCanvasElement, { width, height }).getContext('2d')!;
}

function normOf({ norm }: OptionsNormalizationParameters, channel: number): { bias: number; mean: number } {
  const ofChannel = (given?: number | number[]): number | undefined => (Array.isArray(given) ? given[channel] : given);
  return { bias: ofChannel(norm?.bias) ?? 0, mean: ofChannel(norm?.mean) ?? BRIGHTEST };
}

async function fetchImage(url: string): Promise<HTMLImageElement> {
  const image = Object.assign(new Image(), { crossOrigin: 'anonymous', src: url });
  await image.decode().catch(() => {
    throw failure('network', `${url.slice(0, 200)} did not load as an image.`);
  });
  return image;
}

async function pixelsOf(source: ImageSource, options: TensorFromUrlOptions | undefined): Promise<ImageData> {
  const kind = kindOf(source);
  if (!['ImageData', 'HTMLImageElement', 'ImageBitmap', 'String'].includes(kind))
    throw typeError(`fromImage takes an ImageData, an image element, an ImageBitmap or a URL, but was given ${kind}.`);
  if (kind === 'ImageData' && !options) return source as ImageData;

  const image = typeof source === 'string' ? await fetchImage(source) : source;
  const { resizedWidth, resizedHeight } = options ?? {};
  const isCropped = resizedWidth && resizedHeight && (kind === 'ImageData' || kind === 'HTMLImageElement');
  const context = contextOf(image.width, image.height);
  if ('data' in image) context.putImageData(image, 0, 0);
  else context.drawImage(image, 0, 0);
  return context.getImageData(0, 0, isCropped ? resizedWidth : image.width, isCropped ? resizedHeight : image.height);
}

/** Gives `[1, channels, height, width]`. */
export async function planesOf(
  source: ImageSource,
  options?: TensorFromUrlOptions,
): Promise<{ data: Float32Array; dims: number[] }> {
  if (options?.tensorLayout === 'NHWC') throw typeError('fromImage makes only NCHW tensors.');
  const { data: pixels, width, height } = await pixelsOf(source, options);
  const format = options?.tensorFormat ?? (kindOf(source) === 'HTMLImageElement' ? RGBA : 'RGB');
  const area = width * height;
  const data = new Float32Array(format.length * area);
  for (const [plane, letter] of [...format].entries()) {
    const channel = RGBA.indexOf(letter);
    const { bias, mean } = normOf(options ?? {}, channel);
    for (let at = 0; at < area; at++) data[plane * area + at] = (pixels[RGBA.length * at + channel]! + bias) / mean;
  }
  return { data, dims: [1, format.length, height, width] };
}

interface Planes {
  data: unknown;
  dims: readonly number[];
}

/** The data is read plane by plane, whatever the layout, and 'BGR' is read as 'RGB'. */
export function toImageData({ data, dims }: Planes, options: TensorToImageDataOptions = {}): ImageData {
  const format: ImageFormat = !options.format || options.format === 'BGR' ? 'RGB' : options.format;
  const [height = 0, width = 0] = dims.slice(options.tensorLayout === 'NHWC' ? 1 : 2);
  const [values, area] = [data as Float32Array, width * height];
  if (!area) throw typeError(`A tensor of shape [${dims.join(', ')}] is not an image.`);
  const image = new ImageData(width, height);
  image.data.fill(BRIGHTEST);
  for (const [plane, letter] of [...format].entries()) {
    const channel = RGBA.indexOf(letter);
    const { bias, mean } = normOf(options, channel);
    for (let at = 0; at < area; at++) image.data[RGBA.length * at + channel] = (values[plane * area + at]! - bias) * mean;
  }
  return image;
}

export function toDataURL(tensor: Planes, options?: TensorToImageDataOptions): string {
  if (!globalThis.document) throw typeError('toDataURL needs a document. In a worker, use toImageData.');
  const image = toImageData(tensor, options);
  const context = contextOf(image.width, image.height);
  context.putImageData(image, 0, 0);
  return context.canvas.toDataURL();
}
