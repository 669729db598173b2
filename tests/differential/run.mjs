// The differential tester's command. docs/developing.md describes it.
import { appendFileSync, writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { Tester, groupBy, summary } from './campaign.mjs';
import { ENGINE_NAMES } from './engines.mjs';

const USAGE = `node tests/differential/run.mjs [options]
  --count N       graphs to try (1000)
  --seed N        the first seed (0)
  --engine LIST   of ${ENGINE_NAMES.join(', ')} (cpu)
  --only REGEX    the operators and patterns whose whole name matches
  --shrink N      how many graphs to shrink and print for each operator and fault (1)
  --explain KIND  which to print: failed, known, settled or rejected (failed)
  --log FILE      writes each verdict there, as a line of JSON`;

const text = (otherwise) => ({ type: 'string', default: otherwise });
const { values: options } = parseArgs({
  options: {
    count: text('1000'),
    seed: text('0'),
    engine: text('cpu'),
    only: text('.*'),
    shrink: text('1'),
    explain: text('failed'),
    log: text(''),
    help: { type: 'boolean' },
  },
});
const engines = options.engine.split(',');
const [count, first, shrinks] = [options.count, options.seed, options.shrink].map(Number);
const isValid =
  [count, first, shrinks].every((number) => Number.isInteger(number) && number >= 0) &&
  engines.every((name) => ENGINE_NAMES.includes(name));
if (options.help || !isValid) {
  console.error(USAGE);
  process.exit(options.help ? 0 : 2);
}

if (options.log) writeFileSync(options.log, '');
const tester = await Tester.open();
try {
  const verdicts = [];
  for await (const verdict of tester.verdicts({ engines, count, first, only: new RegExp(`^(${options.only})$`) })) {
    verdicts.push({ ...verdict, mismatches: undefined });
    if (options.log) appendFileSync(options.log, `${JSON.stringify(verdicts.at(-1))}\n`);
    if (verdicts.length % 1000 === 0) console.error(`${verdicts.length} of ${count * engines.length}`);
  }
  console.log(summary(verdicts));

  const chosen = verdicts.filter(({ kind }) => kind === options.explain);
  for (const group of groupBy(chosen, ({ subject, fault, entry }) => `${subject} ${fault ?? entry}`).values()) {
    for (const verdict of group.slice(0, shrinks)) console.log(`\n${await tester.explain(verdict)}`);
  }
  process.exitCode = verdicts.some(({ kind }) => kind === 'failed') ? 1 : 0;
} finally {
  await tester.close();
}
