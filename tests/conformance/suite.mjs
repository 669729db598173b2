// ONNX's backend node tests, and which of them `check` refuses.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { ROOT } from '../support/build.mjs';
import { generated } from '../support/python.mjs';
import { batches } from '../support/recorded.mjs';

export const folder = await generated(path.join(ROOT, 'tests/conformance/export_cases.py'), ['onnx==1.24.0']);

/** `cases` maps each test's name to its operator. `restated` names those whose results are not ONNX's own. */
export const { onnx: version, cases, restated } = JSON.parse(readFileSync(path.join(folder, 'index.json'), 'utf8'));

/** Why `check` refuses a test, by its name. */
export function refusals() {
  const answers = batches(Object.keys(cases)).flatMap((names) => {
    const args = [path.join(ROOT, 'bin/onnx-kiln.js'), 'check', '--json', ...names.map((name) => path.join(folder, `${name}.onnx`))];
    const { stdout } = spawnSync(process.execPath, args, { encoding: 'utf8', maxBuffer: 2 ** 28 });
    return stdout.trim().split('\n').map((line) => JSON.parse(line));
  });
  if (answers.length !== Object.keys(cases).length) throw new Error(`check answered for ${answers.length} files`);
  const reason = ({ error, message }) => error.problems[0]?.reason ?? message;
  return Object.fromEntries(answers.filter(({ ok }) => !ok).map((answer) => [path.parse(answer.file).name, reason(answer)]));
}
