// `npm start` in a new clone, used as a visitor would.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { appendFileSync, cpSync, existsSync } from 'node:fs';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { after, before, test } from 'node:test';
import { GPU_CANVAS, launch } from '../support/browser.mjs';
import { ROOT, exec, scratch } from '../support/build.mjs';
import { writeFixtures } from '../support/fixtures.mjs';
import { DESKTOP, mapAt, settled } from './site.mjs';

let demo, browser, origin;

/** The files that a commit of the working tree would hold. */
async function clone() {
  const folder = scratch();
  const listed = await exec('git', ['ls-files', '--cached', '--others', '--exclude-standard'], { cwd: ROOT });
  const files = listed.trim().split('\n').filter((file) => existsSync(path.join(ROOT, file)));
  for (const file of files) cpSync(path.join(ROOT, file), path.join(folder, file));
  // A runtime that the cache has no engines for, so that the later ones take a while.
  appendFileSync(path.join(folder, 'src/lib.rs'), `// ${folder}\n`);
  return folder;
}

before(async () => {
  demo = spawn(process.execPath, [path.join(await clone(), 'www/start.mjs'), '--port', '0'], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  for await (const line of createInterface(demo.stdout)) if ((origin = /http:\S+/.exec(line)?.[0])) break;
  demo.stdout.resume();
  assert(origin, 'the demo did not start');
  browser = await launch({ args: GPU_CANVAS });
});
after(() => Promise.all([browser?.close(), demo.kill()]));

async function open(t, name) {
  const page = await browser.newPage({ viewport: DESKTOP });
  const problems = [];
  page.on('pageerror', (error) => problems.push(error.message));
  page.on('console', (message) => message.type() === 'error' && problems.push(message.text()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(problems, []);
  });
  await page.goto(`${origin}${name}.html`);
  await settled(page);
  return page;
}

test('the search page works with the first engine, and gains the others without a reload', async (t) => {
  const page = await open(t, 'index');
  const best = () => page.locator('#results li span').first().textContent();
  assert.match(await best(), /dough/);
  assert.match(await page.textContent('#engine-in-use'), /CPU/);
  assert.match(await page.textContent('#building'), /Still being built: .*WebGPU, ndarray/);
  assert.equal(await page.locator('#engine option:disabled').count(), 2);

  await page.locator('#building:empty').waitFor({ state: 'attached', timeout: 3_600_000 });
  await page.fill('#sentences', 'It will rain.\n\n<b>Cats</b> purr.\nStocks fell.');
  await page.fill('#query', 'pets');
  await settled(page);
  assert.equal(await best(), '<b>Cats</b> purr.');
  for (const [engine, label] of [
    ['webgpu', /WebGPU/],
    ['ndarray', /ndarray/],
    ['cpu', /CPU, .*SIMD/],
  ]) {
    await page.selectOption('#engine', engine);
    await settled(page);
    assert.equal(await best(), '<b>Cats</b> purr.');
    assert.match(await page.textContent('#engine-in-use'), label);
    assert.match(await page.innerText('#timings .current'), /(\s+[\d.]+ ms){3}/);
  }
});

test('the image page marks the text, on the CPU and straight from the GPU', async (t) => {
  const page = await open(t, 'image');
  for (const [engine, source] of [
    ['cpu', /the CPU/],
    ['webgpu', /the GPU/],
  ]) {
    await page.selectOption('#engine', engine);
    await settled(page);
    assert.match(await page.textContent('#status'), source);
    const [heading, blank] = await mapAt(page, [[0.29, 0.15], [0.84, 0.66]]);
    assert(heading > 200 && blank < 30, `${engine} gave ${heading} on text and ${blank} beside it`);
  }
});

test("a visitor's model runs on the general engines, under the demo's content security policy", async (t) => {
  const page = await open(t, 'model');
  await page.setInputFiles('#files', path.join(writeFixtures().models, 'dense.onnx'));
  await settled(page);
  await page.click('#trial button');
  assert.equal(await settled(page), 'dense.onnx ran on 5 of 5 engines.');
  assert.equal(await page.locator('#outcomes .agrees').count(), 4);
});
