// Reads a model without its weights, and says what a general engine makes of it.
import { failure, ignore } from '../errors.js';
import type { CheckResult, ExampleSizes, Manifest } from '../protocol.js';
import type { Engines } from './engines.js';
import type { Instance } from './instance.js';
import { ModelFiles } from './model-files.js';
import { type Call, Reading } from './reading.js';
import * as check from './validate.js';

const STALL_CHECK_MS = 1000;

type Sizes = Required<ExampleSizes>;

const size = (value: unknown, name: string): number => check.integer(value, name, 0, 2 ** 32 - 1);

function shape(value: unknown, name: string): number[] {
  check.expect(Array.isArray(value), name, 'an array', value);
  return Array.from(value, (dim, axis) => size(dim, `${name}[${axis}]`));
}

function mapValues<T>(value: unknown, name: string, read: (value: unknown, name: string) => T): Record<string, T> {
  const entries = Object.entries(check.fields(value ?? {}, name));
  return Object.fromEntries(entries.map(([key, item]) => [key, read(item, `${name}.${key}`)]));
}

export function exampleSizes({ sizes, shapes }: check.Fields): Sizes {
  return { sizes: mapValues(sizes, 'sizes', size), shapes: mapValues(shapes, 'shapes', shape) };
}

async function judge(instance: Instance, reading: Reading, sizes: Sizes, signal: AbortSignal): Promise<CheckResult> {
  const call: Call = (work) => instance.call(work);
  const loader = call(() => instance.engine!.identify(reading.files.graph.name));
  let consumed = false;
  try {
    const missingFiles = await reading.readIfComplete(loader, call);
    if (missingFiles.length) return { verdict: 'incomplete', missingFiles };
    return await instance.enter({ signal, isInside: false }, (pause) => {
      consumed = true;
      return loader.check(sizes, pause);
    });
  } finally {
    if (!consumed) instance.free(loader);
  }
}

export async function checkModel(
  engines: Engines,
  manifest: Manifest,
  sizes: Sizes,
  signal: AbortSignal,
): Promise<CheckResult> {
  if (!engines.offers('general')) {
    throw failure('engine-missing', 'Checking a model needs the general engines. Add --any to `onnx-kiln build`.');
  }
  const { instance } = await engines.lease(engines.cpuBuilds().builds, 'general', signal, ignore);
  const files = new ModelFiles(manifest, { cache: false, preference: 'host', signal });
  const watch = setInterval(() => files.progress(), STALL_CHECK_MS);
  try {
    return await judge(instance, new Reading(files, manifest, signal), sizes, signal);
  } finally {
    clearInterval(watch);
    files.close();
    instance.release();
  }
}
