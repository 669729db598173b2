// The demo's pages with the general engines, under a sub-path of a static host that sets no header.
// $DEMO_SCREENSHOTS names a folder for a picture of each test's page.
import assert from 'node:assert/strict';
import { symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { after } from 'node:test';
import { buildPages } from '../../www/pages.mjs';
import { GPU_CANVAS, launch } from '../support/browser.mjs';
import { buildPackage, scratch } from '../support/build.mjs';
import { serve } from '../support/server.mjs';

export const DESKTOP = { width: 1200, height: 820 };
export const PHONE = { width: 390, height: 720 };
export const NARROWEST = { width: 320, height: 640 };

/** `folders` are served beside the site, which is at /site/. */
export async function startSite(folders = {}) {
  const site = scratch();
  await buildPages(site);
  symlinkSync(await buildPackage([], { engines: 'cpu-relaxed,webgpu,ndarray', args: ['--any'] }), path.join(site, 'pkg'));
  writeFileSync(path.join(site, 'engines.json'), JSON.stringify({ ready: ['cpu', 'webgpu', 'ndarray'], building: [], failed: [] }));
  const server = await serve({ site, ...folders }, { headers: {} });
  const browser = await launch({ args: GPU_CANVAS });
  after(() => browser.close().finally(server.close));

  async function open(t, name, viewport = DESKTOP) {
    const page = await browser.newPage({ viewport });
    const crashes = [];
    page.on('pageerror', (error) => crashes.push(error.message));
    t.after(async () => {
      const picture = process.env.DEMO_SCREENSHOTS && path.join(process.env.DEMO_SCREENSHOTS, `${t.name.replace(/\W+/g, '-')}.png`);
      if (picture) await page.screenshot({ path: picture, fullPage: true });
      await page.close();
      assert.deepEqual(crashes, []);
    });
    await page.goto(`${server.origin}/site/${name}`);
    return page;
  }
  return { site, server, open };
}

/** Waits until the page is at rest, and returns what it says then. */
export async function rested(page) {
  await page.locator('body[aria-busy=false]').waitFor({ timeout: 300_000 });
  return page.textContent('#status');
}

/** Like `rested`, where the page must not have failed. */
export async function settled(page) {
  const status = await rested(page);
  assert.equal(await page.getAttribute('#status', 'class'), '', status);
  return status;
}

export async function assertInView(page, selector) {
  const { y, height } = await page.locator(selector).boundingBox();
  assert(y >= 0 && y + height <= page.viewportSize().height, `${selector} is at ${y}`);
}

/** Nothing is wider than the screen, and each control is at least 44 px tall. */
export async function assertFits(page) {
  const faults = await page.evaluate(() => {
    const controls = [...document.querySelectorAll('button, input, select, textarea, summary, nav a')];
    const small = controls.filter((control) => control.checkVisibility() && control.getBoundingClientRect().height < 44);
    const { scrollWidth, clientWidth } = document.documentElement;
    return [...small.map((control) => control.outerHTML), ...(scrollWidth > clientWidth ? [`${scrollWidth} px wide`] : [])];
  });
  assert.deepEqual(faults, []);
}

/** The red of the image page's map at these points, which are given as shares of its width and height. */
export async function mapAt(page, points) {
  const picture = await page.locator('#map canvas').screenshot();
  const read = async ([bytes, points]) => {
    const image = await createImageBitmap(new Blob([bytes]));
    const context = new OffscreenCanvas(image.width, image.height).getContext('2d');
    context.drawImage(image, 0, 0);
    return points.map(([x, y]) => context.getImageData(x * image.width, y * image.height, 1, 1).data[0]);
  };
  return page.evaluate(read, [new Uint8Array(picture), points]);
}
