// The general engines, in Chromium.
import { fileURLToPath } from 'node:url';
import { BUILDS } from '../models/harness.mjs';
import { launch } from '../support/browser.mjs';
import { buildPackage } from '../support/build.mjs';
import { serve } from '../support/server.mjs';
import { encode, feedsOf } from './graph.mjs';

export const ENGINE_NAMES = Object.keys(BUILDS);

/** `run(engine, graphs)` gives `{ error }` for each graph, or the `outputs` of one run and those of the next, `again`. */
export async function openEngines() {
  const pkg = await buildPackage([], { engines: Object.values(BUILDS).join(), args: ['--any'] });
  const server = await serve({ pkg, differential: fileURLToPath(new URL('.', import.meta.url)) });
  const browser = await launch({ gpu: true });
  const page = await browser.newPage();
  await page.goto(server.origin);
  return {
    run(engine, graphs) {
      const jobs = graphs.map((graph) => ({ model: Uint8Array.from(encode(graph)), inputs: feedsOf(graph) }));
      return page.evaluate(
        async (request) => (await import('/differential/engines-page.mjs')).runAll(...request),
        [engine, jobs],
      );
    },
    close: () => browser.close().finally(server.close),
  };
}
