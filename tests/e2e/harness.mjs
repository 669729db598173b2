// One browser, server and fixture package for a test file.
import path from 'node:path';
import { after, before } from 'node:test';
import { fileURLToPath } from 'node:url';
import { launch } from '../support/browser.mjs';
import { fixturePackage } from '../support/fixtures.mjs';
import { reference } from '../support/reference.mjs';
import { ENGINES, remoteWorker } from '../support/remote.mjs';
import { serve } from '../support/server.mjs';
import { assertClose, noise } from '../support/tensors.mjs';

export const rows = (batch, seed = 1) => ({ x: noise([batch, 40], { seed }) });

export const load = (name, options, manifest = { graphUrl: `/models/${name}.onnx` }) => ({
  sessionId: name,
  manifest,
  options,
});

export const script = (text) => (_, response) => response.setHeader('content-type', 'text/javascript').end(text);

export async function harness(launchOptions) {
  const folders = { ...(await fixturePackage()), e2e: fileURLToPath(new URL('.', import.meta.url)) };
  const h = {
    ...folders,
    folders,
    model: (name) => path.join(folders.models, `${name}.onnx`),
    expected: (name, inputs, options) => reference(h.model(name), inputs, options),

    /** A page with its own storage, closed after the test. `page.warnings` collects console warnings. */
    async page(t, { origin = h.server.origin, browser = h.browser } = {}) {
      const context = await browser.newContext();
      t.after(() => context.close());
      const page = await context.newPage();
      page.warnings = [];
      page.on('console', (message) => message.type() === 'warning' && page.warnings.push(message.text()));
      await page.goto(origin);
      return page;
    },

    /** A worker that obeys sabotage.mjs. With `engine`, it is configured for that one, which `load` then uses. */
    async worker(t, engine, page = h.sharedPage) {
      const worker = await remoteWorker(page, '/pkg/sabotaged.js');
      if (page === h.sharedPage) t.after(worker.terminate);
      await worker.call('get-stats');
      const { runtime, options } = ENGINES[engine] ?? {};
      if (runtime) await worker.call('configure-runtime', runtime);
      return Object.assign(worker, {
        options,
        sabotage: (fault) => worker.call('sabotage', fault),
        load: (name, extra, manifest) => worker.call('load-session', load(name, { ...options, ...extra }, manifest)),
        run: async (sessionId, inputs) => (await worker.call('run-session', { sessionId, inputs })).outputs,
        stages: async () => (await worker.statuses()).map(({ stage }) => stage),
        /** Checks that the dense model, already loaded, gives the reference's result. */
        assertRuns: async (seed = 1) =>
          assertClose(await worker.run('dense', rows(2, seed)), await h.expected('dense', rows(2, seed))),
      });
    },

    async serve(options, otherFolders) {
      const server = await serve({ ...folders, ...otherFolders }, options);
      server.routes.set('/pkg/sabotaged.js', script("import '/e2e/sabotage.mjs'; import './worker.js';"));
      return server;
    },
  };
  before(async () => {
    [h.server, h.browser] = await Promise.all([h.serve(), launch(launchOptions)]);
    h.sharedPage = await h.browser.newPage();
    await h.sharedPage.goto(h.server.origin);
  });
  after(async () => {
    await h.browser?.close();
    h.server?.close();
  });
  return h;
}
