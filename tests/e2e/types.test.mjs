// The published types, as an application's compiler sees them.
import { cpSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { exec, ROOT, scratch } from '../support/build.mjs';
import { fixturePackage } from '../support/fixtures.mjs';

const APP = `
import { type Bridge, createInferenceEngine, isNativeMode, loadSession, Tensor, WorkerClient } from 'fixtures';
import { createNativeBridge } from 'fixtures/native';
import * as ort from 'fixtures/ort';
import { DATA, dispatchToRemote, PERF, remoteSession } from 'fixtures/remote';

const x = { type: 'float32', data: new Float32Array(40), dims: [1, 40] } as const;
await using session = (await loadSession<'dense'>('/dense.onnx', 'gpu', { cache: true })).session;
export const y: Float32Array = (await session.run({ x })).y.data;
await session.run({ x: new Tensor('float32', [1]) }, { tag: 'options alone' });
// @ts-expect-error: not an input
await session.run({ z: x });
// @ts-expect-error: the wrong element type
await session.run({ x: new Tensor('int32', [1]) });
// @ts-expect-error: not asked for
(await session.run({ x }, ['y'])).positive;
// @ts-expect-error: not an intent
await loadSession('/dense.onnx', 'webgpu');
// @ts-expect-error: not in the package
await loadSession<'resnet'>('/dense.onnx', 'cpu');

const unnamed = (await loadSession('/dense.onnx', 'cpu')).session;
export const positive: Float32Array = (await unnamed.run({ x })).positive.data;
const either = await loadSession('/any.onnx', 'cpu', { otherwise: () => ort.InferenceSession.create('/any.onnx') });
export const names: readonly string[] = either.session.inputNames;
export const bytes: number = (await new WorkerClient().getStats()).wasmBytes;
export const vectors: Float32Array[] = await createInferenceEngine('/encoder.onnx').embed([[1]], [[1]]);
await (await ort.InferenceSession.create('/dense.onnx', { executionProviders: ['wasm'] })).run({ x: new ort.Tensor(x.data, [1, 40]) });

export const bridge: Bridge | false = isNativeMode() && createNativeBridge({ threads: 2 });
export const rung: string = (await createNativeBridge().load('a', new Uint8Array(), { intent: 'gpu' })).rung;
export const ms: number | undefined = (await dispatchToRemote({ type: 'api', api: 'burn.dense' }, { x }, DATA | PERF)).perf?.medianMs;
await loadSession('/dense.onnx', 'cpu', { remote: remoteSession({ provider: 'ort' }, { timeoutMs: 1 }) });
// @ts-expect-error: a spec of this type names a file
await dispatchToRemote({ type: 'spec', api: 'burn.dense' }, { x });
// @ts-expect-error: not what remoteSession makes
await loadSession('/dense.onnx', 'cpu', { remote: true });
`;

test("the types know each model's inputs and outputs", async () => {
  const app = scratch();
  cpSync((await fixturePackage()).pkg, path.join(app, 'node_modules/fixtures'), {
    recursive: true,
    filter: (file) => !file.endsWith('.wasm'),
  });
  writeFileSync(path.join(app, 'app.mts'), APP);
  const flags = [
    '--strict',
    '--noEmit',
    '--skipDefaultLibCheck',
    '--module',
    'nodenext',
    '--target',
    'es2022',
    '--lib',
    'es2022',
  ];
  await exec(process.execPath, [path.join(ROOT, 'node_modules/typescript/bin/tsc'), ...flags, 'app.mts'], { cwd: app });
});
