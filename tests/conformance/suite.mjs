// ONNX's backend node tests: which of them `check` accepts, and how those fare on an engine.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { launch } from '../support/browser.mjs';
import { ROOT, buildPackage } from '../support/build.mjs';
import { generated } from '../support/python.mjs';
import { ENGINES } from '../support/remote.mjs';
import { serve } from '../support/server.mjs';

const HERE = fileURLToPath(new URL('.', import.meta.url));
/** Keeps each command line short enough for Windows. */
const PER_PACKAGE = process.platform === 'win32' ? 150 : 600;
const BUILDS = { cpu: 'cpu-relaxed', webgpu: 'webgpu', ndarray: 'ndarray' };

const folder = await generated(path.join(HERE, 'export_cases.py'), ['onnx==1.24.0']);
const file = (name) => path.join(folder, `${name}.onnx`);
const batches = (names) => Array.from({ length: Math.ceil(names.length / PER_PACKAGE) }, (_, n) => names.slice(n * PER_PACKAGE, (n + 1) * PER_PACKAGE));

/** `cases` maps each test's name to its operators. */
export const { onnx: version, cases } = JSON.parse(readFileSync(path.join(folder, 'index.json'), 'utf8'));

/** Why `check` refuses a test, by its name. */
export function refusals() {
  const lines = batches(Object.keys(cases)).flatMap((names) => {
    const args = [path.join(ROOT, 'bin/onnx-kiln.js'), 'check', '--json', ...names.map(file)];
    return spawnSync(process.execPath, args, { encoding: 'utf8', maxBuffer: 2 ** 28 }).stdout.trim().split('\n').map((line) => JSON.parse(line));
  });
  if (lines.length !== Object.keys(cases).length) throw new Error(`check answered for ${lines.length} files`);
  const reason = ({ error, message }) => error.problems[0]?.reason ?? message;
  return Object.fromEntries(lines.filter(({ ok }) => !ok).map((line) => [path.parse(line.file).name, reason(line)]));
}

/** Builds and runs these tests. Returns what went wrong, by name. */
export async function failures(names, engine) {
  const found = {};
  for (const batch of batches(names)) {
    const pkg = await buildPackage(batch.map(file), { engines: BUILDS[engine] });
    const [server, browser] = [await serve({ pkg, cases: folder, here: HERE }), await launch({ gpu: true })];
    try {
      const page = await browser.newPage();
      await page.goto(server.origin);
      const run = async (args) => (await import('/here/page.mjs')).runCases(...args);
      Object.assign(found, await page.evaluate(run, [batch, ENGINES[engine]]));
    } finally {
      await browser.close();
      server.close();
    }
  }
  return found;
}
