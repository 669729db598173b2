// Compiles crates/cli and keeps a copy of the program for each checkout.
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import path from 'node:path';
import { CACHE, ROOT, SetupError, TARGET, exclusively, run, say } from './system.js';

const CRATES = ['cli', 'compiler', 'onnx', 'perf', 'plan', 'wire'];
const EXE = process.platform === 'win32' ? '.exe' : '';
const CHECKOUT = createHash('sha256').update(ROOT).digest('hex').slice(0, 16);

/** @returns {string} a hash of all that the program is compiled from */
function sourceHash() {
  const files = CRATES.flatMap((crate) => {
    const src = path.join('crates', crate, 'src');
    const names = fs.readdirSync(path.join(ROOT, src), { recursive: true, encoding: 'utf8' });
    return [path.join('crates', crate, 'Cargo.toml'), ...names.map((name) => path.join(src, name))];
  });
  const hash = createHash('sha256');
  for (const file of ['Cargo.toml', 'Cargo.lock', ...files.sort()]) {
    const full = path.join(ROOT, file);
    if (fs.statSync(full).isFile()) hash.update(`${file}\0`).update(fs.readFileSync(full));
  }
  return hash.digest('hex').slice(0, 16);
}

/**
 * Cargo names a workspace's artifacts by relative path and judges them by mtime, so in a shared target folder it takes
 * another checkout's for ours. Profile settings are part of that name, and these arguments give each checkout its own
 * number of codegen units, which has no effect beyond the number of modules.
 * @param {'dev' | 'release'} profile
 * @returns {string[]}
 */
export function ownArtifacts(profile) {
  const units = 1024 + parseInt(CHECKOUT.slice(0, 6), 16);
  const packages = ['onnx-kiln', ...['host', 'kernels', 'server', ...CRATES].map((crate) => `onnx-kiln-${crate}`)];
  return packages.map((name) => `--config=profile.${profile}.package.${name}.codegen-units=${units}`);
}

/** @returns {Promise<string>} where cargo left the program */
async function compile() {
  const first = !fs.existsSync(path.join(TARGET, 'debug'));
  say(`Compiling the onnx-kiln command${first ? '. The first time takes several minutes' : ''}.`);
  // With --workspace, dependencies get the features that `cargo test --workspace` gives them, and are compiled once.
  const what = ['--manifest-path', path.join(ROOT, 'Cargo.toml'), '--workspace', '--bin', 'onnx-kiln-cli'];
  const args = ['build', ...what, '--target-dir', TARGET, ...ownArtifacts('dev')];
  if ((await run('cargo', first || process.stderr.isTTY ? args : [...args, '--quiet'])) !== 0) {
    throw new SetupError('The command could not be compiled; cargo says why above. It needs a C compiler and linker.');
  }
  return path.join(TARGET, 'debug', `onnx-kiln-cli${EXE}`);
}

/**
 * The program for this checkout's sources. Whichever Rust compiled it, it is not compiled again.
 * @param {() => Promise<void>} useRust
 * @returns {Promise<string>}
 */
export async function cliBinary(useRust) {
  const folder = path.join(CACHE, 'cli', CHECKOUT);
  const binary = path.join(folder, `onnx-kiln-${sourceHash()}${EXE}`);
  if (!fs.existsSync(binary)) {
    await useRust();
    await exclusively('cli', async () => {
      if (fs.existsSync(binary)) return;
      const compiled = await compile();
      fs.rmSync(folder, { recursive: true, force: true });
      fs.mkdirSync(folder, { recursive: true });
      fs.copyFileSync(compiled, `${binary}.part`);
      fs.renameSync(`${binary}.part`, binary);
    });
  }
  // The cache is trimmed by last use.
  fs.writeFileSync(path.join(folder, 'used'), '');
  return binary;
}
