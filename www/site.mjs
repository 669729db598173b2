// Fetches the demo's models, builds the site into www/public, and serves it on this machine as soon as it has an engine.
import { once } from 'node:events';
import { cpSync, mkdirSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import path from 'node:path';
import { parseArgs } from 'node:util';
import sirv from 'sirv';
import { useProgram } from '../bin/programs.js';
import { ROOT, runMain, say, SetupError } from '../bin/system.js';
import { useWasmBindgen, useWasmRust } from '../bin/toolchain.js';
import { buildEngines } from './engines.mjs';
import { searchFiles, textDetector } from './models.mjs';
import { buildPages } from './pages.mjs';

// Cross-origin isolation lets the CPU engine use threads. A visitor's model may come from any host.
const HEADERS = {
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-embedder-policy': 'require-corp',
  'content-security-policy':
    "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; img-src 'self' blob:; connect-src 'self' http: https:",
};

const { values: options } = parseArgs({
  options: {
    port: { type: 'string', default: process.env.PORT ?? '8080' },
    engines: { type: 'string', default: 'webgpu,cpu,ndarray' },
    detector: { type: 'string' },
    out: { type: 'string', default: path.join(ROOT, 'www', 'public') },
    'no-serve': { type: 'boolean', default: false },
  },
});
const site = path.resolve(options.out);

/** @returns {Promise<string[]>} the .onnx files in the site */
async function placeModels() {
  const files = {
    ...(await searchFiles()),
    'ocr-detect.onnx':
      options.detector ??
      (await textDetector().catch(({ message }) => {
        say(`${message} The image page stays off; \`npm start -- --detector FILE\` takes a PP-OCR detection model.`);
      })),
  };
  const folder = path.join(site, 'models');
  mkdirSync(folder, { recursive: true });
  for (const [name, source] of Object.entries(files)) {
    // The ETag derives from the time, and the browser keeps its copy while that is unchanged.
    if (source) cpSync(source, path.join(folder, name), { preserveTimestamps: true });
    else rmSync(path.join(folder, name), { force: true });
  }
  return Object.keys(files)
    .filter((name) => files[name] && name.endsWith('.onnx'))
    .map((name) => path.join(folder, name));
}

async function serve() {
  const files = sirv(site, { dev: true, etag: true });
  const server = createServer((request, response) =>
    files(request, response.setHeaders(new Map(Object.entries(HEADERS)))),
  );
  await once(server.listen(Number(options.port), '127.0.0.1'), 'listening').catch(({ message }) => {
    throw new SetupError(
      `Cannot serve on port ${options.port} (${message}). Try \`npm start -- --port 0\` for a free one.`,
    );
  });
  console.log(`The demo is at http://127.0.0.1:${server.address().port}/`);
}

/** The command would ask for these itself, but only once the models have arrived. */
async function compilePrograms() {
  await useProgram('cli');
  await useProgram('generator');
}

await runMain(async () => {
  const rust = useWasmRust();
  const engines = options.engines.split(',').map((name) => name.trim());
  const prepared = Promise.all([placeModels(), rust.then(compilePrograms), buildPages(site)]);
  const onFirst = options['no-serve'] ? undefined : serve;
  const built = prepared.then(([models]) => buildEngines({ site, models, engines }, onFirst));
  const [code] = await Promise.all([built, rust.then(useWasmBindgen)]);
  if (code === 0) console.log(`All engines are ready. Any static host can serve ${site}.`);
  return code;
});
