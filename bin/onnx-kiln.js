#!/usr/bin/env node
// Hands the arguments to the Rust program in crates/cli, which asks provide.js for any tool that it turns out to need.
import { useProgram } from './programs.js';
import { CACHE, ROOT, run, runMain } from './system.js';

await runMain(async () => {
  const env = { ONNX_KILN_ROOT: ROOT, ONNX_KILN_CACHE: CACHE, ONNX_KILN_NODE: process.execPath };
  return run(await useProgram('cli'), process.argv.slice(2), { cwd: process.cwd(), env, stdio: 'inherit' });
});
