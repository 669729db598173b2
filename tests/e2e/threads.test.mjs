// The pool of a threaded engine: its results, and what happens when one of its threads fails.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { assertClose } from '../support/tensors.mjs';
import { harness, rows, script } from './harness.mjs';

const h = await harness();
const WASM = { executionProvider: 'wasm' };
const ELEMENT_SECTION = 9;

async function pooledWorker(t, threads) {
  const worker = await h.worker(t, undefined, await h.page(t));
  await worker.call('configure-runtime', { wasmThreads: threads });
  const { engine, fallbackReason } = await worker.load('dense', WASM);
  assert.equal(engine.threads, threads, fallbackReason);
  return worker;
}

/** Each thread has a function table of its own. One that is left empty traps on the first task that it takes. */
function withoutFunctionTable(wasm) {
  for (let start = 8; ; ) {
    let [end, size, shift] = [start + 1, 0, 0];
    do size |= (wasm[end] & 0x7f) << (7 * shift++);
    while (wasm[end++] & 0x80);
    if (wasm[start] === ELEMENT_SECTION) return Buffer.concat([wasm.subarray(0, start), wasm.subarray(end + size)]);
    start = end + size;
  }
}

test('more threads than cores give the right result, run after run', async (t) => {
  const worker = await pooledWorker(t, 5);
  for (const seed of [1, 2, 3]) {
    const inputs = rows(3001, seed);
    assertClose(await worker.run('dense', inputs), await h.expected('dense', inputs));
  }
});

test('a trap on a pool thread ends the run as a panic, and the next load works', async (t) => {
  const packaged = (name) => readFileSync(path.join(h.pkg, name));
  const swap = `addEventListener('message', ({ data }) => {
    if (data.type !== 'join-pool') return;
    const { instantiate, compile } = WebAssembly;
    WebAssembly.instantiate = async (_, imports) =>
      instantiate(await compile(await (await fetch('/broken.wasm')).arrayBuffer()), imports);
  });`;
  const broken = withoutFunctionTable(packaged('cpu-relaxed-threads.wasm'));
  h.server.routes.set('/broken.wasm', (_, response) => response.end(broken));
  h.server.routes.set('/pkg/worker.js', script(`${swap}\n${packaged('worker.js')}`));
  t.after(() => h.server.routes.delete('/pkg/worker.js'));
  const worker = await pooledWorker(t, 2);
  h.server.routes.delete('/pkg/worker.js');

  // The engine's own thread may finish a run before the other wakes.
  const error = await worker.inPage(async (client) => {
    const x = { type: 'float32', dims: [50_000, 40], data: new Float32Array(50_000 * 40) };
    for (let attempt = 0; attempt < 200; attempt++) {
      const { error } = await client.send('run-session', { sessionId: 'dense', inputs: { x } });
      if (error) return error;
    }
  });
  assert.equal(error?.code, 'panic');
  // Both of the model's nodes are shared out, and the other thread may wake in time for either.
  assert.match(error.message, /Node '\w+' \((MatMul|Relu)\)/);
  assert.equal((await worker.load('dense', WASM)).engine.threads, 2);
  await worker.assertRuns();
});
