import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

const scratches = [];
process.on('exit', () => scratches.forEach((folder) => rmSync(folder, { recursive: true, force: true })));

/** A folder that goes when the process ends. */
export function scratch() {
  const folder = mkdtempSync(path.join(tmpdir(), 'onnx-kiln-test-'));
  scratches.push(folder);
  return folder;
}

/** Runs a program to its end and returns what it printed. A failure throws, with all of its output. */
export async function exec(program, args, options = {}) {
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'pipe'], ...options });
  const [stdout, stderr] = [child.stdout, child.stderr].map((stream) => stream.setEncoding('utf8').toArray());
  const [code, signal] = await once(child, 'close');
  const [printed, complaints] = [(await stdout).join(''), (await stderr).join('')];
  if (code !== 0)
    throw new Error(`${program} ${args.join(' ')} ended with ${code ?? signal}:\n${printed}${complaints}`);
  return printed;
}

/**
 * Runs `onnx-kiln build` into a scratch folder, and returns that. The command keeps engines in the per-user cache,
 * so test files that ask for the same models share one compilation.
 */
export async function buildPackage(models, { engines, args = [] } = {}) {
  const out = path.join(scratch(), 'pkg');
  const flags = ['--out', out, ...(engines ? ['--engines', engines] : []), ...args];
  await exec(process.execPath, [path.join(ROOT, 'bin/onnx-kiln.js'), 'build', ...models, ...flags]);
  return out;
}

/** What `onnx-kiln check --operators` lists. */
export async function acceptedOperators() {
  const printed = await exec(process.execPath, [path.join(ROOT, 'bin/onnx-kiln.js'), 'check', '--operators']);
  return printed.trim().split('\n');
}
