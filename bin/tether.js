// Ties a child, and all that it starts, to the life of this process. Cargo passes no signal on to rustc, and nothing
// passes on SIGKILL.
import { spawn } from 'node:child_process';

/** Ends the group named by its argument when its input closes, which the system sees to even after SIGKILL. */
const GUARD = 'read -r line; kill -s TERM -- "-$1"; kill -s CONT -- "-$1"';

/**
 * @param {number} leader
 * @param {NodeJS.Signals} signal
 */
function signalGroup(leader, signal) {
  try {
    process.kill(-leader, signal);
  } catch {
    // All of it has ended.
  }
}

/**
 * @param {string} program
 * @param {string[]} args
 * @param {import('node:child_process').SpawnOptions} options
 * @returns {import('node:child_process').ChildProcess}
 */
export function spawnTethered(program, args, options) {
  // Windows has no process groups. There Node ends its own children with it, but not theirs.
  if (process.platform === 'win32') return spawn(program, args, options);
  const child = spawn(program, args, { ...options, detached: true });
  const leader = child.pid;
  if (leader === undefined) return child;
  const guard = spawn('/bin/sh', ['-c', GUARD, 'guard', String(leader)], { detached: true, stdio: ['pipe', 'ignore', 'ignore'] });

  // The terminal's Ctrl-Z does not reach a group of its own.
  const suspend = () => {
    signalGroup(leader, 'SIGSTOP');
    process.kill(process.pid, 'SIGSTOP');
  };
  const resume = () => signalGroup(leader, 'SIGCONT');
  process.on('SIGTSTP', suspend).on('SIGCONT', resume);
  return child.on('exit', () => {
    process.off('SIGTSTP', suspend).off('SIGCONT', resume);
    signalGroup(leader, 'SIGTERM');
    guard.kill();
  });
}
