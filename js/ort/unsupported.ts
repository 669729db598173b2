// The rest of what onnxruntime-web exports, so that code which names it still compiles and links.
import { ignore, typeError } from '../errors.js';
import type { InferenceSession } from './session.js';
import type { OnnxValue } from './tensor.js';

/* eslint-disable @typescript-eslint/no-namespace -- applications name these as `SessionHandler.FeedsType` and so on */
export declare namespace SessionHandler {
  type FeedsType = { [name: string]: OnnxValue };
  type FetchesType = { [name: string]: OnnxValue | null };
  type ReturnType = { [name: string]: OnnxValue };
}

export interface LoraAdapterHandler {
  dispose(): Promise<void>;
}

export interface InferenceSessionHandler extends Omit<InferenceSession, 'run' | 'release'> {
  run(
    feeds: SessionHandler.FeedsType,
    fetches: SessionHandler.FetchesType,
    options: InferenceSession.RunOptions,
    activeLoraAdapters?: readonly LoraAdapterHandler[],
  ): Promise<SessionHandler.ReturnType>;
  dispose(): Promise<void>;
}

export interface Backend {
  init(backendName: string): Promise<void>;
  createInferenceSessionHandler(
    model: string | Uint8Array,
    options?: InferenceSession.SessionOptions,
  ): Promise<InferenceSessionHandler>;
  createLoraAdapterHandler?(adapter: string | Uint8Array): Promise<LoraAdapterHandler>;
}

/** Does nothing. A session that names the backend is refused, as for any unknown provider. */
export const registerBackend: (name: string, backend: Backend, priority: number) => void = ignore;

export interface LoraAdapter {
  release(): Promise<void>;
}

export interface LoraAdapterFactory {
  create(adapter: string | ArrayBufferLike | Uint8Array): Promise<LoraAdapter>;
}

export const LoraAdapter: LoraAdapterFactory = {
  create: () => Promise.reject(typeError('LoRA adapter files are not supported. Pass their tensors as feeds.')),
};

/** These do nothing. `enableProfiling` gives a trace. */
export const TRACE: (deviceType: string, label: string) => void = ignore;
export const TRACE_FUNC_BEGIN: (message?: string) => void = ignore;
export const TRACE_FUNC_END: (message?: string) => void = ignore;
export const TRACE_EVENT_BEGIN: (message?: string) => void = ignore;
export const TRACE_EVENT_END: (message?: string) => void = ignore;
