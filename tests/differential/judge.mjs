// Decides what an engine's result for a graph means.
import { allNodes } from './graph.mjs';
import { KNOWN } from './known.mjs';
import { isExact, mismatches } from './rounding.mjs';

/** Shaken runs to try, in turn. A near tie shows in about every second one, and a large output has many near ties. */
const SHAKES = [0, 6, 30];
/** The errors of a sound engine that will not run a model. Any other is a failure, whatever the graph. */
const REFUSALS =
  /^(model-unsupported|model-malformed|limit-exceeded|input-.*|index-out-of-range|shape-mismatch|invalid-value)$/;

/** What the peer or the reference says of one graph. It runs no more than it must. */
class Opinion {
  #replies = new Map();

  constructor(oracle, graph) {
    Object.assign(this, { oracle, graph });
  }

  async #reply(shakes) {
    const { oracle, graph } = this;
    if (!this.#replies.has(shakes))
      this.#replies.set(shakes, await (shakes ? oracle.runShaken(graph, shakes) : oracle.run(graph)));
    return this.#replies.get(shakes);
  }

  /** `{ outputs, variants }` or `{ error }`. */
  async answer(shakes = 0) {
    const { runs, error } = await this.#reply(0);
    return runs ? { outputs: runs[0], variants: shakes ? (await this.#reply(shakes)).runs : [] } : { error };
  }
}

/** One graph, for the results of any number of engines. */
export class Trial {
  constructor({ peer, reference }, graph) {
    Object.assign(this, {
      graph,
      exact: isExact(graph),
      peer: new Opinion(peer, graph),
      reference: new Opinion(reference, graph),
    });
  }

  async #mismatches(outputs, opinions) {
    let found;
    for (const shakes of this.exact ? [0] : SHAKES) {
      const answers = [];
      for (const opinion of opinions) answers.push(await opinion.answer(shakes));
      found = mismatches(outputs, answers, this);
      if (!found.length) break;
    }
    return found;
  }

  async #ofError({ code, message }) {
    const peer = await this.peer.answer();
    if (!REFUSALS.test(code)) return { kind: 'failed', fault: 'crash', text: `${code}: ${message}` };
    if (peer.error) return { kind: 'rejected', text: `${peer.error} / ours: ${message}` };
    return { kind: 'failed', fault: 'refusal', text: `${code}: ${message}` };
  }

  async #ofOutputs({ outputs, again }) {
    const isRandom = allNodes(this.graph).some(({ op }) => /^(Random|Bernoulli|Multinomial)/.test(op));
    const changes = isRandom ? [] : mismatches(again, [{ outputs }], { exact: true });
    if (changes.length) return { kind: 'failed', fault: 'second run', text: changes[0].text };

    const peer = await this.peer.answer();
    const fromPeer = peer.outputs && (await this.#mismatches(outputs, [this.peer]));
    if (fromPeer?.length === 0) return { kind: 'agreed' };

    const reference = isRandom ? { error: 'it draws other numbers' } : await this.reference.answer();
    if (peer.error && reference.error)
      return { kind: 'rejected', text: `${peer.error} / reference: ${reference.error}` };
    const opinions = [peer.outputs && this.peer, reference.outputs && this.reference].filter(Boolean);
    const found = reference.outputs ? await this.#mismatches(outputs, opinions) : fromPeer;
    if (!found.length)
      return peer.error ? { kind: 'reference alone', text: peer.error } : { kind: 'settled', text: fromPeer[0].text };
    return {
      kind: 'failed',
      fault: found[0].index === undefined ? 'shape' : 'value',
      text: found[0].text,
      mismatches: found,
    };
  }

  /** Where the peer and the reference allow two answers, all engines must still give the same one. */
  #againstCpu(result, onCpu) {
    if (!this.exact || !result.outputs || !onCpu.outputs) return undefined;
    const found = mismatches(result.outputs, [onCpu], this);
    return found.length
      ? { kind: 'failed', fault: 'unlike the CPU', text: found[0].text, mismatches: found }
      : undefined;
  }

  /** `{ kind, text }`. A failure also has its `fault`, and a known difference its `entry`. */
  async verdict(engine, results) {
    const result = results[engine];
    const verdict =
      this.#againstCpu(result, results.cpu) ??
      (await (result.error ? this.#ofError(result.error) : this.#ofOutputs(result)));
    if (verdict.kind !== 'failed' || verdict.fault === 'crash') return verdict;
    const finding = { ...verdict, engine, graph: this.graph, peer: await this.peer.answer() };
    const entry = KNOWN.find(({ applies }) => applies(finding));
    return entry ? { kind: 'known', entry: entry.name, text: verdict.text } : verdict;
  }
}
