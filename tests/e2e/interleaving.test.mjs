// Seeded random sequences of requests. Whatever the order, each gets exactly one reply, and no result is wrong.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertClose, seeded } from '../support/tensors.mjs';
import { harness, load, rows } from './harness.mjs';

const h = await harness();
const MODELS = ['dense', 'dense-tuned'];
const BATCHES = [1, 2, 64];
const EXCUSES = {
  'load-session': ['aborted', 'http-status', 'session-conflict'],
  'run-session': ['aborted', 'http-status', 'session-unknown', 'session-disposed'],
};

function script(seed, length, options) {
  const next = seeded(seed);
  const pick = (items) => items[Math.floor(next() * items.length)];
  const makers = [
    [4, (id) => ['load-session', load(id, options)]],
    [1, (id) => ['load-session', load(id, options, { graphUrl: '/models/absent.onnx' })]],
    [10, (sessionId) => ['run-session', { sessionId, inputs: rows(pick(BATCHES)) }]],
    [1, (sessionId) => ['run-session', { sessionId, inputs: rows(64), tag: 'panic' }]],
    [3, (_, index) => ['cancel', { target: Math.max(0, index - pick([1, 1, 2, 5])) }]],
    [1, (sessionId) => ['dispose-session', { sessionId }]],
    [1, () => [pick(['dispose-all', 'get-stats'])]],
  ].flatMap(([weight, make]) => Array(weight).fill(make));
  return Array.from({ length }, (_, index) => {
    const [type, payload] = pick(makers)(pick(MODELS), index);
    return { type, payload, then: pick(['go on', 'go on', 'go on', 'yield', 'await']) };
  });
}

async function play(client, steps) {
  const sent = [];
  for (const { type, payload, then } of steps) {
    sent.push(
      client.send(type, type === 'cancel' ? { requestId: sent[payload.target]?.requestId ?? 'none' } : payload),
    );
    if (then !== 'go on') await (then === 'await' ? sent.at(-1) : new Promise((resolve) => setTimeout(resolve)));
  }
  const replies = await Promise.all(sent);
  await client.call('dispose-all');
  return { replies, order: client.replies.map(({ requestId }) => requestId), stats: await client.call('get-stats') };
}

for (const [engine, seeds, length] of [
  ['cpu', [1, 2, 3, 4], 150],
  ['ndarray', [5], 150],
  ['webgpu', [6], 40],
]) {
  for (const seed of seeds) {
    test(`${engine}, seed ${seed}`, { timeout: 120_000 }, async (t) => {
      const worker = await h.worker(t, engine);
      const steps = script(seed, length, worker.options);
      const { replies, order, stats } = await worker.inPage(play, steps);
      assert.equal(new Set(order).size, order.length, 'a request got two replies');
      assert.deepEqual(stats, { wasmBytes: 0, gpuBytes: 0, sessions: [] });

      const expected = {};
      const finished = Object.fromEntries(MODELS.map((name) => [name, []]));
      for (const [index, { ok, result, error, requestId }] of replies.entries()) {
        const { type, payload } = steps[index];
        const excuses = [...(EXCUSES[type] ?? []), ...(payload?.tag ? ['panic'] : [])];
        assert(ok || excuses.includes(error.code), `step ${index}, ${type}: ${error?.message}`);
        if (result?.cancelled) assert.equal(replies[payload.target].error?.code, 'aborted', `step ${index}`);
        if (!result?.outputs) continue;
        const { sessionId, inputs } = payload;
        assertClose(result.outputs, (expected[[sessionId, inputs.x.dims]] ??= await h.expected(sessionId, inputs)));
        finished[sessionId].push(order.indexOf(requestId));
      }
      assert(Object.keys(expected).length > 0, 'no run succeeded, so this seed tests little');
      for (const places of Object.values(finished))
        assert.deepEqual(
          places,
          places.toSorted((a, b) => a - b),
        );
    });
  }
}
