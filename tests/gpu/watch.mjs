// Loaded into a worker ahead of worker.js. A 'watch' request changes the settings, and is answered with the WebGPU
// calls since the last one.
const settings = {
  /** The adapter offers no optional feature, and only the limits that every device has. */
  modest: false,
  /** The next error scope of this kind reports an error. */
  failure: undefined,
};
const COUNTED = [
  [GPUDevice, 'createComputePipeline', 'createComputePipelineAsync', 'createBindGroup', 'createBuffer', 'createQuerySet'],
  [GPUQuerySet, 'destroy'],
  [GPUComputePassEncoder, 'dispatchWorkgroups'],
  [GPUBuffer, 'mapAsync'],
  [GPUQueue, 'writeBuffer', 'onSubmittedWorkDone'],
];
const COUNTS = [...COUNTED.flatMap(([, ...methods]) => methods), 'subgroupShaders'];
const none = () => Object.fromEntries(COUNTS.map((name) => [name, 0]));
let calls = none();

function intercept({ prototype }, method, handler) {
  prototype[method] = new Proxy(prototype[method], { apply: (target, self, args) => handler(() => target.apply(self, args), args) });
}

addEventListener('message', (event) => {
  if (event.data?.type !== 'watch') return;
  event.stopImmediatePropagation();
  Object.assign(settings, event.data.payload);
  postMessage({ type: 'reply', requestId: event.data.requestId, ok: true, result: calls });
  calls = none();
});

for (const [owner, ...methods] of COUNTED) {
  for (const method of methods) intercept(owner, method, (proceed) => (calls[method]++, proceed()));
}

intercept(GPUDevice, 'createShaderModule', (proceed, [{ code }]) => {
  if (code.includes('enable subgroups')) calls.subgroupShaders++;
  return proceed();
});

intercept(GPU, 'requestAdapter', async (proceed) => {
  const adapter = await proceed();
  if (!settings.modest) return adapter;
  const { limits } = await (await proceed()).requestDevice();
  return Object.defineProperties(adapter, { features: { value: new Set() }, limits: { value: limits } });
});

const scopes = [];
const FAILURES = { 'out-of-memory': GPUOutOfMemoryError, internal: GPUInternalError };
intercept(GPUDevice, 'pushErrorScope', (proceed, [filter]) => (scopes.push(filter), proceed()));
intercept(GPUDevice, 'popErrorScope', (proceed) => {
  const [answer, filter] = [proceed(), scopes.pop()];
  if (filter !== settings.failure) return answer;
  settings.failure = undefined;
  return answer.then(() => new FAILURES[filter]('made up by the test'));
});
