import { typeError } from '../errors.js';
import type { DrawOptions, Tensor } from '../protocol.js';
import type { WorkerClient } from './client.js';

export type Canvas = HTMLCanvasElement | OffscreenCanvas;

const attached = new WeakMap<Canvas, { client: WorkerClient; canvasId: Promise<string> }>();
let count = 0;

const TAKEN = 'This canvas was given to a worker, which cannot give it back. Draw on a new canvas.';

/** Gives a canvas to the client's worker, once, and returns its id there. */
export function attach(canvas: Canvas, client: WorkerClient): Promise<string> {
  let entry = attached.get(canvas);
  if (!entry) {
    const element = 'transferControlToOffscreen' in canvas && !client.host;
    const surface = (element ? canvas.transferControlToOffscreen() : canvas) as OffscreenCanvas;
    const canvasId = client
      .attachCanvas({ canvasId: `canvas-${++count}`, canvas: surface })
      .then((result) => result.canvasId);
    attached.set(canvas, (entry = { client, canvasId }));
  }
  if (entry.client !== client) throw typeError(TAKEN);
  return entry.canvasId;
}

/** Lets the code that draws a GPU output work unchanged after a fallback to the CPU. */
export function drawOnCpu(
  { type, dims, data }: Tensor,
  canvas: Canvas,
  { range: [low, high] = [0, 1] }: DrawOptions,
): void {
  const [channels = 0, height = 0, width = 0] = dims.slice(-3);
  const area = width * height;
  if (type !== 'float32' || ![1, 3, 4].includes(channels) || !area || data.length !== channels * area) {
    throw typeError(`Only a float32 image of 1, 3 or 4 channels can be drawn, not ${type} [${dims.join(', ')}].`);
  }
  const context = attached.has(canvas) ? null : (canvas.getContext('2d') as CanvasRenderingContext2D | null);
  if (!context) throw typeError(TAKEN);
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (let channel = 0; channel < Math.max(3, channels); channel++) {
    const plane = (data as Float32Array).subarray((channel % channels) * area);
    for (let i = 0; i < area; i++) image.data[4 * i + channel] = (255 * (plane[i]! - low)) / (high - low);
  }
  Object.assign(canvas, { width, height });
  context.putImageData(image, 0, 0);
}
