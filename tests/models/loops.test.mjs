// A long loop takes little more memory than what it collects.
import assert from 'node:assert/strict';
import path from 'node:path';
import { after, test } from 'node:test';
import { ENGINES, remoteWorker } from '../support/remote.mjs';
import { tensor } from '../support/tensors.mjs';
import { declare, number } from './builders.mjs';
import { openPackage, writeModels } from './harness.mjs';
import { int, subgraph } from './sequence-builders.mjs';

/** An iteration that computes on a device takes far longer there. */
const TRIPS_ON_DEVICE = { cpu: 50_000, ndarray: 10_000, webgpu: 150 };
const TRIPS_ON_HOST = 50_000;
const MOST_BYTES_PER_TRIP = 100;
const SLACK_BYTES = 1 << 20;

const inputsOf = (trips) => ({ trips: int(trips), start: tensor('float32', [1, 1], [0]) });

/** Collects 0, 1, 2…: the iterations' numbers, or a state that starts on the host and then lies on the device. */
const counter = (type) => (g) => {
  const body = subgraph(g, [['int64', []], ['bool', []], ['float32', [1, 1]]], (inner, trip, condition, state) => [
    [condition, 'bool'],
    [type === 'int64' ? state : inner.op('Add', [state, number(1)]), 'float32'],
    [type === 'int64' ? trip : state, type],
  ]);
  const [, counted] = g.op('Loop', ['trips', '', 'start'], { body, out: ['last', 'counted'] });
  g.output(counted, type);
  return declare(g, inputsOf(1));
};

const { folder, models } = writeModels([['host', counter('int64')], ['device', counter('float32')]]);
const { page, close } = await openPackage(folder, [], ['cpu', 'webgpu', 'ndarray'], ['--any']);
after(close);

for (const [engine, tripsOnDevice] of Object.entries(TRIPS_ON_DEVICE)) {
  for (const { name, file } of models) {
    test(`a Loop collects from the ${name} in little memory on ${engine}`, async () => {
      const { runtime, options } = ENGINES[engine];
      const worker = await remoteWorker(page);
      await worker.call('configure-runtime', runtime);
      await worker.call('load-session', { sessionId: name, manifest: { graphUrl: `/cases/${path.basename(file)}` }, options });
      const run = (trips) => worker.call('run-session', { sessionId: name, inputs: inputsOf(trips) });
      await run(70);
      const before = await worker.call('get-stats');

      const trips = name === 'host' ? TRIPS_ON_HOST : tripsOnDevice;
      const { counted } = (await run(trips)).outputs;
      assert.deepEqual(Array.from(counted.data, Number), Array.from({ length: trips }, (_, trip) => trip));
      const grown = (await worker.call('get-stats')).wasmBytes - before.wasmBytes;
      assert.ok(grown <= trips * MOST_BYTES_PER_TRIP + SLACK_BYTES, `${grown / trips} bytes for each iteration`);
    });
  }
}
