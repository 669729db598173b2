// The engines that the site's package has. `npm start` adds some while the page is open.
import type * as Package from 'demo-models';
import { element } from './dom.js';
import { fetchJson, untilItWorks } from './downloads.js';
import { notDownloaded } from './messages.js';

/** `engines.json`, which engines.mjs writes. Each name is one that `--engines` takes. */
interface Progress {
  ready: string[];
  building: string[];
  failed: string[];
}

export type EngineName = 'webgpu' | 'cpu' | 'ndarray';

const POLL_MS = 2000;
const TITLES: Record<string, string> = { cpu: 'the faster CPU builds', webgpu: 'WebGPU' };

let ready: string[] = [];
let failedImports = 0;

export const hasEngine = (engine: string): boolean => ready.some((name) => name.startsWith(engine));

/** Has a `change` event whenever `hasEngine` may have a new answer. */
export const engineList = new EventTarget();

function describeProgress({ building, failed }: Progress): string {
  const list = (names: string[]): string => names.map((name) => TITLES[name] ?? name).join(', ');
  if (failed.length) return `Could not be built: ${list(failed)}. The terminal says why.`;
  if (building.length) return `Still being built: ${list(building)}. There is no need to reload.`;
  return '';
}

async function follow(): Promise<void> {
  const notice = element('building');
  const progress = await fetchJson<Progress>('engines.json', 'The list of engines', { cache: 'no-store' });
  ready = progress.ready;
  engineList.dispatchEvent(new Event('change'));
  notice.textContent = describeProgress(progress);
  if (!progress.building.length) return;

  const giveUp = (): string => (notice.textContent = 'The server has stopped. Start it again, and reload this page.');
  setTimeout(() => follow().catch(giveUp), POLL_MS);
}

const enginesKnown = untilItWorks(follow);

/** The package's module lists its engines, and a browser keeps one module, or one failure, for each URL. */
export async function currentPackage(): Promise<typeof Package> {
  await enginesKnown();
  const url = new URL(`pkg/index.js?engines=${ready.join()}&attempt=${failedImports}`, document.baseURI);
  return import(url.href).catch(() => {
    failedImports += 1;
    throw notDownloaded('The engine');
  });
}

export async function findGpu(): Promise<'none' | 'software' | 'hardware'> {
  const adapter = await navigator.gpu?.requestAdapter();
  if (!adapter) return 'none';
  return adapter.info.isFallbackAdapter ? 'software' : 'hardware';
}

export function describeEngine({ backend, simd, threads, adapter }: Package.EngineInfo): string {
  if (backend === 'ndarray') return 'ndarray';
  if (backend === 'wgpu') return `WebGPU, ${adapter?.software ? 'software' : adapter?.vendor || 'unnamed'} adapter`;
  return `CPU, ${simd === 'relaxed' ? 'relaxed SIMD' : 'SIMD128'}, ${threads} thread${threads > 1 ? 's' : ''}`;
}
