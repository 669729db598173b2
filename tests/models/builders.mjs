// What the builders of test models share.
import { noise, tensor } from '../support/tensors.mjs';

export const ints = (...values) => tensor('int64', [values.length], values);
export const scalar = (type, value) => tensor(type, [], [value]);
export const number = (value) => scalar('float32', value);
export const bytes = (type, dims, seed) => noise(dims, { type, seed, ...(type === 'int8' ? { low: -128.9, high: 127.9 } : { low: 0, high: 255.9 }) });
export const outputs = (g, names, type = 'float32') => [names].flat().forEach((name) => g.output(name, type));

/** Declares inputs with these tensors' types and ranks, and free dimensions. */
export function declare(g, inputs) {
  for (const [name, { type, dims }] of Object.entries(inputs)) g.input(name, type, dims.map((_, axis) => `${name}${axis}`));
  return [inputs];
}

/** `feed(tensor)` declares one more input and returns its name. `runs` is the one run that feeds them all. */
export function feeder(g) {
  const inputs = {};
  const feed = (value) => {
    const name = `input${Object.keys(inputs).length}_`;
    declare(g, { [name]: (inputs[name] = value) });
    return name;
  };
  return { feed, runs: [inputs] };
}

/** A function that picks one of its choices, by the graph's seed. */
export const picker = (g) => (choices) => choices[Math.floor(g.next() * choices.length)];
