// The gate's history in a real OpenSearch server, from conda-forge.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, chownSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import path from 'node:path';
import { after, before, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { exec, scratch } from '../support/build.mjs';
import { serve } from '../support/server.mjs';
import { kiln, succeed } from './common.mjs';

const folder = scratch();
let server, origin, files = 0;

async function freePort() {
  const listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const { port } = listener.address();
  await once(listener.close(), 'close');
  return port;
}

before(async () => {
  const [prefix, state] = ['server', 'state'].map((name) => path.join(folder, name));
  await exec('micromamba', ['create', '--yes', '--prefix', prefix, '--channel', 'conda-forge', 'opensearch']);
  const port = await freePort();
  origin = `http://127.0.0.1:${port}`;
  const settings = {
    'discovery.type': 'single-node',
    'network.host': '127.0.0.1',
    'http.port': port,
    'transport.port': await freePort(),
    'path.data': path.join(state, 'data'),
    'path.logs': path.join(state, 'logs'),
    'cluster.routing.allocation.disk.threshold_enabled': false,
  };
  const config = path.join(state, 'config');
  const original = (name) => readFileSync(path.join(prefix, 'libexec/opensearch/config', name), 'utf8');
  for (const needed of [config, path.join(prefix, 'libexec/opensearch/plugins')]) mkdirSync(needed, { recursive: true });
  writeFileSync(path.join(config, 'opensearch.yml'), JSON.stringify(settings));
  writeFileSync(path.join(config, 'log4j2.properties'), original('log4j2.properties'));
  writeFileSync(path.join(config, 'jvm.options'), original('jvm.options').replace(/.*gc\.log.*/g, ''));

  // OpenSearch does not run as root, so there it runs as nobody.
  const user = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : undefined;
  chmodSync(folder, 0o755);
  if (user) for (const owned of [state, config]) chownSync(owned, user.uid, user.gid);
  const env = { PATH: '/usr/bin:/bin', OPENSEARCH_JAVA_HOME: path.join(prefix, 'lib/jvm'), OPENSEARCH_PATH_CONF: config, OPENSEARCH_TMPDIR: state };
  server = spawn(path.join(prefix, 'bin/opensearch'), ['--quiet'], { ...user, cwd: state, env, stdio: ['ignore', 'ignore', 'inherit'] });
  while (!(await fetch(`${origin}/_cluster/health?wait_for_status=yellow`).then(({ ok }) => ok, () => false))) {
    assert.equal(server.exitCode, null, 'OpenSearch did not start');
    await sleep(500);
  }
});
after(() => server.exitCode ?? Promise.all([once(server, 'exit'), server.kill()]));

const DAY = 86_400;
const record = (time, ms, more) => ({ version: 1, time, branch: 'main', stage: 'post-merge', case: { model: 'a' }, metrics: { median_ms: ms }, ...more });
const candidate = (ms) => record(2e9, ms, { stage: 'pre-merge', branch: 'fix' });
const count = async (index) => (await (await fetch(`${origin}/${index}/_count`)).json()).count;

async function gate(history, records, flags = [], env) {
  const results = path.join(folder, `results-${files++}`);
  writeFileSync(results, records.map((item) => JSON.stringify(item)).join('\n'));
  const { code, stdout, stderr } = await kiln(['gate', '--results', results, '--history', history, '--baseline-branch', 'main', '--json', ...flags], env);
  return { code, stderr, verdict: JSON.parse(stdout)[0] };
}

test('an index is made on first use, and read past 10,000 records', async () => {
  const history = `${origin}/long`;
  // One day's mean is 20 only if every record counts.
  const records = Array.from({ length: 12_000 }, (_, i) => record(20_000 * DAY + i, i < 10_000 ? 10 : 70));
  const stored = await gate(history, [...records, record(1e9, 1, { case: { model: 7 } })]);
  assert.deepEqual([stored.code, stored.stderr, await count('long')], [0, '', 12_001]);
  const { verdict } = await gate(history, [candidate(23)], ['--no-upload']);
  assert.deepEqual([verdict.metrics.median_ms.baseline, verdict.regression, await count('long')], [20, true, 12_001]);
  await succeed(['report', '--history', history, '--out', path.join(folder, 'page')]);
  assert.match(readFileSync(path.join(folder, 'page'), 'utf8'), /baseline 20, latest 70/);
});

test('concurrent runs and reruns store each result once, and --accept replaces it', async () => {
  const history = `${origin}/busy`;
  const runs = await Promise.all([1, 2, 3, 1, 2, 3].map((day) => gate(history, [record(1e9 + day * DAY, 10)])));
  assert.deepEqual([runs.map(({ stderr }) => stderr).join(''), await count('busy')], ['', 3]);
  for (const flags of [[], ['--accept']]) await gate(history, [record(1e9 + 4 * DAY, 50)], flags);
  const { code, verdict } = await gate(history, [candidate(60)], ['--no-upload']);
  assert.deepEqual([code, verdict.metrics.median_ms.baseline, await count('busy')], [1, 50, 4]);
});

test('documents that another tool wrote count, and damaged ones are named', async () => {
  for (const [id, body] of [['good', record(1e9, 10)], ['bad', { note: 1 }]]) {
    await fetch(`${origin}/foreign/_doc/${id}?refresh=true`, { method: 'PUT', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) });
  }
  const { code, stderr } = await gate(`${origin}/foreign`, [candidate(12)]);
  assert.deepEqual([code, await count('foreign')], [1, 3]);
  assert.match(stderr, /document "bad" is damaged/);
});

test('credentials come from the environment, and a refusal or an outage skips the check', async (t) => {
  const gateway = await serve();
  t.after(gateway.close);
  const seen = [];
  gateway.routes.set('/index/_search', ({ headers }, response) => response.writeHead(401).end(void seen.push(headers.authorization)));
  const env = { OPENSEARCH_USERNAME: 'ci', OPENSEARCH_PASSWORD: 'p:ß' };
  const refused = await gate(`${gateway.origin}/index`, [candidate(1)], [], env);
  assert.deepEqual(seen, [`Basic ${Buffer.from('ci:p:ß').toString('base64')}`]);
  gateway.routes.set('/index/_search', (request) => request.destroy());
  for (const { code, stderr } of [refused, await gate(`${gateway.origin}/index`, [candidate(1)])]) {
    assert.equal(code, 0);
    assert.match(stderr, /PERFORMANCE CHECK SKIPPED/);
  }
});
