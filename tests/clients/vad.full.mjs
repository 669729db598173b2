// @ricky0123/vad-web, which is CommonJS, bundled by Vite with and without the alias of docs/migrating.md.
import assert from 'node:assert/strict';
import { cpSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { launch } from '../support/browser.mjs';
import { buildPackage, scratch } from '../support/build.mjs';
import { serve } from '../support/server.mjs';
import { tool } from '../support/tools.mjs';
import { exportedModels } from './exports.mjs';

const VAD = '@ricky0123/vad-web';
const MODELS = ['legacy', 'v5', 'v6'];
const PAGE = `<!doctype html><script type="module">import * as vad from '${VAD}'; globalThis.vad = vad;</script>`;

/** Returns the folder of the built site. */
async function bundle(runtime, alias) {
  const root = scratch();
  writeFileSync(path.join(root, 'index.html'), PAGE);
  const installed = (name) => path.join(root, 'node_modules', name);
  // Through a link, it would look for the runtime beside its real folder.
  cpSync(await tool(VAD), installed(VAD), { recursive: true });
  symlinkSync(runtime.folder, installed(runtime.name), 'junction');
  const vite = await import(pathToFileURL(path.join(await tool('vite'), 'dist/node/index.js')));
  await vite.build({ root, base: './', logLevel: 'error', resolve: { alias } });
  return path.join(root, 'dist');
}

/** In the page: the spoken sentence between two silences, as a recording and then frame by frame as from a microphone. */
async function listen({ models, wasmPaths }) {
  const { MicVAD, NonRealTimeVAD } = globalThis.vad;
  const rate = 16000;
  const speech = new Float32Array(await (await fetch('/exported/speech.f32')).arrayBuffer());
  const sound = new Float32Array(speech.length + 4 * rate);
  sound.set(speech, 2 * rate);
  const ortConfig = (ort) => Object.assign(ort.env.wasm, { wasmPaths });

  const segments = [];
  const recorded = await NonRealTimeVAD.new({ modelURL: '/assets/silero_vad_legacy.onnx', ortConfig });
  for await (const { start, end } of recorded.run(sound, rate)) segments.push({ start, end });

  const chances = {};
  for (const model of models) {
    chances[model] = [];
    const onFrameProcessed = ({ isSpeech }) => chances[model].push(isSpeech);
    const live = await MicVAD.new({ model, baseAssetPath: '/assets/', startOnLoad: false, ortConfig, onFrameProcessed });
    live.frameProcessor.resume();
    for (let end = live.frameSamples; end <= sound.length; end += live.frameSamples) {
      await live.processFrame(sound.slice(end - live.frameSamples, end));
    }
  }
  return { segments, chances };
}

test(`${VAD} hears the same speech, with each of its models`, async (t) => {
  const vad = await tool(VAD);
  const peer = path.join(vad, '../../onnxruntime-web');
  const pkg = await buildPackage([], { engines: 'cpu-relaxed', args: ['--any'] });
  const server = await serve({
    ours: await bundle({ name: 'onnx-kiln', folder: pkg }, { 'onnxruntime-web': 'onnx-kiln/ort' }),
    peer: await bundle({ name: 'onnxruntime-web', folder: peer }, {}),
    ort: path.join(peer, 'dist'),
    assets: path.join(vad, 'dist'),
    exported: await exportedModels(),
  });
  const browser = await launch({ gpu: false });
  t.after(() => browser.close().then(server.close));

  async function hear(site, wasmPaths) {
    const page = await browser.newPage();
    await page.goto(`${server.origin}/${site}/index.html`);
    return page.evaluate(listen, { models: MODELS, wasmPaths });
  }
  const ours = await hear('ours');
  assert.deepEqual(server.requests.filter((line) => line.includes('ort-wasm')), []);
  const peers = await hear('peer', '/ort/');

  assert.ok(ours.segments[0].start > 1000, 'the first silence is no speech');
  assert.deepEqual(ours.segments, peers.segments);
  for (const model of MODELS) {
    const differences = peers.chances[model].map((chance, frame) => Math.abs(chance - ours.chances[model][frame]));
    assert.ok(Math.max(...ours.chances[model]) > 0.9, `${model} hears speech`);
    assert.ok(Math.max(...differences) < 1e-3, `${model} differs by ${Math.max(...differences)}`);
  }
});
