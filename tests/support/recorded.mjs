// Models with recorded results: NAME.onnx beside NAME.json, which holds inputs, outputs and tolerances.
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { openPackage } from '../models/harness.mjs';
import { NATIVE, nativeRunner } from '../models/native.mjs';
import { replay } from './recorded-case.mjs';
import { ENGINES } from './remote.mjs';

/** Keeps each command line short enough for Windows. */
const PER_COMMAND = process.platform === 'win32' ? 150 : 700;

export const batches = (names) =>
  Array.from({ length: Math.ceil(names.length / PER_COMMAND) }, (_, at) => names.slice(at * PER_COMMAND, (at + 1) * PER_COMMAND));

async function inBrowser(folder, names, files, engine, flags) {
  const { page, close } = await openPackage(folder, files, [engine], flags);
  const run = async (args) => (await import('/support/recorded-page.mjs')).runCases(...args);
  return page.evaluate(run, [names, ENGINES[engine]]).finally(close);
}

async function natively(folder, names, files, engine) {
  const [{ run, close }, found] = [await nativeRunner(files), {}];
  for (const [at, name] of names.entries()) {
    const recorded = JSON.parse(readFileSync(path.join(folder, `${name}.json`), 'utf8'));
    const replayed = replay(recorded, (inputs) => run(engine, files[at], inputs), { gpu: NATIVE[engine] === 'gpu' });
    await replayed.catch((error) => (found[name] = error.message));
  }
  await close();
  return found;
}

/** Runs these models of `folder`: compiled, many to a package, or on a `general` web engine. Returns what went wrong, by name. */
export async function failures(folder, names, engine, { general = false } = {}) {
  if (general) return inBrowser(folder, names, [], engine, ['--any']);
  const found = {};
  for (const batch of batches(names)) {
    const files = batch.map((name) => path.join(folder, `${name}.onnx`));
    Object.assign(found, await (engine in NATIVE ? natively : inBrowser)(folder, batch, files, engine));
  }
  return found;
}
