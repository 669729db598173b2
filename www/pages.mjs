// Writes all of the site but its models and its package.
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { build } from 'esbuild';
import { ROOT } from '../bin/system.js';
import { DEMOS, layout } from './layout.mjs';
import { buildManual } from './manual.mjs';

const WWW = path.join(ROOT, 'www');

/** What onnxruntime-web's smallest bundles for the CPU and for WebGPU load. */
const PEER_FILES = [
  'ort.wasm.min.mjs',
  'ort.webgpu.min.mjs',
  'ort-wasm-simd-threaded.mjs',
  'ort-wasm-simd-threaded.wasm',
  'ort-wasm-simd-threaded.asyncify.mjs',
  'ort-wasm-simd-threaded.asyncify.wasm',
];

/** @param {string} name */
const fragment = (name) => readFileSync(path.join(WWW, 'pages', name), 'utf8');

/** @param {string} site */
function writeDemos(site) {
  for (const demo of DEMOS) {
    const parts = [`<h1>${demo.title}</h1>`, fragment('activity.html'), fragment(demo.file)];
    if (demo.hasPanel) parts.push(fragment('panel.html'));
    const page = { ...demo, current: demo, content: parts.join('\n') };
    writeFileSync(path.join(site, demo.file), layout(page));
  }
}

/** @param {string} site */
function copyPeer(site) {
  const dist = path.dirname(createRequire(import.meta.url).resolve('onnxruntime-web'));
  for (const name of PEER_FILES) cpSync(path.join(dist, name), path.join(site, 'ort', name));
}

/** @param {string} site */
export async function buildPages(site) {
  cpSync(path.join(WWW, 'static'), site, { recursive: true });
  writeDemos(site);
  buildManual(site);
  copyPeer(site);
  const scripts = DEMOS.map(({ script }) => ({ in: path.join(WWW, 'src', `${script}.ts`), out: script }));
  const peerWorker = { in: path.join(ROOT, 'js/harness/peer-worker.ts'), out: 'peer-worker' };
  await build({ entryPoints: [...scripts, peerWorker], outdir: site, bundle: true, format: 'esm', minify: true });
}
