// A misspelt or malformed load option is an error on every path, and onnxruntime-web's own are accepted.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import ts from 'typescript';
import { buildPackage, ROOT, scratch } from '../support/build.mjs';
import { Graph } from '../support/onnx.mjs';

const pkg = await buildPackage([], { engines: 'cpu-fixed', args: ['--any'] });
const part = (name) => import(pathToFileURL(path.join(pkg, name)));
const { loadSession, WorkerClient } = await part('index.js');
const { InferenceSession } = await part('ort.js');
const { createNativeBridge } = await part('native.js');
const { remoteSession } = await part('remote.js');

const g = new Graph();
g.output(g.op('Relu', [g.input('x', 'float32', [2])]), 'float32', [2]);
const model = readFileSync(g.save(path.join(scratch(), 'model.onnx')));

async function inWorker(options) {
  const client = new WorkerClient();
  try {
    await client.loadSession({ sessionId: 'a', manifest: { graphBytes: model }, options: Object.assign(options, { executionProvider: 'wasm' }) });
  } finally {
    client.terminate();
  }
}
const onPage = async (options) => (await loadSession(model, 'cpu', options)).session.release();
const asOrt = async (options) => (await InferenceSession.create(model, options)).release();
const onHost = (options) => createNativeBridge({ hostPath: path.join(scratch(), 'absent') }).load('a', model, options);
const remotely = (options) => onPage({ ...options, remote: remoteSession({}, { endpoints: [] }) });

const refused = (load, options, message) => assert.rejects(load(options), { code: 'invalid-argument', message });

test('every path refuses a name that is no option, and suggests the nearest', async () => {
  for (const load of [inWorker, onPage, asOrt, onHost, remotely]) {
    await refused(load, { freeDimensionOverride: { n: 1 } }, /freeDimensionOverride is not an option\. Did you mean freeDimensionOverrides\?/);
    await refused(load, { allowsoftwaregpu: true }, /Did you mean allowSoftwareGpu\?/);
    await refused(load, { colour: 'red' }, /^options\.colour is not an option\.(?! Did)/);
    await refused(load, { webgpu: { preferedLayout: 'NHWC' } }, /options\.webgpu\.preferedLayout .* preferredLayout\?/);
    await refused(load, { webgpu: 'NHWC' }, /options\.webgpu must be an object/);
    await refused(load, { freeDimensionOverrides: new Map([['n', 1]]) }, /freeDimensionOverrides must be an object/);
    await refused(load, { cache: 'yes' }, /options\.cache must be/);
  }
  await refused(inWorker, { threads: 2 }, /options\.threads is not an option/);
});

test("the page's own options are checked, wherever the session would run", async () => {
  const mistakes = { onProgress: 1, otherwise: 'ort', signal: new AbortController(), simd: 'yes', threads: 0, worker: 'no', wasmPaths: { js: 'a' } };
  for (const load of [onPage, asOrt, remotely]) {
    for (const [name, value] of Object.entries(mistakes)) await refused(load, { [name]: value }, new RegExp(`options\\.${name}`));
    await refused(load, { numThreads: 2 }, /Did you mean threads\?/);
  }
  await refused(onPage, 'gpu', /options must be an object/);
});

test('./ort checks the options of onnxruntime-web that it acts on', async () => {
  await refused(asOrt, { executionProviders: 'webgpu' }, /executionProviders must be an array/);
  await refused(asOrt, { executionProviders: ['webgup'] }, /executionProviders\[0\] must be one of "webgpu"/);
  await refused(asOrt, { executionProviders: [{ name: 'webgpu', layout: 'NHWC' }] }, /\[0\]\.layout is not an option/);
  await refused(asOrt, { preferredOutputLocation: { y: 'gpu' } }, /preferredOutputLocation must be one of/);
  await refused(asOrt, { externalData: 'weights' }, /externalData must be an array/);
  await asOrt({ executionProviders: ['xnnpack', { name: 'cpu', useArena: true }, { name: 'webnn', deviceType: 'npu' }] });
});

/** The fields of an interface in the installed onnxruntime-web's types. */
function fieldsOf(wanted) {
  const file = path.join(ROOT, 'node_modules/onnxruntime-common/lib/inference-session.ts');
  const find = (node) => (ts.isInterfaceDeclaration(node) && node.name.text === wanted ? node : ts.forEachChild(node, find));
  return find(ts.createSourceFile(file, readFileSync(file, 'utf8'), ts.ScriptTarget.Latest)).members.map(({ name }) => name.text);
}

test('all that onnxruntime-web defines is accepted, and so is any name without a value', async () => {
  const heeded = {
    enableGraphCapture: false, executionProviders: ['wasm'], externalData: [], freeDimensionOverrides: {}, logSeverityLevel: 3,
    preferredOutputLocation: 'cpu',
  };
  const allOf = (type) => Object.fromEntries(fieldsOf(type).map((name) => [name, true]));
  const options = { ...allOf('SessionOptions'), ...heeded, webgpu: allOf('WebGpuExecutionProviderOption'), colour: undefined };
  assert.ok(options.enableMemPattern && options.webgpu.validationMode);
  for (const load of [inWorker, onPage, asOrt]) await load({ ...options });
});
