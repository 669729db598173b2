// Making and comparing wire tensors. It has no imports, so pages load it too, from /support/tensors.mjs.
export const ARRAYS = {
  float32: Float32Array,
  float64: Float64Array,
  float16: Uint16Array,
  bool: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  string: Array,
};

/** A source of repeatable numbers in [0, 1). */
export function seeded(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1) || 1;
  return () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
}

/** `values` is an array, or a function of the index. float16 values are given as bits. */
export function tensor(type, dims, values) {
  const length = dims.reduce((product, dim) => product * dim, 1);
  const list = typeof values === 'function' ? Array.from({ length }, (_, index) => values(index)) : values;
  const convert = type.endsWith('int64')
    ? (value) => BigInt(typeof value === 'number' ? Math.floor(value) : value)
    : type === 'string' ? String : Number;
  return { type, dims, data: ARRAYS[type].from(list, convert) };
}

export function noise(dims, { type = 'float32', low = -1, high = 1, seed = 1 } = {}) {
  const next = seeded(seed);
  return tensor(type, dims, () => low + (high - low) * next());
}

function halfValue(bits) {
  const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 31, bits & 1023];
  if (exponent === 31) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? 1024 + fraction : 2 * fraction) * 2 ** (exponent - 25);
}

export const numbers = ({ type, data }) => (type === 'float16' ? Array.from(data, halfValue) : data);

/**
 * Throws unless each expected output is there with its type and shape. Integers must be equal, and floats
 * within `tolerance` times the output's largest magnitude.
 */
export function assertClose(actual, expected, tolerance = 1e-4) {
  if (!Object.keys(expected).length) throw new Error('nothing was expected');
  const label = (value) =>
    value && `${value.type}[${value.dims}] in ${value.data.constructor.name}(${value.data.length})`;
  for (const [name, want] of Object.entries(expected)) {
    if (label(actual[name]) !== label(want))
      throw new Error(`${name} is ${label(actual[name])}, expected ${label(want)}`);
    const [a, b] = [numbers(actual[name]), numbers(want)];
    const largest = b.reduce((max, x) => (Number.isFinite(x) ? Math.max(max, Math.abs(x)) : max), 0);
    const share = want.type === 'float16' ? Math.max(tolerance, 2 ** -9) : tolerance;
    const slack = want.type.startsWith('float') ? share * largest : 0;
    const wrong = b.findIndex((x, i) => x !== a[i] && !Object.is(x, a[i]) && !(slack && Math.abs(x - a[i]) <= slack));
    if (wrong >= 0) throw new Error(`${name}[${wrong}] is ${a[wrong]}, expected ${b[wrong]}`);
  }
}
