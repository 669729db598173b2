// Builds models into a native host, and runs them through the package's own bridge.
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { buildPackage } from '../support/build.mjs';
import { ARRAYS } from '../support/tensors.mjs';

/** The intent that selects each engine. */
export const NATIVE = { 'native-cpu': 'cpu', 'native-gpu': 'gpu' };

const convert = (tensors, data) => Object.fromEntries(Object.entries(tensors).map(([name, tensor]) => [name, { ...tensor, data: data(tensor) }]));

/** Returns `run(engine, file, inputs)` and `close()`. */
export async function nativeRunner(files) {
  const pkg = await buildPackage(files, { engines: 'native' });
  const { createNativeBridge } = await import(pathToFileURL(path.join(pkg, 'native.js')));
  const bridge = createNativeBridge({ threads: 2 });
  const loaded = {};
  const run = async (engine, file, inputs) => {
    if (loaded[engine] !== file) {
      loaded[engine] = undefined;
      const { rung } = await bridge.load(engine, new Uint8Array(readFileSync(file)).buffer, { intent: NATIVE[engine] });
      if ((rung === 'cpu') !== (engine === 'native-cpu')) throw new Error(`${engine} ran on ${rung}`);
      loaded[engine] = file;
    }
    const outputs = await bridge.run(engine, convert(inputs, ({ data }) => data.slice().buffer));
    return convert(outputs, ({ type, data }) => new ARRAYS[type](data));
  };
  return { run, close: () => bridge.close() };
}
