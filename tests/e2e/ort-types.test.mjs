// What compiles, and links, against onnxruntime-web does so against ./ort.
import assert from 'node:assert/strict';
import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { build } from 'esbuild';
import ts from 'typescript';
import { ROOT, scratch } from '../support/build.mjs';
import { fixturePackage } from '../support/fixtures.mjs';

const app = scratch();
const modules = path.join(app, 'node_modules');
cpSync((await fixturePackage()).pkg, path.join(modules, 'fixtures'), { recursive: true, filter: (file) => !file.endsWith('.wasm') });
for (const name of ['onnxruntime-web', 'onnxruntime-common']) symlinkSync(path.join(ROOT, 'node_modules', name), path.join(modules, name));

const application = (library) => `
import * as ort from '${library}';
import { InferenceSession, Tensor, type TypedTensor } from '${library}';

ort.env.wasm.wasmPaths = { wasm: new URL('https://example.com/a.wasm') };
ort.env.webgpu.profiling.mode = 'default';
const options: InferenceSession.SessionOptions = {
  executionProviders: ['wasm', { name: 'webgpu', preferredLayout: 'NHWC' }, { name: 'webnn', deviceType: 'npu' }],
  externalData: ['a.data', { path: 'b.data', data: new Blob() }],
  preferredOutputLocation: { y: 'gpu-buffer' },
};
let session: InferenceSession | undefined = await InferenceSession.create(new SharedArrayBuffer(8), 0, 8, options);
const ids: TypedTensor<'int64'> = new Tensor('int64', [1n, 2n], [1, 2]);
const feeds: Record<string, ort.Tensor> = { ids, flags: new Tensor([true]), image: await Tensor.fromImage('a.png') };
const results: InferenceSession.ReturnType = await session.run(feeds, { y: null, z: ids }, { terminate: false });
let y: Tensor = results.y;
y = (y as TypedTensor<'float32'>).reshape([2]);
export const values = (await y.getData(true)) as Float32Array;
export const first: bigint = ids.data[0];
export const url: string = y.toDataURL({ format: 'RGB', norm: { mean: [1, 2, 3] } });
const device = await ort.env.webgpu.device;
export const onGpu: TypedTensor<'int32'> = Tensor.fromGpuBuffer(device.createBuffer({ size: 4, usage: 1 }), { dataType: 'int32', dims: [1] });
export const shapes = session.inputMetadata.map((input) => (input.isTensor ? input.shape : []));
export const isTensor = (value: unknown): number => (value instanceof Tensor ? value.size : 0);
// @ts-expect-error: the array does not suit the type
new Tensor<'float32'>('float32', new Int32Array(1));
// @ts-expect-error: not a level
await InferenceSession.create('a.onnx', { graphOptimizationLevel: 'most' });
`;

/** Compiles sources that are given by file name. */
function compile(sources) {
  const files = Object.entries(sources).map(([name, text]) => (writeFileSync(path.join(app, name), text), path.join(app, name)));
  const options = { strict: true, noEmit: true, skipDefaultLibCheck: true, types: [], module: ts.ModuleKind.NodeNext, target: ts.ScriptTarget.ES2022 };
  return ts.createProgram(files, options);
}

/** A line for each type and value that a module or a namespace exports, which compiles if ours is its equal. */
function comparisons(checker, container, prefix = '') {
  return checker.getExportsOfModule(container).flatMap((exported) => {
    const symbol = exported.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
    const name = prefix + exported.name;
    const isGeneric = symbol.declarations.some(({ typeParameters }) => typeParameters);
    const type = `${name}${isGeneric ? "<'float32'>" : ''}`;
    return [
      ...(symbol.flags & ts.SymbolFlags.Type ? [`fits<peer.${type}, own.${type}>();`, `fits<own.${type}, peer.${type}>();`] : []),
      ...(symbol.flags & ts.SymbolFlags.Type ? [`fits<keyof peer.${type}, keyof own.${type}>();`] : []),
      ...(symbol.flags & ts.SymbolFlags.Variable ? [`fits<typeof own.${name}, typeof peer.${name}>();`] : []),
      ...(symbol.flags & ts.SymbolFlags.Namespace ? comparisons(checker, symbol, `${name}.`) : []),
    ];
  });
}

test("an application compiles against both, and each of onnxruntime-web's types has its equal", () => {
  const entry = path.join(ROOT, 'node_modules/onnxruntime-common/dist/esm/index.d.ts');
  const peer = ts.createProgram([entry], { noLib: true, types: [], module: ts.ModuleKind.NodeNext });
  const checker = peer.getTypeChecker();
  const lines = comparisons(checker, checker.getSymbolAtLocation(peer.getSourceFile(entry)));
  assert(lines.includes('fits<peer.InferenceSession.SessionOptions, own.InferenceSession.SessionOptions>();'));
  const program = compile({
    'peer.mts': application('onnxruntime-web'),
    'own.mts': application('fixtures/ort'),
    'equal.mts': `
      import * as peer from 'onnxruntime-web';
      import * as own from 'fixtures/ort';
      declare function fits<From extends To, To>(): void;
      ${lines.join('\n')}`,
  });
  const describe = ({ file, start, messageText }) =>
    `${file.text.slice(start).split('\n')[0]}: ${ts.flattenDiagnosticMessageText(messageText, '\n')}`;
  const isOurs = ({ file }) => file.fileName.includes(path.basename(app));
  assert.deepEqual(ts.getPreEmitDiagnostics(program).filter(isOurs).map(describe), []);
});

test('one alias serves every entry point of onnxruntime-web, imported or required, with all of its exports', async () => {
  const { exports } = JSON.parse(readFileSync(path.join(modules, 'onnxruntime-web/package.json')));
  const entries = Object.keys(exports).filter((entry) => exports[entry].types).map((entry) => `onnxruntime-web${entry.slice(1)}`);
  assert(entries.includes('onnxruntime-web/webgpu'));
  const names = Object.keys(await import('onnxruntime-web')).join();
  const uses = entries.map((entry, at) => `export * as m${at} from '${entry}'; export const r${at} = require('${entry}');`);
  const { metafile } = await build({
    stdin: { contents: `export { ${names} } from 'onnxruntime-web'; ${uses.join('\n')}`, resolveDir: app },
    absWorkingDir: app,
    alias: { 'onnxruntime-web': 'fixtures/ort' },
    bundle: true,
    format: 'esm',
    metafile: true,
    write: false,
  });
  const bundled = Object.keys(metafile.inputs).map((file) => path.basename(file));
  assert.deepEqual(bundled.sort(), ['<stdin>', 'index.js', 'ort.js']);
});
