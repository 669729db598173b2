// A package built with `--any --engines native`.
import assert from 'node:assert/strict';
import path from 'node:path';
import { after, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { colourNamer } from '../models/classical.mjs';
import { everyType, spin } from '../support/fixtures.mjs';
import { generalNativePackage } from '../support/native.mjs';
import { Graph } from '../support/onnx.mjs';
import { reference } from '../support/reference.mjs';
import { assertClose, noise } from '../support/tensors.mjs';

const { pkg, models } = await generalNativePackage();
const [{ loadSession }, { createNativeBridge }] = await Promise.all(
  ['index.js', 'native.js'].map((name) => import(pathToFileURL(path.join(pkg, name)))),
);
globalThis.__nativeOrt = createNativeBridge();
after(globalThis.__nativeOrt.close);
const model = (name) => path.join(models, `${name}.onnx`);
const inputs = { x: noise([2, 40]) };

for (const intent of ['cpu', 'gpu']) {
  test(`${intent}: any graph loads, and the engine says whether it is compiled`, async () => {
    for (const [name, feeds, compiled] of [
      ['dense-tuned', inputs, true],
      ['not-compiled', inputs, false],
      ['dtypes', everyType, false],
      ['spinner', spin(3), false],
    ]) {
      const { session, realizedBackend } = await loadSession(model(name), intent);
      const { backend, compiled: isCompiled } = session.engine;
      assert.deepEqual([backend, isCompiled, realizedBackend === 'native-cpu'], ['native', compiled, intent === 'cpu'], name);
      assertClose(await session.run(feeds), await reference(model(name), feeds));
      await session.release();
    }
  });
}

test('the general engine takes external data', async () => {
  const g = new Graph();
  g.output(g.op('MatMul', [g.input('x', 'float32', ['batch', 40]), g.random([40, 7])]), 'float32', ['batch', 7]);
  const file = g.save(model('split'), { external: 'split.data' });
  const externalData = [{ path: 'split.data', url: path.join(models, 'split.data') }];
  const { session } = await loadSession(file, 'cpu', { externalData });
  assert.equal(session.engine.compiled, false);
  assertClose(await session.run(inputs), await reference(file, inputs, { external: ['split.data'] }));
});

test('strings cross the bridge in both directions', async () => {
  const { graph, feeds, expected } = colourNamer();
  const { session } = await loadSession(graph.save(model('colours')), 'cpu');
  assert.deepEqual([session.engine.backend, session.inputMetadata[0].type], ['native', 'string']);
  assertClose(await session.run(feeds), expected);
  await assert.rejects(session.run({ colour: { ...feeds.colour, data: ['red', 1, 'red'] } }), { code: 'input-type' });
  await assert.rejects(session.run({ colour: { ...feeds.colour, dims: [2] } }), { code: 'input-length' });
});

test('an unsupported graph is refused with all of its unsupported nodes', async () => {
  const g = new Graph();
  const strange = g.op('Strange', [g.input('x', 'float32', [2])], { domain: 'org.example' });
  g.output(g.op('Stranger', [strange], { domain: 'org.example' }), 'float32', [2]);
  const refusal = { code: 'model-unsupported', message: /org\.example\.Strange .*org\.example\.Stranger /s };
  await assert.rejects(loadSession(g.save(model('strange')), 'gpu'), refusal);
});
