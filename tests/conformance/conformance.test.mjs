// ONNX's node tests on the general CPU engine. Each is refused at load, as exclusions.json says, or gives the right result.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { failures } from '../support/recorded.mjs';
import { cases, folder } from './suite.mjs';

const exclusions = JSON.parse(readFileSync(new URL('exclusions.json', import.meta.url), 'utf8'));

test('the general engine passes every test but the exclusions, which it refuses for their reasons', async () => {
  const failed = await failures(folder, Object.keys(cases), 'cpu', { general: true });
  const isExcused = ([name, message]) => message.includes('model-unsupported') && name in exclusions && message.includes(exclusions[name]);
  assert.deepEqual(Object.entries(failed).filter((failure) => !isExcused(failure)), []);
  assert.deepEqual(Object.keys(failed).sort(), Object.keys(exclusions).sort());
});
