// Shorthands for models with sequences, optionals and subgraphs.
import { Graph } from '../support/onnx.mjs';
import { scalar } from './builders.mjs';

export const FLOATS = { sequence: 'float32' };
export const int = (value) => scalar('int64', value);
export const stack = (g, sequence, axis = 0) => g.op('ConcatFromSequence', [sequence], { axis, new_axis: 1 });
export const join = (g, sequence, axis = 0) => g.op('ConcatFromSequence', [sequence], { axis });
export const none = (g, type) => g.op('Optional', [], { type: { typeProto: type } });

const subgraphCounts = new WeakMap();

/**
 * A graph inside `g`. `inputs` lists `[type, shape]`. `build` gets the new graph and the inputs' names, and returns
 * `[name, type]` for each output.
 */
export function subgraph(g, inputs, build) {
  subgraphCounts.set(g, (subgraphCounts.get(g) ?? 0) + 1);
  const inner = new Graph({ prefix: `${g.prefix}g${subgraphCounts.get(g)}_` });
  const names = inputs.map(([type, shape], at) => inner.input(`${inner.prefix}in${at}`, type, shape));
  for (const [name, type] of build(inner, ...names)) inner.output(inner.op('Identity', [name]), type);
  return inner;
}

/** An If with one result. Each branch gets its graph, and returns the result's name. */
export function branch(g, condition, type, then, otherwise) {
  const [then_branch, else_branch] = [then, otherwise].map((build) => subgraph(g, [], (inner) => [[build(inner), type]]));
  return g.op('If', [condition], { then_branch, else_branch });
}

/** A Loop with one state. `step` gets the body, the state and the iteration's number, and returns the next state. */
export function repeat(g, trips, initial, type, step) {
  const body = subgraph(g, [['int64', []], ['bool', []], [type]], (inner, number, condition, state) => [
    [condition, 'bool'],
    [step(inner, state, number), type],
  ]);
  return g.op('Loop', [trips, '', initial], { body });
}
