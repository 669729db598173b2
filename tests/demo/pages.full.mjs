// The search page and the image page, with their real models, as a new visitor might use them.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { searchFiles, textDetector } from '../../www/models.mjs';
import { DESKTOP, NARROWEST, PHONE, assertFits, assertInView, mapAt, rested, settled, startSite } from './site.mjs';

const { site, server, open } = await startSite();
const files = { ...(await searchFiles()), 'ocr-detect.onnx': await textDetector() };
mkdirSync(path.join(site, 'models'));
for (const [name, file] of Object.entries(files)) symlinkSync(file, path.join(site, 'models', name));

/** Answers a path in place of the host, until the returned function is called. */
function intercept(t, name, answer) {
  const restore = () => server.routes.delete(`/site/${name}`);
  server.routes.set(`/site/${name}`, (_, response) => answer(response));
  t.after(restore);
  return restore;
}

function beginModel(response, then) {
  const bytes = readFileSync(files['minilm.onnx']);
  response.writeHead(200, { 'content-length': bytes.length }).write(bytes.subarray(0, 3e6), then);
}

const lines = (count) => Array.from({ length: count }, (_, at) => `Parcel ${at} left the depot early and went north by road.`).join('\n');
const best = (page) => page.locator('#results li span').first().textContent();
const rows = (page) => page.locator('#timings tbody tr').allInnerTexts();

async function chooseEngine(page, engine) {
  await page.selectOption('#engine', engine);
  await settled(page);
}

for (const viewport of [DESKTOP, PHONE, NARROWEST]) {
  for (const name of ['index.html', 'image.html']) {
    test(`${name} works at ${viewport.width} px, and speaks to a visitor`, async (t) => {
      const page = await open(t, name, viewport);
      await settled(page);
      await assertFits(page);
      assert.doesNotMatch(await page.innerText('body'), /allowSoftwareGpu|--engines/);
      assert.match(await page.innerText('#timings .current'), /(\s+[\d.]+ ms){2}/);
    });
  }
}

test('on a phone with a slow link, the progress is in view wherever the visitor is', async (t) => {
  intercept(t, 'models/minilm.onnx', beginModel);
  const page = await open(t, 'index.html', PHONE);
  await page.locator('#status', { hasText: 'Loading the model: 3.0 MB of 90.4 MB' }).waitFor();
  await assertInView(page, '#progress');
  await page.locator('#again').scrollIntoViewIfNeeded();
  await assertInView(page, '#status');
});

const drop = (response) => response.destroy();
const FAILURES = [
  ['models/tokenizer.json', drop, "The model's vocabulary"],
  ['models/minilm.onnx', (response) => beginModel(response, () => drop(response)), 'The model'],
  ['engines.json', drop, 'The list of engines'],
  ['pkg/index.js', drop, 'The engine'],
  ['pkg/worker.js', drop, 'The engine'],
];
for (const [name, answer, what] of FAILURES) {
  test(`a failed download of ${name} is said plainly, and can be tried again`, async (t) => {
    const restore = intercept(t, name, answer);
    const page = await open(t, 'index.html', PHONE);
    assert.equal(await rested(page), `${what} could not be downloaded. Check your connection.`);
    await assertInView(page, '#retry');
    restore();
    await page.click('#retry');
    await settled(page);
    assert.match(await best(page), /dough/);
  });
}

test('the table holds only times for the same sentences and query', async (t) => {
  const page = await open(t, 'index.html');
  await chooseEngine(page, 'ndarray');
  await page.fill('#sentences', lines(3));
  await settled(page);
  await chooseEngine(page, 'cpu');
  assert.deepEqual((await rows(page)).map((row) => row.match(/ ms/g).length), [3, 3]);

  await page.fill('#sentences', lines(4));
  await settled(page);
  assert.match(String(await rows(page)), /^CPU[^\t]*\t[\d.]+ ms\t–\t[\d.]+ ms$/);
  await page.click('#again');
  await settled(page);
  assert.doesNotMatch(String(await rows(page)), /–/);
});

test('the end of a line of 1,000 words counts, and its row is short', async (t) => {
  const page = await open(t, 'index.html', PHONE);
  const filler = 'the committee reviewed the annual budget and the new timetable '.repeat(100);
  await page.fill('#sentences', `The shop sells socks.\nShe cooked a soup.\n${filler}knead the dough and bake the loaf in a hot oven`);
  await settled(page);
  assert.match(await best(page), /^… .*bake the loaf in a hot oven$/);
  assert((await page.locator('#results li').first().boundingBox()).height < 220);
});

test('a long run shows how far it is, and another engine takes over at once', async (t) => {
  const page = await open(t, 'index.html');
  await chooseEngine(page, 'ndarray');
  await page.fill('#sentences', lines(500));
  await page.locator('#status', { hasText: /Reading the sentences: [1-9]%/ }).waitFor({ timeout: 120_000 });
  await page.selectOption('#engine', 'cpu');
  assert.equal(await settled(page), 'Searched 500 sentences. The best 50 are shown.');
  assert.equal(await page.locator('#results li').count(), 50);
  assert.match((await rows(page)).find((row) => row.startsWith('ndarray')), /–\t–$/);
});

test('after leaving and going back, the menu names the engine in use, and the text is the one searched', async (t) => {
  const page = await open(t, 'index.html');
  await page.fill('#query', 'pets');
  await chooseEngine(page, 'ndarray');
  await page.click('nav >> text=Manual');
  await page.goBack();
  await settled(page);
  assert.equal(await page.inputValue('#engine'), 'ndarray');
  assert.equal(await page.textContent('#engine-in-use'), 'ndarray');
  assert.match(await best(page), /cat/);
});

const lettering = (fill) =>
  `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 400 200"><text x="40" y="162" font-size="36" font-family="sans-serif" font-weight="bold" fill="${fill}">Fresh bread today</text></svg>`;

async function transparentPng(page, svg) {
  const render = async (svg) => {
    const image = Object.assign(new Image(400, 200), { src: `data:image/svg+xml,${encodeURIComponent(svg)}` });
    await image.decode();
    const canvas = new OffscreenCanvas(400, 200);
    canvas.getContext('2d').drawImage(image, 0, 0, 400, 200);
    return (await canvas.convertToBlob()).bytes();
  };
  return Buffer.from(await page.evaluate(render, svg));
}

test('each picture gets its own map, a transparent one and an SVG too', async (t) => {
  const page = await open(t, 'image.html');
  await settled(page);
  await page.evaluate(() => addEventListener('change', () => (globalThis.mapsMeanwhile = document.querySelectorAll('#map canvas').length)));
  const pictures = [
    { name: 'white.png', mimeType: 'image/png', buffer: await transparentPng(page, lettering('white')) },
    { name: 'black.png', mimeType: 'image/png', buffer: await transparentPng(page, lettering('black')) },
    { name: 'drawing.svg', mimeType: 'image/svg+xml', buffer: Buffer.from(lettering('white')) },
  ];
  for (const picture of pictures) {
    await page.setInputFiles('#file', picture);
    await settled(page);
    assert.equal(await page.evaluate('mapsMeanwhile'), 0);
    const [text, blank] = await mapAt(page, [[0.3, 0.75], [0.3, 0.15]]);
    assert(text > 200 && blank < 30, `${picture.name} gave ${text} on its text and ${blank} above it`);
  }
});

test('a file that is no image is refused in view, and no old picture stays under its name', async (t) => {
  const page = await open(t, 'image.html', PHONE);
  await settled(page);
  await page.setInputFiles('#file', { name: 'notes.txt', mimeType: 'text/plain', buffer: Buffer.from('notes') });
  assert.equal(await rested(page), 'notes.txt is not an image that this browser can read.');
  await assertInView(page, '#status');
  assert(await page.isHidden('#picture'));
});
