// ONNX's node tests in the native host, whose vectors are wider than a browser's and whose shader compiler is another.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { NATIVE } from '../models/native.mjs';
import { failures } from '../support/recorded.mjs';
import { cases, folder, refusals } from './suite.mjs';

const refused = refusals();
const accepted = Object.keys(cases).filter((name) => !refused[name]);

for (const engine of Object.keys(NATIVE)) {
  test(`all ${accepted.length} accepted tests pass on ${engine}`, async () => assert.deepEqual(await failures(folder, accepted, engine), {}));
}
