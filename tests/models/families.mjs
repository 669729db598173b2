// Small models of one kind of operator each. A file in families/ exports `CASES`, in the form of cases.mjs.
import { readdirSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { reference } from '../support/reference.mjs';
import { assertClose } from '../support/tensors.mjs';
import { writeModels } from './harness.mjs';

const builders = [];
for (const file of readdirSync(new URL('families', import.meta.url)).sort()) {
  const { CASES } = await import(`./families/${file}`);
  for (const [name, build] of Object.entries(CASES)) builders.push([`${path.parse(file).name}: ${name}`, build]);
}

export const { folder, models } = writeModels(builders);
export const files = models.map(({ file }) => file);

/** Holds every model to onnxruntime-web, on each of `engines`. */
export function testFamilies(run, engines) {
  for (const { name, file, runs, reference: twin } of models) {
    for (const engine of engines) {
      test(`${name}, on ${engine}`, async () => {
        for (const inputs of runs) assertClose(await run(engine, file, inputs), await reference(twin, inputs), 2e-4);
      });
    }
  }
}
