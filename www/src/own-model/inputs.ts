// Draws the values of the inputs that the compiler has proposed.
import type { Protocol } from 'demo-models';
import { counted } from '../dom.js';
import { currentPackage } from '../engines.js';
import { Complaint } from '../messages.js';
import type { Tensors } from './contest.js';

/** In all of one run's inputs. They are drawn on the page's own thread. */
const MAX_ELEMENTS = 2 ** 24;

const elementsOf = ({ dims }: Protocol.ExampleInput): number => dims.reduce((product, dim) => product * dim, 1);

function draw(example: Protocol.ExampleInput): number[] | string[] {
  const { values, dtype } = example;
  const length = elementsOf(example);
  const repeated = <T>(list: T[]): T[] => Array.from({ length }, (_, at) => list[at % list.length]!);
  if ('words' in values) return repeated(values.words);
  if ('cycle' in values) return repeated(values.cycle);
  const { low, high } = values.uniform;
  const real = (): number => low + (high - low) * Math.random();
  const whole = (): number => low + Math.floor((high - low + 1) * Math.random());
  return Array.from({ length }, dtype.startsWith('float') ? real : whole);
}

export function checkSize(examples: Protocol.ExampleInput[]): void {
  if (examples.reduce((sum, example) => sum + elementsOf(example), 0) > MAX_ELEMENTS) {
    throw new Complaint(`These sizes are too large. This page makes up ${counted(MAX_ELEMENTS, 'number')} at most.`);
  }
}

export async function makeUp(examples: Protocol.ExampleInput[]): Promise<Tensors> {
  checkSize(examples);
  const { Tensor } = await currentPackage();
  const entries = examples.map((example) => {
    const drawn = draw(example) as number[];
    const values = example.dtype === 'float16' ? new Uint16Array(Float16Array.from(drawn).buffer) : drawn;
    const { type, data, dims } = new Tensor(example.dtype, values, example.dims);
    return [example.name, { type, data, dims }];
  });
  return Object.fromEntries(entries);
}

export const describeInputs = (inputs: Tensors): string =>
  Object.entries(inputs)
    .map(([name, { dims }]) => `${name} [${dims.join(', ')}]`)
    .join('; ');
