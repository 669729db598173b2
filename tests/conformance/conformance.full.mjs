// ONNX's node tests on both providers. Each is refused by `check`, as exclusions.json says, or gives the right result.
// With UPDATE=1, it rewrites that list and docs/operators.md from what it finds.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { ROOT } from '../support/build.mjs';
import { failures } from '../support/recorded.mjs';
import { withResults } from './operators-page.mjs';
import { cases, folder, refusals, restated, version } from './suite.mjs';

const refused = refusals();
const accepted = Object.keys(cases).filter((name) => !refused[name]);

function assertCurrent(file, content) {
  if (process.env.UPDATE) writeFileSync(path.join(ROOT, file), content);
  assert.equal(readFileSync(path.join(ROOT, file), 'utf8').replaceAll('\r\n', '\n'), content, `${file} is out of date; run this with UPDATE=1`);
}

test('check refuses the known exclusions and nothing else', () => {
  assertCurrent('tests/conformance/exclusions.json', `${JSON.stringify(Object.fromEntries(Object.entries(refused).sort()), null, 2)}\n`);
  assert.ok(accepted.length - restated.length >= 0.97 * Object.keys(cases).length);
});

const failed = {};
for (const engine of ['cpu', 'webgpu']) {
  test(`every accepted test passes on ${engine}`, async () => {
    failed[engine] = await failures(folder, accepted, engine);
    assert.deepEqual(failed[engine], {});
  });
}

for (const engine of ['webgpu', 'ndarray']) {
  test(`every accepted test passes on the general ${engine} engine`, async () => {
    assert.deepEqual(await failures(folder, accepted, engine, { general: true }), {});
  });
}

test('docs/operators.md gives these results', () => {
  const page = readFileSync(path.join(ROOT, 'docs/operators.md'), 'utf8').replaceAll('\r\n', '\n');
  assertCurrent('docs/operators.md', withResults(page, { version, cases, restated, refused, failed }));
});
