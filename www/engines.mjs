// Builds the demo's package one engine at a time, and tells the pages how far it has come.
import { renameSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { ROOT, run } from '../bin/system.js';

/** @param {string[]} args */
const kiln = (...args) => run(process.execPath, [path.join(ROOT, 'bin', 'onnx-kiln.js'), ...args]);

/**
 * The CPU's builds need no Burn, so they come first, led by the one that every browser runs.
 * @param {string[]} engines
 * @returns {string[]}
 */
function soonestFirst(engines) {
  const isCpu = (/** @type {string} */ name) => name.startsWith('cpu');
  const first = engines.includes('cpu') ? ['cpu-fixed'] : [];
  return [...new Set([...first, ...engines.filter(isCpu), ...engines])];
}

/**
 * @param {string} site
 * @param {{ready: string[], building: string[], failed: string[]}} progress as src/engines.ts reads it
 */
function publish(site, progress) {
  const file = path.join(site, 'engines.json');
  writeFileSync(`${file}.part`, JSON.stringify(progress));
  renameSync(`${file}.part`, file);
}

/**
 * Each build takes the earlier engines from the cache, with the same build id, so open pages can go on using them.
 * @param {{site: string, models: string[], engines: string[]}} demo
 * @param {() => Promise<void>} [onFirst] called when the package has its first engine
 * @returns {Promise<number>} the exit code of the build that failed, or zero
 */
export async function buildEngines({ site, models, engines }, onFirst) {
  const order = soonestFirst(engines);
  const flags = ['--any', '--out', path.join(site, 'pkg'), '--name', 'demo-models'];
  for (const done of order.keys()) {
    const ready = order.slice(0, done + 1);
    const code = await kiln('build', ...models, ...flags, '--engines', ready.join());
    if (code !== 0) {
      publish(site, { ready: order.slice(0, done), building: [], failed: order.slice(done) });
      return code;
    }
    publish(site, { ready, building: order.slice(done + 1), failed: [] });
    if (done === 0) await onFirst?.();
  }
  return 0;
}
