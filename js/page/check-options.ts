// Checks the options of `loadSession` before any backend is tried, so that each refuses the same ones.
import { typeError } from '../errors.js';
import { refuseUnknown } from '../worker/option-names.js';
import * as check from '../worker/validate.js';
import type { SessionOptions } from './load-options.js';

type Check = (value: never, name: string) => unknown;

function callback(value: unknown, name: string): void {
  check.expect(typeof value === 'function', name, 'a function', value);
}

/** Those that a worker's `load-session` lacks. The manifest's check covers `sha256`. */
const CHECKS: Record<string, Check> = {
  onProgress: callback,
  otherwise: callback,
  remote(value: SessionOptions['remote']) {
    if (value && typeof value.load !== 'function')
      throw typeError("The option remote takes the result of remoteSession(), from the package's subpath ./remote.");
  },
  // One from another realm is no instance of this one's class.
  signal: (value: AbortSignal, name) =>
    check.expect(typeof value.throwIfAborted === 'function', name, 'an AbortSignal', value),
  simd: (value, name) => check.oneOf(value, name, [true, false, 'relaxed', 'fixed']),
  threads: (value, name) => check.integer(value, name, 1, 2 ** 31 - 1),
  wasmPaths(value: unknown, name) {
    if (typeof value !== 'string') refuseUnknown(check.fields(value, name), name, ['mjs', 'wasm']);
  },
  worker: (value, name) => check.oneOf(value, name, [true, false]),
};

/** Returns them without those that have no value. */
export function checkOptions<Options extends SessionOptions>(given: Options | undefined): Options {
  const options = check.loadOptions(given, [...Object.keys(CHECKS), 'sha256']) as check.Fields;
  for (const [name, checkValue] of Object.entries(CHECKS)) {
    if (name in options) checkValue(options[name] as never, `options.${name}`);
  }
  return options as Options;
}
