// The families of operators on the general engines, against onnxruntime-web.
import { folder, testFamilies } from './families.mjs';
import { BUILDS, runner } from './harness.mjs';

const engines = Object.keys(BUILDS);
testFamilies(await runner(folder, [], engines, ['--any']), engines);
