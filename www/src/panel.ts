// The engine switch, download bar and timing table that both pages have.
import type { Intent, Session, SessionOptions } from 'demo-models';
import { currentPackage, followEngines, hasEngine } from './engines.js';

const CHOICES: Record<string, [Intent, SessionOptions]> = {
  auto: ['gpu', {}],
  webgpu: ['gpu', { allowSoftwareGpu: true }],
  cpu: ['cpu', {}],
  ndarray: ['cpu', { simd: false }],
};

export const element = <E extends HTMLElement>(id: string): E => document.getElementById(id) as E;

export function show(message: string, failed = false): void {
  Object.assign(element('status'), { textContent: message, className: failed ? 'failed' : '' });
}

function describe({ engine: { backend, simd, threads, adapter } }: Session): string {
  if (backend === 'ndarray') return 'ndarray';
  if (backend === 'wgpu') return `WebGPU, ${adapter?.software ? 'software' : adapter?.vendor || 'unnamed'} adapter`;
  return `CPU, ${simd === 'relaxed' ? 'relaxed SIMD' : 'SIMD128'}, ${threads} thread${threads > 1 ? 's' : ''}`;
}

const rows = new Map<string, HTMLTableRowElement>();

/** Puts a time in the row of the session's engine. Column 1 is the load. */
export function record(session: Session, column: number, ms: number): void {
  const name = describe(session);
  const table = element<HTMLTableElement>('timings');
  if (!rows.has(name)) {
    const row = table.tBodies[0]!.insertRow();
    for (const { cellIndex } of table.rows[0]!.cells) row.insertCell().textContent = cellIndex ? '–' : name;
    rows.set(name, row);
  }
  for (const [engine, row] of rows) row.classList.toggle('current', engine === name);
  rows.get(name)!.cells[column]!.textContent = `${ms.toFixed(ms < 100 ? 1 : 0)} ms`;
}

function showReason({ reason }: { reason?: string }): void {
  if (reason) element('reason').textContent += `${reason} `;
}

async function load(model: string, choice: string, extra: SessionOptions): Promise<Session> {
  const [intent, options] = CHOICES[choice === 'auto' && !hasEngine('webgpu') ? 'cpu' : choice]!;
  const { loadSession, onBackendEvent } = await currentPackage();
  onBackendEvent(showReason);
  const bar = element<HTMLProgressElement>('progress');
  const start = performance.now();
  element('reason').textContent = '';
  const { session } = await loadSession(model, intent, {
    ...options,
    ...extra,
    cache: true,
    onProgress({ loadedBytes, totalBytes, progress }) {
      bar.value = progress ?? 0;
      show(
        `Loading the model: ${(loadedBytes / 1e6).toFixed(1)}${totalBytes ? ` of ${(totalBytes / 1e6).toFixed(1)}` : ''} MB`,
      );
    },
  });
  element('engine-in-use').textContent = describe(session);
  record(session, 1, performance.now() - start);
  return session;
}

/**
 * Loads `model` on the chosen engine and calls `work`, then again after each change of engine. Returns a function
 * that asks for `work` once more; requests that come while it is busy are merged into one.
 */
export function drive(model: string, options: SessionOptions, work: (session: Session) => Promise<string>): () => void {
  const select = element<HTMLSelectElement>('engine');
  const enginesKnown = followEngines(select, element('building'));
  let current: { choice: string; session: Session } | undefined;
  let [busy, wanted] = [false, false];

  async function step(): Promise<void> {
    await enginesKnown;
    const choice = select.value;
    if (current?.choice !== choice) {
      await current?.session.release();
      current = undefined;
      element('engine-in-use').textContent = '–';
      current = { choice, session: await load(model, choice, options) };
    }
    show('Running…');
    show(await work(current.session));
  }

  async function refresh(): Promise<void> {
    wanted = true;
    if (busy) return;
    for (document.body.ariaBusy = String((busy = true)); wanted;) {
      wanted = false;
      await step().catch((error: Error) => show(error.message, true));
    }
    document.body.ariaBusy = String((busy = false));
  }

  select.addEventListener('change', refresh);
  void refresh();
  return refresh;
}
