// Turns onnxruntime-web's session options, and `env`, into the arguments of `loadSession`.
import { typeError } from '../errors.js';
import type { Intent, SessionOptions } from '../index.js';
import type { WasmPaths } from '../protocol.js';
import { findAdapter } from '../worker/capabilities.js';
import { ORT_WEBGPU_OPTIONS, refuseUnknown } from '../worker/option-names.js';
import * as check from '../worker/validate.js';
import { env } from './env.js';
import type { InferenceSession } from './session.js';

const LOG_LEVELS = ['verbose', 'info', 'warning', 'error', 'fatal'];
const GPU_PROVIDERS = ['webgpu', 'webgl', 'webnn'];
/** All that onnxruntime's JavaScript API defines, on any platform. */
const PROVIDERS = [...GPU_PROVIDERS, 'wasm', 'cpu', 'coreml', 'cuda', 'dml', 'nnapi', 'qnn', 'tensorrt', 'xnnpack'];
const LOCATIONS = ['cpu', 'cpu-pinned', 'gpu-buffer', 'ml-tensor', 'texture', 'none'];

function wasmPaths(): WasmPaths | undefined {
  const paths = env.wasm.wasmPaths;
  return typeof paths === 'object' ? { mjs: paths.mjs?.toString(), wasm: paths.wasm?.toString() } : paths || undefined;
}

function providerName(provider: unknown, index: number): string {
  const where = `options.executionProviders[${index}]`;
  if (typeof provider === 'string') return check.oneOf(provider, where, PROVIDERS);
  const settings = check.fields(provider, where);
  if (settings.name === 'webgpu') refuseUnknown(settings, where, ORT_WEBGPU_OPTIONS);
  return check.oneOf(settings.name, `${where}.name`, PROVIDERS);
}

function intentOf(providers: unknown): Intent {
  check.expect(Array.isArray(providers), 'options.executionProviders', 'an array', providers);
  const [first = 'wasm'] = providers.map(providerName);
  return GPU_PROVIDERS.includes(first) ? 'gpu' : 'cpu';
}

function outputLocation(where: unknown): SessionOptions['preferredOutputLocation'] {
  const name = 'options.preferredOutputLocation';
  const own = (location: unknown) => (check.oneOf(location, name, LOCATIONS) === 'gpu-buffer' ? 'gpu-buffer' : 'cpu');
  if (typeof where === 'string') return own(where);
  return Object.fromEntries(Object.entries(check.fields(where, name)).map(([output, location]) => [output, own(location)]));
}

function externalFiles(list: unknown): SessionOptions['externalData'] {
  check.expect(Array.isArray(list), 'options.externalData', 'an array', list);
  return list.map((entry) => (typeof entry === 'string' ? { path: entry, url: entry } : entry));
}

/**
 * GPU buffers cannot cross threads, so a session that will have a GPU runs on the caller's, as in onnxruntime-web.
 * One that is sure to fall back goes to a worker, where the CPU can use threads.
 */
async function sharesItsDevice(intent: Intent, allowSoftwareGpu: unknown): Promise<boolean> {
  if (intent === 'cpu' || env.wasm.proxy) return false;
  const adapter = await findAdapter().catch(() => undefined);
  return !!adapter && (!adapter.software || allowSoftwareGpu === true);
}

export async function loadArguments(given: InferenceSession.SessionOptions = {}): Promise<[Intent, SessionOptions]> {
  if (typeof given !== 'object' || !given) throw typeError('The session options must be an object.');
  const { executionProviders, externalData, preferredOutputLocation, ...rest } = given;
  const intent = intentOf(executionProviders ?? []);
  const options = {
    threads: env.wasm.numThreads || undefined,
    simd: env.wasm.simd,
    wasmPaths: wasmPaths(),
    logSeverityLevel: LOG_LEVELS.indexOf(env.logLevel ?? 'warning'),
    profile: !!rest.enableProfiling,
    ...rest,
    externalData: externalFiles(externalData ?? []),
    preferredOutputLocation: outputLocation(preferredOutputLocation ?? 'cpu'),
  };
  options.worker ??= !(await sharesItsDevice(intent, rest.allowSoftwareGpu));
  return [intent, options];
}
