// Keeps a page's model loaded on the engine that its menu names.
import type { Intent, Session, SessionOptions } from 'demo-models';
import { perform, showDownload, showProgress } from './activity.js';
import { element, remember } from './dom.js';
import { type EngineName, currentPackage, describeEngine, engineList, findGpu, hasEngine } from './engines.js';
import { codeOf } from './messages.js';
import type { Timings } from './timings.js';

type Choice = EngineName | 'auto';

export interface Demo {
  model: string;
  options?: SessionOptions;
  timings: Pick<Timings, 'record'>;
  /** Gets the session when it needs it, so that it can refuse bad input first. Resolves with what to say. */
  work(loaded: () => Promise<Session>, signal: AbortSignal): Promise<string>;
}

const CHOICES: Record<Choice, { intent: Intent; options: SessionOptions }> = {
  auto: { intent: 'gpu', options: {} },
  webgpu: { intent: 'gpu', options: { allowSoftwareGpu: true } },
  cpu: { intent: 'cpu', options: {} },
  ndarray: { intent: 'cpu', options: { simd: false } },
};

const select = element<HTMLSelectElement>('engine');

async function whyNotOnGpu(choice: Choice): Promise<string> {
  const gpu = await findGpu();
  if (gpu === 'none') return 'This browser has no WebGPU.';
  if (gpu === 'software' && choice === 'auto') return 'WebGPU is only emulated here, so the CPU is faster.';
  return 'WebGPU did not start, so the CPU has taken over.';
}

async function load(demo: Demo, choice: Choice, signal: AbortSignal): Promise<Session> {
  element('engine-in-use').textContent = '–';
  element('reason').textContent = '';
  showProgress('Loading the engine…');
  const { loadSession } = await currentPackage();
  const { intent, options } = CHOICES[choice === 'auto' && !hasEngine('webgpu') ? 'cpu' : choice];
  const start = performance.now();
  const { session } = await loadSession(demo.model, intent, {
    ...options,
    ...demo.options,
    cache: true,
    signal,
    onProgress({ loadedBytes, totalBytes }) {
      if (document.body.ariaBusy === 'true') showDownload('the model', loadedBytes, totalBytes);
    },
  });
  signal.addEventListener('abort', () => session.release());
  demo.timings.record(session, 'Load', performance.now() - start);
  element('engine-in-use').textContent = describeEngine(session.engine);
  if (intent === 'gpu' && session.engine.backend !== 'wgpu') element('reason').textContent = await whyNotOnGpu(choice);
  return session;
}

/** Does the demo's work now, and after each change of engine. Returns a function that starts it afresh. */
export function drive(demo: Demo): () => void {
  let engine: { session: Promise<Session>; life: AbortController } | undefined;

  function dropEngine(): void {
    engine?.life.abort();
    engine = undefined;
  }

  function startEngine(): NonNullable<typeof engine> {
    const life = new AbortController();
    const session = load(demo, select.value as Choice, life.signal);
    session.catch(() => life.signal.aborted || dropEngine());
    return { session, life };
  }

  async function task(signal: AbortSignal): Promise<string> {
    const { session } = (engine ??= startEngine());
    const loaded = (): Promise<Session> => session.finally(() => signal.throwIfAborted());
    try {
      return await demo.work(loaded, signal);
    } catch (error) {
      if (codeOf(error) === 'worker-failed') dropEngine();
      throw error;
    }
  }

  const refresh = (): void => void perform(task);
  engineList.addEventListener('change', () => {
    for (const option of select.options) option.disabled = option.value !== 'auto' && !hasEngine(option.value);
  });
  remember(select);
  select.addEventListener('change', () => {
    dropEngine();
    refresh();
  });
  refresh();
  return refresh;
}
