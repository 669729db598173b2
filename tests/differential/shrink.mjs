// Makes a failing graph as small as it will go.
import { generate } from './generate.mjs';
import { encode, pruned } from './graph.mjs';

const MAX_ATTEMPTS = 80;

/** Generates the graph again with simpler decisions, for as long as it still `fails`. */
async function withSimplerDecisions(subject, seed, fails) {
  let best = generate(subject, seed);
  const tried = new Set([encode(best.graph).join()]);
  for (let hasShrunk = true; hasShrunk;) {
    hasShrunk = false;
    for (const key of [...best.decisions.keys()]) {
      const value = best.decisions.get(key) ?? 0;
      for (const lower of new Set([0, value >> 2, value >> 1, value - 1].filter((each) => each >= 0 && each < value))) {
        const candidate = generate(subject, seed, new Map([...best.decisions, [key, lower]]));
        const bytes = [encode(candidate.graph), ...candidate.graph.inputs.map(({ value }) => value.data)].join();
        if (tried.has(bytes)) continue;
        if (tried.add(bytes).size > MAX_ATTEMPTS) return best.graph;
        if (!(await fails(candidate.graph))) continue;
        [best, hasShrunk] = [candidate, true];
        break;
      }
    }
  }
  return best.graph;
}

/** Ends the graph at the first value that is wrong. */
async function withEarliestOutput(graph, fails) {
  const tensors = graph.nodes.flatMap(({ outputs }) => outputs).filter((value) => typeof value?.type === 'string');
  for (const value of tensors) {
    const candidate = pruned(graph, [value]);
    if (await fails(candidate)) return candidate;
  }
  return graph;
}

export async function shrink(subject, seed, fails) {
  return withEarliestOutput(await withSimplerDecisions(subject, seed, fails), fails);
}
