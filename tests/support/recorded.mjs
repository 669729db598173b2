// Models with recorded results: NAME.onnx beside NAME.json, which holds inputs, outputs and tolerances.
import path from 'node:path';
import { openPackage } from '../models/harness.mjs';
import { ENGINES } from './remote.mjs';

/** Keeps each command line short enough for Windows. */
const PER_COMMAND = process.platform === 'win32' ? 150 : 700;

export const batches = (names) =>
  Array.from({ length: Math.ceil(names.length / PER_COMMAND) }, (_, at) => names.slice(at * PER_COMMAND, (at + 1) * PER_COMMAND));

/** Builds these models of `folder`, many to a package, and runs them. Returns what went wrong, by name. */
export async function failures(folder, names, engine) {
  const found = {};
  for (const batch of batches(names)) {
    const { page, close } = await openPackage(folder, batch.map((name) => path.join(folder, `${name}.onnx`)), [engine]);
    const run = async (args) => (await import('/support/recorded-page.mjs')).runCases(...args);
    Object.assign(found, await page.evaluate(run, [batch, ENGINES[engine]]).finally(close));
  }
  return found;
}
