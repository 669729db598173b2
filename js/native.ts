// native.js of a built package, for Node and Electron's main process. Importing it does nothing.
/// <reference lib="dom" preserve="true" />
/// <reference lib="es2020" preserve="true" />
/// <reference lib="esnext.disposable" preserve="true" />
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { abortError } from './errors.js';
import type { Bridge, BridgeLoaded, BridgeLoadOptions } from './native/bridge-types.js';
import { withCodeTag } from './native/code-tag.js';
import type { Port } from './native/host.js';
import { Sessions } from './native/sessions.js';
import type { Metadata } from './protocol.js';
import { bytesOf, toRaw } from './raw-tensor.js';
import * as check from './worker/validate.js';

export type { Bridge, BridgeLoaded, BridgeLoadOptions } from './native/bridge-types.js';
export type { RawTensor } from './raw-tensor.js';

const MAX_THREADS = 256;
const EXTRAS = ['externalData', 'freeDimensionOverrides', 'allowSoftwareGpu'];

export interface NativeBridgeOptions {
  /** By default, this package's host for this platform. */
  hostPath?: string;
  /** By default, the cores, up to 8. */
  threads?: number;
  /** `false` passes over an adapter that runs on the CPU, such as Mesa's lavapipe. */
  allowSoftwareGpu?: boolean;
}

/** Its functions do not use `this`. */
export interface NativeBridge extends Bridge {
  load(key: string, model: ArrayBuffer | ArrayBufferView, options: BridgeLoadOptions): Promise<Required<BridgeLoaded>>;
  cancel(key: string, runId: number): Promise<void>;
  release(key: string): Promise<void>;
  /** Ends the host's processes for good, and fails what is under way. */
  close(): Promise<void>;
}

function ownHost(): string {
  const program = process.platform === 'win32' ? 'onnx-kiln-host.exe' : 'onnx-kiln-host';
  const folder = path.dirname(fileURLToPath(import.meta.url));
  return path.join(folder, 'native', `${process.platform}-${process.arch}`, program);
}

/** The system cannot start a program inside Electron's archive. Packagers put such files in a folder beside it. */
const unpacked = (file: string): string => file.replace(/\.asar(?=[\\/])/, '.asar.unpacked');

/** Only bytes are taken, so that a page can never make the host read a file. */
function bytes(value: unknown, name: string): Uint8Array {
  const view = bytesOf(value);
  check.expect(!!view, name, 'an ArrayBuffer or a typed array', value);
  return view;
}

function externalFiles(list: unknown): { path: string; data: Uint8Array }[] {
  check.expect(Array.isArray(list), 'externalData', 'an array of {path, data}', list);
  return list.map((entry, index) => ({
    path: check.text(entry?.path, `externalData[${index}].path`),
    data: bytes(entry.data, `externalData[${index}].data`),
  }));
}

const metadata = ({ name, type, shape }: Port): Metadata => ({ name, isTensor: true, type, shape: shape ?? [] });

function tagged<Args extends unknown[], T>(method: (...args: Args) => Promise<T>): (...args: Args) => Promise<T> {
  return (...args) => method(...args).catch((error: unknown) => Promise.reject(withCodeTag(error)));
}

/** A bridge for `globalThis.__nativeOrt`. It starts the host, as a child process, at the first load. */
export function createNativeBridge(settings: NativeBridgeOptions = {}): NativeBridge {
  const { hostPath = ownHost(), threads, allowSoftwareGpu = true } = settings;
  if (threads !== undefined) check.integer(threads, 'threads', 1, MAX_THREADS);
  check.oneOf(allowSoftwareGpu, 'allowSoftwareGpu', [true, false]);
  const sessions = new Sessions({ hostPath: unpacked(check.text(hostPath, 'hostPath')), threads });
  const cancellable = new Map<string, AbortController>();
  const nameOfRun = (key: string, runId: number | undefined): string => `${runId} ${key}`;
  return {
    load: tagged(async (key, model, given) => {
      const options = check.loadOptions(given, ['intent']) as Partial<BridgeLoadOptions>;
      const intent = check.oneOf(options.intent ?? 'cpu', 'intent', ['gpu', 'cpu']);
      const { host, loaded, events } = await sessions.load(check.text(key, 'key'), intent, {
        // A page's key is the model's URL, then '#' and a random part.
        name: key.replace(/(?<=.)#[\da-f]+$/, ''),
        model: bytes(model, 'The model'),
        externalData: externalFiles(options.externalData ?? []),
        freeDimensionOverrides: options.freeDimensionOverrides,
        refuseSoftwareGpu: !(options.allowSoftwareGpu ?? allowSoftwareGpu),
      });
      return {
        inputNames: loaded.inputs.map(({ name }) => name),
        outputNames: loaded.outputs.map(({ name }) => name),
        rung: loaded.rung,
        inputMetadata: loaded.inputs.map(metadata),
        outputMetadata: loaded.outputs.map(metadata),
        device: loaded.device,
        threads: (await host.hello()).threads,
        compiled: loaded.compiled,
        events,
        heeded: EXTRAS.filter((name) => name in options),
      };
    }),
    run: tagged(async (key, feeds, options) => {
      const outputs = options?.outputs;
      check.tensorRequest({ inputs: feeds, outputs });
      const placing = sessions.get(check.text(key, 'key'));
      const inputs = Object.fromEntries(Object.entries(feeds).map(([name, feed]) => [name, toRaw(name, feed)]));
      const wanted = outputs && [...outputs];
      const [name, stop] = [nameOfRun(key, options?.runId), new AbortController()];
      cancellable.set(name, stop);
      try {
        const { host, id } = await placing;
        return await host.run(id, inputs, wanted, stop.signal);
      } finally {
        cancellable.delete(name);
      }
    }),
    cancel: async (key, runId) => cancellable.get(nameOfRun(key, runId))?.abort(abortError()),
    release: (key) => sessions.release(key),
    close: () => sessions.close(),
  };
}
