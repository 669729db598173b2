// A seed in, a graph out. Its subject is an operator, which has a recipe, or a pattern of several.
import { readdirSync } from 'node:fs';
import { Choices } from './choices.mjs';
import { GraphBuilder } from './graph-builder.mjs';
import { pruned } from './graph.mjs';
import { NodeBuilder } from './node-builder.mjs';
import { FIRST_OPSET, lastOpset, schemaOf, versionsOf } from './schemas.mjs';
import { consumed } from './surroundings.mjs';
import { times } from './values.mjs';

const files = readdirSync(new URL('recipes', import.meta.url)).sort();
const families = await Promise.all(files.map((file) => import(`./recipes/${file}`)));
const gathered = (name) => Object.assign({}, ...families.map((family) => family[name]));

/** By operator: a function of a NodeBuilder. If it returns a function, that turns the node's outputs into tensors. */
export const RECIPES = gathered('RECIPES');
/** By name: `{ since, build }`, where `build(graph, choices)` returns the outputs. */
export const PATTERNS = gathered('PATTERNS');
/** By operator: `{ attribute: reason }` for the attributes that no graph has. */
export const LEFT_OUT = gathered('LEFT_OUT');

const LAST_OPSET = lastOpset('');
const range = (first, last) => times(last - first + 1, (offset) => first + offset);

/** Each version of the operator is as likely as another, and so is each opset that has that version. */
function opsetsFor(op, choices) {
  const { domain, since, isStandard } = choices.pick(versionsOf(op).toReversed());
  if (domain) return { '': choices.between(13, 21), [domain]: since };
  // ONNX Runtime keeps operators that ONNX has dropped, up to the opset that dropped them.
  if (!isStandard) return { '': choices.pick(range(FIRST_OPSET, 21).filter((opset) => schemaOf(op, opset))) };
  return { '': choices.pick(range(FIRST_OPSET, LAST_OPSET).filter((opset) => schemaOf(op, opset)?.since === since)) };
}

function aroundOperator(op, choices) {
  const graph = new GraphBuilder(choices, opsetsFor(op, choices.within('opset')));
  const node = new NodeBuilder(graph, op, choices.within('node'));
  const toTensors = RECIPES[op](node);
  const outputs = node.finish();
  return [graph, typeof toTensors === 'function' ? toTensors(...outputs) : outputs];
}

function ofPattern({ since = FIRST_OPSET, build }, choices) {
  const graph = new GraphBuilder(choices, { '': choices.within('opset').between(since, 23) });
  return [graph, build(graph, choices.within('pattern'))];
}

/** Returns the graph, and the decisions that made it. `forced` overrules some. */
export function generate(subject, seed, forced) {
  const choices = new Choices(`${subject} ${seed}`, { forced });
  const [builder, results] =
    subject in PATTERNS ? ofPattern(PATTERNS[subject], choices) : aroundOperator(subject, choices);
  const outputs = consumed(builder, choices.within('after'), results);
  return { graph: pruned(builder.finish([...new Set(outputs)])), decisions: choices.made };
}

/** Operators get more graphs the more inputs and attributes they have. */
function shareOf(subject) {
  if (subject in PATTERNS) return 8;
  const { inputs, attributes } = versionsOf(subject).at(-1);
  return Math.min(Math.ceil((inputs.length + Object.keys(attributes).length) / 2), 6) || 1;
}

/** A function from a seed to its subject. Any run of seeds is spread over all the subjects that match `only`. */
export function subjects(only = /./) {
  const names = [...Object.keys(RECIPES), ...Object.keys(PATTERNS)].filter((name) => only.test(name));
  if (!names.length) throw new Error(`no operator or pattern matches ${only}`);
  const rounds = times(8, (round) => names.filter((name) => shareOf(name) > round));
  const rota = rounds.flatMap((round, at) => new Choices(at).shuffled(round));
  return (seed) => rota[seed % rota.length];
}
