// `onnx-kiln serve` as a user starts it: it builds its own host, and compiles uploads.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { test } from 'node:test';
import { scratch } from '../support/build.mjs';
import { Graph } from '../support/onnx.mjs';
import { reference } from '../support/reference.mjs';
import { noise } from '../support/tensors.mjs';
import {
  CLI,
  TOKEN,
  assertOutputs,
  assertRefused,
  childrenOf,
  file,
  isRunning,
  runSpec,
  serve,
  until,
} from './common.mjs';

const temporary = scratch();
const server = await serve(['dense'], ['--allow-uploads'], { command: CLI, token: TOKEN, env: { TMPDIR: temporary } });
const inputs = { x: noise([2, 40]) };

test('an upload is compiled and run, and comes back after its host is killed', async () => {
  const onnx = readFileSync(file('not-compiled'));
  const expected = await reference(onnx, inputs);
  const racing = [0, 1, 2].map(() => runSpec(server, onnx, inputs, { attach: true }));
  assertOutputs(await server.infer('dense', inputs), await reference(file('dense'), inputs));
  for (const response of await Promise.all(racing)) assertOutputs(response, expected);

  const [{ pid: serverPid }] = childrenOf(server.pid);
  const hosts = childrenOf(serverPid).filter(({ command }) => command.startsWith(temporary));
  assert.equal(hosts.length, 1);
  process.kill(hosts[0].pid, 'SIGKILL');
  await until(() => !isRunning(hosts[0].pid));
  assertOutputs(await runSpec(server, onnx, inputs, { headers: { 'x-mode': 3 } }), expected);
});

test("an upload that does not compile gets the compiler's reason", async () => {
  const g = new Graph();
  g.output(g.op('Strange', [g.input('x', 'float32', [2, 40])], { domain: 'org.example' }), 'float32', [2, 40]);
  const response = await runSpec(server, Buffer.from(g.encode()), inputs, { attach: true });
  assertRefused(response, 422, 'compile-failed', /org\.example\.Strange/);
  assert.ok(!response.json.error.includes(temporary));
});

test('no temporary file outlives the server', async () => {
  process.kill(server.pid);
  assert.deepEqual([await server.exited, readdirSync(temporary)], [0, []]);
});
