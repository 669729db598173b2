// A worker that holds one side of the comparison: the worker script that `?script=` names.
// It hands that script its messages directly, since moving a megabyte between threads takes longer than most operators.
import { noise } from '/support/tensors.mjs';

const SESSION = { sessionId: 'case' };
const toPage = self.postMessage.bind(self);
const script = new EventTarget();
let settle;
let inputs;

function call(type, payload) {
  const reply = new Promise((resolve, reject) => {
    settle = ({ ok, result, error }) => (ok ? resolve(result) : reject(new Error(error.message)));
  });
  script.dispatchEvent(new MessageEvent('message', { data: { type, requestId: 'sweep', payload } }));
  return reply;
}

async function start() {
  self.addEventListener = script.addEventListener.bind(script);
  self.postMessage = (message) => message.type === 'reply' && settle(message);
  await import(new URL(import.meta.url).searchParams.get('script'));
  await call('configure-runtime', { wasmThreads: 1 });
}

/** A message carries copies, which a worker may write over. */
const runRequest = () => ({ ...SESSION, inputs: structuredClone(inputs) });

/** A message starts a task of its own, after whatever the last run and the garbage collector have left to do. */
const channel = new MessageChannel();
function nextTask() {
  channel.port2.postMessage(null);
  return new Promise((resolve) => (channel.port1.onmessage = resolve));
}

/** Loads a model, and returns the outputs of its first run. */
async function load({ graphUrl, feeds }) {
  inputs = Object.fromEntries(Object.entries(feeds).map(([name, { dims, ...draw }]) => [name, noise(dims, draw)]));
  await call('dispose-session', SESSION);
  await call('load-session', { ...SESSION, manifest: { graphUrl }, options: { executionProvider: 'wasm' } });
  return (await call('run-session', runRequest())).outputs;
}

/** The mean time of as many runs as fill `turnMs`. */
async function turn(turnMs) {
  const end = performance.now() + turnMs;
  let [runs, totalMs] = [0, 0];
  do {
    const request = runRequest();
    await nextTask();
    const begun = performance.now();
    await call('run-session', request);
    totalMs += performance.now() - begun;
    runs++;
  } while (performance.now() < end);
  return totalMs / runs;
}

const JOBS = { start, load, turn };

self.onmessage = ({ data: { type, requestId, payload } }) =>
  JOBS[type](payload).then(
    (result) => toPage({ type: 'reply', requestId, ok: true, result }),
    ({ message }) => toPage({ type: 'reply', requestId, ok: false, error: { message } }),
  );
