// `npm run bench:operators`: times every operator beside onnxruntime-web, and lists the slowest.
import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { launch } from '../support/browser.mjs';
import { ROOT, buildPackage } from '../support/build.mjs';
import { serve } from '../support/server.mjs';
import { modelOf } from './case.mjs';
import { CASES } from './cases.mjs';

const { values: options } = parseArgs({
  options: {
    only: { type: 'string', default: '' },
    'turn-ms': { type: 'string', default: '20' },
    slowest: { type: 'string', default: '20' },
    package: { type: 'string' },
    out: { type: 'string' },
  },
});

function describe({ name, ms, peerMs, speedUp, failure }) {
  if (failure) return `FAILED  ${name}: ${failure}`;
  const ratio = speedUp ? `${speedUp.toFixed(2)}x` : 'alone';
  const times = [ms, peerMs].map((time) => (time?.toFixed(2) ?? '').padStart(8));
  return `${ratio.padStart(7)}${times.join('')}  ${name}`;
}

function summarize(results) {
  const compared = results.filter(({ speedUp }) => speedUp).sort((a, b) => a.speedUp - b.speedUp);
  const logarithms = compared.reduce((sum, { speedUp }) => sum + Math.log(speedUp), 0);
  const under = (bar) => compared.filter(({ speedUp }) => speedUp < bar).length;
  console.log('\nThe slowest:');
  for (const result of compared.slice(0, Number(options.slowest))) console.log(describe(result));
  console.log(`\nThe peer ran ${compared.length} of ${results.length} cases.`);
  console.log(`Their geometric mean is ${Math.exp(logarithms / compared.length).toFixed(2)}x.`);
  console.log(`${under(1)} are under 1x, and ${under(0.9)} under 0.9x.`);
}

const chosen = CASES.filter(({ name }) => new RegExp(options.only).test(name));
if (!chosen.length) throw new Error(`No case's name matches ${options.only}.`);

const server = await serve({
  pkg: options.package ?? (await buildPackage([], { engines: 'cpu-relaxed', args: ['--any'] })),
  sweep: path.join(ROOT, 'tests/sweep'),
  harness: path.join(ROOT, 'dist/harness'),
  ort: path.join(ROOT, 'node_modules/onnxruntime-web/dist'),
});
const browser = await launch({ gpu: false });
const page = await browser.newPage();
await page.goto(server.origin);

async function measure(sweptCase) {
  const { bytes, feeds } = modelOf(sweptCase);
  server.routes.set('/case.onnx', (_, response) => response.end(bytes));
  const job = [{ graphUrl: '/case.onnx', feeds }, Number(options['turn-ms'])];
  return page.evaluate(async (job) => (await import('/sweep/page.mjs')).measure(...job), job);
}

console.log('  ratio our ms  peer ms');
const results = [];
for (const sweptCase of chosen) {
  const outcome = await measure(sweptCase).catch((error) => ({ failure: error.message.split('\n')[0] }));
  results.push({ name: sweptCase.name, ...outcome });
  console.log(describe(results.at(-1)));
}
await browser.close();
server.close();

summarize(results);
if (options.out) writeFileSync(options.out, JSON.stringify(results, null, 2));
const failures = results.filter(({ failure }) => failure);
for (const result of failures) console.error(describe(result));
process.exitCode = failures.length ? 1 : 0;
