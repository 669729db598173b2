import { readdirSync } from 'node:fs';
import path from 'node:path';
import { exec } from '../support/build.mjs';
import { pythonWith } from '../support/python.mjs';

export const python = await pythonWith(['tritonclient[http]==2.75.0', 'onnxruntime==1.32.0']);

const folder = (await exec(python, ['-c', 'import onnxruntime.capi as it; print(it.__path__[0])'])).trim();
export const ORT_DYLIB_PATH = path.join(
  folder,
  readdirSync(folder).find((name) => name.startsWith('libonnxruntime.')),
);
