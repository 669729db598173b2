// onnxruntime-web's CPU build, under Node, as the source of expected results.
import { readFileSync } from 'node:fs';
import path from 'node:path';
import * as ort from 'onnxruntime-web';

ort.env.wasm.numThreads = 1;
ort.env.logLevel = 'error';

/** `model` is a path or bytes; `external` names data files beside it. */
export async function reference(model, inputs, { external = [] } = {}) {
  const externalData = external.map((name) => ({
    path: name,
    data: readFileSync(path.join(path.dirname(model), name)),
  }));
  const bytes = typeof model === 'string' ? readFileSync(model) : model;
  const session = await ort.InferenceSession.create(bytes, { externalData, logSeverityLevel: 3 });
  try {
    const feeds = Object.entries(inputs).map(([name, { type, data, dims }]) => [
      name,
      new ort.Tensor(type, data, dims),
    ]);
    const outputs = Object.entries(await session.run(Object.fromEntries(feeds)));
    const wire = ({ type, data, dims }) => ({
      type,
      dims: [...dims],
      data: type === 'float16' ? new Uint16Array(data.buffer) : data,
    });
    return Object.fromEntries(outputs.map(([name, output]) => [name, wire(output)]));
  } finally {
    await session.release();
  }
}
