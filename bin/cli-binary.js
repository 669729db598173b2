// Compiles the two Rust programs behind the command.
import { createHash } from 'node:crypto';
import path from 'node:path';
import { allCrates, packageOf } from './sources.js';
import { ROOT, SetupError, TARGET, run, say } from './system.js';

/**
 * A folder under crates/. The generator is a program of its own because it links burn-onnx, and so Burn.
 * @typedef {'cli' | 'generator'} Program
 */

/** @type {Record<Program, string>} */
const TITLES = { cli: 'the onnx-kiln command', generator: 'the code generator, which links Burn' };

export const PROGRAMS = /** @type {Program[]} */ (Object.keys(TITLES));
export const EXE = process.platform === 'win32' ? '.exe' : '';
export const CHECKOUT = createHash('sha256').update(ROOT).digest('hex').slice(0, 16);

/**
 * Cargo names a workspace's artifacts by relative path and judges them by mtime, so in a shared target folder it takes
 * another checkout's for ours. Profile settings are part of that name, and these arguments give each checkout its own
 * number of codegen units, which has no effect beyond the number of modules.
 * @param {'dev' | 'release'} profile
 * @returns {string[]}
 */
export function ownArtifacts(profile) {
  const units = 1024 + parseInt(CHECKOUT.slice(0, 6), 16);
  const packages = ['onnx-kiln', ...allCrates().map(packageOf)];
  return packages.map((name) => `--config=profile.${profile}.package.${name}.codegen-units=${units}`);
}

/**
 * @param {Program} program
 * @param {string[]} flags
 */
async function cargoBuild(program, flags) {
  const args = ['build', '--manifest-path', path.join(ROOT, 'Cargo.toml'), '--bin', packageOf(program), ...flags];
  const quiet = process.stderr.isTTY ? [] : ['--quiet'];
  if ((await run('cargo', [...args, ...quiet])) !== 0) {
    throw new SetupError(`Cargo could not compile ${TITLES[program]}, and says why above. It needs a C compiler and linker.`);
  }
}

/** The packages that are named decide the features of dependencies, so naming both lets the programs share them. */
const BOTH = PROGRAMS.map((program) => `--package=${packageOf(program)}`);

/** As the project's tests select them. This adds Burn's backends, so it pays only once they have compiled those. */
const WHOLE_WORKSPACE = ['--workspace', '--features=onnx-kiln-host/gpu'];

/**
 * Compiles a program for this machine, as quickly as it can be.
 * @param {Program} program
 * @returns {Promise<string>} where cargo left it
 */
export async function compileDraft(program) {
  say(`Compiling ${TITLES[program]}. The first time takes a few minutes.`);
  const packages = process.env.ONNX_KILN_WHOLE_WORKSPACE === '1' ? WHOLE_WORKSPACE : BOTH;
  await cargoBuild(program, [...packages, '--target-dir', TARGET, ...ownArtifacts('dev')]);
  return path.join(TARGET, 'debug', packageOf(program) + EXE);
}

/**
 * Compiles a small program for a package. Cargo's variable CARGO_BUILD_TARGET applies.
 * @param {Program} program
 * @returns {Promise<string>} where cargo left it
 */
export async function compileForRelease(program) {
  say(`Compiling ${TITLES[program]}, optimised.`);
  const target = path.join(TARGET, 'ready-built');
  const strip = `--config=profile.release.package.${packageOf(program)}.strip=true`;
  await cargoBuild(program, ['--release', '--locked', ...BOTH, '--target-dir', target, strip, ...ownArtifacts('release')]);
  return path.join(target, process.env.CARGO_BUILD_TARGET ?? '', 'release', packageOf(program) + EXE);
}
