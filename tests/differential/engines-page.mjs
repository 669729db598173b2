// The page's side of engines.mjs. It runs many models for each call from Node, since a call costs more than a model.
import { RawClient } from '/support/raw-client.mjs';
import { ENGINES } from '/support/remote.mjs';

const TIMEOUT_MS = 120_000;
const clients = new Map();

async function clientOf(engine) {
  if (!clients.has(engine)) {
    clients.set(engine, new RawClient());
    await clients.get(engine).call('configure-runtime', ENGINES[engine].runtime);
  }
  return clients.get(engine);
}

async function run(client, engine, { model, inputs }) {
  const { options, backend } = ENGINES[engine];
  const sessionId = 'graph';
  const loaded = await client.send('load-session', { sessionId, manifest: { graphBytes: model }, options });
  if (!loaded.ok) return { error: loaded.error };
  try {
    if (loaded.result.engine.backend !== backend)
      return { error: { code: 'fallback', message: loaded.result.fallbackReason } };
    const first = await client.send('run-session', { sessionId, inputs });
    const second = await client.send('run-session', { sessionId, inputs });
    const error = first.error ?? second.error;
    return error ? { error } : { outputs: first.result.outputs, again: second.result.outputs };
  } finally {
    await client.send('dispose-session', { sessionId });
  }
}

export async function runAll(engine, jobs) {
  const results = [];
  for (const job of jobs) {
    const client = await clientOf(engine);
    const started = performance.now();
    let timer;
    const hang = new Promise(
      (resolve) => (timer = setTimeout(resolve, TIMEOUT_MS, { error: { code: 'hang', message: 'no reply' } })),
    );
    const result = await Promise.race([run(client, engine, job), hang]);
    clearTimeout(timer);
    client.replies.length = client.statuses.length = 0;
    // A worker that gave up on its GPU stays on the CPU.
    if (['hang', 'fallback'].includes(result.error?.code)) {
      client.worker.terminate();
      clients.delete(engine);
    }
    results.push({ ...result, ms: Math.round(performance.now() - started) });
  }
  return results;
}
