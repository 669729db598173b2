// Runs recorded cases in a page, and judges each by its own tolerances.
import { RawClient } from '/support/raw-client.mjs';
import { ARRAYS } from '/support/tensors.mjs';

/** ONNX's reference rounds each step to float16, while the engines round once. */
const HALF = { rtol: 4e-3, atol: 1e-3 };
/** WGSL allows sin, cos, exp and log an absolute error of this order, which shows in results near zero. */
const GPU_ATOL = 1e-6;

const decode = ({ type, dims, base64 }) => ({ type, dims, data: new ARRAYS[type](Uint8Array.fromBase64(base64).buffer) });
const numbers = ({ type, data }) => (type === 'float16' ? new Float16Array(data.buffer) : data);

function mismatch(name, actual, expected, { rtol, atol }) {
  const label = (value) => value && `${value.type}[${value.dims}]`;
  if (label(actual) !== label(expected)) return `${name} is ${label(actual)}, not ${label(expected)}`;
  const [a, b] = [numbers(actual), numbers(expected)];
  const isClose = (x, y) => expected.type.startsWith('float') && Number.isFinite(y) && Math.abs(x - y) <= atol + rtol * Math.abs(y);
  const wrong = b.findIndex((y, at) => a[at] !== y && !Object.is(a[at], y) && !isClose(a[at], y));
  return wrong < 0 ? undefined : `${name}[${wrong}] is ${a[wrong]}, not ${b[wrong]}`;
}

/** Returns what went wrong, by the name of the test. */
export async function runCases(names, { runtime, options, backend }) {
  const client = new RawClient();
  await client.call('configure-runtime', runtime);
  const failures = {};
  for (const [position, name] of names.entries()) {
    const { inputs, outputs, ...tolerance } = await (await fetch(`/cases/${name}.json`)).json();
    try {
      const { engine } = await client.call('load-session', { sessionId: name, manifest: { graphUrl: `/cases/${name}.onnx` }, options });
      if (engine.backend !== backend) throw new Error(`it ran on ${engine.backend}`);
      const feeds = Object.fromEntries(Object.entries(inputs).map(([key, value]) => [key, decode(value)]));
      const result = await client.call('run-session', { sessionId: name, inputs: feeds });
      for (const [key, expected] of Object.entries(outputs)) {
        const floor = expected.type === 'float16' ? HALF : { rtol: 0, atol: backend === 'wgpu' ? GPU_ATOL : 0 };
        const bounds = { rtol: Math.max(tolerance.rtol, floor.rtol), atol: Math.max(tolerance.atol, floor.atol) };
        const wrong = mismatch(key, result.outputs[key], decode(expected), bounds);
        if (wrong) throw new Error(wrong);
      }
    } catch (error) {
      failures[name] = error.message;
    }
    // The first session stays, so that the engine and its compiled shaders do.
    if (position > 0) await client.call('dispose-session', { sessionId: name });
  }
  client.worker.terminate();
  return failures;
}
