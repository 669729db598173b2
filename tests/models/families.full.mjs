// The families of operators compiled, against onnxruntime-web.
import { files, folder, testFamilies } from './families.mjs';
import { runner } from './harness.mjs';

const engines = ['cpu', 'webgpu'];
testFamilies(await runner(folder, files, engines), engines);
