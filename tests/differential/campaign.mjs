// Runs many graphs, and reports on them.
import { openEngines } from './engines.mjs';
import { generate, subjects } from './generate.mjs';
import { show, showTensor } from './graph.mjs';
import { Trial } from './judge.mjs';
import { Peer } from './oracles/peer.mjs';
import { Reference } from './oracles/reference.mjs';
import { shrink } from './shrink.mjs';
import { times } from './values.mjs';

const BATCH = 40;

export class Tester {
  #oracles = { peer: new Peer(), reference: new Reference() };
  #engines;

  static async open() {
    const tester = new Tester();
    tester.#engines = await openEngines();
    return tester;
  }

  async close() {
    await Promise.all([this.#engines, ...Object.values(this.#oracles)].map((part) => part.close()));
  }

  /** For each graph, its result by engine. The CPU's is always among them. */
  async #results(engines, graphs) {
    const names = [...new Set(['cpu', ...engines])];
    const lists = await Promise.all(names.map((engine) => this.#engines.run(engine, graphs)));
    return graphs.map((_, at) => Object.fromEntries(names.map((engine, number) => [engine, lists[number][at]])));
  }

  /** Yields `{ subject, seed, engine, ms, kind, … }` for each of `count` graphs on each engine. */
  async *verdicts({ engines, count, first = 0, only }) {
    const subjectOf = subjects(only);
    for (let start = first; start < first + count; start += BATCH) {
      const seeds = times(Math.min(BATCH, first + count - start), (offset) => start + offset);
      const graphs = seeds.map((seed) => generate(subjectOf(seed), seed).graph);
      const trials = graphs.map((graph) => new Trial(this.#oracles, graph));
      const askPeer = async () => {
        for (const trial of trials) await trial.peer.answer();
      };
      const [results] = await Promise.all([this.#results(engines, graphs), askPeer()]);
      for (const [at, seed] of seeds.entries()) {
        for (const engine of engines) {
          const verdict = await trials[at].verdict(engine, results[at]);
          yield { subject: subjectOf(seed), seed, engine, ms: results[at][engine].ms, ...verdict };
        }
      }
    }
  }

  async #examine(engine, graph) {
    const trial = new Trial(this.#oracles, graph);
    const [results] = await this.#results([engine], [graph]);
    return { trial, results, verdict: await trial.verdict(engine, results) };
  }

  /** The smallest graph with the same kind of verdict, what each side makes of it, and the command that finds it again. */
  async explain({ subject, seed, engine, kind, fault }) {
    const isAlike = async (graph) => {
      const { verdict } = await this.#examine(engine, graph);
      return verdict.kind === kind && verdict.fault === fault;
    };
    const graph = await shrink(subject, seed, isAlike);
    const { trial, results, verdict } = await this.#examine(engine, graph);
    const sides = { ...results, peer: await trial.peer.answer(), reference: await trial.reference.answer() };
    const said = ({ outputs, error }) =>
      outputs
        ? Object.values(outputs).map(showTensor).join('; ')
        : (error.message ?? error).replace(/\/\S+\/(\w+\.\w+:\d+)/g, '$1').slice(0, 400);
    return [
      `${subject} on ${engine}: ${verdict.text}`,
      show(graph, '    '),
      ...Object.entries(sides).map(([side, answer]) => `  ${side}: ${said(answer)}`),
      `  node tests/differential/run.mjs --only '${subject}' --seed ${seed} --count 1 --engine ${engine}`,
    ].join('\n');
  }
}

export function groupBy(list, keyOf) {
  const groups = new Map();
  for (const item of list) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

const HEADINGS = {
  agreed: 'agreed with the peer',
  settled: 'differed from the peer, and the reference settled it',
  'reference alone': 'agreed with the reference, where the peer cannot run the graph',
  known: 'known differences',
  rejected: 'rejected by the peer, and by us or the reference',
  failed: 'failed',
};

/** Counts by kind, for each engine. Known differences are listed by entry, and failures by subject. */
export function summary(verdicts) {
  const lines = [];
  for (const [engine, own] of groupBy(verdicts, (verdict) => verdict.engine)) {
    lines.push(`${engine}: ${own.length} graphs`);
    for (const [kind, heading] of Object.entries(HEADINGS)) {
      const matching = own.filter((verdict) => verdict.kind === kind);
      lines.push(`${String(matching.length).padStart(7)} ${heading}`);
      if (kind !== 'known' && kind !== 'failed') continue;
      for (const [name, group] of groupBy(matching, ({ entry, subject, fault }) => entry ?? `${subject}, ${fault}`)) {
        const example =
          kind === 'failed' ? ` (seed ${group[0].seed}: ${group[0].text.replaceAll('\n', ' ').slice(0, 200)})` : '';
        lines.push(`${String(group.length).padStart(11)} ${name}${example}`);
      }
    }
  }
  return lines.join('\n');
}
