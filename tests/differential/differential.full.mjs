// More generated graphs than differential.test.mjs has time for.
import { testGraphs } from './suite.mjs';

await testGraphs([
  { engines: ['cpu', 'ndarray'], count: 3000, first: 1000 },
  { engines: ['webgpu'], count: 200, first: 5000 },
]);
