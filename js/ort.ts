// ort.js of a built package: onnxruntime-web's API, over `loadSession`.
import { env } from './ort/env.js';
import { InferenceSession } from './ort/session.js';
import { Tensor } from './ort/tensor.js';
import * as unsupported from './ort/unsupported.js';

export * from './ort/env.js';
export type * from './ort/image-options.js';
export * from './ort/session.js';
export * from './ort/tensor.js';
export * from './ort/unsupported.js';

export default { ...unsupported, InferenceSession, Tensor, env };
