// `npm run bench:gpu`: packs the GPU benchmark into a folder that needs only Node, and without --pack runs it too.
import { cpSync, existsSync, mkdirSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { gzipSync } from 'node:zlib';
import { build } from 'esbuild';
import { ROOT, SetupError, output, run, runMain, say } from '../bin/system.js';
import { buildPackage, scratch } from '../tests/support/build.mjs';
import { lavapipe, tool } from '../tests/support/tools.mjs';
import { NO_ADAPTER, RUN_FLAGS } from './bench-gpu/flags.mjs';

const PEER = path.join(ROOT, 'node_modules', 'onnxruntime-web');
const PEER_WASM = 'ort-wasm-simd-threaded.asyncify.wasm';

/** npm starts a script in the checkout, wherever it was called. */
const CALLED_IN = process.env.INIT_CWD ?? process.cwd();

const PACK_FLAGS = /** @type {const} */ ({
  pack: { type: 'string' },
  platform: { type: 'string' },
  package: { type: 'string' },
});

/**
 * @param {string} folder of a package
 * @returns {string}
 */
const versionOf = (folder) => JSON.parse(readFileSync(path.join(folder, 'package.json'), 'utf8')).version;

/**
 * Copies npm's `webgpu` with the binaries of one platform.
 * @param {string} folder
 * @param {string} platform
 * @returns {Promise<string>} its version
 */
async function packDawn(folder, platform) {
  const source = await tool('webgpu');
  const binaries = path.join('dist', platform.replace(/^darwin-.*/, 'darwin-universal'));
  if (!existsSync(path.join(source, binaries))) {
    throw new SetupError(`Dawn has no binary for ${platform}. It has: ${readdirSync(path.join(source, 'dist')).join(', ')}.`);
  }
  for (const name of ['package.json', 'index.js', 'LICENSE.md', binaries]) {
    cpSync(path.join(source, name), path.join(folder, name), { recursive: true });
  }
  return versionOf(source);
}

/**
 * @param {string} folder
 * @returns {string} its version
 */
function packPeer(folder) {
  mkdirSync(folder);
  cpSync(path.join(PEER, 'dist', 'ort.webgpu.bundle.min.mjs'), path.join(folder, 'index.js'));
  // As it is, this file alone would take half of the folder.
  writeFileSync(path.join(folder, 'engine.wasm.gz'), gzipSync(readFileSync(path.join(PEER, 'dist', PEER_WASM))));
  return versionOf(PEER);
}

/**
 * @param {string} folder
 * @param {{platform: string, built?: string}} choices `built` is a package with the general WebGPU engine
 */
async function pack(folder, { platform, built }) {
  mkdirSync(folder, { recursive: true });
  if (readdirSync(folder).length) throw new SetupError(`${folder} is not empty.`);
  const dawn = await packDawn(path.join(folder, 'dawn'), platform);
  const peer = packPeer(path.join(folder, 'peer'));

  if (!built) say('Building the WebGPU engine. The first time, this takes some minutes.');
  const ours = built ?? (await buildPackage([], { engines: 'webgpu', args: ['--any'] }));
  for (const name of ['index.js', 'inline.js', 'any-webgpu.js', 'any-webgpu.wasm']) {
    cpSync(path.join(ours, name), path.join(folder, 'kiln', name));
  }

  await build({
    absWorkingDir: path.join(ROOT, 'scripts', 'bench-gpu'),
    entryPoints: ['run.mjs', 'side.mjs'],
    outdir: folder,
    bundle: true,
    format: 'esm',
    platform: 'node',
    external: ['./dawn/*', './kiln/*', './peer/*'],
  });
  const versions = { 'onnx-kiln': versionOf(ROOT), 'onnxruntime-web': peer, webgpu: dawn };
  writeFileSync(path.join(folder, 'package.json'), `${JSON.stringify({ type: 'module', platform, versions }, null, 2)}\n`);
}

/**
 * @param {string[]} args the packed script and its flags
 * @returns {Promise<number>} its exit code
 */
async function runHere(args) {
  const code = await run(process.execPath, args, { cwd: CALLED_IN, stdio: 'inherit' });
  if (code !== NO_ADAPTER || process.platform !== 'linux' || !output('micromamba', ['--version'])) return code;
  say("Running on conda-forge's build of Mesa's software driver instead.");
  return run(process.execPath, args, { cwd: CALLED_IN, stdio: 'inherit', env: await lavapipe() });
}

function readFlags() {
  try {
    return parseArgs({ options: { ...PACK_FLAGS, ...RUN_FLAGS }, tokens: true });
  } catch (error) {
    throw new SetupError(/** @type {Error} */ (error).message);
  }
}

await runMain(async () => {
  const { values, tokens } = readFlags();
  const forRun = tokens.flatMap((token) => (token.kind === 'option' && token.name in RUN_FLAGS ? `--${token.name}=${token.value}` : []));
  if (values.pack && forRun.length) throw new SetupError(`${forRun[0]} is for the packed run.js, not for --pack.`);

  const folder = values.pack ? path.resolve(CALLED_IN, values.pack) : scratch();
  await pack(folder, {
    platform: values.platform ?? `${process.platform}-${process.arch}`,
    built: values.package && path.resolve(CALLED_IN, values.package),
  });
  const script = path.join(folder, 'run.js');
  if (!values.pack) return runHere([script, ...forRun]);
  say(`Packed. Copy the folder anywhere, and run: node ${script}`);
  return 0;
});
