// Drives a package's worker in Chromium from a test in Node. Typed arrays cross in both directions.

/** `configure-runtime` settings and load options that select each engine. */
export const ENGINES = {
  webgpu: { runtime: {}, options: { executionProvider: 'webgpu' }, backend: 'wgpu' },
  cpu: { runtime: { wasmThreads: 1 }, options: { executionProvider: 'wasm' }, backend: 'flex' },
  ndarray: { runtime: { wasmSimd: false }, options: { executionProvider: 'wasm' }, backend: 'ndarray' },
};

/** Starts a worker in `page`, and returns RawClient's methods as async functions. `inPage(fn, arg)` runs `fn(client, arg)` there. */
export async function remoteWorker(page, url) {
  const client = await page.evaluateHandle(
    async (url) => new (await import('/support/raw-client.mjs')).RawClient(url),
    url,
  );
  const method = (name) => (type, payload) =>
    client.evaluate((c, [name, ...args]) => c[name](...args), [name, type, payload]);
  return {
    send: method('send'),
    call: method('call'),
    refusal: method('refusal'),
    statuses: () => client.evaluate((c) => c.statuses),
    inPage: (work, argument) => client.evaluate(work, argument),
    terminate: () => client.evaluate((c) => c.worker.terminate()),
  };
}

/** Loads a model on one of ENGINES in a new worker, and returns its outputs for `inputs`. */
export async function runOnce(page, engine, graphUrl, inputs, { workerUrl, externalData } = {}) {
  const { runtime, options, backend } = ENGINES[engine];
  const worker = await remoteWorker(page, workerUrl);
  try {
    await worker.call('configure-runtime', runtime);
    const loaded = await worker.call('load-session', {
      sessionId: 'model',
      manifest: { graphUrl, externalData },
      options,
    });
    if (loaded.engine.backend !== backend) throw new Error(`${engine} did not start: ${loaded.fallbackReason}`);
    return (await worker.call('run-session', { sessionId: 'model', inputs })).outputs;
  } finally {
    await worker.terminate();
  }
}
