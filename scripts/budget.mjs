// Gates the code size and the WebGPU dispatches of one transformer layer, which do not vary with the machine.
// `npm run budget -- --accept` stores the present figures, for a change that is meant.
import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { ROOT, SetupError, run, runMain } from '../bin/system.js';
import { parseLines, transformerLayer } from '../tests/cli/common.mjs';
import { scratch } from '../tests/support/build.mjs';

const HISTORY = path.join(ROOT, 'tests', 'cli', 'budget.jsonl');

/** @param {string[]} args */
const kiln = (...args) => run(process.execPath, [path.join(ROOT, 'bin', 'onnx-kiln.js'), ...args], { stdio: 'inherit' });

/** @param {string} file */
const read = (file) => parseLines(readFileSync(file, 'utf8'));

await runMain(async () => {
  const folder = scratch();
  const results = path.join(folder, 'results.jsonl');
  const model = transformerLayer().save(path.join(folder, 'layer.onnx'));
  const status = await kiln('bench', model, '--shape', 'sequence=16', '--seconds', '0', '--out', results);
  if (status !== 0) return status;

  const records = read(results).map(({ version, time, case: keys, metrics: { code_bytes, dispatches } }) => (
    { version, time, branch: 'main', stage: 'post-merge', case: keys, metrics: { code_bytes, dispatches } }
  ));
  const lines = records.map((record) => `${JSON.stringify(record)}\n`).join('');
  writeFileSync(results, lines);
  if (process.argv.includes('--accept')) writeFileSync(HISTORY, lines);

  const known = read(HISTORY).map((record) => record.case.engine);
  const unknown = records.find((record) => !known.includes(record.case.engine));
  if (unknown) throw new SetupError(`${unknown.case.engine} has no budget. Run \`npm run budget -- --accept\`.`);
  return kiln('gate', '--results', results, '--history', HISTORY, '--stage', 'pre-merge', '--baseline-branch', 'main', '--no-upload');
});
