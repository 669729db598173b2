// Finds or installs Rust and the wasm tools. Each `use…` leaves its tools on this process's PATH.
import { existsSync, readFileSync, rmSync } from 'node:fs';
import path from 'node:path';
import { CACHE, ROOT, SetupError, exclusively, output, run, say } from './system.js';

export const WASM_TARGET = 'wasm32-unknown-unknown';
const CONDA_RUST = '1.96.0';
const WASM_PACK = '0.14.0';
const TOOLCHAIN = path.join(CACHE, 'toolchain');
const TOOLS = path.join(CACHE, 'tools');
const CONDA_TOOLS = path.join(TOOLS, 'conda');

const OLDEST_RUST = setting('Cargo.toml', /^rust-version = "(.+)"/m);
const WASM_BINDGEN = setting('Cargo.lock', /^name = "wasm-bindgen"\r?\nversion = "(.+)"/m);

// conda puts Windows programs under Library.
const folders = [TOOLCHAIN, TOOLS, CONDA_TOOLS].flatMap((prefix) => [path.join(prefix, 'bin'), path.join(prefix, 'Library', 'bin')]);
process.env.PATH = [...folders, process.env.PATH].join(path.delimiter);

/**
 * @param {string} file
 * @param {RegExp} pattern
 * @returns {string}
 */
function setting(file, pattern) {
  const value = pattern.exec(readFileSync(path.join(ROOT, file), 'utf8'))?.[1];
  if (!value) throw new Error(`${file} has no line like ${pattern}`);
  return value;
}

/** @returns {boolean} */
function hasRust() {
  const version = output('cargo', ['--version'])?.split(' ')[1];
  return version !== undefined && version.localeCompare(OLDEST_RUST, 'en', { numeric: true }) >= 0;
}

/**
 * The threaded engines compile the standard library again, so they need its source too.
 * @returns {boolean}
 */
function hasWasmRust() {
  const sysroot = hasRust() && output('rustc', ['--print', 'sysroot']);
  return !!sysroot && [WASM_TARGET, 'src'].every((part) => existsSync(path.join(sysroot, 'lib', 'rustlib', part)));
}

async function installWithRustup() {
  if (!hasRust() || !output('rustup', ['--version'])) return;
  say(`Adding the ${WASM_TARGET} target and rust-src with rustup.`);
  if ((await run('rustup', ['target', 'add', WASM_TARGET])) === 0) await run('rustup', ['component', 'add', 'rust-src']);
}

/**
 * @param {string} prefix
 * @param {string[]} packages
 */
async function installFromConda(prefix, packages) {
  if (!output('micromamba', ['--version'])) return;
  say(`Installing ${packages.join(', ')} from conda-forge into ${prefix}.`);
  const discard = () => rmSync(prefix, { recursive: true, force: true });
  discard();
  const args = ['create', '--yes', '--quiet', '--prefix', prefix, '--channel', 'conda-forge', ...packages];
  if ((await run('micromamba', args)) !== 0) discard();
}

const installWithMicromamba = () =>
  installFromConda(TOOLCHAIN, ['rust', `rust-std-${WASM_TARGET}`, 'rust-src'].map((name) => `${name}=${CONDA_RUST}`));

/**
 * Tries each installer in turn until `isReady` holds.
 * @param {string} lock each thing has its own, so that nobody waits for one that they do not need
 * @param {() => boolean} isReady
 * @param {(() => Promise<unknown>)[]} installers
 * @param {string} advice
 */
async function ensure(lock, isReady, installers, advice) {
  // An installation that is under way may look complete.
  if (!existsSync(path.join(CACHE, `${lock}.lock`)) && isReady()) return;
  await exclusively(lock, async () => {
    for (const install of installers) if (!isReady()) await install();
    if (!isReady()) throw new SetupError(advice);
  });
}

/**
 * @param {string} program
 * @param {string} crate
 * @param {string} version
 * @param {(found: string) => boolean} suits
 * @param {(() => Promise<unknown>)[]} [quicker] installers to try before compiling it
 */
async function ensureTool(program, crate, version, suits, quicker = []) {
  const install = () => {
    say(`Compiling ${crate} ${version} into ${TOOLS}. This takes a few minutes, once.`);
    // The default features add TLS to wasm-bindgen's test runner, which here talks only to this machine.
    const quickly = ['--debug', '--config=profile.dev.debug=false', '--no-default-features'];
    return run('cargo', ['install', '--quiet', '--force', ...quickly, '--root', TOOLS, crate, '--version', version]);
  };
  const isReady = () => {
    const found = output(program, ['--version'])?.split(' ')[1];
    return found !== undefined && suits(found);
  };
  const advice = `${crate} could not be installed. Put it on PATH, for example with:\n` +
    `  cargo install ${crate} --version ${version}`;
  await ensure(program, isReady, [...quicker, install], advice);
}

const INSTALL_RUST = `Install Rust ${OLDEST_RUST} or newer from https://rustup.rs (or run \`rustup update\`)`;
const OR_MICROMAMBA = 'Or put micromamba on PATH, and onnx-kiln installs its own Rust from conda-forge.';

/** Any Rust that can compile the command itself. */
export async function useRust() {
  await ensure('toolchain', hasRust, [installWithMicromamba], `No suitable Rust was found. ${INSTALL_RUST}.\n${OR_MICROMAMBA}`);
}

/** A Rust that can compile engines. */
export async function useWasmRust() {
  const advice = `No Rust with the ${WASM_TARGET} target was found. ${INSTALL_RUST}, then run:\n` +
    `  rustup target add ${WASM_TARGET}\n  rustup component add rust-src\n${OR_MICROMAMBA}`;
  await ensure('toolchain', hasWasmRust, [installWithRustup, installWithMicromamba], advice);
}

export async function useWasmBindgen() {
  // The tool and the crate share a private format, so their versions must be equal.
  await ensureTool('wasm-bindgen', 'wasm-bindgen-cli', WASM_BINDGEN, (found) => found === WASM_BINDGEN);
}

/** All that compiling engines needs. */
export async function useWasmToolchain() {
  await useWasmRust();
  await useWasmBindgen();
}

/** Only the runtime's browser tests need wasm-pack. */
export async function useWasmPack() {
  await ensureTool('wasm-pack', 'wasm-pack', WASM_PACK, () => true, [() => installFromConda(CONDA_TOOLS, ['wasm-pack'])]);
}
