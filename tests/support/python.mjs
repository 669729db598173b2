// Runs the few steps that only Python's packages can do, in an environment of their own in the per-user cache.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync } from 'node:fs';
import path from 'node:path';
import { CACHE } from '../../bin/system.js';
import { exec } from './build.mjs';

const digest = (content) => createHash('sha256').update(content).digest('hex').slice(0, 12);

/** Returns an interpreter that has these packages. */
export async function pythonWith(packages) {
  const environment = path.join(CACHE, 'python', digest(packages.join()));
  const python = path.join(environment, process.platform === 'win32' ? 'Scripts' : 'bin', 'python');
  await exec(process.env.PYTHON ?? 'python3', ['-m', 'venv', environment]);
  await exec(python, ['-m', 'pip', 'install', '--quiet', ...packages]);
  return python;
}

/** Runs `script` with a folder to fill, and returns that folder. It runs again only after it or its packages change. */
export async function generated(script, packages) {
  const folder = path.join(CACHE, 'generated', `${path.parse(script).name}-${digest(readFileSync(script) + packages)}`);
  if (existsSync(folder)) return folder;
  const python = await pythonWith(packages);
  const draft = `${folder}.part`;
  rmSync(draft, { recursive: true, force: true });
  mkdirSync(draft, { recursive: true });
  await exec(python, ['-B', script, draft]);
  renameSync(draft, folder);
  return folder;
}
