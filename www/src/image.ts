// Finds text in an image. On WebGPU the pixels go to the GPU and the result is drawn from there, with no readback.
import type { Session } from 'demo-models';
import { showProgress } from './activity.js';
import { create, element } from './dom.js';
import { drive } from './panel.js';
import { decode, paintImage, paintSample } from './picture.js';
import { Timings } from './timings.js';

const HALF = [0.5, 0.5, 0.5] as const;

const picture = element<HTMLCanvasElement>('picture');
const picker = element<HTMLInputElement>('file');
const timings = new Timings(['Detect and draw']);

/** A canvas belongs to the worker that first draws on it, and another session may have another worker. */
const maps = new WeakMap<Session, HTMLCanvasElement>();

async function showPicture(signal: AbortSignal): Promise<void> {
  const file = picker.files?.[0];
  if (file) {
    const image = await decode(file);
    signal.throwIfAborted();
    paintImage(picture, image, { isDrawing: file.type === 'image/svg+xml' });
  } else {
    paintSample(picture);
  }
  element('picture-name').textContent = file?.name ?? 'A sample';
  element('figures').hidden = false;
}

async function detect(loaded: () => Promise<Session>, signal: AbortSignal): Promise<string> {
  await showPicture(signal);
  const session = await loaded();
  showProgress('Looking for text…');
  const canvas = maps.get(session) ?? create('canvas');
  maps.set(session, canvas);

  const start = performance.now();
  const feeds = { [session.inputNames[0]!]: { image: await createImageBitmap(picture), mean: HALF, std: HALF } };
  const map = (await session.run(feeds, { signal, transfer: true }))[session.outputNames[0]!]!;
  await map.draw(canvas).finally(() => map.dispose());
  signal.throwIfAborted();
  timings.record(session, 'Detect and draw', performance.now() - start);
  element('map').replaceChildren(canvas);
  const source = map.location === 'cpu' ? 'the CPU' : 'the GPU with no readback';
  return `${picture.width} × ${picture.height} pixels, drawn from ${source}.`;
}

const options = { preferredOutputLocation: 'gpu-buffer' } as const;
const refresh = drive({ model: 'models/ocr-detect.onnx', options, timings, work: detect });
picker.addEventListener('change', () => {
  element('figures').hidden = true;
  element('map').replaceChildren();
  timings.forget('Detect and draw');
  refresh();
});
element('again').addEventListener('click', refresh);
