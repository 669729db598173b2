// The generator leaves nothing out: no supported operator, and none of an operator's versions or attributes.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { acceptedOperators } from '../support/build.mjs';
import { LEFT_OUT, RECIPES, generate } from './generate.mjs';
import { allNodes } from './graph.mjs';
import { versionsOf } from './schemas.mjs';

const MOST_SEEDS = 1500;

/** Of ONNX Runtime's own operators, many inputs serve its GPU kernels alone. */
function wantedParts({ since, isStandard, attributes, inputs }) {
  const optional = inputs.filter(({ option }) => isStandard && option === 'Optional').map(({ name }) => name);
  return [`version ${since}`, ...Object.keys(attributes), ...optional];
}

function partsOf({ schema, attributes, inputs }) {
  const given = schema.inputs.filter((_, at) => inputs[at]).map(({ name }) => name);
  return [`version ${schema.since}`, ...Object.keys(attributes), ...given];
}

function neverGenerated(op) {
  const missing = new Set(
    versionsOf(op)
      .flatMap(wantedParts)
      .filter((part) => !LEFT_OUT[op]?.[part]),
  );
  for (let seed = 0; missing.size && seed < MOST_SEEDS; seed++) {
    const nodes = allNodes(generate(op, seed).graph).filter((node) => node.op === op);
    for (const part of nodes.flatMap(partsOf)) missing.delete(part);
  }
  return [...missing].map((part) => `${op}: ${part}`);
}

test('every operator that check accepts has a recipe', async () => {
  const accepted = await acceptedOperators();
  assert(accepted.includes('GRU'));
  assert.deepEqual(
    accepted.filter((op) => !RECIPES[op]),
    [],
  );
});

test('every version, attribute and optional input is generated', () => {
  assert.deepEqual(Object.keys(RECIPES).flatMap(neverGenerated), []);
});
