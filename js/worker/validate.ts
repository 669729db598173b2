// Checks of request payloads. The engine checks tensors.
import { rangeError, typeError } from '../errors.js';
import type { Bytes, ExternalData, LoadOptions, Manifest, RunRequest } from '../protocol.js';
import { ORT_OPTIONS, ORT_WEBGPU_OPTIONS, refuseUnknown } from './option-names.js';

export type Fields = Record<string, unknown>;

function describe(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value.slice(0, 80));
  return typeof value === 'object' && value ? Object.prototype.toString.call(value) : String(value);
}

export function expect(holds: boolean, name: string, expected: string, value: unknown): asserts holds {
  if (!holds) throw typeError(`${name} must be ${expected}, but is ${describe(value)}.`);
}

export function fields(value: unknown, name: string): Fields {
  expect(typeof value === 'object' && value !== null && !Array.isArray(value), name, 'an object', value);
  return value as Fields;
}

export function text(value: unknown, name: string): string {
  expect(typeof value === 'string' && value.trim() !== '', name, 'a string that is not blank', value);
  return value;
}

export function integer(value: unknown, name: string, least: number, most: number): number {
  if (Number.isInteger(value) && (value as number) >= least && (value as number) <= most) return value as number;
  throw rangeError(`${name} must be an integer from ${least} to ${most}, but is ${describe(value)}.`);
}

export function oneOf<const T>(value: unknown, name: string, allowed: readonly T[]): T {
  expect(allowed.includes(value as T), name, `one of ${allowed.map(describe).join(', ')}`, value);
  return value as T;
}

export function numbers(value: unknown, name: string, count: number): number[] {
  const fits = Array.isArray(value) && value.length === count && value.every(Number.isFinite);
  expect(fits, name, `an array of ${count} numbers`, value);
  return value;
}

export function url(value: unknown, name: string, base: string): string {
  const given = text(value, name);
  try {
    return new URL(given, base).href;
  } catch {
    throw typeError(`${name} must be a URL, but is ${describe(value)}.`);
  }
}

export function sessionId(value: unknown): string {
  const id = text(value, 'sessionId');
  expect(!id.includes('\0'), 'sessionId', 'free of NUL characters', id);
  return id;
}

function bytes(value: unknown, name: string): Bytes {
  if (value instanceof Blob) return value;
  if (value instanceof ArrayBuffer) return new Uint8Array(value);
  expect(ArrayBuffer.isView(value), name, 'a Uint8Array, an ArrayBuffer or a Blob', value);
  return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
}

function externalData(value: unknown, base: string): ExternalData[] {
  expect(Array.isArray(value), 'manifest.externalData', 'an array', value);
  return value.map((item, index) => {
    const name = `manifest.externalData[${index}]`;
    const entry = fields(item, name);
    const path = text(entry.path, `${name}.path`);
    return entry.data == null
      ? { path, url: url(entry.url, `${name}.url`, base) }
      : { path, data: bytes(entry.data, `${name}.data`) };
  });
}

/** Returns the manifest with absolute URLs, and bytes as a Uint8Array or a Blob. */
export function manifest(value: unknown, base: string): Manifest {
  const { graphUrl, graphBytes, externalData: files, sha256 } = fields(value, 'manifest');
  if (graphUrl != null && graphBytes != null) throw typeError('manifest takes graphUrl or graphBytes, not both.');
  const isHash = typeof sha256 === 'string' && /^[\da-f]{64}$/i.test(sha256);
  expect(sha256 == null || isHash, 'manifest.sha256', '64 hex digits', sha256);
  return {
    ...(graphBytes == null
      ? { graphUrl: url(graphUrl, 'manifest.graphUrl', base) }
      : { graphBytes: bytes(graphBytes, 'manifest.graphBytes') }),
    externalData: externalData(files ?? [], base),
    sha256: isHash ? sha256.toLowerCase() : undefined,
  };
}

const CHOICES = {
  executionProvider: ['webgpu', 'wasm'],
  allowWasmFallback: [true, false],
  allowSoftwareGpu: [true, false],
  enableGraphCapture: [true, false],
  cache: [true, false],
  profile: [true, false],
};

const LOCATION_OPTION = 'options.preferredOutputLocation';

/** A Map, a promise or the like is an object too, but has no fields to read. */
function record(value: unknown, name: string): Fields {
  expect(Object.prototype.toString.call(value) === '[object Object]', name, 'an object', value);
  return value as Fields;
}

/** `others` are the names of further options, which the caller checks. */
export function loadOptions(value: unknown, others: readonly string[] = []): LoadOptions {
  const options = record(value ?? {}, 'options');
  refuseUnknown(options, 'options', [...others, ...Object.keys(CHOICES), 'webgpu', ...ORT_OPTIONS]);
  refuseUnknown(record(options.webgpu ?? {}, 'options.webgpu'), 'options.webgpu', ORT_WEBGPU_OPTIONS);
  for (const [name, allowed] of Object.entries(CHOICES)) {
    if (options[name] != null) oneOf<unknown>(options[name], `options.${name}`, allowed);
  }
  const where = options.preferredOutputLocation ?? 'cpu';
  for (const location of typeof where === 'object' ? Object.values(record(where, LOCATION_OPTION)) : [where]) {
    oneOf(location, LOCATION_OPTION, ['cpu', 'gpu-buffer']);
  }
  if (options.logSeverityLevel != null) integer(options.logSeverityLevel, 'options.logSeverityLevel', 0, 4);
  const overrides = record(options.freeDimensionOverrides ?? {}, 'options.freeDimensionOverrides');
  for (const [name, size] of Object.entries(overrides)) {
    integer(size, `options.freeDimensionOverrides.${name}`, 0, 2 ** 31 - 1);
  }
  return Object.fromEntries(Object.entries(options).filter(([, option]) => option != null));
}

export function runRequest(value: unknown): RunRequest {
  const request = fields(value, 'payload');
  sessionId(request.sessionId);
  tensorRequest(request);
  const { keep, quiet } = request;
  expect(quiet == null || typeof quiet === 'boolean', 'quiet', 'a boolean', quiet);
  const isNames = Array.isArray(keep) && keep.every((name) => typeof name === 'string') && new Set(keep).size === keep.length;
  expect(keep == null || isNames, 'keep', 'an array of distinct names', keep);
  return request as unknown as RunRequest;
}

/** All of a run but its session. */
export function tensorRequest({ inputs, outputs, tag, profile }: Fields): void {
  fields(inputs, 'inputs');
  if (outputs != null) {
    expect(Array.isArray(outputs) && outputs.length > 0, 'outputs', 'an array of one or more names', outputs);
    for (const name of outputs) text(name, 'Each name in outputs');
    if (new Set(outputs).size < outputs.length) throw typeError('outputs must not name an output twice.');
  }
  expect(tag == null || typeof tag === 'string', 'tag', 'a string', tag);
  expect(profile == null || typeof profile === 'boolean', 'profile', 'a boolean', profile);
}

/** Deep equality in which key order does not count and a missing key equals `undefined`. */
export function equal(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  // A Blob's content cannot be compared without reading it.
  if (typeof a !== 'object' || typeof b !== 'object' || !a || !b || a instanceof Blob || b instanceof Blob)
    return false;
  if (a instanceof Uint8Array) return b instanceof Uint8Array && a.length === b.length && a.every((x, i) => x === b[i]);
  return Object.keys({ ...a, ...b }).every((key) => equal((a as Fields)[key], (b as Fields)[key]));
}
