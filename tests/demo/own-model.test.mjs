// The demo's page for a visitor's own model, and what all of its pages share.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync, truncateSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { writeFixtures } from '../support/fixtures.mjs';
import { Graph } from '../support/onnx.mjs';
import { tensor } from '../support/tensors.mjs';
import { NARROWEST, PHONE, assertFits, assertInView, rested, settled, startSite } from './site.mjs';

const { models } = writeFixtures();
const { site, server, open } = await startSite({ models });
const at = (name) => path.join(models, name);

function written(name, content) {
  writeFileSync(at(name), content);
  return at(name);
}

async function choose(page, ...files) {
  await page.setInputFiles('#files', files);
  return rested(page);
}

async function run(page) {
  await page.click('#trial button');
  return rested(page);
}

test('a model is described, and agrees with onnxruntime-web on each engine, without leaving the tab', async (t) => {
  const page = await open(t, 'model.html');
  server.requests.length = 0;
  assert.match(await choose(page, at('encoder.onnx')), /encoder.onnx has \d+ nodes .* supports all of it/);
  const description = await page.innerText('#description');
  assert.match(description, /input_ids\s+int64\s+\[batch, sequence\]/);
  assert.match(description, /last_hidden_state\s+float32\s+\[batch, sequence, 16\]/);
  assert.match(description, /Fusions\s+Kind\s+Made\s+\w.*\d/);
  assert.equal(await page.textContent('#command'), 'npx onnx-kiln build encoder.onnx --out pkg');
  assert.deepEqual(server.requests.filter((request) => request.includes('/ort/')), []);

  await page.getByLabel('batch').fill('3');
  await page.getByLabel('sequence').fill('7');
  assert.equal(await run(page), 'encoder.onnx ran on 5 of 5 engines.');
  assert.match(await page.innerText('#outcomes'), /input_ids \[3, 7\]/);
  assert.equal(await page.locator('#outcomes .bar').count(), 5);
  assert.equal(await page.locator('#outcomes .agrees', { hasText: 'Agrees with onnxruntime-web, CPU' }).count(), 4);
  const slowest = await page.innerText('#operators');
  assert.match(slowest, /^Slowest operators on onnx-kiln, /);
  // The Shape is one call with the Slice that reads it.
  const listed = [...slowest.matchAll(/(\w+)\s+[\d.]+ ms/g)].map(([, operator]) => operator);
  assert.deepEqual(listed.sort(), ['Add', 'Cast', 'Gather', 'LayerNormalization', 'MatMul', 'Slice', 'Unsqueeze']);
  assert.deepEqual(server.requests.filter((request) => !request.startsWith('GET /site/')), []);

  await page.setViewportSize(NARROWEST);
  await assertFits(page);
});

test('results that differ are said to', async (t) => {
  const g = new Graph();
  g.output(g.op('RandomUniformLike', [g.input('x', 'float32', [-1, 4])], { out: 'drawn' }), 'float32');
  const page = await open(t, 'model.html', PHONE);
  await choose(page, g.save(at('unseeded.onnx')));
  await page.getByLabel('Shape of x').fill('5 × 4');
  await page.click('#trial button');
  const verdict = await page.locator('#outcomes .failed').first().textContent();
  assert.match(verdict, /^Differs from onnxruntime-web, CPU: drawn is off by \d+%/);
  assert.match(await page.innerText('#outcomes'), /x \[5, 4\]/);
});

test('every node that cannot run is named with its reason, as text', async (t) => {
  const g = new Graph({ prefix: '<img src=x>' });
  let x = g.input('x', 'float32', [2]);
  x = g.op('Relu', [x], { wobble: 1 });
  for (let count = 0; count < 5; count++) x = g.op('Frobnicate', [x]);
  g.output(x, 'float32');
  const page = await open(t, 'model.html', NARROWEST);
  assert.equal(await choose(page, g.save(at('odd.onnx'))), 'onnx-kiln cannot run odd.onnx.');
  await page.click('#problems summary');
  const problems = await page.innerText('#problems');
  assert.match(problems, /Relu: its attribute 'wobble' is not supported\s+<img src=x>Relu0/);
  assert.equal(problems.match(/<img src=x>Frobnicate\d/g).length, 5);
  assert(await page.isHidden('#accepted'));
  await assertFits(page);
});

test('external data comes with the model, after it, or from beside its URL', async (t) => {
  const page = await open(t, 'model.html');
  assert.match(await choose(page, at('dense.data'), at('dense-external.onnx')), /supports all of it/);
  assert.match(await choose(page, at('dense-external.onnx')), /keeps its weights in dense.data. Add that too/);
  assert(await page.isHidden('#accepted'));
  assert.match(await choose(page, at('dense.data')), /dense-external.onnx has .* supports all of it/);

  const url = `${server.origin}/models/dense-external.onnx?a=1&b='`;
  await page.fill('#url', url);
  await page.click('#address button');
  assert.match(await settled(page), /dense-external.onnx has/);
  assert.equal(await page.textContent('#command'), `npx onnx-kiln build '${new URL(url)}' --out pkg`);
  await page.click('#trial button');
  await page.locator('#outcomes .agrees').first().waitFor();
});

test('a dropped file is opened, and its name stays one word of the command', async (t) => {
  const page = await open(t, 'model.html');
  const drop = (bytes) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([bytes], "-it's $(mine).onnx"));
    document.body.dispatchEvent(new DragEvent('drop', { dataTransfer, bubbles: true }));
  };
  await page.evaluate(drop, new Uint8Array(readFileSync(at('dense.onnx'))));
  await settled(page);
  assert.equal(await page.textContent('#command'), String.raw`npx onnx-kiln build './-it'\''s $(mine).onnx' --out pkg`);
});

test('a wrong or huge file gets a plain message, in view', async (t) => {
  const huge = written('huge.onnx', '');
  truncateSync(huge, 2 ** 31);
  const lfs = `version https://git-lfs.github.com/spec/v1\noid sha256:${'0'.repeat(64)}\nsize 9\n`;
  const cases = [
    [[written('empty.onnx', '')], 'empty.onnx is empty.'],
    [[written('page.onnx', '<!doctype html><title>Not found</title>')], 'page.onnx is a web page, not a model.'],
    [[written('pointer.onnx', lfs)], 'pointer.onnx is only a Git LFS pointer'],
    [[written('cut.onnx', readFileSync(at('dense.onnx')).subarray(0, 900))], 'cut.onnx is cut short'],
    [[written('photo.jpg', Buffer.from('ffd8ffe000104a46494600', 'hex'))], 'photo.jpg is not an ONNX model'],
    [[huge], 'huge.onnx is too large for a browser tab'],
    [[at('dense.onnx'), at('encoder.onnx')], 'Choose one .onnx file at a time.'],
  ];
  const page = await open(t, 'model.html', PHONE);
  for (const [files, message] of cases) {
    assert.equal((await choose(page, ...files)).slice(0, message.length), message);
    await assertInView(page, '#status');
  }

  await choose(page, at('dense.onnx'));
  await page.getByLabel('batch').fill('999999999');
  assert.match(await run(page), /^These sizes are too large/);
  await assertInView(page, '#status');
});

test('a URL that fails can be tried again, and a download can be stopped', async (t) => {
  const page = await open(t, 'model.html');
  t.after(() => server.routes.delete('/models/dense.onnx'));
  server.routes.set('/models/dense.onnx', (_, response) => response.writeHead(503).end());
  await page.fill('#url', `${server.origin}/models/dense.onnx`);
  await page.click('#address button');
  assert.equal(await rested(page), 'dense.onnx could not be downloaded: its host answered 503.');

  const closed = new Promise((resolve) => {
    server.routes.set('/models/dense.onnx', (_, response) => response.on('close', resolve).write(Buffer.alloc(2e5)));
  });
  await page.click('#retry');
  await page.locator('#status', { hasText: 'Loading dense.onnx: 0.2 MB' }).waitFor();
  await page.click('#stop');
  assert.equal(await settled(page), 'Stopped.');
  await closed;
});

test('Stop ends a run that would take hours, and the page goes on', async (t) => {
  const g = new Graph();
  const body = new Graph({ prefix: 'b' });
  [['trip', 'int64', []], ['went', 'bool', []], ['state', 'float32']].forEach((port) => body.input(...port));
  body.output('went', 'bool');
  body.output(body.op('Sin', [body.op('MatMul', ['state', 'state'])]), 'float32');
  const inputs = [tensor('int64', [], [900_000]), tensor('bool', [], [1]), g.input('x', 'float32', [600, 600])];
  g.output(g.op('Loop', inputs, { body }), 'float32');

  const page = await open(t, 'model.html');
  await choose(page, g.save(at('endless.onnx')));
  await page.click('#trial button');
  await page.locator('#status', { hasText: 'Running on onnx-kiln, CPU' }).waitFor();
  const ended = page.workers().at(-1).waitForEvent('close');
  await page.click('#stop');
  assert.equal(await settled(page), 'Stopped.');
  await ended;
  assert.match(await choose(page, at('dense.onnx')), /supports all of it/);
});

test('every page says what onnx-kiln is and fits 320 px, and each link of the manual leads somewhere', async (t) => {
  const page = await open(t, 'model.html', NARROWEST);
  const pages = readdirSync(site, { recursive: true }).filter((name) => name.endsWith('.html'));
  const [places, links] = [new Set(), new Set()];
  for (const name of pages) {
    await page.goto(`${server.origin}/site/${name}`);
    assert.match(await page.innerText('header'), /^onnx-kiln runs ONNX models in a web page.*Manual$/s);
    await assertFits(page);
    for (const id of await page.$$eval('[id]', (all) => all.map(({ id }) => id))) places.add(`${page.url()}#${id}`);
    for (const url of await page.$$eval('a, img', (all) => all.map(({ href, src }) => href ?? src))) links.add(url);
  }
  const broken = [];
  for (const link of [...links].filter((link) => link.startsWith(server.origin))) {
    if (link.includes('#') ? !places.has(link) : !(await fetch(link, { method: 'HEAD' })).ok) broken.push(link);
  }
  assert(pages.includes(path.join('manual', 'docs', 'api.html')));
  assert.deepEqual(broken, []);
});
