// Generated graphs on every general engine, against onnxruntime-web and ONNX's reference evaluator.
import { testGraphs } from './suite.mjs';

await testGraphs([
  { engines: ['cpu', 'ndarray'], count: 600, first: 0 },
  { engines: ['webgpu'], count: 40, first: 600 },
]);
