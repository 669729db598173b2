// Keeps a copy of each Rust program in the cache, for each checkout or installation.
import * as fs from 'node:fs';
import path from 'node:path';
import { gunzipSync } from 'node:zlib';
import { CHECKOUT, EXE, compileDraft } from './cli-binary.js';
import { readyProgram } from './ready-built.js';
import { packageOf, programHash } from './sources.js';
import { CACHE, SetupError, exclusively } from './system.js';
import { useRust } from './toolchain.js';

/**
 * @param {string} archive
 * @returns {Buffer}
 */
function unpack(archive) {
  try {
    return gunzipSync(fs.readFileSync(archive));
  } catch (cause) {
    throw new SetupError(`${archive} is damaged. Install its package again.`, { cause });
  }
}

/**
 * Puts the program in place of its earlier versions.
 * @param {string} binary
 * @param {Buffer} bytes
 */
function store(binary, bytes) {
  const folder = path.dirname(binary);
  fs.rmSync(folder, { recursive: true, force: true });
  fs.mkdirSync(folder, { recursive: true });
  fs.writeFileSync(`${binary}.part`, bytes, { mode: 0o755 });
  fs.renameSync(`${binary}.part`, binary);
}

/**
 * The program for this package's sources: ready-built if possible, else compiled, once.
 * @param {import('./cli-binary.js').Program} program
 * @returns {Promise<string>}
 */
export async function useProgram(program) {
  const hash = programHash(program);
  const folder = path.join(CACHE, 'cli', `${CHECKOUT}-${program}`);
  const binary = path.join(folder, `${packageOf(program)}-${hash}${EXE}`);
  if (!fs.existsSync(binary)) {
    const archive = readyProgram(program, hash);
    if (!archive) await useRust();
    // Compilations take turns, since each checkout's leaves its program at the same path.
    await exclusively(archive ? 'unpack' : 'cli', async () => {
      if (fs.existsSync(binary)) return;
      store(binary, archive ? unpack(archive) : fs.readFileSync(await compileDraft(program)));
    });
  }
  // The cache is trimmed by last use.
  fs.writeFileSync(path.join(folder, 'used'), '');
  return binary;
}
