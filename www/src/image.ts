// Finds text in an image. On WebGPU the pixels go to the GPU and the result is drawn from there, with no readback.
import type { Session } from 'demo-models';
import { drive, element, record } from './panel.js';

const LONGEST_SIDE = 960;
/** The detector halves its input five times. */
const STRIDE = 32;
const HALF = [0.5, 0.5, 0.5] as const;

const picture = element<HTMLCanvasElement>('picture');
const picker = element<HTMLInputElement>('file');

function paintSample(): void {
  const context = Object.assign(picture, { width: 512, height: 320 }).getContext('2d')!;
  const shapes = [
    ['#f3ead8', 0, 0, 512, 320],
    ['#27496d', 0, 0, 512, 96],
    ['#d9822b', 380, 130, 100, 160],
  ] as const;
  for (const [colour, x, y, width, height] of shapes)
    Object.assign(context, { fillStyle: colour }).fillRect(x, y, width, height);
  const lines = [
    ['#fff', 40, 'Pottery market', 62],
    ['#222', 26, 'Saturday, 10 to 4', 160],
    ['#222', 20, 'Old brickworks, Hall B', 215],
    ['#8a2d12', 20, 'Free entry', 275],
  ] as const;
  for (const [colour, size, text, y] of lines) {
    Object.assign(context, { fillStyle: colour, font: `bold ${size}px sans-serif` }).fillText(text, 28, y);
  }
}

async function paintFile(file: File): Promise<void> {
  const image = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is not an image that this browser can read.`);
  });
  const scale = Math.min(1, LONGEST_SIDE / Math.max(image.width, image.height));
  const fit = (side: number): number => Math.max(1, Math.round((side * scale) / STRIDE)) * STRIDE;
  const [width, height] = [fit(image.width), fit(image.height)];
  const context = Object.assign(picture, { width, height }).getContext('2d')!;
  Object.assign(context, { fillStyle: '#fff' }).fillRect(0, 0, width, height);
  context.drawImage(image, 0, 0, width, height);
  image.close();
}

let drawnBy: Session | undefined;

async function detect(session: Session): Promise<string> {
  const file = picker.files?.[0];
  if (file) await paintFile(file);
  // A canvas belongs to the worker that first draws on it, and each engine gets a new worker.
  if (drawnBy !== session) element('map').replaceChildren(document.createElement('canvas'));
  drawnBy = session;

  const start = performance.now();
  const feeds = { [session.inputNames[0]!]: { image: await createImageBitmap(picture), mean: HALF, std: HALF } };
  const map = (await session.run(feeds, { transfer: true }))[session.outputNames[0]!]!;
  try {
    await map.draw(element('map').firstElementChild as HTMLCanvasElement);
  } finally {
    map.dispose();
  }
  record(session, 2, performance.now() - start);
  return `${picture.width} × ${picture.height} pixels, drawn from ${map.location === 'cpu' ? 'the CPU' : 'the GPU with no readback'}.`;
}

paintSample();
const refresh = drive('models/ocr-detect.onnx', { preferredOutputLocation: 'gpu-buffer' }, detect);
picker.addEventListener('change', refresh);
element('again').addEventListener('click', refresh);
