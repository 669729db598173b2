// Runs recorded cases in a page.
import { RawClient } from '/support/raw-client.mjs';
import { replay } from '/support/recorded-case.mjs';

/** Returns what went wrong, by the name of the test. */
export async function runCases(names, { runtime, options, backend }) {
  const client = new RawClient();
  await client.call('configure-runtime', runtime);
  const failures = {};
  for (const [position, name] of names.entries()) {
    const recorded = await (await fetch(`/cases/${name}.json`)).json();
    try {
      const { engine } = await client.call('load-session', { sessionId: name, manifest: { graphUrl: `/cases/${name}.onnx` }, options });
      if (engine.backend !== backend) throw new Error(`it ran on ${engine.backend}`);
      const run = async (inputs) => (await client.call('run-session', { sessionId: name, inputs })).outputs;
      await replay(recorded, run, { gpu: backend === 'wgpu' });
    } catch (error) {
      failures[name] = error.message;
    }
    // The first session stays, so that the engine and its compiled shaders do.
    if (position > 0) await client.call('dispose-session', { sessionId: name });
  }
  client.worker.terminate();
  return failures;
}
