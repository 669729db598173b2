// What `npm test` runs. Compiling Burn takes most of the time, so the steps share three compilations of it: for the
// webgpu engine, for the ndarray engine, and a native one.
import { readFileSync, readdirSync } from 'node:fs';
import path from 'node:path';
import { parse } from 'smol-toml';
import { ownArtifacts } from '../bin/cli-binary.js';
import { ROOT, TARGET, run } from '../bin/system.js';
import { WASM_TARGET } from '../bin/toolchain.js';

/** @typedef {{name: string, features: string[], 'target-features'?: string[], 'link-args'?: string[], 'build-std'?: boolean, lto?: boolean}} Build */
/** @typedef {{name: string, run: () => Promise<number>}} Step */

const BUILDS = /** @type {Build[]} */ (parse(readFileSync(path.join(ROOT, 'wasm-pack.toml'), 'utf8')).build);

/** Test files that race against a clock, and so must have the machine to themselves. */
const TIMED = /^(native|remote|server|e2e.(files|interleaving|stopping|threads))\b/;

/** Lints a workspace's crates while cargo builds them. `cargo clippy` would go through all dependencies again. */
const CLIPPY = { RUSTC_WORKSPACE_WRAPPER: 'clippy-driver', CLIPPY_ARGS: '-Dwarnings' };

/**
 * @param {string} name
 * @returns {Build}
 */
const buildNamed = (name) => /** @type {Build} */ (BUILDS.find((build) => build.name === name));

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
  const bitcode = build.lto ? ['embed-bitcode=yes'] : [];
  const options = [...features, ...bitcode, ...(build['link-args'] ?? []).map((arg) => `link-arg=${arg}`)];
  const threads = { RUSTC_BOOTSTRAP: '1', CARGO_TARGET_DIR: path.join(TARGET, 'build-std') };
  return { CARGO_ENCODED_RUSTFLAGS: options.flatMap((option) => ['-C', option]).join('\x1f'), ...(build['build-std'] && threads) };
}

/**
 * Takes the dependencies as the tests' engines compile them.
 * @param {Build} build
 * @returns {Step}
 */
function clippyEngine(build) {
  const unoptimised = ['onnx-kiln', 'onnx-kiln-kernels'].map((name) => `--config=profile.release.package.${name}.opt-level=0`);
  const targets = ['--target', WASM_TARGET, '--lib', build['build-std'] ? '-Zbuild-std=std,panic_abort' : '--tests'];
  const features = ['--no-default-features', '--features', build.features.join(',')];
  const command = ['cargo', 'build', '--release', ...targets, ...features, ...unoptimised, ...ownArtifacts('release')];
  return step(`clippy-${build.name}`, command, { ...engineEnv(build), ...CLIPPY });
}

/**
 * @param {string} name
 * @param {{crate: string, features: string[], like: string}} tests `like` names the build whose dependencies they take
 * @returns {Step}
 */
function browserTests(name, { crate, features, like }) {
  const command = ['wasm-pack', 'test', '--headless', '--chrome', '--mode', 'no-install', '--release', crate];
  const env = {
    ...engineEnv(buildNamed(like)),
    ...CLIPPY,
    WASM_BINDGEN_TEST_TIMEOUT: '300',
    WASM_BINDGEN_TEST_WEBDRIVER_JSON: path.join(ROOT, 'tests', 'webdriver.json'),
  };
  const chosen = features.flatMap((feature) => ['--features', feature]);
  return step(name, [...command, '--no-default-features', ...chosen, ...ownArtifacts('release')], env);
}

/**
 * @param {string} suffix
 * @returns {string[]} paths from the tests' folder
 */
function testFiles(suffix) {
  const names = readdirSync(path.join(ROOT, 'tests'), { recursive: true, encoding: 'utf8' });
  return names.filter((file) => file.endsWith(suffix) && !file.includes('node_modules')).sort();
}

/**
 * @param {string} name
 * @param {{files: string[], atOnce?: number, env?: Record<string, string>}} tests
 * @returns {Step}
 */
function nodeTests(name, { files, atOnce = 1, env }) {
  const flags = ['--test', `--test-concurrency=${atOnce}`, '--test-reporter=spec'];
  return step(name, [process.execPath, ...flags, ...files.map((file) => path.join('tests', file))], env);
}

/**
 * The first two lists run side by side, since rustc spends much of a wasm build on one core, and cargo locks each
 * profile's folder by itself. The last list follows them, and only it needs the tools of set-up.mjs.
 * @param {{full: boolean}} options
 * @returns {Record<'native' | 'wasm' | 'rest', Step[]>}
 */
export function steps({ full }) {
  // The command, the workspace's tests and the tests' host all take these flags and features.
  const vectors = { ...engineEnv(buildNamed('native')), ONNX_KILN_WHOLE_WORKSPACE: '1' };
  const workspace = ['--workspace', '--features', 'onnx-kiln-host/gpu', '--locked', ...ownArtifacts('dev')];
  // Without those flags, x86-64 gets the kernels' portable form.
  const portable = ['--package', 'onnx-kiln-kernels', '--features', 'threads', ...ownArtifacts('dev')];
  // Optimising the host's dependencies would compile Burn once more, so only the full suite does.
  const env = { ...vectors, ONNX_KILN_UNOPTIMISED_HOST: '1' };
  const files = testFiles('.test.mjs');
  // The general engine adds the same code to every build, so one of them stands for all.
  const general = { ...buildNamed('cpu-fixed'), name: 'any', features: ['cpu', 'any'] };

  return {
    native: [
      step('rustfmt', ['cargo', 'fmt', '--all', '--check']),
      step('eslint', [process.execPath, 'node_modules/eslint/bin/eslint.js', '.']),
      step('tsc', [process.execPath, 'node_modules/typescript/bin/tsc']),
      step('bundle', [process.execPath, 'js/bundle.mjs']),
      step('clippy-native', ['cargo', 'build', '--all-targets', ...workspace], { ...vectors, ...CLIPPY }),
      // With the same wrapper, it finds the tests compiled.
      step('cargo-test', ['cargo', 'test', '--no-fail-fast', ...workspace], { ...vectors, ...CLIPPY }),
      step('cargo-test-portable', ['cargo', 'test', ...portable], CLIPPY),
    ],
    wasm: [...BUILDS.filter((build) => build.name !== 'native'), general].map(clippyEngine),
    rest: [
      browserTests('wasm-runtime', { crate: '.', features: ['cpu', 'ndarray', 'onnx-kiln-kernels/simd128'], like: 'ndarray' }),
      browserTests('wasm-kernels-fixed', { crate: 'crates/kernels', features: [], like: 'cpu-fixed' }),
      browserTests('wasm-kernels-relaxed', { crate: 'crates/kernels', features: ['relaxed-simd'], like: 'cpu-relaxed' }),
      // A file often waits for a server, or for a compiler on one core.
      nodeTests('node', { files: files.filter((file) => !TIMED.test(file)), atOnce: 2, env }),
      nodeTests('node-timed', { files: files.filter((file) => TIMED.test(file)), env }),
      step('budget', [process.execPath, 'scripts/budget.mjs'], vectors),
      ...(full ? [nodeTests('full', { files: testFiles('.full.mjs') })] : []),
    ],
  };
}
