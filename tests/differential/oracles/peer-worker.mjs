// Runs the models that it is sent on onnxruntime-web's CPU build, as they are written.
import { parentPort } from 'node:worker_threads';
import * as ort from 'onnxruntime-web';

ort.env.wasm.numThreads = 1;
ort.env.logLevel = 'fatal';

const OPTIONS = { graphOptimizationLevel: 'disabled', logSeverityLevel: 4 };

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value)]));
const wire = ({ type, data, dims }) => ({
  type,
  dims: [...dims],
  data: type === 'float16' ? new Uint16Array(data.buffer) : data,
});

async function runs({ model, inputs, count }) {
  const session = await ort.InferenceSession.create(model, OPTIONS);
  try {
    const feeds = mapValues(inputs, ({ type, data, dims }) => new ort.Tensor(type, data, dims));
    const results = [];
    while (results.length < count) results.push(mapValues(await session.run(feeds, { logSeverityLevel: 4 }), wire));
    return results;
  } finally {
    await session.release();
  }
}

parentPort.on('message', (request) =>
  runs(request).then(
    (results) => parentPort.postMessage({ runs: results }),
    // What is no error status of ONNX Runtime's is a trap or an abort, after which its memory cannot be trusted.
    (error) =>
      parentPort.postMessage({ error: String(error?.message ?? error), isBroken: !/ERROR_CODE/.test(error?.message) }),
  ),
);
