// native-arm.js of a built package: the page's side of a bridge.
import { hex } from '../digest.js';
import { failure, ignore, unlessAborted } from '../errors.js';
import { readFiles } from '../hosted/files.js';
import { HostedRuns, warnUnheeded } from '../hosted/runs.js';
import type { Load, Runner } from '../page/arm.js';
import { fromRaw } from '../raw-tensor.js';
import type { Preference } from '../worker/model-files.js';
import type { Bridge, BridgeLoaded } from './bridge-types.js';
import { restoreCode } from './code-tag.js';

export interface Switch {
  /** Must hear every error of the bridge. */
  isCrash(error: unknown): boolean;
  isOff(): boolean;
}

const isNames = (names: unknown): boolean => Array.isArray(names) && names.every((name) => typeof name === 'string');

function checkLoaded(loaded: BridgeLoaded | undefined): BridgeLoaded {
  if (isNames(loaded?.inputNames) && isNames(loaded?.outputNames) && typeof loaded?.rung === 'string') return loaded;
  throw failure('bad-reply', "The bridge's load must resolve with {inputNames, outputNames, rung}.");
}

/** Resolves with nothing if the host is gone. */
export async function loadOnBridge(
  load: Load,
  bridge: Bridge,
  armSwitch: Switch,
  preference?: Preference,
): Promise<Runner | undefined> {
  const { manifest, intent, options, emit } = load;
  const { isCrash, isOff } = armSwitch;
  const { freeDimensionOverrides, allowSoftwareGpu } = options;
  const { name, model, externalData, keep, remedy } = await readFiles(manifest, options, preference);
  if (isOff()) return undefined;

  // Windows and reloaded pages may share a host, so a counter would not do.
  const key = `${name}#${hex(crypto.getRandomValues(new Uint8Array(8)))}`;
  async function call<T>(method: () => T): Promise<Awaited<T>> {
    try {
      return await method();
    } catch (error) {
      restoreCode(error);
      isCrash(error);
      throw error;
    }
  }
  const release = (): Promise<unknown> => call(() => bridge.release(key)).catch(ignore);

  const extras = {
    ...(externalData.length > 0 && { externalData }),
    ...(freeDimensionOverrides && { freeDimensionOverrides: { ...freeDimensionOverrides } }),
    ...(allowSoftwareGpu !== undefined && intent === 'gpu' && { allowSoftwareGpu }),
  };
  const loading = call(() => bridge.load(key, model, { intent, ...extras }));
  let loaded: BridgeLoaded;
  try {
    loaded = checkLoaded(await unlessAborted(loading, options.signal));
  } catch (error) {
    // A host cannot be stopped halfway, so an aborted load is undone when it ends.
    loading.then(release, ignore);
    options.signal?.throwIfAborted();
    if (isCrash(error)) return undefined;
    const elsewhere = remedy(error);
    if (elsewhere) return loadOnBridge(load, bridge, armSwitch, elsewhere);
    throw error;
  }
  await keep();

  const { inputNames, outputNames, rung, device, threads = 0, compiled, heeded } = loaded;
  const backend = `native-${rung}` as const;
  for (const event of loaded.events ?? [{ kind: 'attempt', backend }]) if (event.kind !== 'success') emit(event);
  const unheeded = Object.keys(extras).filter((option) => !heeded?.includes(option));
  warnUnheeded('the native host', unheeded, options);

  let runCount = 0;
  const runs = new HostedRuns(outputNames, async (inputs, outputs, stop) => {
    const runId = bridge.cancel && ++runCount;
    if (runId) stop.addEventListener('abort', () => call(() => bridge.cancel?.(key, runId)).catch(ignore));
    const extras = { ...(outputs && { outputs }), ...(runId && { runId }) };
    const reply = await call(() => (outputs || runId ? bridge.run(key, inputs, extras) : bridge.run(key, inputs)));
    if (typeof reply !== 'object' || !reply)
      throw failure('bad-reply', "The bridge's run must resolve with tensors by output name.");
    const wanted = Object.entries(reply).filter(([output]) => outputs?.includes(output) ?? true);
    return Object.fromEntries(wanted.map(([output, raw]) => [output, fromRaw(output, raw)]));
  });
  return {
    backend,
    inputNames,
    outputNames,
    inputMetadata: loaded.inputMetadata ?? [],
    outputMetadata: loaded.outputMetadata ?? [],
    engine: { backend: 'native', simd: false, threads, ...(device && { device }), ...(compiled !== undefined && { compiled }) },
    run: (feeds, run) => runs.run(feeds, run),
    release() {
      // Where the host cannot be stopped, its results are worth waiting for.
      if (bridge.cancel) runs.stopAll();
      return release();
    },
  };
}
