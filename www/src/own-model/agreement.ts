// Whether two engines gave the same results, by the bounds of `onnx-kiln verify`.
import type { Protocol } from 'demo-models';
import { counted } from '../dom.js';
import type { Tensors } from './contest.js';

const FLOAT_SHARE = 1e-3;
const HALF_SHARE = 1e-2;
const QUANTIZED_SHARE = 0.1;
/** Lets outputs that are all but zero agree. */
const ABSOLUTE_SLACK = 1e-6;

/** Operators that round activations to 8 bits. A last-bit difference ahead of one moves a value a whole step. */
const ROUNDING = /QLinear|QuantizeLinear$|DynamicQuantize/;

export interface Judgement {
  agrees: boolean;
  detail: string;
}

/** Of one output. */
interface Difference extends Judgement {
  /** As a share of the expected values' size. */
  share: number;
}

const label = (tensor?: Protocol.Tensor): string => (tensor ? `${tensor.type} [${tensor.dims.join(', ')}]` : 'missing');

const percent = (share: number): string => `${(100 * share).toLocaleString('en', { maximumSignificantDigits: 1 })}%`;

function floatsOf({ type, data }: Protocol.Tensor): Float16Array | Float32Array | Float64Array {
  return type === 'float16' ? new Float16Array((data as Uint16Array).buffer) : (data as Float32Array);
}

function compareExactly(name: string, actual: ArrayLike<unknown>, expected: ArrayLike<unknown>): Difference {
  let unequal = 0;
  for (let at = 0; at < expected.length; at++) if (actual[at] !== expected[at]) unequal += 1;
  return { agrees: unequal === 0, share: 0, detail: `${name} has other values in ${counted(unequal, 'place')}` };
}

function compareFloats(name: string, actual: Protocol.Tensor, expected: Protocol.Tensor, report: Protocol.Report): Difference {
  const got = floatsOf(actual);
  const largest = { error: 0, size: 0 };
  const squares = { error: 0, size: 0 };
  for (const [at, wanted] of floatsOf(expected).entries()) {
    const error = Object.is(got[at], wanted) ? 0 : Math.abs(got[at]! - wanted);
    if (!Number.isFinite(error)) return { agrees: false, share: 0, detail: `${name} has ${got[at]} for ${wanted}` };
    const size = Number.isFinite(wanted) ? Math.abs(wanted) : 0;
    largest.error = Math.max(largest.error, error);
    largest.size = Math.max(largest.size, size);
    squares.error += error ** 2;
    squares.size += size ** 2;
  }

  const isQuantized = Object.keys(report.operators).some((op) => ROUNDING.test(op));
  const hasHalves = expected.type === 'float16' || 'float16' in report.weights;
  const allowed = isQuantized ? QUANTIZED_SHARE : hasHalves ? HALF_SHARE : FLOAT_SHARE;
  const { error, size } = isQuantized ? { error: Math.sqrt(squares.error), size: Math.sqrt(squares.size) } : largest;
  const share = error && error / Math.max(size, ABSOLUTE_SLACK);
  return { agrees: error <= allowed * size + ABSOLUTE_SLACK, share, detail: `${name} is off by ${percent(share)}` };
}

export function judge(actual: Tensors, expected: Tensors, report: Protocol.Report): Judgement {
  const differences = Object.entries(expected).map(([name, wanted]): Difference => {
    const got = actual[name];
    if (!got || label(got) !== label(wanted)) {
      return { agrees: false, share: 0, detail: `${name} is ${label(got)}, not ${label(wanted)}` };
    }
    if (wanted.type.startsWith('float')) return compareFloats(name, got, wanted, report);
    return compareExactly(name, got.data, wanted.data);
  });
  const worst = Math.max(...differences.map(({ share }) => share));
  const closeness = worst ? `within ${percent(worst)}` : 'exactly';
  return differences.find(({ agrees }) => !agrees) ?? { agrees: true, detail: closeness };
}
