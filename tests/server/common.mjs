// Starts servers, and speaks to them as any HTTP client would.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { after } from 'node:test';
import { ROOT } from '../support/build.mjs';
import { generalNativePackage, nativePackage } from '../support/native.mjs';
import { childrenOf, isRunning, until } from '../support/processes.mjs';
import { ARRAYS, assertClose } from '../support/tensors.mjs';

export const { pkg, models, host } = await nativePackage();
export const file = (stem) => path.join(models, `${stem}.onnx`);
export const CLI = [process.execPath, path.join(ROOT, 'bin/onnx-kiln.js')];
export const TOKEN = 'a-token-for-tests';
export const tenant = (digit) => ({ 'x-tenant-id': digit.repeat(12) });

const started = [];
after(() => started.forEach((child) => child.kill()));

export { childrenOf, isRunning, until };

/** Resolves to `{ status, headers, json, rest }`, where `rest` is the bytes after the JSON. */
export function send(url, { body, method = body === undefined ? 'GET' : 'POST', ...options } = {}) {
  const request = http.request(url, { method, ...options });
  request.end(body?.constructor === Object ? JSON.stringify(body) : body);
  return responseTo(request);
}

export async function responseTo(request) {
  const [response] = await once(request, 'response');
  const bytes = Buffer.concat(await response.toArray());
  const length = Number(response.headers['inference-header-content-length'] ?? bytes.length);
  const json = length ? JSON.parse(bytes.subarray(0, length)) : undefined;
  return { status: response.statusCode, headers: response.headers, json, rest: bytes.subarray(length), bytes };
}

/** `command` stands before `serve`. The server leads a process group, as it does under a shell. */
export async function serve(stems, flags = [], { command: [program, ...words] = [host], env, token } = {}) {
  const child = spawn(program, [...words, 'serve', ...stems.map(file), '--port', '0', ...flags], {
    env: { ...process.env, ORT_DYLIB_PATH: path.join(models, 'none'), ONNX_KILN_TOKEN: token ?? '', ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
    detached: true,
  });
  started.push(child);
  let log = '';
  child.stderr.on('data', (text) => (log += text));
  const exited = once(child, 'close').then(([code]) => code);
  const failed = exited.then((code) => Promise.reject(new Error(`The server ended with ${code}: ${log}`)));
  const [line] = await Promise.race([once(createInterface(child.stdout), 'line'), failed]);
  const [, url] = line.match(/^Listening on (\S+)$/);
  const credentials = token && { authorization: `Bearer ${token}` };
  const call = (route, options) => send(url + route, { ...options, headers: { ...credentials, ...options?.headers } });
  return {
    url,
    pid: child.pid,
    exited,
    call,
    log: () => log,
    infer: (model, inputs, headers, options) =>
      call(`/v2/models/${model}/infer`, { body: request(inputs), headers, ...options }),
    /** The process that holds the served models. */
    hostPid: () => childrenOf(child.pid).find(({ command }) => command.includes('--provider burn')).pid,
    uploadPids: () => childrenOf(child.pid).filter(({ command }) => command.includes('--max-memory-mb')).map(({ pid }) => pid),
  };
}

let general;
export const generalPackage = () => (general ??= generalNativePackage());

/** As `serve`, with uploads, the token, and by default a host that has the general engine. */
export async function serveUploads(stems, flags = [], options = {}) {
  const command = options.command ?? [(await generalPackage()).host];
  return serve(stems, ['--allow-uploads', ...flags], { token: TOKEN, ...options, command });
}

export const datatype = (type) => type.replace('float', 'fp').toUpperCase();

/** The JSON of a request for these float32 or int64 tensors. */
export function request(inputs) {
  const input = ([name, { type, dims, data }]) => ({
    name,
    datatype: datatype(type),
    shape: dims,
    data: Array.from(data, Number),
  });
  return { inputs: Object.entries(inputs).map(input) };
}

/** The options of a request whose tensors are binary in both directions. */
export function binaryRequest(inputs, headers) {
  const input = ([name, { type, dims, data }]) => ({
    name,
    datatype: datatype(type),
    shape: dims,
    parameters: { binary_data_size: data.byteLength },
  });
  const json = Buffer.from(
    JSON.stringify({ inputs: Object.entries(inputs).map(input), parameters: { binary_data_output: true } }),
  );
  const body = Buffer.concat([json, ...Object.values(inputs).map(({ data }) => Buffer.from(data.buffer))]);
  return { body, headers: { 'inference-header-content-length': json.length, ...headers } };
}

export const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');

/** Runs the model `onnx` by its hash, and sends it along if `attach` is set. */
export function runSpec(server, onnx, inputs, { attach, headers, hash = sha256(onnx), ...options } = {}) {
  const body = Buffer.concat([Buffer.from(JSON.stringify(request(inputs))), ...(attach ? [onnx] : [])]);
  return server.call(`/v2/specs/${hash}/infer`, {
    body,
    headers: { ...headers, ...(attach && { 'x-spec-length': onnx.length }) },
    ...options,
  });
}

export function assertOutputs({ status, json, rest }, expected) {
  assert.equal(status, 200, JSON.stringify(json));
  assert.deepEqual(json.outputs.map(({ name }) => name).sort(), Object.keys(expected).sort());
  let offset = 0;
  const output = ({ name, datatype, shape, data, parameters }) => {
    const type = datatype.replace('FP', 'float').toLowerCase();
    const bytes = () => new Uint8Array(rest.subarray(offset, (offset += parameters.binary_data_size))).buffer;
    return [name, { type, dims: shape, data: new ARRAYS[type](data ?? bytes()) }];
  };
  assertClose(Object.fromEntries(json.outputs.map(output)), expected);
  assert.equal(offset, rest.length);
}

export function assertRefused({ status, headers, json }, expectedStatus, code, cause) {
  assert.deepEqual(
    [status, headers['content-type'], json.code],
    [expectedStatus, 'application/json', code],
    json.error,
  );
  assert.match(json.error, cause);
}
