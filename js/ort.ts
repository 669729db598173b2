// ort.js of a built package: onnxruntime-web's entry points, over `loadSession`.
import { typeError } from './errors.js';
import {
  type ChromeTrace,
  type Intent,
  loadSession,
  type ModelSource,
  type OutputTensor,
  type Session,
  type SessionOptions,
  Tensor,
} from './index.js';
import { Unproxied } from './page/unproxied.js';
import type { Metadata, Tensor as WireTensor, WasmPaths, WasmSimd } from './protocol.js';
import { ORT_WEBGPU_OPTIONS, refuseUnknown } from './worker/option-names.js';
import * as check from './worker/validate.js';

export { Tensor };

const LOG_LEVELS = ['verbose', 'info', 'warning', 'error', 'fatal'] as const;
const GPU_PROVIDERS = ['webgpu', 'webgl', 'webnn'];
/** All that onnxruntime's JavaScript API defines, on any platform. */
const PROVIDERS = [...GPU_PROVIDERS, 'wasm', 'cpu', 'coreml', 'cuda', 'dml', 'nnapi', 'qnn', 'tensorrt', 'xnnpack'];
const LOCATIONS = ['cpu', 'cpu-pinned', 'gpu-buffer', 'ml-tensor', 'texture', 'none'];

export interface Env {
  logLevel?: (typeof LOG_LEVELS)[number];
  debug?: boolean;
  wasm: {
    /** 0 and undefined choose a default. */
    numThreads?: number;
    simd?: WasmSimd;
    wasmPaths?: string | { mjs?: string | URL; wasm?: string | URL };
    /** Ignored: sessions always run in a worker. */
    proxy?: boolean;
    [ignored: string]: unknown;
  };
  webgpu: Record<string, unknown>;
  webgl: Record<string, unknown>;
  /** Has no `web`, from which libraries would derive the address of onnxruntime-web's own files. */
  readonly versions: { common: string };
}

/** Read at each `InferenceSession.create`. */
export const env: Env = { logLevel: 'warning', wasm: {}, webgpu: {}, webgl: {}, versions: { common: 'onnx-kiln' } };

type Location = 'cpu' | 'cpu-pinned' | 'gpu-buffer';

export interface CreateOptions extends Omit<SessionOptions, 'externalData' | 'preferredOutputLocation'> {
  executionProviders?: readonly (string | { name: string; [ignored: string]: unknown })[];
  externalData?: readonly (string | { path: string; data: ModelSource })[];
  preferredOutputLocation?: Location | Record<string, Location>;
  enableProfiling?: boolean;
  [ignored: string]: unknown;
}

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

function keepsAnyOnGpu(where: unknown): boolean {
  const name = 'options.preferredOutputLocation';
  const locations = typeof where === 'string' ? [where] : Object.values(check.fields(where, name));
  return locations.map((location) => check.oneOf(location, name, LOCATIONS)).includes('gpu-buffer');
}

function externalFiles(list: unknown): SessionOptions['externalData'] {
  check.expect(Array.isArray(list), 'options.externalData', 'an array', list);
  return list.map((entry) => (typeof entry === 'string' ? { path: entry, url: entry } : entry));
}

export class InferenceSession extends Unproxied {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly Metadata[];
  readonly outputMetadata: readonly Metadata[];
  readonly #session: Session;
  readonly #staysOnGpu: (output: string) => boolean;

  private constructor(session: Session, staysOnGpu: (output: string) => boolean) {
    super();
    this.inputNames = session.inputNames;
    this.outputNames = session.outputNames;
    this.inputMetadata = session.inputMetadata;
    this.outputMetadata = session.outputMetadata;
    this.#session = session;
    this.#staysOnGpu = staysOnGpu;
  }

  static create(model: ModelSource, options?: CreateOptions): Promise<InferenceSession>;
  static create(
    buffer: ArrayBuffer,
    byteOffset: number,
    byteLength?: number,
    options?: CreateOptions,
  ): Promise<InferenceSession>;
  static async create(
    model: ModelSource,
    second?: CreateOptions | number,
    third?: number | CreateOptions,
    fourth?: CreateOptions,
  ): Promise<InferenceSession> {
    if (typeof second === 'number') {
      const length = typeof third === 'number' ? third : undefined;
      return InferenceSession.create(
        new Uint8Array(model as ArrayBuffer, second, length),
        typeof third === 'object' ? third : fourth,
      );
    }
    if (second !== undefined && (typeof second !== 'object' || !second))
      throw typeError('The session options must be an object.');
    const { executionProviders, externalData, preferredOutputLocation, ...rest } = second ?? {};
    const where = preferredOutputLocation ?? 'cpu';
    const { session } = await loadSession(model, intentOf(executionProviders ?? []), {
      threads: env.wasm.numThreads || undefined,
      simd: env.wasm.simd,
      wasmPaths: wasmPaths(),
      logSeverityLevel: LOG_LEVELS.indexOf(env.logLevel ?? 'warning'),
      profile: !!rest.enableProfiling,
      ...rest,
      externalData: externalFiles(externalData ?? []),
      preferredOutputLocation: keepsAnyOnGpu(where) ? 'gpu-buffer' : 'cpu',
    });
    return new InferenceSession(session, (name) => (typeof where === 'string' ? where : where[name]) === 'gpu-buffer');
  }

  async run(
    feeds: Readonly<Record<string, WireTensor>>,
    fetches?: readonly string[] | Record<string, unknown>,
    options?: Record<string, unknown>,
  ): Promise<Record<string, OutputTensor>> {
    const outputs = (await this.#session.run(feeds as never, fetches as never, options)) as Record<
      string,
      OutputTensor
    >;
    for (const [name, output] of Object.entries(outputs)) {
      if (output.location === 'gpu-buffer' && !this.#staysOnGpu(name)) {
        outputs[name] = new Tensor(output.type, await output.getData(true), output.dims);
      } else if (output.type === 'float16' && globalThis.Float16Array) {
        // onnxruntime-web gives values rather than bits wherever the platform can hold them.
        outputs[name] = new Tensor('float16', new Float16Array((output.data as Uint16Array).buffer), output.dims);
      }
    }
    return outputs;
  }

  startProfiling(): void {
    this.#session.startProfiling();
  }

  endProfiling(): ChromeTrace {
    return this.#session.endProfiling();
  }

  release(): Promise<void> {
    return this.#session.release();
  }
}

export default { InferenceSession, Tensor, env };
