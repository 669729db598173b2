// Checks and times one model on both runtimes.
import { fork } from 'node:child_process';
import { once } from 'node:events';

/** @typedef {typeof import('./side.mjs').operations} Operations */
/** @typedef {import('./models.mjs').Case} Case */
/**
 * @typedef {object} Figures of one runtime on one case
 * @property {number} error the largest difference from the reference, as a share of the reference's largest value
 * @property {number} median_ms
 * @property {number} dispatches in one warm run
 * @property {number} pipelines created by then
 * @property {number} [first_result_ms] the load and the first run, for a model's first case
 */
/** @typedef {Partial<Figures> & {failure?: string}} Outcome */
/** @typedef {{case: string, ours: Outcome, peer: Outcome, speedup?: number}} Result */

/** float32 sums in another order differ by about a thousandth of this. */
const TOLERANCE = 1e-3;
const TURN_MS = 100;
const LEAST_ROUNDS = 3;

/** Without these, the second run of the benchmark would find the first one's shaders in the driver's cache. */
const COLD_DRIVERS = { MESA_SHADER_CACHE_DISABLE: 'true', __GL_SHADER_DISK_CACHE: '0' };

/** A process that runs side.mjs. */
export class Side {
  #child;
  #printed = '';
  /** @type {Promise<[{error: string}]>} */
  #ended;

  /** @param {AbortSignal} deadline */
  constructor(deadline) {
    const env = { ...COLD_DRIVERS, ...process.env };
    const options = { env, serialization: /** @type {const} */ ('advanced'), silent: true, signal: deadline, killSignal: /** @type {const} */ ('SIGKILL') };
    this.#child = fork(new URL('side.js', import.meta.url), options);
    for (const stream of [this.#child.stdout, this.#child.stderr]) stream?.on('data', (text) => (this.#printed += text));
    // Every error of the process or its channel is followed by its end.
    this.#child.on('error', () => {});
    this.#ended = new Promise((resolve) => {
      this.#child.on('close', (code, signal) => resolve([{ error: deadline.aborted ? 'It ran out of time.' : `It ended with ${signal ?? code}.` }]));
    });
  }

  /**
   * @template {keyof Operations} Name
   * @param {Name} operation
   * @param {Parameters<Operations[Name]>[0]} [payload]
   * @returns {Promise<Awaited<ReturnType<Operations[Name]>>>}
   */
  async call(operation, payload) {
    this.#child.send({ operation, payload });
    const replied = once(this.#child, 'message').catch(() => this.#ended);
    const [{ result, error }] = await Promise.race([replied, this.#ended]);
    if (error) throw new Error(`${error}\n${this.#printed.slice(-2000)}`.trim());
    return result;
  }

  async close() {
    this.#child.kill('SIGKILL');
    await this.#ended;
  }
}

/** @param {number[]} values */
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/**
 * @param {Float32Array} found
 * @param {Float32Array} expected
 * @returns {number} the error, if it is within the tolerance
 */
function check(found, expected) {
  if (found.length !== expected.length) throw new Error(`It gave ${found.length} values, and the reference ${expected.length}.`);
  const largest = expected.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  const error = expected.reduce((most, value, at) => Math.max(most, Math.abs(value - found[at])), 0) / largest;
  if (!(error <= TOLERANCE)) throw new Error(`Its result differs from the reference by ${error.toPrecision(2)} of the largest value.`);
  return error;
}

/** A runtime on the GPU. After a failure it is not asked again, since it may never answer, and the other goes on alone. */
class Contender {
  /** @type {Outcome} */
  outcome = {};
  /** @type {number[][]} */
  turns = [];
  /** @type {number | undefined} */
  #loadMs;

  /** @param {Side} side */
  constructor(side) {
    this.side = side;
  }

  /** @param {Parameters<Operations['load']>[0]} model */
  async load(model) {
    await this.#attempt(async () => (this.#loadMs = await this.side.call('load', model)));
  }

  /**
   * @param {Case} given
   * @param {Float32Array} expected
   */
  async start(given, expected) {
    await this.#attempt(async () => {
      const { y, times, pipelines } = await this.side.call('start', given);
      this.outcome = { error: check(y, expected), pipelines, first_result_ms: this.#loadMs && this.#loadMs + times[0] };
    });
    this.#loadMs = undefined;
  }

  /**
   * Checks the last result too, since later runs reuse what the first one left.
   * @param {number} ms
   * @param {Float32Array} expected
   */
  async takeTurn(ms, expected) {
    await this.#attempt(async () => {
      const { y, times, dispatches } = await this.side.call('time', ms);
      check(y, expected);
      this.turns.push(times);
      Object.assign(this.outcome, { median_ms: median(this.turns.flat()), dispatches });
    });
  }

  /** @param {() => Promise<unknown>} work */
  async #attempt(work) {
    if (this.outcome.failure) return;
    await work().catch((error) => (this.outcome = { failure: error.message }));
  }
}

/**
 * @param {Contender[]} contenders ours and the peer
 * @param {{given: Case, expected: Float32Array, seconds: number}} task
 * @returns {Promise<Result>}
 */
async function race(contenders, { given, expected, seconds }) {
  for (const contender of contenders) {
    await contender.start(given, expected);
    await contender.takeTurn(500 * seconds, expected);
    contender.turns = [];
  }
  const end = performance.now() + 1000 * seconds * contenders.length;
  const isOpen = () => performance.now() < end && contenders.some(({ outcome }) => !outcome.failure);
  for (let round = 0; round < LEAST_ROUNDS || isOpen(); round++) {
    for (const contender of round % 2 ? contenders.toReversed() : contenders) await contender.takeTurn(TURN_MS, expected);
  }

  const [ours, peer] = contenders;
  const result = { case: given.name, ours: ours.outcome, peer: peer.outcome };
  if (ours.outcome.failure || peer.outcome.failure) return result;
  return { ...result, speedup: median(ours.turns.map((times, round) => median(peer.turns[round]) / median(times))) };
}

/**
 * @param {import('./models.mjs').Model} model
 * @param {{file: string, seconds: number, deadline: AbortSignal}} settings `file` has the model's graph
 * @returns {AsyncGenerator<Result>}
 */
export async function* measure({ caches, cases }, { file, seconds, deadline }) {
  const sides = [new Side(deadline), new Side(deadline), new Side(deadline)];
  try {
    const [reference, ...others] = sides;
    await reference.call('load', { runtime: 'reference', file, caches });
    const expectations = [];
    for (const given of cases) expectations.push((await reference.call('start', given)).y);
    await reference.close();

    const [ours, peer] = others.map((side) => new Contender(side));
    await ours.load({ runtime: 'ours', file, caches });
    await peer.load({ runtime: 'peer', file, caches });
    for (const [at, given] of cases.entries()) yield await race([ours, peer], { given, expected: expectations[at], seconds });
  } finally {
    await Promise.all(sides.map((side) => side.close()));
  }
}
