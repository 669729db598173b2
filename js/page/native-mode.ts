// Whether a load goes to a desktop shell's bridge. The code that drives one is a file that other pages never fetch.
import { failure, messageOf } from '../errors.js';
import type { Bridge } from '../native/bridge-types.js';
import type { Load, Runner } from './arm.js';

const CRASH = /worker crashed|worker not available|native ort unavailable/i;

/** Why the native arm is off. */
let off: string | undefined;

const findBridge = (): Bridge | undefined => (globalThis as { __nativeOrt?: Bridge }).__nativeOrt;

/** Whether there is a bridge at `globalThis.__nativeOrt`, working or not. */
export function isNativeMode(): boolean {
  return findBridge() != null;
}

/** Hears each of the bridge's errors, and returns whether it is one that ends the native arm. */
function isCrash(error: unknown): boolean {
  const reason = messageOf(error).replace(/\s+/g, ' ');
  if (!CRASH.test(reason)) return false;
  if (!off) console.warn(`onnx-kiln: the native host is off, and loads use the web engines from now on. ${reason}`);
  off ??= reason;
  return true;
}

/** Resolves with nothing where the load is left to the web engines. */
export async function loadNatively(load: Load): Promise<Runner | undefined> {
  const bridge = findBridge();
  if (!bridge) return undefined;
  if (off) return void load.emit({ kind: 'skipped', backend: 'native', reason: off });
  const url = new URL('./native-arm.js', import.meta.url).href;
  const { loadOnBridge } = await importUnbundled<typeof import('../native/arm.js')>(url).catch((error: unknown) => {
    throw failure('engine-unavailable', `${url} did not load: ${messageOf(error)}`);
  });
  const runner = await loadOnBridge(load, bridge, { isCrash, isOff: () => !!off });
  if (!runner) load.emit({ kind: 'fallback', backend: 'native', reason: off });
  return runner;
}
