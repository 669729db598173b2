// onnx-kiln as its users get it: packed by npm, and installed into a project.
import { symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { ROOT, scratch } from './build.mjs';
import { npm } from './tools.mjs';

/** Runs `npm pack`, with its scripts, and returns the tarball. */
export async function pack(cwd = ROOT) {
  const folder = scratch();
  const [{ filename }] = JSON.parse(await npm(['pack', '--json', '--pack-destination', folder], { cwd }));
  return path.join(folder, filename);
}

export function emptyProject() {
  const folder = scratch();
  writeFileSync(path.join(folder, 'package.json'), '{"type": "module"}');
  return folder;
}

/** With these, npm fails where it would warn of an install script. */
export const INSTALL = ['install', '--no-audit', '--no-fund', '--strict-allow-scripts'];

/** Returns a new project that has these installed. */
export async function install(...specs) {
  const cwd = emptyProject();
  await npm([...INSTALL, ...specs], { cwd });
  return cwd;
}

/** The environment of a machine that has Node, an empty cache and nothing else. */
export function nodeAlone() {
  const programs = scratch();
  symlinkSync(process.execPath, path.join(programs, path.basename(process.execPath)));
  return { PATH: programs, HOME: scratch(), ONNX_KILN_CACHE: scratch() };
}
