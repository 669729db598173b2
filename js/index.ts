// index.js of a built package. Importing it does nothing.
/// <reference lib="dom" preserve="true" />
/// <reference lib="es2020" preserve="true" />
/// <reference lib="esnext.disposable" preserve="true" />
export type { CodedError } from './errors.js';
export type { Models } from './models.js';
export type { Bridge } from './native/bridge-types.js';
export type { Canvas } from './page/canvas.js';
export { checkModel, type CheckOptions } from './page/check-model.js';
export { type RequestOptions, WorkerClient, type WorkerClientOptions } from './page/client.js';
export {
  createInferenceEngine,
  type InferenceEngineConfig,
  ONNXInferenceEngine,
  type Rows,
} from './page/inference-engine.js';
export type { Backend, BackendEvent, Intent, ModelSource, Progress, SessionOptions } from './page/load-options.js';
export {
  clearModelCache,
  type LoadedSession,
  loadSession,
  onBackendEvent,
  type Otherwise,
} from './page/load-session.js';
export { isNativeMode } from './page/native-mode.js';
export type { Feed, Feeds, ModelName, OutputName, Results, RunOptions, Session } from './page/session.js';
export { type OutputTensor, Tensor } from './page/tensor.js';
export { type ChromeTrace, type ProfiledRun, toChromeTrace, type TraceEvent } from './page/trace.js';
export type * as Protocol from './protocol.js';
export type { CheckResult, EngineInfo, ErrorCode, Metadata, Status, TensorType, Timings } from './protocol.js';

// Before TypeScript 6, only @types/webgpu or @webgpu/types declares these. Empty declarations merge with theirs.
declare global {
  /* eslint-disable @typescript-eslint/no-empty-object-type */
  interface GPUBuffer {}
  interface GPUDevice {}
  /* eslint-enable @typescript-eslint/no-empty-object-type */
}
