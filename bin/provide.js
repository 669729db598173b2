// `node provide.js NAME` finds or installs one thing for crates/cli/src/tools.rs, and prints its path if it has one.
// Tools go into folders that toolchain.js has already put on the command's PATH.
import { useProgram } from './programs.js';
import { readyEngines } from './ready-built.js';
import { runMain } from './system.js';
import { useRust, useWasmPack, useWasmToolchain } from './toolchain.js';

/** @type {Record<string, () => unknown>} */
const PROVIDERS = {
  rust: useRust,
  'wasm-toolchain': useWasmToolchain,
  'wasm-pack': useWasmPack,
  generator: () => useProgram('generator'),
  'general-engines': readyEngines,
};

await runMain(async () => {
  const found = await PROVIDERS[process.argv[2]]();
  process.stdout.write(String(found ?? ''));
  return 0;
});
