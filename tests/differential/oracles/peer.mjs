// onnxruntime-web, in a thread that can be replaced when it aborts, hangs or has leaked for long enough.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { encode, feedsOf } from '../graph.mjs';
import { shaken } from '../rounding.mjs';

const MODELS_PER_THREAD = 4000;
const TIMEOUT_MS = 60_000;
/** The newest opset that it loads. */
const LAST_OPSET = 26;
/** It has no kernels for the later versions of the random operators. */
const LAST_RANDOM_OPSET = 21;

/** Later versions of operators only add to what they accept, and the peer rejects a graph that uses an addition. */
const backdated = (graph) => ({ ...graph, opsets: { ...graph.opsets, '': Math.min(graph.opsets[''], LAST_OPSET) } });

export class Peer {
  #worker;
  #models = 0;

  /** Returns `{ runs }`, with the outputs of `count` runs, or `{ error }`. */
  async run(graph, count = 1) {
    this.#worker ??= new Worker(new URL('peer-worker.mjs', import.meta.url), {
      stdout: true,
      stderr: true,
      execArgv: [],
    });
    this.#worker.postMessage({ model: encode(backdated(graph)), inputs: feedsOf(graph), count });
    const replied = once(this.#worker, 'message', { signal: AbortSignal.timeout(TIMEOUT_MS) });
    const [reply] = await replied.catch((error) => [{ error: error.message, isBroken: true }]);
    if (reply.isBroken || ++this.#models >= MODELS_PER_THREAD) await this.close();
    return reply;
  }

  runShaken(graph, count) {
    return this.run(shaken(graph, { hasRandomUniform: graph.opsets[''] <= LAST_RANDOM_OPSET }), count);
  }

  async close() {
    await this.#worker?.terminate();
    this.#worker = undefined;
    this.#models = 0;
  }
}
