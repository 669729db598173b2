// `npm test`, and with --full `npm run test:full`. Further arguments pick steps by the start of their names.
import { installPackages } from './packages.mjs';

installPackages();

// These need the packages installed above.
const { SetupError, runMain, say } = await import('../bin/system.js');
const { useWasmRust } = await import('../bin/toolchain.js');
const { setUp } = await import('./set-up.mjs');
const { steps } = await import('./steps.mjs');

await runMain(async () => {
  const args = process.argv.slice(2);
  const { native, wasm, rest } = steps({ full: args.includes('--full') });
  const all = [...native, ...wasm, ...rest];
  const prefixes = args.filter((arg) => arg !== '--full');
  const chosen = all.filter(({ name }) => !prefixes.length || prefixes.some((prefix) => name.startsWith(prefix)));
  if (!chosen.length) throw new SetupError(`No step has such a name. The steps are ${all.map(({ name }) => name).join(', ')}.`);

  /** @type {{step: string, passed: boolean, seconds: number}[]} */
  const outcomes = [];
  /** @param {import('./steps.mjs').Step[]} list */
  async function runInOrder(list) {
    for (const step of list.filter((step) => chosen.includes(step))) {
      say(`Step ${step.name}`);
      const start = performance.now();
      const passed = (await step.run()) === 0;
      outcomes.push({ step: step.name, passed, seconds: Math.round((performance.now() - start) / 1000) });
    }
  }

  await useWasmRust();
  await Promise.all([setUp(), runInOrder(native), runInOrder(wasm)]);
  await runInOrder(rest);
  console.table(outcomes);
  return outcomes.every(({ passed }) => passed) ? 0 : 1;
});
