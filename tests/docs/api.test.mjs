// Runs each example of docs/api.md as it stands, in Chromium, on the general engines.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { after, test } from 'node:test';
import { launch } from '../support/browser.mjs';
import { ROOT, buildPackage } from '../support/build.mjs';
import { writeFixtures } from '../support/fixtures.mjs';
import { Graph } from '../support/onnx.mjs';
import { serve } from '../support/server.mjs';
import { tensor } from '../support/tensors.mjs';
import { examplesOf } from './examples.mjs';

function oneNode(op, [input, shape], output, ...constants) {
  const g = new Graph();
  g.output(g.op(op, [g.input(input, 'float32', shape), ...constants], { out: output }), 'float32');
  return g.encode();
}

/** Has the signature of a text encoder, and BERT's vocabulary. */
function encoder() {
  const g = new Graph();
  g.input('attention_mask', 'int64', ['batch', 'sequence']);
  const ids = g.input('input_ids', 'int64', ['batch', 'sequence']);
  g.output(g.op('Gather', [g.random([30522, 4]), ids], { out: 'last_hidden_state' }), 'float32');
  return g.encode();
}

/** Remembers its tokens. */
function decoder() {
  const g = new Graph();
  const [past, token] = [g.input('past_key_values.0', 'float32', ['past']), g.input('token', 'float32', [1])];
  g.output(g.op('Neg', [token], { out: 'logits' }), 'float32');
  g.output(g.op('Concat', [past, token], { axis: 0, out: 'present.0' }), 'float32');
  return g.encode();
}

const FILES = {
  '/decoder.onnx': decoder(),
  '/model.onnx': oneNode('Exp', ['x', [1, 64]], 'y'),
  '/upscaler.onnx': oneNode('Resize', ['image', [1, 3, 'h', 'w']], 'upscaled', '', tensor('float32', [4], [1, 1, 2, 2])),
  '/models/minilm.onnx': encoder(),
};

const { models, compiled } = writeFixtures();
const general = await buildPackage([], { engines: 'cpu-relaxed,webgpu,ndarray', args: ['--any'] });
const fixtures = await buildPackage(compiled, { args: ['--name', 'fixtures'] });
const server = await serve({ general, fixtures, ort: path.join(ROOT, 'node_modules/onnxruntime-web/dist') });
const browser = await launch();
after(() => browser.close().finally(server.close));
for (const [url, bytes] of Object.entries(FILES)) server.routes.set(url, (_, response) => response.end(bytes));
server.routes.set('/stranger.onnx', (_, response) => response.end(readFileSync(path.join(models, 'not-compiled.onnx'))));

/**
 * By heading. `given` defines what the example takes from its surroundings. `probe` is an expression that follows the
 * example, and must give `expected`.
 */
const CHECKS = {
  'The API': { probe: '[realizedBackend, y.dims, y.data[63]]', expected: ['web-wasm', [1, 64], 1] },
  '`loadSession`': {
    pkg: 'fixtures',
    given: "const file = await (await fetch('/stranger.onnx')).blob();",
    probe: "session instanceof (await import('onnxruntime-web')).InferenceSession",
    expected: true,
  },
  '`checkModel`': { probe: '[result.verdict, result.report.operators]', expected: ['runs', { Exp: 1 }] },
  'Generating tokens': {
    given: `
      const { loadSession, Tensor } = await import('onnx-kiln');
      const { session } = await loadSession('/decoder.onnx', 'cpu');
      const steps = [4, 5, 6].map((token) => ({ token: new Tensor('float32', [token]) }));
      const past = { 'past_key_values.0': new Tensor('float32', []) };`,
    probe: "[...past['past_key_values.0'].data]",
    expected: [4, 5, 6],
  },
  'Staying on the GPU': {
    given: "const [video, canvas] = [new ImageData(5, 3), document.createElement('canvas')];",
    probe: '[canvas.width, canvas.height]',
    expected: [10, 6],
  },
  Profiling: {
    given: "const { session } = await loadSession('/model.onnx', 'cpu'); const feeds = zeros;",
    probe: 'JSON.parse(json).traceEvents.map(({ name }) => name)',
    expected: ['query', 'Exp0'],
  },
  'Text encoders': { probe: '[vector.length, Math.round(1000 * Math.hypot(...vector))]', expected: [4, 1000] },
  '`WorkerClient`': {
    given: 'const inputs = zeros; const { signal } = new AbortController();',
    probe: '[outputs.y.data[0], client.closed]',
    expected: [1, true],
  },
};

for (const { heading, code } of examplesOf('docs/api.md').filter(({ language }) => language === 'js')) {
  test(`the example under "${heading}" works`, async (t) => {
    const { pkg = 'general', given = '', probe, expected } = CHECKS[heading];
    const imports = { 'onnx-kiln': `/${pkg}/index.js`, 'onnxruntime-web': '/ort/ort.wasm.min.mjs' };
    const source = [
      "Object.assign(globalThis, await import('onnx-kiln'));",
      "const zeros = { x: { type: 'float32', data: new Float32Array(64), dims: [1, 64] } };",
      given,
      code,
      `export default ${probe};`,
    ];
    server.routes.set('/example.js', (_, response) => response.setHeader('content-type', 'text/javascript').end(source.join('\n')));
    const page = await browser.newPage();
    t.after(() => page.close());
    await page.goto(server.origin);
    await page.addScriptTag({ type: 'importmap', content: JSON.stringify({ imports }) });
    assert.deepEqual(await page.evaluate(async () => (await import('/example.js')).default), expected);
  });
}
