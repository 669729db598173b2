// The names that a load's options may have beside our own, and what to say of any other.
import { typeError } from '../errors.js';

/** onnxruntime-web's `SessionOptions`, which its applications keep passing. Those that mean nothing here are ignored. */
export const ORT_OPTIONS = [
  'enableCpuMemArena', 'enableGraphCapture', 'enableMemPattern', 'enableProfiling', 'epContextDataRead', 'executionMode',
  'executionProviders', 'externalData', 'extra', 'freeDimensionOverrides', 'graphOptimizationLevel', 'interOpNumThreads',
  'intraOpNumThreads', 'logId', 'logSeverityLevel', 'logVerbosityLevel', 'optimizedModelFilePath',
  'preferredOutputLocation', 'profileFilePrefix',
];

/** Its `WebGpuExecutionProviderOption`. */
export const ORT_WEBGPU_OPTIONS = [
  'defaultBufferCacheMode', 'device', 'enableMatmulFp32Accumulation', 'enableRobustness', 'forceCpuNodeNames', 'name',
  'preferredLayout', 'queryResolveBufferCacheMode', 'storageBufferCacheMode', 'uniformBufferCacheMode', 'validationMode',
];

const LONGEST_NAME = 80;

/** How many letters must be added, dropped or changed to make one word of the other. */
function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, at) => at);
  for (const letter of a) {
    const next = [row[0]! + 1];
    for (let at = 0; at < b.length; at++)
      next.push(Math.min(next[at]! + 1, row[at + 1]! + 1, row[at]! + Number(letter !== b[at])));
    row = next;
  }
  return row[b.length]!;
}

function nearest(given: string, known: readonly string[]): string | undefined {
  const word = given.toLowerCase();
  const distance = (name: string): number => editDistance(word, name.toLowerCase());
  // The second is for `numThreads` and the like.
  const isNear = (name: string): boolean => distance(name) <= 1 + name.length / 5 || word.endsWith(name.toLowerCase());
  return known.filter(isNear).sort((a, b) => distance(a) - distance(b))[0];
}

/** An option without a value is not given, whatever its name. */
export function refuseUnknown(options: Record<string, unknown>, where: string, known: readonly string[]): void {
  const unknown = Object.keys(options).find((name) => options[name] != null && !known.includes(name));
  if (unknown === undefined) return;
  const name = unknown.slice(0, LONGEST_NAME);
  const near = nearest(name, known);
  throw typeError(`${where}.${name} is not an option.${near ? ` Did you mean ${near}?` : ''}`);
}
