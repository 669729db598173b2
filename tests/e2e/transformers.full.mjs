// A real client of onnxruntime-web, with only its import of that changed.
import assert from 'node:assert/strict';
import path from 'node:path';
import { test } from 'node:test';
import { launch } from '../support/browser.mjs';
import { buildPackage } from '../support/build.mjs';
import { HUB_CACHE, hubFile } from '../support/hub.mjs';
import { serve } from '../support/server.mjs';
import { assertClose } from '../support/tensors.mjs';
import { tool } from '../support/tools.mjs';

const REPO = 'Xenova/all-MiniLM-L6-v2';

test("@huggingface/transformers' feature extraction gives the same vectors on ./ort", async (t) => {
  const [model] = await Promise.all(
    ['onnx/model.onnx', 'config.json', 'tokenizer.json', 'tokenizer_config.json'].map((file) => hubFile(REPO, file)),
  );
  const modules = path.join(await tool('@huggingface/transformers'), '../..');
  const server = await serve({ pkg: await buildPackage([model], { engines: 'cpu' }), hub: HUB_CACHE, modules });
  const browser = await launch({ gpu: false });
  t.after(() => browser.close().then(server.close));

  async function embedWith(runtime, wasmPaths) {
    const imports = {
      'onnxruntime-web/webgpu': runtime,
      'onnxruntime-common': '/modules/onnxruntime-common/dist/esm/index.js',
    };
    const html = `<!doctype html><script type="importmap">${JSON.stringify({ imports })}</script>`;
    server.routes.set('/', (_, response) => response.setHeader('content-type', 'text/html').end(html));
    const page = await browser.newPage();
    await page.goto(server.origin);
    return page.evaluate(
      async ([repo, wasmPaths]) => {
        const { env, pipeline } = await import('/modules/@huggingface/transformers/dist/transformers.web.js');
        Object.assign(env, {
          allowRemoteModels: false,
          allowLocalModels: true,
          localModelPath: '/hub/',
          useBrowserCache: false,
        });
        if (wasmPaths) env.backends.onnx.wasm.wasmPaths = wasmPaths;
        const extract = await pipeline('feature-extraction', repo, { dtype: 'fp32' });
        const { type, dims, data } = await extract(
          ['A kiln fires clay.', 'Pottery needs an oven that gets very hot.'],
          { pooling: 'mean', normalize: true },
        );
        await extract.dispose();
        return { vectors: { type, dims, data } };
      },
      [REPO, wasmPaths],
    );
  }

  const ours = await embedWith('/pkg/ort.js');
  assert.deepEqual(
    server.requests.filter((line) => /onnxruntime-web|\.wasm/.test(line) && !line.includes('/pkg/')),
    [],
  );
  assert.deepEqual(ours.vectors.dims, [2, 384]);
  assertClose(
    ours,
    await embedWith('/modules/onnxruntime-web/dist/ort.webgpu.bundle.min.mjs', '/modules/onnxruntime-web/dist/'),
  );
});
