// Paths, child processes and locks for the launcher.
import { spawnSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import lockfile from 'proper-lockfile';
import { spawnTethered } from './tether.js';

export const ROOT = path.dirname(path.dirname(fileURLToPath(import.meta.url)));
export const CACHE = path.resolve(process.env.ONNX_KILN_CACHE || path.join(userCache(), 'onnx-kiln'));
export const TARGET = path.join(CACHE, 'target');

/** A failure whose message tells the user all that there is to know. */
export class SetupError extends Error {}

/** @returns {string} */
function userCache() {
  if (process.env.XDG_CACHE_HOME) return process.env.XDG_CACHE_HOME;
  if (process.platform === 'win32') return process.env.LOCALAPPDATA || path.join(os.homedir(), 'AppData', 'Local');
  return path.join(os.homedir(), process.platform === 'darwin' ? 'Library/Caches' : '.cache');
}

/** @param {string} message */
export function say(message) {
  console.error(`onnx-kiln: ${message}`);
}

/**
 * Sets the exit code to what `main` returns.
 * @param {() => Promise<number>} main
 */
export async function runMain(main) {
  try {
    mkdirSync(CACHE, { recursive: true });
    process.exitCode = await main();
  } catch (error) {
    if (!(error instanceof SetupError || (error instanceof Error && 'syscall' in error))) throw error;
    say(error.message);
    process.exitCode = 2;
  }
}

/**
 * What a program prints, or undefined if it is missing or fails.
 * Tools run in the cache, where no project's rust-toolchain.toml or .cargo/config.toml applies.
 * @param {string} program
 * @param {string[]} args
 * @returns {string | undefined}
 */
export function output(program, args) {
  const { status, stdout } = spawnSync(program, args, { cwd: CACHE, encoding: 'utf8' });
  return status === 0 ? stdout.trim() : undefined;
}

/**
 * Runs a program to its end, passing signals on. Nothing that it starts outlives it, or this process.
 * By default all that it prints goes to stderr.
 * @param {string} program
 * @param {string[]} args
 * @param {import('node:child_process').SpawnOptions} [options] `env` is added to this process's.
 * @returns {Promise<number>} the exit code
 */
export function run(program, args, options = {}) {
  const env = { ...process.env, ...options.env };
  const child = spawnTethered(program, args, { cwd: CACHE, stdio: ['ignore', 2, 2], ...options, env });
  /** @type {NodeJS.Signals | undefined} */
  let received;
  /** @param {NodeJS.Signals} signal */
  const forward = (signal) => child.kill((received = signal));
  process.on('SIGINT', forward).on('SIGTERM', forward);
  return new Promise((resolve, reject) => {
    child.on('error', reject).on('close', (code, signal) => {
      process.off('SIGINT', forward).off('SIGTERM', forward);
      // A server that has finished its work after a signal has succeeded.
      if (received && code !== 0) process.exit(128 + os.constants.signals[received]);
      resolve(code ?? 128 + (signal ? os.constants.signals[signal] : 0));
    });
  });
}

/**
 * Runs `action` while no other launcher runs one of the same name.
 * @template T
 * @param {string} name
 * @param {() => Promise<T>} action
 * @returns {Promise<T>}
 */
export async function exclusively(name, action) {
  for (let attempt = 0; ; attempt++) {
    const release = await lockfile.lock(path.join(CACHE, name), { realpath: false, stale: 60_000 }).catch((error) => {
      if (error.code !== 'ELOCKED') throw error;
    });
    if (release) return action().finally(release);
    if (attempt === 0) say('Waiting for another onnx-kiln to finish setting up.');
    await sleep(500);
  }
}
