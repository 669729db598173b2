#!/usr/bin/env node
// Readies the tools that a command needs, then hands it to the Rust program in crates/cli.
import { cliBinary } from './cli-binary.js';
import { CACHE, ROOT, run, runMain, say } from './system.js';
import { useRust, useWasmPack, useWasmToolchain } from './toolchain.js';

const args = process.argv.slice(2);
const wantsHelp = args.includes('--help') || args.includes('-h');
const hasPackage = args.some((arg) => /^--package(=|$)/.test(arg));
const buildsEngines = args[0] === 'build' || (['verify', 'bench'].includes(args[0] ?? '') && !hasPackage) ||
  (args[0] === 'verify' && args.includes('--locate'));

await runMain(async () => {
  if (args[0] === 'setup' && args.length === 1) {
    await useWasmToolchain();
    await useWasmPack();
    await cliBinary(useRust);
    say(`Ready. Tools and builds are kept in ${CACHE}.`);
    return 0;
  }
  if (buildsEngines && !wantsHelp) await useWasmToolchain();
  const env = { ONNX_KILN_ROOT: ROOT, ONNX_KILN_CACHE: CACHE, ONNX_KILN_NODE: process.execPath };
  return run(await cliBinary(useRust), args, { cwd: process.cwd(), env, stdio: 'inherit' });
});
