// A package of the given models with only the webgpu engine, and workers whose use of WebGPU is watched.
import path from 'node:path';
import { after, before } from 'node:test';
import { fileURLToPath } from 'node:url';
import { launch } from '../support/browser.mjs';
import { buildPackage, scratch } from '../support/build.mjs';
import { reference } from '../support/reference.mjs';
import { remoteWorker } from '../support/remote.mjs';
import { serve } from '../support/server.mjs';

/** `graphs` maps names to functions that make a Graph. */
export async function harness(graphs) {
  const models = scratch();
  const file = (name) => path.join(models, `${name}.onnx`);
  const pkg = await buildPackage(Object.entries(graphs).map(([name, make]) => make().save(file(name))), { engines: 'webgpu' });
  let server, browser, page;
  before(async () => {
    [server, browser] = await Promise.all([serve({ pkg, models, gpu: fileURLToPath(new URL('.', import.meta.url)) }), launch()]);
    server.routes.set('/pkg/watched.js', (_, response) =>
      response.setHeader('content-type', 'text/javascript').end("import '/gpu/watch.mjs'; import './worker.js';"));
    page = await browser.newPage();
    await page.goto(server.origin);
  });
  after(async () => {
    await browser?.close();
    server?.close();
  });

  return {
    pkg,
    expected: (name, inputs) => reference(file(name), inputs),

    /** `settings` are those of watch.mjs. */
    async worker(t, settings) {
      const worker = await remoteWorker(page, '/pkg/watched.js');
      t.after(worker.terminate);
      const watch = (changes) => worker.call('watch', changes);
      await watch(settings);
      return Object.assign(worker, {
        watch,
        load: (name, options, sessionId = name) => worker.call('load-session', { sessionId, manifest: { graphUrl: `/models/${name}.onnx` }, options }),
        run: async (sessionId, inputs) => (await worker.call('run-session', { sessionId, inputs })).outputs,
        gpuBytes: async () => (await worker.call('get-stats')).gpuBytes,
        /** How often `work` made the worker call each WebGPU method. */
        async calls(work) {
          await watch();
          await work();
          return watch();
        },
      });
    },
  };
}
