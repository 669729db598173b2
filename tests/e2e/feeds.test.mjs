// What a run takes from its feeds, and when.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import * as ort from 'onnxruntime-web';
import { ENGINES } from '../support/remote.mjs';
import { assertClose, noise, tensor } from '../support/tensors.mjs';
import { harness } from './harness.mjs';

const h = await harness();
const PIXEL = [1, 3, 1, 1];

for (const worker of [true, false]) {
  test(`a run sees its arrays as they were at the call: worker ${worker}`, async (t) => {
    const page = await h.page(t);
    const seen = await page.evaluate(async ([worker, dims]) => {
      const { session } = await (await import('/pkg/index.js')).loadSession('/models/invert.onnx', 'cpu', { worker });
      const threeRuns = async (data) => {
        const image = { type: 'float32', data, dims: [...dims] };
        const runs = [0, 2, 4].map((value) => (data.fill(value), session.run({ image })));
        image.dims.fill(9);
        return (await Promise.all(runs)).map(({ inverted }) => 1 - inverted.data[0]);
      };
      const arrays = [new Float32Array(3), new Float32Array(9).subarray(3, 6), new Float32Array(new SharedArrayBuffer(12))];
      const bitmap = await createImageBitmap(new ImageData(Uint8ClampedArray.of(255, 0, 0, 255), 1));
      const fromImage = session.run({ image: { image: bitmap } });
      bitmap.close();
      return [...(await Promise.all(arrays.map(threeRuns))), [...(await fromImage).inverted.data]];
    }, [worker, PIXEL]);
    assert.deepEqual(seen, [[0, 2, 4], [0, 2, 4], [0, 2, 4], [0, 1, 1]]);
  });

  test(`feeds, options and sessions may lie behind proxies, as in Vue's state: worker ${worker}`, async (t) => {
    const page = await h.page(t);
    const seen = await page.evaluate(async ([worker, dims]) => {
      const isWrapped = (value) => ['[object Object]', '[object Array]'].includes(Object.prototype.toString.call(value));
      const reactive = (value) => (isWrapped(value) ? new Proxy(value, { get: (...args) => reactive(Reflect.get(...args)) }) : value);
      const { InferenceSession, Tensor } = await import('/pkg/ort.js');
      const options = reactive({ worker, freeDimensionOverrides: { height: 1 } });
      const state = reactive({
        session: await InferenceSession.create('/models/invert.onnx', options),
        feeds: { image: new Tensor('float32', [1, 2, 3], reactive(dims)) },
        outputs: ['inverted'],
      });
      return [...(await state.session.run(state.feeds, state.outputs)).inverted.data];
    }, [worker, PIXEL]);
    assert.deepEqual(seen, [0, -1, -2]);
  });
}

test('a run sees a GPU buffer, and a tensor that is disposed next, as they were at the call', async (t) => {
  const page = await h.page(t);
  const seen = await page.evaluate(async (dims) => {
    const options = { worker: false, allowSoftwareGpu: true, preferredOutputLocation: 'gpu-buffer' };
    const { session } = await (await import('/pkg/index.js')).loadSession('/models/invert.onnx', 'gpu', options);
    const gpuBuffer = session.device.createBuffer({ size: 12, usage: GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST });
    const first = [0, 2, 4].map((value) => {
      session.device.queue.writeBuffer(gpuBuffer, 0, Float32Array.of(value));
      return session.run({ image: { type: 'float32', dims, gpuBuffer } });
    });
    const second = (await Promise.all(first)).map(({ inverted }) => {
      const run = session.run({ image: inverted });
      inverted.dispose();
      return run;
    });
    return Promise.all(second.map(async (run) => (await (await run).inverted.getData())[0]));
  }, PIXEL);
  assert.deepEqual(seen, [0, 2, 4]);
});

for (const engine of Object.keys(ENGINES)) {
  test(`${engine}: dimensions that share a name and really clash give an error at their node`, async (t) => {
    const worker = await h.worker(t, engine);
    await worker.load('encoder-untyped');
    const [input_ids, attention_mask] = [4, 3].map((length) => noise([1, length], { type: 'int64', low: 0 }));
    const error = await worker.refusal('run-session', { sessionId: 'encoder-untyped', inputs: { input_ids, attention_mask } });
    assert.equal(error.code, 'shape-mismatch');
    assert.match(error.message, /^Node '\w+' \(\w+\): .*do not broadcast/);
  });

  test(`${engine}: a scalar takes one element alone, and a seed gives the peer's numbers run after run`, async (t) => {
    const worker = await h.worker(t, engine);
    await Promise.all([worker.load('maker'), worker.load('twin', {}, { graphUrl: '/models/maker.onnx' })]);
    const error = await worker.refusal('run-session', { sessionId: 'maker', inputs: { count: tensor('int64', [2], [5, 5]) } });
    assert.equal(error.code, 'input-shape');

    const peer = await ort.InferenceSession.create(readFileSync(h.model('maker')));
    t.after(() => peer.release());
    const count = tensor('int64', [1], [7]);
    for (let run = 0; run < 3; run++) {
      const { seeded } = await peer.run({ count: new ort.Tensor(count.type, count.data, count.dims) });
      const [ours, twin] = [await worker.run('maker', { count }), await worker.run('twin', { count })];
      assertClose(ours, { seeded });
      assert.deepEqual(twin.seeded, ours.seeded);
      assert.notDeepEqual(twin.unseeded, ours.unseeded);
    }
  });
}
