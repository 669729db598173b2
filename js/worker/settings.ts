import { typeError } from '../errors.js';
import type { RuntimeSettings, WasmPaths } from '../protocol.js';
import * as check from './validate.js';

const DEFAULT_THREADS = 4;

function wasmPaths(value: unknown, base: string): WasmPaths {
  if (typeof value === 'string') return check.url(value, 'wasmPaths', base);
  const { mjs, wasm } = check.fields(value, 'wasmPaths');
  if (mjs == null && wasm == null) throw typeError('wasmPaths must be a URL prefix, or an object with mjs or wasm.');
  return {
    ...(mjs != null && { mjs: check.url(mjs, 'wasmPaths.mjs', base) }),
    ...(wasm != null && { wasm: check.url(wasm, 'wasmPaths.wasm', base) }),
  };
}

/** Checks `configure-runtime`'s payload and fills in the defaults. `home` is the folder of worker.js. */
export function normaliseSettings(payload: unknown, base: string, home: string): RuntimeSettings {
  const given = check.fields(payload ?? {}, 'payload');
  const threads = globalThis.crossOriginIsolated ? Math.min(DEFAULT_THREADS, navigator.hardwareConcurrency || 1) : 1;
  return {
    wasmThreads: check.integer(given.wasmThreads ?? threads, 'wasmThreads', 1, 2 ** 31 - 1),
    wasmSimd: check.oneOf(given.wasmSimd ?? true, 'wasmSimd', [true, false, 'relaxed', 'fixed']),
    wasmPaths: wasmPaths(given.wasmPaths ?? home, base),
  };
}
