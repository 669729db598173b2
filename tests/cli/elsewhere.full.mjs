// `verify` and `bench` with a pretrained model in the native host, beside PyPI's ONNX Runtime, and through an upload.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { TOKEN, file, serveUploads } from '../server/common.mjs';
import { ORT_DYLIB_PATH } from '../server/python.mjs';
import { scratch } from '../support/build.mjs';
import { Graph } from '../support/onnx.mjs';
import { kiln, parseLines, succeed } from './common.mjs';

const MINILM = 'hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx';
const TOKENS = ['--range', 'input_ids=1000:20000', '--range', 'attention_mask=1', '--range', 'token_type_ids=0'];
const results = path.join(scratch(), 'results.jsonl');

const verdicts = (stdout) => JSON.parse(stdout).trials.map(({ engine, outputs }) => [engine, outputs[0].matches]);

async function assertBesideOrt(args, env) {
  await succeed(['bench', ...args, '--peer=ort', '--seconds', '0', '--out', results], env);
  const [{ case: { peer }, metrics }] = parseLines(readFileSync(results, 'utf8'));
  assert.equal(peer, 'ort');
  assert.ok(Math.abs(metrics.speedup / (metrics.peer_median_ms / metrics.median_ms) - 1) < 1e-9);
}

test('MiniLM matches onnxruntime-web on both native engines, and native ONNX Runtime in bench', async () => {
  const { stdout } = await succeed(['verify', MINILM, ...TOKENS, '--shape', 'batch_size=2,sequence_length=7', '--engines', 'native', '--json']);
  assert.deepEqual(verdicts(stdout), [['native-cpu', true], ['native-gpu', true]]);
  await assertBesideOrt([MINILM, ...TOKENS, '--engines', 'native-cpu'], { ORT_DYLIB_PATH });
});

test('--locate names the first node that differs in the native host', async () => {
  const g = new Graph();
  const x = g.op('Abs', [g.input('x', 'float32', [8, 512])]);
  g.output(g.op('Relu', [g.op('MatMul', [x, g.random([512, 16])], { out: 'product' })], { out: 'y' }), 'float32', [8, 16]);
  const { code, stdout } = await kiln(['verify', g.save(file('sums')), '--engines', 'native-cpu', '--tolerance', '0', '--locate', '--json']);
  assert.deepEqual([code, JSON.parse(stdout).located.culprit.value], [1, 'product']);
});

test('--remote uploads a model that is not served, to both providers', async () => {
  const { url } = await serveUploads(['dense'], [], { env: { ORT_DYLIB_PATH } });
  const env = { ONNX_KILN_REMOTE_ENDPOINTS: url, ONNX_KILN_TOKEN: TOKEN };
  const { stdout, stderr } = await succeed(['verify', file('dense-tuned'), '--remote', '--json'], env);
  assert.match(stderr, /so it is uploaded/);
  assert.deepEqual(verdicts(stdout), [['remote-burn', true], ['remote-ort', true]]);
  await assertBesideOrt([file('dense-tuned'), '--remote'], env);
  const refused = await kiln(['verify', file('dense'), '--remote'], { ...env, ONNX_KILN_TOKEN: 'another' });
  assert.deepEqual([refused.code, /token is wrong/.test(refused.stderr)], [2, true]);
});
