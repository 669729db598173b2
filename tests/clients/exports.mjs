// The models of the clients' tests, which are exported once into the per-user cache.
import path from 'node:path';
import { output } from '../../bin/system.js';
import { useSystemPackages } from '../../scripts/set-up.mjs';
import { ROOT } from '../support/build.mjs';
import { generated } from '../support/python.mjs';

const PACKAGES = [
  'torch==2.8.0',
  'torchvision==0.23.0',
  'timm==1.0.20',
  'optimum-onnx[onnxruntime]==0.1.0',
  'optimum==2.1.0',
  'transformers==4.57.6',
  'onnx==1.24.0',
  'onnxruntime==1.32.0',
  'onnx_ir==1.2.0',
  'scikit-image==0.25.2',
];

/** Returns the folder that export_clients.py has filled. */
export async function exportedModels() {
  await useSystemPackages('espeak-ng', ['espeak-ng'], () => output('espeak-ng', ['--version']) !== undefined);
  return generated(path.join(ROOT, 'tests/clients/export_clients.py'), PACKAGES);
}
