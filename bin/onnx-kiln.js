#!/usr/bin/env node
// Readies the tools that a command needs, then hands it to the Rust program in crates/cli.
import { parseArgs } from 'node:util';
import { cliBinary } from './cli-binary.js';
import { CACHE, ROOT, run, runMain, say } from './system.js';
import { useRust, useWasmPack, useWasmToolchain } from './toolchain.js';

const args = process.argv.slice(2);
const wantsHelp = args.includes('--help') || args.includes('-h');
const flags = /** @type {const} */ ({ engines: { type: 'string', multiple: true }, package: { type: 'string' } });
const { values } = parseArgs({ args, options: flags, strict: false });
const command = wantsHelp ? '' : (args[0] ?? '');
const buildsEngines = command === 'build' || (command === 'verify' && values.locate) ||
  (['verify', 'bench'].includes(command) && !values.package && (!values.remote || values.engines));
const engines = (values.engines ?? ['wasm']).flatMap((list) => String(list).split(','));
const buildsWasm = buildsEngines && engines.some((engine) => !engine.trim().startsWith('native'));

await runMain(async () => {
  if (args[0] === 'setup' && args.length === 1) {
    await useWasmToolchain();
    await useWasmPack();
    await cliBinary(useRust);
    say(`Ready. Tools and builds are kept in ${CACHE}.`);
    return 0;
  }
  if (buildsWasm) await useWasmToolchain();
  else if (buildsEngines || (command === 'serve' && !values.package)) await useRust();
  const env = { ONNX_KILN_ROOT: ROOT, ONNX_KILN_CACHE: CACHE, ONNX_KILN_NODE: process.execPath };
  return run(await cliBinary(useRust), args, { cwd: process.cwd(), env, stdio: 'inherit' });
});
