// What packages hold ready-built: the programs, and the general engines.
// scripts/pack.mjs and scripts/pack-platform.mjs write them.
import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { enginesHash } from './sources.js';
import { ROOT } from './system.js';

const PLATFORM = `${process.platform}-${process.arch}`;

export const PLATFORM_PACKAGE = `onnx-kiln-${PLATFORM}`;
export const OWN_PROGRAMS = path.join(ROOT, 'dist', 'programs');
export const RUNTIME = path.join(ROOT, 'dist', 'runtime');
/** Holds the hash of the engines' sources. */
export const RUNTIME_SOURCES = path.join(RUNTIME, 'sources.txt');

/**
 * Programs are compressed, which more than halves an installation's share of them, and needs no file modes.
 * @param {string} program
 * @param {string} hash of its sources
 * @returns {string}
 */
export const archiveName = (program, hash) => `${program}-${PLATFORM}-${hash}.gz`;

/**
 * @param {string} program
 * @param {string} hash of its sources
 * @returns {string | undefined} the archive in the platform's package, else the one in this package
 */
export function readyProgram(program, hash) {
  const name = archiveName(program, hash);
  return [inPlatformPackage(name), path.join(OWN_PROGRAMS, name)].find((file) => file && existsSync(file));
}

/**
 * @param {string} file
 * @returns {string | undefined}
 */
function inPlatformPackage(file) {
  try {
    return createRequire(import.meta.url).resolve(`${PLATFORM_PACKAGE}/${file}`);
  } catch (error) {
    if (/** @type {NodeJS.ErrnoException} */ (error).code !== 'MODULE_NOT_FOUND') throw error;
  }
}

/** @returns {string | undefined} the folder of the general engines, unless their sources have been edited since */
export function readyEngines() {
  const isCurrent = existsSync(RUNTIME_SOURCES) && readFileSync(RUNTIME_SOURCES, 'utf8') === enginesHash();
  return isCurrent ? RUNTIME : undefined;
}
