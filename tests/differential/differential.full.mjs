// More generated graphs than differential.test.mjs has time for.
import { testGraphs } from './suite.mjs';

await testGraphs([
  { engines: ['cpu', 'ndarray'], count: 4000, first: 1000 },
  { engines: ['webgpu'], count: 300, first: 5000 },
]);
