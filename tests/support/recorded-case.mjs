// Reads a recorded case, and judges a result by the case's own tolerances. Pages load it too.
import { ARRAYS, numbers } from './tensors.mjs';

/** ONNX's reference rounds each step to float16, while the engines round once. */
const HALF = { rtol: 4e-3, atol: 1e-3 };
/** WGSL allows sin, cos, exp and log an absolute error of this order, which shows in results near zero. */
const GPU_ATOL = 1e-6;

const bytes = (base64) => Uint8Array.fromBase64?.(base64) ?? new Uint8Array(globalThis.Buffer.from(base64, 'base64'));
const decode = ({ type, dims, base64, strings }) => ({ type, dims, data: strings ?? new ARRAYS[type](bytes(base64).buffer) });

function mismatch(name, actual, expected, { rtol, atol }) {
  const label = (value) => value && `${value.type}[${value.dims}]`;
  if (label(actual) !== label(expected)) return `${name} is ${label(actual)}, not ${label(expected)}`;
  const [a, b] = [numbers(actual), numbers(expected)];
  const isClose = (x, y) => expected.type.startsWith('float') && Number.isFinite(y) && Math.abs(x - y) <= atol + rtol * Math.abs(y);
  const wrong = b.findIndex((y, at) => a[at] !== y && !Object.is(a[at], y) && !isClose(a[at], y));
  return wrong < 0 ? undefined : `${name}[${wrong}] is ${a[wrong]}, not ${b[wrong]}`;
}

/** Throws unless `run(inputs)` gives the recorded outputs. */
export async function replay({ inputs, outputs, ...tolerance }, run, { gpu }) {
  const results = await run(Object.fromEntries(Object.entries(inputs).map(([key, value]) => [key, decode(value)])));
  for (const [key, expected] of Object.entries(outputs)) {
    const floor = expected.type === 'float16' ? HALF : { rtol: 0, atol: gpu ? GPU_ATOL : 0 };
    const bounds = { rtol: Math.max(tolerance.rtol, floor.rtol), atol: Math.max(tolerance.atol, floor.atol) };
    const wrong = mismatch(key, results[key], decode(expected), bounds);
    if (wrong) throw new Error(wrong);
  }
}
