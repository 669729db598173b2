// The fields in which a visitor sets the free dimensions of the made-up inputs.
import type { Protocol } from 'demo-models';
import { create } from '../dom.js';
import type { Accepted } from './inspect.js';

/** Names with these in them are formulas over other dimensions, and so follow from those. */
const FORMULA = /[+*/()]| - /;

const labelled = (name: string, field: HTMLInputElement): HTMLLabelElement => create('label', {}, name, field);

const filledIn = (fields: Map<string, HTMLInputElement>): [string, string][] =>
  [...fields].filter(([, { value }]) => value.trim()).map(([name, { value }]) => [name, value]);

/** A field that stays empty leaves the choice to the compiler, and shows that choice. */
export class SizeFields {
  readonly #sizes = new Map<string, HTMLInputElement>();
  /** For the inputs whose free dimensions have no names. */
  readonly #shapes = new Map<string, HTMLInputElement>();

  constructor({ signature, examples }: Accepted) {
    for (const [position, { name, shape }] of signature.inputs.entries()) {
      const usual = examples[0]?.[position]?.dims ?? [];
      if (!shape || shape.includes('')) this.#addShape(name, usual);
      else shape.forEach((dim, axis) => this.#addSize(dim, usual[axis]));
    }
  }

  #addShape(input: string, usual: readonly number[]): void {
    const pattern = String.raw`\D*(\d{1,9}(\D+|$))*`;
    this.#shapes.set(input, create('input', { pattern, placeholder: usual.join(', '), title: 'Such as 1, 3, 224, 224' }));
  }

  #addSize(dim: string | number, usual: number | undefined): void {
    if (typeof dim === 'number' || FORMULA.test(dim)) return;
    this.#sizes.set(dim, create('input', { type: 'number', min: '0', max: '999999999', placeholder: String(usual ?? '') }));
  }

  get labels(): HTMLLabelElement[] {
    const sizes = [...this.#sizes].map(([dim, field]) => labelled(dim, field));
    const shapes = [...this.#shapes].map(([input, field]) => labelled(`Shape of ${input}`, field));
    return [...sizes, ...shapes];
  }

  read(): Protocol.ExampleSizes {
    const sizes = filledIn(this.#sizes).map(([dim, text]) => [dim, Number(text)]);
    const shapes = filledIn(this.#shapes).map(([input, text]) => [input, text.match(/\d+/g)?.map(Number) ?? []]);
    return { sizes: Object.fromEntries(sizes), shapes: Object.fromEntries(shapes) };
  }
}
