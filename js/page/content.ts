// Outputs that can feed a later run without being sent again, for as long as nobody has touched their data.
import { sizeOf } from '../dims.js';
import type { Tensor as WireTensor } from '../protocol.js';
import { copyOfView } from './payloads.js';
import { Tensor } from './tensor.js';
import { Unproxied } from './unproxied.js';

export type FloatType = 'float32' | 'float16';
export type Floats = WireTensor<FloatType>['data'];

/** The elements of an output, which never change. A cache holds only the rows that it adds to its past. */
export class Content extends Unproxied {
  /** Whether it has fed a run. Other contents may then begin with it, so its array is never handed out. */
  wasFed = false;

  constructor(
    readonly type: FloatType,
    readonly dims: readonly number[],
    readonly rows: Floats,
    readonly growth?: { axis: number; past?: Content },
  ) {
    super();
  }

  get bytes(): number {
    return sizeOf(this.dims) * this.rows.BYTES_PER_ELEMENT;
  }

  /** All elements in row-major order, which the caller must not change. */
  get elements(): Floats {
    const { axis, past } = this.growth ?? {};
    if (!past) return this.rows;
    const whole = new (this.rows.constructor as Float32ArrayConstructor)(sizeOf(this.dims));
    const runs = sizeOf(this.dims.slice(0, axis));
    const pitch = whole.length / runs;
    let end = pitch;
    // eslint-disable-next-line @typescript-eslint/no-this-alias -- the chain is as long as a conversation, too deep to recurse
    for (let part: Content | undefined = this; part && end > 0; part = part.growth?.past) {
      const rows = part.growth?.axis === axis ? part.rows : part.elements;
      const width = rows.length / runs;
      end -= width;
      for (let run = 0; run < runs; run++) whole.set(rows.subarray(run * width, (run + 1) * width), run * pitch + end);
    }
    return whole;
  }

  /** All elements, which the caller may change. */
  take(): Floats {
    const { elements } = this;
    const isShared = this.wasFed || elements.byteLength < elements.buffer.byteLength;
    return isShared && elements === this.rows ? copyOfView(elements) : elements;
  }
}

/** The key under which an output gives its content, until its data is touched. */
export const CONTENT = Symbol();

export function lazyTensor(given: Content): Tensor {
  let content: Content | undefined = given;
  let data: Floats;
  const settle = (elements: Floats): Floats => {
    content = undefined;
    return (data = elements);
  };
  const field = { enumerable: true, configurable: true };
  return Object.create(Tensor.prototype, {
    type: { ...field, writable: true, value: given.type },
    data: { ...field, get: () => (content ? settle(content.take()) : data), set: settle },
    dims: { ...field, writable: true, value: [...given.dims] },
    isCache: { value: !!given.growth },
    [CONTENT]: { get: () => content },
  });
}
