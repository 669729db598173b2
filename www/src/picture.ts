// Paints what the detector will look at.
import { Complaint } from './messages.js';

const LONGEST_SIDE = 960;
/** The detector halves its input five times. */
const STRIDE = 32;

function contextOf(canvas: HTMLCanvasElement, width: number, height: number): CanvasRenderingContext2D {
  return Object.assign(canvas, { width, height }).getContext('2d', { willReadFrequently: true })!;
}

export function paintSample(canvas: HTMLCanvasElement): void {
  const context = contextOf(canvas, 512, 320);
  const shapes = [
    ['#f3ead8', 0, 0, 512, 320],
    ['#27496d', 0, 0, 512, 96],
    ['#d9822b', 380, 130, 100, 160],
  ] as const;
  for (const [colour, x, y, width, height] of shapes) {
    context.fillStyle = colour;
    context.fillRect(x, y, width, height);
  }
  const lines = [
    ['#fff', 40, 'Pottery market', 62],
    ['#222', 26, 'Saturday, 10 to 4', 160],
    ['#222', 20, 'Old brickworks, Hall B', 215],
    ['#8a2d12', 20, 'Free entry', 275],
  ] as const;
  for (const [colour, size, text, y] of lines) {
    context.fillStyle = colour;
    context.font = `bold ${size}px sans-serif`;
    context.fillText(text, 28, y);
  }
}

/** Through an element, since `createImageBitmap` does not read SVG. */
export async function decode(file: File): Promise<HTMLImageElement> {
  const image = new Image();
  image.src = URL.createObjectURL(file);
  try {
    await image.decode();
    return image;
  } catch {
    throw new Complaint(`${file.name} is not an image that this browser can read.`);
  } finally {
    URL.revokeObjectURL(image.src);
  }
}

/** The grey that is furthest from most of what is drawn, so that text of any colour stands out where nothing is. */
function backdropFor({ data }: ImageData): string {
  let lightOverDark = 0;
  for (let at = 0; at < data.length; at += 4) {
    const lightness = (data[at]! + data[at + 1]! + data[at + 2]!) / 3;
    const opacity = data[at + 3]!;
    lightOverDark += opacity * (lightness - 128);
  }
  return lightOverDark > 0 ? '#000' : '#fff';
}

/** A drawing is scaled up as well as down, since its stated size says nothing of its detail. */
export function paintImage(canvas: HTMLCanvasElement, image: HTMLImageElement, { isDrawing = false }): void {
  const natural = [image.naturalWidth || LONGEST_SIDE, image.naturalHeight || LONGEST_SIDE];
  const scale = Math.min(isDrawing ? Infinity : 1, LONGEST_SIDE / Math.max(...natural));
  const [width, height] = natural.map((side) => Math.max(1, Math.round((side * scale) / STRIDE)) * STRIDE);
  const context = contextOf(canvas, width!, height!);
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  context.fillStyle = backdropFor(context.getImageData(0, 0, canvas.width, canvas.height));
  context.globalCompositeOperation = 'destination-over';
  context.fillRect(0, 0, canvas.width, canvas.height);
}
