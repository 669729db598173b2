// Times one model on the package and on onnxruntime-web. It runs in a page.
import { RawClient } from '/support/raw-client.mjs';
import { assertClose } from '/support/tensors.mjs';

const TURNS = 5;

/** A result that is rounded to 8 bits, or passes through such a step, may differ by one level. */
const TOLERANCE = 0.01;

async function startSide(script) {
  const side = new RawClient(`/sweep/side.mjs?script=${encodeURIComponent(script)}`);
  await side.call('start');
  return side;
}

const ours = await startSide('/pkg/worker.js');
const peer = await startSide('/harness/peer-worker.js?ort=/ort');

/** Bytes are quantised numbers, and are compared as floats are. The peer gives float16 as numbers, and we as bits. */
function widened({ type, dims, data }) {
  if (!['uint8', 'int8', 'float16'].includes(type)) return { type, dims, data };
  const values = type === 'float16' ? new Float16Array(data.buffer) : data;
  return { type: 'float32', dims, data: Float32Array.from(values) };
}

const comparable = (outputs) =>
  Object.fromEntries(Object.entries(outputs).map(([name, value]) => [name, widened(value)]));

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Returns `{ ms, peerMs, speedUp }`, or where the peer cannot run the model `{ ms, refusal }`. Throws if results differ. */
export async function measure(model, turnMs) {
  // RawClient keeps every reply, and so the outputs of every case.
  for (const side of [ours, peer]) side.replies.length = 0;

  const actual = await ours.call('load', model);
  const { result: expected, error } = await peer.send('load', model);
  await ours.call('turn', 2 * turnMs);
  if (error) return { ms: await ours.call('turn', turnMs), refusal: error.message };
  assertClose(comparable(actual), comparable(expected), TOLERANCE);
  await peer.call('turn', 2 * turnMs);

  const turns = [];
  for (let count = 0; count < TURNS; count++) {
    turns.push({ ms: await ours.call('turn', turnMs), peerMs: await peer.call('turn', turnMs) });
  }
  return {
    ms: median(turns.map(({ ms }) => ms)),
    peerMs: median(turns.map(({ peerMs }) => peerMs)),
    speedUp: median(turns.map(({ ms, peerMs }) => peerMs / ms)),
  };
}
