// Stand-ins for the host's path, which let a test see and disturb the processes of a bridge.
import { existsSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { scratch } from '../support/build.mjs';

const folders = scratch();

/** A shell script that notes its process id, runs `prelude`, in which `$n` counts its starts, and becomes `host`. */
export function watched(host, prelude = '') {
  const folder = mkdtempSync(path.join(folders, 'host-'));
  const [hostPath, log] = ['host', 'pids'].map((name) => path.join(folder, name));
  const lines = ['#!/bin/sh', `echo $$ >> '${log}'`, `n=$(($(wc -l < '${log}')))`, prelude, `exec '${host}' "$@"`];
  writeFileSync(hostPath, lines.join('\n'), { mode: 0o755 });
  return { hostPath, pids: () => (existsSync(log) ? readFileSync(log, 'utf8').trim().split('\n').map(Number) : []) };
}

export function isAlive(pid) {
  try {
    process.kill(pid, 0);
    // In a container, nothing may collect an orphan that has exited.
    return process.platform !== 'linux' || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

/** The test's own time limit bounds the wait. */
export async function until(t, holds) {
  while (!holds()) await setTimeout(10, undefined, { signal: t.signal });
}

/** Kills the process while `start`'s request waits for it. */
export async function killDuring(pid, start) {
  process.kill(pid, 'SIGSTOP');
  const outcome = start();
  await setTimeout(100);
  process.kill(pid, 'SIGKILL');
  return outcome;
}
