// `bench --generate`. What it reports is checked, and no speed.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { before, test } from 'node:test';
import { DECODERS } from '../e2e/decoders.mjs';
import { buildPackage, scratch } from '../support/build.mjs';
import { kiln, parseLines, succeed, transformerLayer } from './common.mjs';

const folder = scratch();
const results = path.join(folder, 'results.jsonl');
let pkg;
before(async () => (pkg = await buildPackage([], { engines: 'cpu-relaxed,webgpu', args: ['--any'] })));

const bench = (graph, ...flags) => ['bench', graph.save(path.join(folder, 'model.onnx')), '--package', pkg, '--seconds', '0', ...flags];

for (const engine of ['cpu-relaxed', 'webgpu']) {
  test(`${engine}: each context gets both rates, beside the peer's`, async () => {
    await succeed(bench(DECODERS.joined, '--engines', engine, '--generate', '3,40', '--peer', '--out', results));
    const records = parseLines(readFileSync(results, 'utf8'));
    assert.deepEqual(records.map((record) => record.case.shape), ['context 3', 'context 40']);
    for (const { metrics } of records) {
      const ratio = (name) => metrics[name] / metrics[`peer_${name}`];
      assert.ok(Math.abs(metrics.speedup / ratio('tokens_per_second') - 1) < 1e-9);
      assert.ok(Math.abs(metrics.prompt_speedup / ratio('prompt_tokens_per_second') - 1) < 1e-9);
    }
  });
}

test('a model without a cache is refused, and so is a native engine', async () => {
  const refusal = async (...args) => (await kiln(bench(...args, '--generate', '8'))).stderr;
  assert.match(await refusal(transformerLayer()), /needs a decoder with a cache/);
  assert.match(await refusal(DECODERS.joined, '--peer=ort'), /runs in a browser/);
});
