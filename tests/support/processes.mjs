// Watches other processes.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';

export async function until(condition, ms = 30_000) {
  for (const deadline = Date.now() + ms; !(await condition()); await sleep(10))
    assert.ok(Date.now() < deadline, `Still false: ${condition}`);
}

/** The processes that `pid` started, as `{ pid, command }`. */
export function childrenOf(pid) {
  const lines = spawnSync('ps', ['-A', '-ww', '-o', 'ppid=,pid=,args='], { encoding: 'utf8' }).stdout.split('\n');
  const rows = lines.map((line) => line.trim().split(/\s+/)).filter(([parent]) => Number(parent) === pid);
  return rows.map(([, child, ...words]) => ({ pid: Number(child), command: words.join(' ') }));
}

export const descendantsOf = (pid) => childrenOf(pid).flatMap((child) => [child, ...descendantsOf(child.pid)]);

const stateOf = (pid) => spawnSync('ps', ['-o', 'stat=', '-p', pid], { encoding: 'utf8' }).stdout.trim();

export const isRunning = (pid) => /^[^Z]/.test(stateOf(pid));

export const isStopped = (pid) => stateOf(pid).startsWith('T');
