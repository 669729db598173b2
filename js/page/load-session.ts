import { isForAnotherRuntime, typeError } from '../errors.js';
import { MODEL_CACHE } from '../worker/model-cache.js';
import { checkOptions } from './check-options.js';
import { notify, subscribe } from './listeners.js';
import type { Backend, BackendEvent, Intent, ModelSource, SessionOptions } from './load-options.js';
import { manifestOf } from './manifest.js';
import { loadNatively } from './native-mode.js';
import { type ModelName, ModelSession, type Session } from './session.js';
import { loadOnWeb } from './web-arm.js';

export interface LoadedSession<M extends ModelName = ModelName> {
  session: Session<M>;
  realizedBackend: Backend;
}

/** Supplies the session for a graph that the package does not hold, alone or with a name for its backend. */
export type Otherwise<Other> = (
  model: ModelSource,
  intent: Intent,
) => Other | Promise<Other> | Promise<{ session: Other; realizedBackend: string }>;

const listeners = new Set<(event: BackendEvent) => void>();

function emit(event: BackendEvent): void {
  for (const listener of listeners) notify(listener, event);
}

/** Hears which backends each `loadSession` tries, and why it leaves one. Returns a function that stops that. */
export function onBackendEvent(listener: (event: BackendEvent) => void): () => void {
  return subscribe(listeners, listener);
}

/** Loads a model whose graph was compiled into this package. `'gpu'` falls back to the CPU by itself. */
export function loadSession<M extends ModelName = ModelName>(
  model: ModelSource,
  intent: Intent,
  options?: SessionOptions & { otherwise?: undefined },
): Promise<LoadedSession<M>>;
export function loadSession<Other, M extends ModelName = ModelName>(
  model: ModelSource,
  intent: Intent,
  options: SessionOptions & { otherwise: Otherwise<Other> },
): Promise<{ session: Session<M> | Other; realizedBackend: Backend | 'other' | (string & {}) }>;
export async function loadSession(
  model: ModelSource,
  intent: Intent,
  given?: SessionOptions & { otherwise?: Otherwise<unknown> },
): Promise<{ session: unknown; realizedBackend: string }> {
  if (intent !== 'gpu' && intent !== 'cpu')
    throw typeError(`The intent must be 'gpu' or 'cpu', but is '${String(intent)}'.`);
  const { otherwise, ...options } = checkOptions(given);
  const { remote } = options;
  const load = { manifest: await manifestOf(model, options), intent, options, emit };
  try {
    const runner = remote ? await remote.load(load) : ((await loadNatively(load)) ?? (await loadOnWeb(load)));
    const session = new ModelSession(runner);
    if (options.profile) session.startProfiling();
    emit({ kind: 'success', backend: runner.backend });
    return { session, realizedBackend: runner.backend };
  } catch (error) {
    if (!otherwise || !isForAnotherRuntime(error)) throw error;
    const other = (await otherwise(model, intent)) as { session?: unknown; realizedBackend?: string } | undefined;
    const { session, realizedBackend } = other ?? {};
    return session && realizedBackend ? { session, realizedBackend } : { session: other, realizedBackend: 'other' };
  }
}

/** Forgets every model that the `cache` option has kept. Resolves with whether there was a cache. */
export async function clearModelCache(): Promise<boolean> {
  return (await globalThis.caches?.delete(MODEL_CACHE)) ?? false;
}
