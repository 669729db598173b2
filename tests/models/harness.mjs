// Builds many small models into one package, and runs them on its engines in Chromium.
import path from 'node:path';
import { after } from 'node:test';
import { launch } from '../support/browser.mjs';
import { buildPackage, scratch } from '../support/build.mjs';
import { Graph } from '../support/onnx.mjs';
import { ENGINES, remoteWorker } from '../support/remote.mjs';
import { serve } from '../support/server.mjs';

export const BUILDS = { cpu: 'cpu-relaxed', webgpu: 'webgpu', ndarray: 'ndarray' };

/**
 * Writes a model for each `[name, builder, seed]`. Returns the folder, and each model's name, file and inputs. Its
 * `reference` is the bytes of the same model for onnxruntime-web, in which a builder may spell out what that lacks.
 */
export function writeModels(builders) {
  const folder = scratch();
  const models = builders.map(([name, build, seed], at) => {
    const [graph, twin] = [new Graph({ seed }), new Graph({ seed })];
    const runs = build(graph, { forReference: false });
    build(twin, { forReference: true });
    return { name, runs, file: graph.save(path.join(folder, `${at}.onnx`)), reference: twin.encode() };
  });
  return { folder, models };
}

/** Opens a page on a new package of `files`, which lie in `folder`. It is served at /cases/. */
export async function openPackage(folder, files, engines, args = []) {
  const pkg = await buildPackage(files, { engines: engines.map((engine) => BUILDS[engine]).join(), args });
  const [server, browser] = [await serve({ pkg, cases: folder }), await launch({ gpu: true })];
  const close = () => browser.close().finally(server.close);
  const page = await browser.newPage();
  await page.goto(server.origin);
  return { page, close };
}

/** Returns `run(engine, file, inputs)`, for the rest of the test file. Each engine has one worker. */
export async function runner(folder, files, engines, args) {
  const { page, close } = await openPackage(folder, files, engines, args);
  after(close);
  const workers = {};
  for (const engine of engines) {
    workers[engine] = await remoteWorker(page);
    await workers[engine].call('configure-runtime', ENGINES[engine].runtime);
  }
  return async (engine, file, inputs) => {
    const [{ options, backend }, sessionId] = [ENGINES[engine], path.basename(file)];
    const loaded = await workers[engine].call('load-session', { sessionId, manifest: { graphUrl: `/cases/${sessionId}` }, options });
    if (loaded.engine.backend !== backend) throw new Error(`${engine} did not start: ${loaded.fallbackReason}`);
    return (await workers[engine].call('run-session', { sessionId, inputs })).outputs;
  };
}
