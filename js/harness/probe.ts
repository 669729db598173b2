// Runs in a worker before the worker's own script, and counts its calls of the WebGPU API.
import { countGpuCalls } from './gpu-counts.js';

const counts = countGpuCalls();

addEventListener('message', (event) => {
  if (event.data.type !== 'gpu-counts') return;
  event.stopImmediatePropagation();
  postMessage({ type: 'reply', ok: true, result: counts });
});
