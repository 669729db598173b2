// The first step of `npm start` and `npm test`. It runs in a new clone, so it imports nothing but Node's own modules.
import { spawnSync } from 'node:child_process';
import { statSync } from 'node:fs';

const root = new URL('..', import.meta.url);

/**
 * Runs npm in the checkout, printing to stderr. A failure ends this process.
 * @param {string[]} args
 */
export function npm(...args) {
  // On Windows npm is a batch file, which only a shell starts.
  const { status } = spawnSync(['npm', ...args].join(' '), { cwd: root, shell: true, stdio: ['ignore', 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

/**
 * @param {string} file
 * @returns {number} zero if it is missing
 */
const changedAt = (file) => statSync(new URL(file, root), { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** Installs the packages if they are missing, lack the development tools, or are older than the lock file. */
export function installPackages() {
  // npm writes this file last.
  const isCurrent = changedAt('node_modules/.package-lock.json') >= changedAt('package-lock.json');
  if (!isCurrent || !changedAt('node_modules/esbuild')) npm('ci', '--include=dev', '--no-audit', '--no-fund');
}
