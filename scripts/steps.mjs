// What `npm test` runs, in order. Compiling Burn takes most of the time, so the steps share those compilations:
// one native, and one for each set of engine flags in wasm-pack.toml.
import { readFileSync, readdirSync } from 'node:fs';
import path from 'node:path';
import { parse } from 'smol-toml';
import { ownArtifacts } from '../bin/cli-binary.js';
import { ROOT, TARGET, run } from '../bin/system.js';
import { WASM_TARGET } from '../bin/toolchain.js';

/** @typedef {{name: string, features: string[], 'target-features'?: string[], 'link-args'?: string[], 'build-std'?: boolean}} Build */
/** @typedef {{name: string, run: () => Promise<number>}} Step */

const BUILDS = /** @type {Build[]} */ (parse(readFileSync(path.join(ROOT, 'wasm-pack.toml'), 'utf8')).build);

/** Lints a workspace's crates while cargo builds them. `cargo clippy` would go through all dependencies again. */
const CLIPPY = { RUSTC_WORKSPACE_WRAPPER: 'clippy-driver', CLIPPY_ARGS: '-Dwarnings' };

/**
 * @param {string} name
 * @param {string[]} command
 * @param {Record<string, string>} [env]
 * @returns {Step}
 */
function step(name, [program = '', ...args], env = {}) {
  const options = { cwd: ROOT, env: { CARGO_TARGET_DIR: TARGET, ...env } };
  return { name, run: () => run(program, args, { ...options, stdio: ['ignore', 'inherit', 'inherit'] }) };
}

/**
 * The environment in which `onnx-kiln build` runs cargo for this build.
 * @param {Build} build
 * @returns {Record<string, string>}
 */
function engineEnv(build) {
  const features = build['target-features'] && (build.name !== 'native' || process.arch === 'x64') ? [`target-feature=+${build['target-features'].join(',+')}`] : [];
  const options = [...features, ...(build['link-args'] ?? []).map((arg) => `link-arg=${arg}`)];
  const threads = { RUSTC_BOOTSTRAP: '1', CARGO_TARGET_DIR: path.join(TARGET, 'build-std') };
  return { CARGO_ENCODED_RUSTFLAGS: options.flatMap((option) => ['-C', option]).join('\x1f'), ...(build['build-std'] && threads) };
}

/**
 * Takes the dependencies as the tests' engines compile them.
 * @param {Build} build
 * @returns {Step}
 */
function clippyEngine(build) {
  const crates = ['onnx-kiln', 'onnx-kiln-kernels', 'onnx-kiln-host', 'onnx-kiln-server'];
  const unoptimised = crates.map((name) => `--config=profile.release.package.${name}.opt-level=0`);
  const wasm = ['--target', WASM_TARGET, ...(build['build-std'] ? ['-Zbuild-std=std,panic_abort'] : ['--tests'])];
  const isHost = build.name === 'native';
  const targets = isHost ? ['--target', 'host-tuple', '--package', 'onnx-kiln-host'] : wasm;
  const features = ['--no-default-features', '--features', build.features.join(',')];
  const command = ['cargo', 'build', '--release', '--lib', ...targets, ...features];
  const env = { ...engineEnv(build), ...CLIPPY, ...(isHost && { CARGO_PROFILE_RELEASE_OPT_LEVEL: '0' }) };
  return step(`clippy-${isHost ? 'host' : build.name}`, [...command, ...unoptimised, ...ownArtifacts('release')], env);
}

/**
 * @param {string} name
 * @param {string} crate
 * @param {string[]} features
 * @returns {Step}
 */
function browserTests(name, crate, features) {
  const cpu = /** @type {Build} */ (BUILDS.find((build) => build.name === 'cpu-fixed'));
  const command = ['wasm-pack', 'test', '--headless', '--chrome', '--mode', 'no-install', '--release', crate];
  const env = {
    ...engineEnv(cpu),
    WASM_BINDGEN_TEST_TIMEOUT: '300',
    WASM_BINDGEN_TEST_WEBDRIVER_JSON: path.join(ROOT, 'tests', 'webdriver.json'),
  };
  return step(name, [...command, '--no-default-features', ...features.flatMap((feature) => ['--features', feature]), ...ownArtifacts('release')], env);
}

/**
 * @param {string} name
 * @param {string} suffix
 * @param {Record<string, string>} [env]
 * @returns {Step}
 */
function nodeTests(name, suffix, env) {
  const names = readdirSync(path.join(ROOT, 'tests'), { recursive: true, encoding: 'utf8' });
  const files = names.filter((file) => file.endsWith(suffix) && !file.includes('node_modules')).sort();
  // Each file runs a browser or a compiler, which fills a small machine.
  const flags = ['--test', '--test-concurrency=1', '--test-reporter=spec'];
  return step(name, [process.execPath, ...flags, ...files.map((file) => path.join('tests', file))], env);
}

/**
 * @param {{full: boolean}} options
 * @returns {Step[]}
 */
export function steps({ full }) {
  // As the native host has them. The workspace's steps cover the portable form on x86-64, and NEON needs no flag.
  const threadedKernels = ['--package', 'onnx-kiln-kernels', '--features', 'threads', '--target', 'host-tuple', ...ownArtifacts('dev')];
  const vectors = engineEnv(/** @type {Build} */ (BUILDS.find((build) => build.name === 'native')));
  return [
    step('rustfmt', ['cargo', 'fmt', '--all', '--check']),
    step('eslint', [process.execPath, 'node_modules/eslint/bin/eslint.js', '.']),
    step('tsc', [process.execPath, 'node_modules/typescript/bin/tsc']),
    step('bundle', [process.execPath, 'js/bundle.mjs']),
    step('clippy-native', ['cargo', 'build', '--workspace', '--all-targets', '--locked', ...ownArtifacts('dev')], CLIPPY),
    // With the same wrapper, it finds the tests compiled.
    step('cargo-test', ['cargo', 'test', '--workspace', '--locked', '--no-fail-fast', ...ownArtifacts('dev')], CLIPPY),
    step('clippy-native-threads', ['cargo', 'clippy', ...threadedKernels, '--all-targets', '--', '-Dwarnings'], vectors),
    step('cargo-test-threads', ['cargo', 'test', ...threadedKernels], vectors),
    ...BUILDS.map(clippyEngine),
    browserTests('wasm-runtime', '.', ['cpu']),
    browserTests('wasm-kernels-fixed', 'crates/kernels', []),
    browserTests('wasm-kernels-relaxed', 'crates/kernels', ['relaxed-simd']),
    // Optimising the host's dependencies takes a new machine a further six minutes, so only the full suite does.
    nodeTests('node', '.test.mjs', { ONNX_KILN_UNOPTIMISED_HOST: '1' }),
    step('budget', [process.execPath, 'scripts/budget.mjs']),
    ...(full ? [nodeTests('full', '.full.mjs')] : []),
  ];
}
