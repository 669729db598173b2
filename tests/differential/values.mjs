// Sizes and elements that find faults.
import { ARRAYS, tensor } from '../support/tensors.mjs';

export const NUMERIC_TYPES = Object.keys(ARRAYS).filter((type) => type !== 'string');
export const TYPES = [...NUMERIC_TYPES, 'string'];
export const isFloat = (type) => ['float32', 'float16', 'float64'].includes(type);
export const product = (dims) => dims.reduce((total, size) => total * size, 1);
export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** Primes, and sizes on both sides of a vector, a tile and a workgroup. */
const SIZES = [
  1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 13, 16, 17, 24, 31, 32, 33, 63, 64, 65, 67, 127, 129, 257, 1025,
];

export const size = (choices, most = 70) => choices.pick(SIZES.filter((each) => each <= Math.max(most, 1)));

/** `room` bounds the number of elements. Now and then an axis is empty, unless `filled`. */
export function shape(
  choices,
  rank,
  { room = choices.pick([600, 600, 3000, 3000, 3000, 40000]), filled = false } = {},
) {
  const dims = Array(rank).fill(1);
  for (const axis of choices.shuffled([...dims.keys()]).reverse()) dims[axis] = size(choices, room / product(dims));
  if (rank && !filled && choices.chance(0.05)) dims[choices.below(rank)] = 0;
  return dims;
}

function halfBits(value) {
  if (Number.isNaN(value)) return 0x7e00;
  const sign = value < 0 || Object.is(value, -0) ? 0x8000 : 0;
  const magnitude = Math.min(Math.abs(value), 65536);
  const exponent = Math.max(Math.floor(Math.log2(magnitude)), -14);
  return sign | ((exponent + 14) * 1024 + Math.round(magnitude * 2 ** (10 - exponent)));
}

/** The bits of the types that are narrower than a byte. */
export const NARROW = { uint4: 4, int4: 4, uint2: 2, int2: 2 };

function packed(type, dims, list) {
  const bits = NARROW[type];
  const data = new Uint8Array(Math.ceil((list.length * bits) / 8));
  list.forEach((value, at) => (data[(at * bits) >> 3] |= (value & (2 ** bits - 1)) << ((at * bits) % 8)));
  return { type, dims, data };
}

/** Like `tensor`, but of any type, and float16 elements are numbers too. */
export function tensorOf(type, dims, values) {
  const list = typeof values === 'function' ? times(product(dims), values) : values;
  if (type === 'string') return { type, dims, data: list.map(String) };
  if (NARROW[type]) return packed(type, dims, list);
  return tensor(type, dims, type === 'float16' ? list.map(halfBits) : list);
}

/** The least and the greatest value of an integer type. */
export function limitsOf(type) {
  const bits = BigInt(/\d+/.exec(type)[0]);
  return type.startsWith('u') ? [0n, 2n ** bits - 1n] : [-(2n ** (bits - 1n)), 2n ** (bits - 1n) - 1n];
}

const EDGES = {
  float16: [65504, 6e-8, 6.2e-5, 300, 2049],
  float32: [3.4e38, 1e-40, 1.2e-38, 1e20, 1e-20, 16777218, 3e9, 89, 104],
  float64: [1.7e308, 1e-310, 1e200, 1e-200, 1e40, 2 ** 53 + 2, 710],
};

const among = (list, next) => list[Math.floor(next() * list.length)];
const signed = (magnitude, next) => (next() < 0.5 ? -magnitude : magnitude);
const ordinary = (next) => Math.round(4000 * next() - 2000) / 1001;

/** Each makes an element. `rarely` is true for a few elements of each tensor. */
const FLOAT_KINDS = {
  ordinary,
  ties: (next) => Math.floor(9 * next() - 4) / 2,
  wide: (next) => signed(10 ** (5 * next() - 3), next),
  offset: (next) => 100 + ordinary(next),
  special: (next, rarely) => (rarely() ? among([NaN, Infinity, -Infinity, -0, 0], next) : ordinary(next)),
  edges: (next, rarely, type) => (rarely() ? signed(among(EDGES[type], next), next) : ordinary(next)),
};

export const FINITE = ['ordinary', 'ordinary', 'ordinary', 'ordinary', 'ties', 'ties', 'wide', 'offset'];
export const ANY_VALUES = [...FINITE, 'special', 'special', 'edges', 'edges'];

function integer(type, kind, next, rarely) {
  const [least, greatest] = limitsOf(type);
  if (kind === 'edges' && rarely())
    return among([least, least + 1n, greatest, greatest - 1n, greatest / 2n + 2n], next);
  const reach = Math.min(kind === 'wide' ? 30000 : 6, Number(greatest));
  const low = least ? -reach : 0;
  return Math.floor(low + (reach + 1 - low) * next());
}

export const WORDS = ['a', 'b', '', 'cat', 'Dog', 'né'];

/** A tensor whose elements are of one of these `kinds`, or lie in `range`, or are `among` a list. */
export function filled(choices, type, dims, { kinds = ANY_VALUES, range, among: list } = {}) {
  const next = choices.stream();
  if (list || type === 'string') return tensorOf(type, dims, () => among(list ?? WORDS, next));
  if (type === 'bool') return tensorOf(type, dims, () => next() < 0.6);
  if (range) {
    const [low, high] = range.map(Number);
    return tensorOf(type, dims, () =>
      isFloat(type) ? low + (high - low) * next() : Math.floor(low + (high + 1 - low) * next()),
    );
  }
  const kind = choices.pick(kinds);
  const share = Math.min(0.6, choices.pick([200, 3]) / product(dims));
  const rarely = () => next() < share;
  return tensorOf(type, dims, () =>
    isFloat(type) ? FLOAT_KINDS[kind](next, rarely, type) : integer(type, kind, next, rarely),
  );
}
