// `onnx-kiln verify` and `bench` in a native host and on a server, and the `serve` command that starts one.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { copyFileSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { after, test } from 'node:test';
import { scratch } from '../support/build.mjs';
import { nativePackage } from '../support/native.mjs';
import { kiln, parseLines, start, succeed } from './common.mjs';

const { pkg, models, host } = await nativePackage();
const model = (name) => path.join(models, `${name}.onnx`);
const project = scratch();
const results = path.join(project, 'results.jsonl');
const env = { ORT_DYLIB_PATH: path.join(project, 'no-such-library'), ONNX_KILN_REMOTE_ENDPOINTS: '', ONNX_KILN_TOKEN: '' };

const server = start(['serve', model('dense'), '--package', pkg, '--port', '0'], env);
after(() => server.kill());
const [ready] = await once(createInterface({ input: server.stdout }), 'line');
const url = ready.match(/http:\S+/)[0];

const closed = createServer().listen(0, '127.0.0.1');
await once(closed, 'listening');
const dead = `http://127.0.0.1:${closed.address().port}`;
await once(closed.close(), 'close');
writeFileSync(path.join(project, 'kiln.yaml'), `remote:\n  endpoints:\n    - ${dead}\n    - ${url}\n`);
mkdirSync(path.join(project, 'inner'));
process.chdir(path.join(project, 'inner'));

test('verify runs both native engines, with external data', async () => {
  const { stdout } = await succeed(['verify', model('dense-external'), '--package', pkg, '--engines', 'native', '--json']);
  const verdicts = JSON.parse(stdout).trials.map(({ engine, outputs }) => [engine, outputs.map(({ matches }) => matches)]);
  assert.deepEqual(verdicts, [['native-cpu', [true, true]], ['native-gpu', [true, true]]]);
});

test('bench measures the native host, and says what a peer needs', async () => {
  const args = ['bench', model('dense'), '--package', pkg, '--seconds', '0', '--threads', '1', '--out', results];
  const { stdout } = await succeed([...args, '--engines', 'native']);
  assert.match(stdout, /native-cpu: .*1 thread/);
  const [cpu, gpu] = parseLines(readFileSync(results, 'utf8'));
  assert.deepEqual([cpu.case, gpu.case.engine], [{ engine: 'native-cpu', model: 'dense', shape: '1x40' }, 'native-gpu']);
  for (const name of ['median_ms', 'p95_ms', 'runs_per_second', 'first_result_ms', 'peak_memory_bytes']) assert.ok(cpu.metrics[name] > 0, name);
  assert.equal(cpu.metrics.code_bytes, statSync(host).size);
  assert.ok(gpu.metrics.gpu_bytes > 0);
  assert.match((await kiln([...args, '--engines', 'native-cpu', '--peer=ort'], env)).stderr, /ORT_DYLIB_PATH/);
});

test('a machine without a GPU skips native-gpu, unless it is named', { skip: process.platform !== 'linux' }, async () => {
  const args = ['bench', model('dense'), '--package', pkg, '--seconds', '0', '--engines'];
  const none = path.join(project, 'no-driver.json');
  const noGpu = { VK_ICD_FILENAMES: none, VK_DRIVER_FILES: none };
  assert.match((await succeed([...args, 'native'], noGpu)).stderr, /Skipping native-gpu. Vulkan is not available/);
  assert.equal((await kiln([...args, 'native-gpu'], noGpu)).code, 1);
});

test("verify --remote takes kiln.yaml's endpoints, and says what it skips", async () => {
  const { stdout, stderr } = await succeed(['verify', model('dense'), '--remote'], env);
  assert.match(stdout, /remote-burn +1x40 +y .* ok/);
  assert.ok(stderr.includes(`Skipping ${dead}`), stderr);
  assert.match(stderr, /Skipping the provider 'ort'/);
});

test('verify --remote finds a server that has other weights, or not the model', async () => {
  copyFileSync(model('dense-tuned'), 'dense.onnx');
  const other = await kiln(['verify', 'dense.onnx', '--remote'], env);
  assert.deepEqual([other.code, /is another file/.test(other.stderr), /DIFFERS/.test(other.stdout)], [1, true, true]);
  const absent = await kiln(['verify', model('invert'), '--remote'], env);
  assert.deepEqual([absent.code, /No endpoint serves 'invert', and none takes uploads/.test(absent.stderr)], [2, true]);
  const down = await kiln(['verify', model('dense'), '--remote'], { ...env, ONNX_KILN_REMOTE_ENDPOINTS: dead });
  assert.deepEqual([down.code, /No endpoint can be used/.test(down.stderr)], [2, true]);
});

test("bench --remote records the server's own times, which gate takes", async () => {
  await succeed(['bench', model('dense'), '--remote', '--seconds', '0', '--out', results], env);
  const [{ case: { engine }, adapter, metrics }] = parseLines(readFileSync(results, 'utf8'));
  assert.deepEqual([engine, Object.keys(metrics).sort()], ['remote-burn', ['first_result_ms', 'median_ms', 'p95_ms', 'round_trip_ms', 'runs_per_second']]);
  assert.ok(metrics.p95_ms >= metrics.median_ms && metrics.median_ms > 0);
  assert.match(adapter, /thread/);
  await succeed(['gate', '--results', results, '--history', path.join(project, 'history.jsonl')]);
});

test('serve refuses two models of one name before it builds', async () => {
  const { code, stderr } = await kiln(['serve', model('dense'), 'dense.onnx'], env);
  assert.deepEqual([code, /both be served as 'dense'/.test(stderr)], [1, true]);
});

test('SIGTERM reaches the server through the launcher', async () => {
  server.kill('SIGTERM');
  assert.deepEqual(await once(server, 'close'), [0, null]);
  await assert.rejects(fetch(`${url}/v2/health/live`));
});
