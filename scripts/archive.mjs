import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { gzipSync } from 'node:zlib';
import { compileForRelease } from '../bin/cli-binary.js';
import { archiveName } from '../bin/ready-built.js';
import { programHash } from '../bin/sources.js';
import { exclusively } from '../bin/system.js';
import { useRust } from '../bin/toolchain.js';

/**
 * Compiles programs for this platform, and writes them into a folder as the launcher looks for them.
 * @param {import('../bin/cli-binary.js').Program[]} programs
 * @param {string} folder
 */
export async function archivePrograms(programs, folder) {
  await useRust();
  mkdirSync(folder, { recursive: true });
  for (const program of programs) {
    const name = archiveName(program, programHash(program));
    const bytes = await exclusively('ready-built', async () => readFileSync(await compileForRelease(program)));
    writeFileSync(path.join(folder, name), gzipSync(bytes, { level: 9 }));
  }
}
