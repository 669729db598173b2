// @huggingface/transformers, with only its import of onnxruntime-web changed. Each pipeline must answer as it does on that.
import assert from 'node:assert/strict';
import path from 'node:path';
import { after, before, test } from 'node:test';
import { launch } from '../support/browser.mjs';
import { buildPackage } from '../support/build.mjs';
import { HUB_CACHE, hubFile } from '../support/hub.mjs';
import { serve } from '../support/server.mjs';
import { tool } from '../support/tools.mjs';
import { exportedModels } from './exports.mjs';

const EMBEDDER = 'Xenova/all-MiniLM-L6-v2';
const PEER = '/modules/onnxruntime-web/dist/ort.webgpu.bundle.min.mjs';
const CHAT = '<|im_start|>user\nWhat is a kiln for?<|im_end|>\n<|im_start|>assistant\n';
/** For scores and embeddings, which lie between -1 and 1. */
const TOLERANCE = 1e-3;

let server, browser, modules;
before(async () => {
  modules = path.join(await tool('@huggingface/transformers'), '../..');
  const pkg = await buildPackage([], { engines: 'cpu-relaxed', args: ['--any'] });
  const compiled = await buildPackage([`hf:${EMBEDDER}`], { engines: 'cpu-relaxed', args: ['--dtype', 'fp32'] });
  server = await serve({ pkg, compiled, modules, exported: await exportedModels(), hub: HUB_CACHE, clients: import.meta.dirname });
  browser = await launch({ gpu: false });
});
after(async () => {
  await browser?.close();
  server?.close();
});

async function answerOn(runtime, call) {
  const imports = { 'onnxruntime-web/webgpu': runtime, 'onnxruntime-common': '/modules/onnxruntime-common/dist/esm/index.js' };
  const html = `<!doctype html><script type="importmap">${JSON.stringify({ imports })}</script>`;
  server.routes.set('/', (_, response) => response.setHeader('content-type', 'text/html').end(html));
  const page = await browser.newPage();
  try {
    await page.goto(server.origin);
    return await page.evaluate(async (call) => (await import('/clients/pipeline.mjs')).answer(call), { ...call, isPeer: runtime === PEER });
  } finally {
    await page.close();
  }
}

/** Text, labels and whole numbers must be equal. */
function assertAlike(ours, peers, place = 'the answer') {
  if (typeof peers === 'object' && peers !== null) {
    assert.deepEqual(Object.keys(ours), Object.keys(peers), place);
    for (const key of Object.keys(peers)) assertAlike(ours[key], peers[key], `${place}.${key}`);
  } else if (typeof peers === 'number') {
    assert.ok(Math.abs(ours - peers) <= TOLERANCE, `${place} is ${ours}, and ${peers} on the peer`);
  } else {
    assert.equal(ours, peers, place);
  }
}

/** Returns our answer, once it is known to be the peer's too. */
async function agreed(call, runtime = '/pkg/ort.js') {
  server.requests.length = 0;
  const ours = await answerOn(runtime, call);
  assert.deepEqual(server.requests.filter((line) => line.includes('onnxruntime-web')), []);
  assertAlike(ours, await answerOn(PEER, call));
  return ours;
}

test('feature extraction, with the code that `build --dtype` compiles', async () => {
  await Promise.all(['onnx/model.onnx', 'config.json', 'tokenizer.json', 'tokenizer_config.json'].map((file) => hubFile(EMBEDDER, file)));
  const texts = ['A kiln fires clay.', 'Pottery needs an oven that gets very hot.'];
  const call = { task: 'feature-extraction', folder: '/hub/', model: EMBEDDER, args: [texts, { pooling: 'mean', normalize: true }] };
  const vectors = await agreed(call, '/compiled/ort.js');
  assert.deepEqual(vectors.map((vector) => vector.length), [384, 384]);
});

test('speech recognition', async () => {
  const options = { language: 'en', return_timestamps: true };
  const { text } = await agreed({ task: 'automatic-speech-recognition', model: 'whisper', sound: '/exported/speech.f32', args: [options] });
  assert.match(text, /long walk in the park/);
});

test('translation, of two sentences at once', async () => {
  const texts = ['The house is small.', 'We will go for a long walk in the park tomorrow.'].map((text) => `translate English to German: ${text}`);
  const [house] = await agreed({ task: 'translation', model: 't5', args: [texts, { max_new_tokens: 24 }] });
  assert.match(house.translation_text, /Haus/);
});

test('greedy and sampled chat', async () => {
  const reply = async (options) => {
    const args = [CHAT, { max_new_tokens: 24, return_full_text: false, ...options }];
    const [answer] = await agreed({ task: 'text-generation', model: 'chat', args });
    return answer.generated_text;
  };
  const greedy = await reply({ do_sample: false });
  assert.match(greedy, /kiln/i);
  assert.notEqual(await reply({ do_sample: true, top_k: 20, temperature: 1.2 }), greedy);
});

test('text classification', async () => {
  const answers = await agreed({ task: 'text-classification', model: 'sentiment', args: [['What a fine day!', 'The pot cracked, and I am sad.']] });
  assert.deepEqual(answers.map(({ label }) => label), ['POSITIVE', 'NEGATIVE']);
});

test('zero-shot classification', async () => {
  const args = ['The striker scored twice in the second half.', ['cooking', 'sport', 'politics']];
  const { labels } = await agreed({ task: 'zero-shot-classification', model: 'entailment', args });
  assert.equal(labels[0], 'sport');
});

test('image classification', async () => {
  const answers = await agreed({ task: 'image-classification', model: 'resnet', args: [`${server.origin}/exported/photo.png`, { top_k: 3 }] });
  assert.equal(answers.length, 3);
});

test('object detection', async () => {
  const args = [`${server.origin}/exported/photo.png`, { threshold: 0.9, percentage: true }];
  const found = await agreed({ task: 'object-detection', model: 'detr', args });
  assert.ok(found.some(({ label }) => label === 'person'));
});
