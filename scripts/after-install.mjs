// `postprepare`, which npm runs after an install in this folder itself. `prepare` would do too, but npm counts that as
// an install script, and warns everyone who installs a tarball.
import { writeFileSync } from 'node:fs';
import { say } from '../bin/system.js';
import { npm } from './packages.mjs';

const NOTICE =
  'A git URL has no ready-built code, so the command and the general engines are compiled now. That needs Rust, and ' +
  'takes tens of minutes the first time. The package on the registry needs neither.';

/** npm hides the output of this script unless it fails. */
function sayOnTerminal(/** @type {string} */ message) {
  try {
    writeFileSync(process.platform === 'win32' ? '\\\\.\\CONOUT$' : '/dev/tty', `\nonnx-kiln: ${message}\n`, { flag: 'r+' });
  } catch {
    // There is no terminal.
  }
}

// For a git URL, npm runs an install in a clone, with this variable set, and packs the result without `prepack`.
if (process.env._PACOTE_NO_PREPARE_) {
  say(NOTICE);
  sayOnTerminal(NOTICE);
  npm('run', '--silent', 'prepack');
} else {
  npm('run', '--silent', 'build:js');
}
