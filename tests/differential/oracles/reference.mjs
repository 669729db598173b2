// ONNX's reference evaluator, in a Python process that starts when it is first needed.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { pythonWith } from '../../support/python.mjs';
import { ARRAYS } from '../../support/tensors.mjs';
import { encode, feedsOf } from '../graph.mjs';
import { shaken } from '../rounding.mjs';
import { ONNX_PACKAGES, onnxPython } from '../schemas.mjs';

const SCRIPT = fileURLToPath(new URL('reference.py', import.meta.url));
/** Some of its operators loop over elements in Python. */
const TIMEOUT_MS = 60_000;

const base64 = (view) => Buffer.from(view.buffer, view.byteOffset, view.byteLength).toString('base64');
const elementsOf = (text, type) => new ARRAYS[type](Uint8Array.from(Buffer.from(text, 'base64')).buffer);

/** Strings cross as they are, and other elements in base64. */
function converted(tensors, convert) {
  const change = ({ type, dims, data }) => ({ type, dims, data: type === 'string' ? data : convert(data, type) });
  return Object.fromEntries(Object.entries(tensors).map(([name, value]) => [name, change(value)]));
}

export class Reference {
  #child;
  #lines;

  async #start() {
    const python = existsSync(onnxPython) ? onnxPython : await pythonWith(ONNX_PACKAGES);
    const env = { ...process.env, OPENBLAS_NUM_THREADS: '1' };
    this.#child = spawn(python, ['-B', SCRIPT], { stdio: ['pipe', 'pipe', 'inherit'], env });
    this.#lines = createInterface({ input: this.#child.stdout });
  }

  /** Returns `{ runs }`, with the outputs of `count` runs, or `{ error }`. */
  async run(graph, count = 1) {
    if (!this.#child) await this.#start();
    const request = { model: base64(encode(graph)), inputs: converted(feedsOf(graph), base64), count };
    this.#child.stdin.write(`${JSON.stringify(request)}\n`);
    const [line] = await once(this.#lines, 'line', { signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => []);
    if (!line) {
      this.close();
      return { error: 'it did not answer' };
    }
    const { runs, error } = JSON.parse(line);
    return runs ? { runs: runs.map((outputs) => converted(outputs, elementsOf)) } : { error };
  }

  runShaken(graph, count) {
    return this.run(shaken(graph), count);
  }

  close() {
    this.#child?.kill();
    this.#child = undefined;
  }
}
