// remote.js of a built package: the client of `onnx-kiln serve`, for Node and browsers.
/// <reference lib="dom" preserve="true" />
/// <reference lib="es2020" preserve="true" />
/// <reference lib="esnext.disposable" preserve="true" />
import { environment } from './remote/environment.js';
import { getTenantId } from './remote/tenant.js';

export {
  describeEndpoints,
  describeRemote,
  type DispatchOptions,
  dispatchToRemote,
  type RemoteResult,
} from './remote/dispatch.js';
export type { Skipped } from './remote/failover.js';
export type { RemoteError } from './remote/http.js';
export type { Perf } from './remote/kserve.js';
export { DATA, hasData, hasPerf, PERF } from './remote/mode.js';
export { remoteSession, type SessionSpec } from './remote/session.js';
export { configureRemote, isRemoteConfigured, type RemoteSettings } from './remote/settings.js';
export { type ApiSpec, type ExecutionSpec, type FileSpec, providerOf } from './remote/spec.js';
export { getTenantId, workerName } from './remote/tenant.js';

// Workers and child processes copy the environment when they start, which may be before the first call.
if (environment()) getTenantId();
