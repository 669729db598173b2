// The line that stays in view and says what the page is doing, and the one task that it belongs to.
import { element, megabytes } from './dom.js';
import { complaintAbout } from './messages.js';

/** Resolves with what to say at its end. */
export type Task = (signal: AbortSignal) => Promise<string>;

const status = element('status');
const bar = element<HTMLProgressElement>('progress');
const retryButton = element<HTMLButtonElement>('retry');
const stopButton = element<HTMLButtonElement>('stop');

let current = new AbortController();

/** Without a `share`, the bar shows that something is under way, but not how far it is. */
export function showProgress(message: string, share?: number): void {
  status.textContent = message;
  if (share === undefined) bar.removeAttribute('value');
  else bar.value = share;
}

export function showDownload(what: string, loadedBytes: number, totalBytes?: number): void {
  const total = totalBytes ? ` of ${megabytes(totalBytes)}` : '';
  showProgress(`Loading ${what}: ${megabytes(loadedBytes)}${total}`, totalBytes ? loadedBytes / totalBytes : undefined);
}

function setBusy(isBusy: boolean): void {
  document.body.ariaBusy = String(isBusy);
  status.className = '';
  retryButton.hidden = stopButton.hidden = true;
}

export function rest(message: string): void {
  current.abort();
  setBusy(false);
  status.textContent = message;
}

/** Runs a task in place of the one before, which is aborted. */
export async function perform(task: Task, { canStop = false } = {}): Promise<void> {
  current.abort();
  const { signal } = (current = new AbortController());
  setBusy(true);
  stopButton.hidden = !canStop;
  try {
    const message = await task(signal);
    if (!signal.aborted) rest(message);
  } catch (error) {
    if (signal.aborted) return;
    const complaint = complaintAbout(error);
    rest(complaint.message);
    status.className = 'failed';
    retryButton.hidden = !complaint.isPassing;
    retryButton.onclick = () => perform(task, { canStop });
  }
}

stopButton.addEventListener('click', () => rest('Stopped.'));
