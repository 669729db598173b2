// Operators that burn-onnx writes can panic on a shape that does not suit them. That must cost one request.
import assert from 'node:assert/strict';
import path from 'node:path';
import { after, test } from 'node:test';
import { nativeRunner } from '../models/native.mjs';
import { scratch } from '../support/build.mjs';
import { Graph } from '../support/onnx.mjs';
import { reference } from '../support/reference.mjs';
import { assertClose, noise } from '../support/tensors.mjs';

const g = new Graph();
const volume = g.input('x', 'float32', [1, 'channels', 'side', 'side', 'side']);
g.output(g.op('Conv', [volume, g.random([4, 2, 3, 3, 3])], { kernel_shape: [3, 3, 3], out: 'y' }), 'float32', [1, 4, 'inner', 'inner', 'inner']);
const file = g.save(path.join(scratch(), 'volume.onnx'));
const { run, close } = await nativeRunner([file]);
after(close);
const [good, bad] = [{ x: noise([1, 2, 5, 5, 5]) }, { x: noise([1, 3, 5, 5, 5]) }];

test('on the CPU a panic names its node, and the next run is right', async () => {
  await assert.rejects(run('native-cpu', file, bad), { code: 'panic', message: /^Node .*\(Conv\): The engine panicked/ });
  assertClose(await run('native-cpu', file, good), await reference(file, good));
});

test("on the GPU a panic ends that host, and leaves the CPU's", async () => {
  assertClose(await run('native-gpu', file, good), await reference(file, good));
  await assert.rejects(run('native-gpu', file, bad), { code: 'panic', message: /worker crashed.*\(Conv\)/s });
  assertClose(await run('native-cpu', file, good), await reference(file, good));
});
