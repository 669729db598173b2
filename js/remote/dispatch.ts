import type { HalfTensor, Tensor } from '../protocol.js';
import type { RawTensor } from '../raw-tensor.js';
import * as check from '../worker/validate.js';
import { failover, type Served } from './failover.js';
import { type RemoteError, send } from './http.js';
import {
  type Inference,
  inferRequest,
  readInference,
  readServer,
  readSignature,
  type ServerInfo,
  type Signature,
} from './kserve.js';
import { DATA, PERF } from './mode.js';
import { type RemoteSettings, settingsFor } from './settings.js';
import { type ExecutionSpec, targetOf } from './spec.js';

export interface DispatchOptions extends RemoteSettings {
  /** By default, all of them. */
  outputs?: readonly string[];
  signal?: AbortSignal;
}

export type RemoteResult = Inference & Served;

/** Runs a spec once, on the first endpoint that can. `mode` is DATA, PERF or both. */
export async function dispatchToRemote(
  spec: ExecutionSpec,
  inputs: Readonly<Record<string, Tensor | HalfTensor | RawTensor>>,
  mode: number = DATA,
  options: DispatchOptions = {},
): Promise<RemoteResult> {
  const settings = settingsFor(options);
  const { outputs, signal } = options;
  check.oneOf(mode, 'The mode', [DATA, PERF, DATA | PERF]);
  check.tensorRequest({ inputs, outputs });
  const request = inferRequest(inputs, mode, outputs);
  const target = await targetOf(spec, settings.fallbackProvider, signal);
  return failover(target, request, (reply) => readInference(reply, mode, outputs), settings, signal);
}

/** A spec's inputs and outputs. A file is uploaded if the replica lacks it. */
export async function describeRemote(
  spec: ExecutionSpec,
  options: Omit<DispatchOptions, 'outputs'> = {},
): Promise<Signature & Served> {
  const settings = settingsFor(options);
  const target = await targetOf(spec, settings.fallbackProvider, options.signal);
  return failover(target, { path: '' }, readSignature, settings, options.signal);
}

/** Asks every endpoint at once what it offers. One that cannot say has an `error`. */
export async function describeEndpoints(
  options: Omit<DispatchOptions, 'outputs'> = {},
): Promise<({ endpoint: string; error?: RemoteError } & Partial<ServerInfo>)[]> {
  const settings = settingsFor(options);
  const answers = settings.endpoints.map((endpoint) =>
    send(endpoint, { path: '/v2' }, settings, options.signal).then(
      (reply) => ({ endpoint, ...readServer(reply) }),
      (error: RemoteError) => ({ endpoint, error }),
    ),
  );
  return Promise.all(answers).finally(() => options.signal?.throwIfAborted());
}
