// No pass changes a result: each engine gives the same with and without them, on infinities, NaN and extreme sizes.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { EXTREME_CASES } from './extremes.mjs';
import { BUILDS, runner, writeModels } from './harness.mjs';

/** A GPU may flush what is smaller. */
const SUBNORMAL = 1.2e-38;

const { folder, models } = writeModels(Object.entries(EXTREME_CASES));
const [files, engines] = [models.map(({ file }) => file), Object.keys(BUILDS)];
const fused = await runner(folder, files, engines);
const unfused = await runner(folder, [], engines, ['--any', '--no-fuse']);

/** Each row is held to its own largest number, so that a huge one excuses nothing elsewhere. */
function differences(name, actual, expected) {
  if (String(actual.dims) !== String(expected.dims)) return [`${name} is [${actual.dims}], not [${expected.dims}]`];
  const width = expected.dims.at(-1);
  return [...expected.data].flatMap((wanted, at) => {
    const row = expected.data.subarray(at - (at % width)).subarray(0, width);
    const largest = Math.max(0, ...row.filter(Number.isFinite).map(Math.abs));
    const agrees = Object.is(actual.data[at], wanted) || Math.abs(actual.data[at] - wanted) <= 2e-5 * largest + SUBNORMAL;
    return agrees ? [] : [`${name}[${at}] is ${actual.data[at]}, not ${wanted}`];
  }).slice(0, 1);
}

for (const { name, file, runs } of models) {
  for (const engine of engines) {
    test(`${engine}: ${name}`, async () => {
      const found = [];
      for (const [number, inputs] of runs.entries()) {
        const [actual, expected] = [await fused(engine, file, inputs), await unfused(engine, file, inputs)];
        found.push(...Object.keys(expected).flatMap((output) => differences(`run ${number}: ${output}`, actual[output], expected[output])));
      }
      assert.deepEqual(found, []);
    });
  }
}
