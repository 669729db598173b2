// Follows the engines that `npm start` adds to the package while the page is open.
import type * as Package from 'demo-models';

/** `engines.json`, which site.mjs writes. Each name is one that `--engines` takes. */
interface Progress {
  ready: string[];
  building: string[];
  failed: string[];
}

const POLL_MS = 2000;
const TITLES: Record<string, string> = { cpu: 'the faster CPU builds', webgpu: 'WebGPU' };

let ready: string[] = [];

export const hasEngine = (engine: string): boolean => ready.some((name) => name.startsWith(engine));

/** The package's module lists its engines, and a browser keeps one module for each URL. */
export function currentPackage(): Promise<typeof Package> {
  const url = new URL(`pkg/index.js?engines=${ready.join()}`, import.meta.url);
  return import(url.href);
}

function describe({ building, failed }: Progress): string {
  const list = (names: string[]): string => names.map((name) => TITLES[name] ?? name).join(', ');
  if (failed.length) return `Could not be built: ${list(failed)}. The terminal says why.`;
  if (building.length) return `Still being built: ${list(building)}. There is no need to reload.`;
  return '';
}

/** Offers only the engines that are ready, and resolves once it knows which those are. */
export async function followEngines(select: HTMLSelectElement, notice: HTMLElement): Promise<void> {
  const response = await fetch('engines.json', { cache: 'no-store' });
  const progress = (await response.json()) as Progress;
  ready = progress.ready;
  for (const option of select.options) option.disabled = option.value !== 'auto' && !hasEngine(option.value);
  notice.textContent = describe(progress);
  if (!progress.building.length) return;

  const giveUp = (): string => (notice.textContent = 'The server has stopped. Start it again, and reload this page.');
  setTimeout(() => followEngines(select, notice).catch(giveUp), POLL_MS);
}
