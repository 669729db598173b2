// The bodies of the Open Inference Protocol (KServe v2), with its binary tensor extension. No reply is trusted.
import { type CodedError, failure } from '../errors.js';
import { packStrings } from '../packed-strings.js';
import { ARRAYS } from '../page/arrays.js';
import { isStrings, TYPES } from '../page/tensor.js';
import type { Metadata, Tensor, TensorType } from '../protocol.js';
import { fromRaw, viewInput } from '../raw-tensor.js';
import { parseObject, type Reply, type Request } from './http.js';
import { hasData, hasPerf } from './mode.js';

const JSON_LENGTH = 'Inference-Header-Content-Length';
const MAX_RANK = 32;

export interface Perf {
  medianMs: number;
  p95Ms: number;
  device: string;
  runs?: number;
}

export interface Inference {
  /** Empty without DATA. */
  outputs: Record<string, Tensor>;
  /** With PERF. */
  perf?: Perf;
  /** The response's parameters, as the server sent them. */
  parameters: Record<string, unknown>;
}

export interface Signature {
  inputMetadata: Metadata[];
  outputMetadata: Metadata[];
  /** Our server gives the model file's `sha256`. */
  parameters: Record<string, unknown>;
}

export interface ServerInfo {
  providers?: string[];
  uploads: boolean;
}

interface Port {
  name: string;
  type: TensorType;
  shape: number[];
  data?: unknown;
  parameters?: { binary_data_size?: unknown; dim_names?: unknown[] };
}

const bad = (what: string): CodedError => failure('bad-reply', what);

const datatypeOf = (type: string): string => (type === 'string' ? 'BYTES' : type.replace('float', 'fp').toUpperCase());

function ports(list: unknown, side: string): Port[] {
  if (!Array.isArray(list)) throw bad(`The reply has no list of ${side}.`);
  const found = list.map((port) => {
    const { name, datatype, shape } = port ?? {};
    const type = TYPES.find((type) => datatypeOf(type) === datatype);
    if (typeof name !== 'string' || !Array.isArray(shape) || !shape.every(Number.isSafeInteger))
      throw bad(`One of the reply's ${side} has no name or no shape.`);
    if (!type) throw bad(`'${name}' has the datatype ${JSON.stringify(datatype)}, which is not a tensor type.`);
    return { ...port, type };
  });
  if (new Set(found.map(({ name }) => name)).size < found.length)
    throw bad(`The reply names one of its ${side} twice.`);
  return found;
}

/** Copies the inputs, so the caller may reuse its arrays at once. */
export function inferRequest(feeds: object, mode: number, outputs?: readonly string[]): Request {
  const views = Object.entries(feeds).map(([name, feed]) => ({ name, ...viewInput(name, feed) }));
  const json = new TextEncoder().encode(
    JSON.stringify({
      inputs: views.map(({ name, type, dims, bytes }) => ({
        name,
        shape: dims,
        datatype: datatypeOf(type),
        parameters: { binary_data_size: bytes.length },
      })),
      outputs: outputs?.map((name) => ({ name, parameters: { binary_data: true } })),
      parameters: { binary_data_output: true },
    }),
  );
  return {
    path: '/infer',
    headers: { 'X-Mode': String(mode), [JSON_LENGTH]: String(json.length) },
    body: [json, ...views.map(({ bytes }) => bytes.slice())],
  };
}

/** The extension is optional, so a server may answer with numbers in JSON. They are taken only where that is exact. */
function fromJson({ name, type, data }: Port): ArrayBufferView {
  if (!Array.isArray(data) || type === 'float16') throw bad(`Output '${name}' has no binary data.`);
  const values: unknown[] = data.flat(MAX_RANK);
  if (type === 'string') {
    if (isStrings(values)) return packStrings(values);
    throw bad(`Output '${name}' holds something that is not a string.`);
  }
  const array = new ARRAYS[type](values.length);
  values.forEach((given, index) => {
    const value = type === 'bool' && typeof given === 'boolean' ? Number(given) : given;
    const fits = type.startsWith('float') ? typeof value === 'number' : Number.isSafeInteger(value);
    if (fits) array[index] = type.endsWith('int64') ? BigInt(value as number) : (value as number);
    if (!fits || (!type.startsWith('float') && Number(array[index]) !== value))
      throw bad(`Output '${name}' holds ${JSON.stringify(given)}, which is not exactly a ${type}.`);
  });
  return array;
}

function readOutputs(list: unknown, binary: Uint8Array): Record<string, Tensor> {
  let offset = 0;
  const outputs = ports(list, 'outputs').map((port): [string, Tensor] => {
    const { name, type, shape: dims, parameters } = port;
    const size = parameters?.binary_data_size as number | undefined;
    if (size === undefined) return [name, fromRaw(name, { type, dims, data: fromJson(port) })];
    if (!Number.isSafeInteger(size) || size < 0 || offset + size > binary.length)
      throw bad(`The reply ends before the data of output '${name}' does.`);
    return [name, fromRaw(name, { type, dims, data: binary.subarray(offset, (offset += size)) })];
  });
  if (offset < binary.length) throw bad(`The reply has ${binary.length - offset} bytes that belong to no output.`);
  return Object.fromEntries(outputs);
}

function readPerf(parameters: Record<string, unknown>): Perf {
  const { perf_median_ms: medianMs, perf_p95_ms: p95Ms, perf_device: device, perf_runs: runs } = parameters;
  const isAmount = (value: unknown): value is number => Number.isFinite(value) && (value as number) >= 0;
  if (!isAmount(medianMs) || !isAmount(p95Ms) || typeof device !== 'string')
    throw bad('The reply lacks perf_median_ms, perf_p95_ms or perf_device.');
  return { medianMs, p95Ms, device, ...(isAmount(runs) && { runs }) };
}

export function readInference({ headers, body }: Reply, mode: number, wanted: readonly string[] = []): Inference {
  const length = Number(headers.get(JSON_LENGTH) ?? body.length);
  const reply =
    Number.isInteger(length) && length >= 0 && length <= body.length && parseObject(body.subarray(0, length));
  if (!reply) throw bad(`The reply is not JSON, or its ${JSON_LENGTH} is wrong or hidden by CORS.`);
  const parameters = { ...(reply.parameters as object | undefined) };
  const outputs = hasData(mode) ? readOutputs(reply.outputs, body.subarray(length)) : {};
  const absent = hasData(mode) ? wanted.find((name) => !Object.hasOwn(outputs, name)) : undefined;
  if (absent !== undefined) throw bad(`The reply lacks the output '${absent}'.`);
  return { outputs, ...(hasPerf(mode) && { perf: readPerf(parameters) }), parameters };
}

export function readSignature({ body }: Reply): Signature {
  const reply = parseObject(body);
  const metadata = ({ name, type, shape, parameters }: Port): Metadata => {
    const symbol = (axis: number): string => String(parameters?.dim_names?.[axis] ?? '');
    return { name, isTensor: true, type, shape: shape.map((size, axis) => (size < 0 ? symbol(axis) : size)) };
  };
  return {
    inputMetadata: ports(reply?.inputs, 'inputs').map(metadata),
    outputMetadata: ports(reply?.outputs, 'outputs').map(metadata),
    parameters: { ...(reply?.parameters as object | undefined) },
  };
}

/** A plain KServe server lists no providers. */
export function readServer({ body }: Reply): ServerInfo {
  const { providers, uploads } = parseObject(body) ?? {};
  return { ...(Array.isArray(providers) && { providers: providers.map(String) }), uploads: uploads === true };
}
