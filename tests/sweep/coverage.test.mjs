import assert from 'node:assert/strict';
import { test } from 'node:test';
import { acceptedOperators } from '../support/build.mjs';
import { CASES } from './cases.mjs';

test('every operator that check accepts is in the sweep', async () => {
  const swept = new Set(CASES.flatMap(({ operators }) => operators));
  const accepted = await acceptedOperators();
  assert.deepEqual(
    accepted.filter((operator) => !swept.has(operator)),
    [],
  );
});

test('no two cases of the sweep have one name', () => {
  const names = CASES.map(({ name }) => name);
  assert.deepEqual(
    names.filter((name, at) => names.indexOf(name) !== at),
    [],
  );
});
