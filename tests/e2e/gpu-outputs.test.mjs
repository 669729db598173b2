// Tensors that stay on the GPU: handles, images in, canvases out, and the caller's own buffers.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { GPU_CANVAS } from '../support/browser.mjs';
import { assertClose, noise } from '../support/tensors.mjs';
import { harness } from './harness.mjs';

const h = await harness({ args: GPU_CANVAS });
const KEEP = { preferredOutputLocation: 'gpu-buffer' };
const image = noise([1, 3, 5, 7], { low: 0 });
const PIXELS = [255, 0, 0, 255, 10, 120, 240, 255];
const NEGATIVE = [0, 255, 255, 255, 245, 135, 15, 255];

test('a handle feeds later runs and is drawn with no buffer mapped, until it is read or disposed', async (t) => {
  const worker = await h.worker(t, 'webgpu');
  await worker.load('invert', KEEP);
  const before = await worker.sabotage('none');
  const { inverted: once } = await worker.run('invert', { image });
  const { inverted: twice } = await worker.run('invert', { image: once });
  assert.deepEqual(twice, { type: 'float32', dims: image.dims, location: 'gpu-buffer', handle: twice.handle });
  await worker.inPage(async (client, pixels) => {
    const canvas = new OffscreenCanvas(1, 1);
    await client.call('attach-canvas', { canvasId: 'view', canvas }, [canvas]);
    const inputs = { image: { image: await createImageBitmap(new ImageData(Uint8ClampedArray.from(pixels), 2)) } };
    const { outputs } = await client.call('run-session', { sessionId: 'invert', inputs });
    await client.call('draw-tensor', { handle: outputs.inverted.handle, canvasId: 'view' });
  }, PIXELS);
  assert.equal((await worker.sabotage('none')).mapped, before.mapped);

  assertClose({ image: await worker.call('read-tensor', twice) }, { image });
  assert.equal((await worker.sabotage('none')).mapped, before.mapped + 1);
  assert.deepEqual(
    [await worker.call('dispose-tensor', once), await worker.call('dispose-tensor', once)],
    [{ disposed: true }, { disposed: false }],
  );
  assert.equal(
    (await worker.refusal('run-session', { sessionId: 'invert', inputs: { image: once } })).code,
    'handle-unknown',
  );
  await worker.load('on-cpu', { executionProvider: 'wasm' }, { graphUrl: '/models/invert.onnx' });
  assert.match(
    (await worker.refusal('run-session', { sessionId: 'on-cpu', inputs: { image: twice } })).message,
    /on the GPU/,
  );
  await worker.sabotage('lose-device');
  assert.equal((await worker.refusal('read-tensor', twice)).code, 'gpu-lost');
  await worker.call('dispose-session', { sessionId: 'invert' });
  assert.equal((await worker.refusal('read-tensor', twice)).code, 'handle-unknown');
});

for (const [intent, worker, location] of [
  ['gpu', true, 'gpu-buffer'],
  ['gpu', false, 'gpu-buffer'],
  ['cpu', true, 'cpu'],
]) {
  test(`the same code takes an ImageBitmap and draws the result: ${intent}, worker ${worker}`, async (t) => {
    const page = await h.page(t);
    const seen = await page.evaluate(
      async ([intent, options, pixels]) => {
        const { session } = await (await import('/pkg/index.js')).loadSession('/models/invert.onnx', intent, options);
        const bitmap = await createImageBitmap(new ImageData(Uint8ClampedArray.from(pixels), 2));
        const canvas = document.body.appendChild(document.createElement('canvas'));
        canvas.style.display = 'block';
        const { inverted } = await session.run({ image: { image: bitmap } });
        await inverted.draw(canvas);
        const scaled = await session.run({ image: { image: bitmap, mean: [1, 0, 0], std: [0.5, 1, 1] } });
        return { location: inverted.location, red: [...(await scaled.inverted.getData(true)).subarray(0, 2)] };
      },
      [intent, { ...KEEP, worker, allowSoftwareGpu: true }, PIXELS],
    );
    assert.equal(seen.location, location);
    assert(seen.red[0] === 1 && Math.abs(seen.red[1] - (1 - (10 / 255 - 1) / 0.5)) < 1e-5, String(seen.red));

    // What a worker has drawn reaches the screen with a later frame.
    let shown;
    for (let tries = 0; tries < 20 && String(shown) !== String(NEGATIVE); tries++) {
      shown = await page.evaluate(
        async (png) => {
          const context = new OffscreenCanvas(2, 1).getContext('2d');
          context.drawImage(await createImageBitmap(new Blob([png])), 0, 0);
          return [...context.getImageData(0, 0, 2, 1).data];
        },
        new Uint8Array(await page.locator('canvas').screenshot()),
      );
    }
    assert.deepEqual(shown, NEGATIVE);
  });
}

test('with worker: false, a session takes and gives buffers of the device that it exposes', async (t) => {
  const page = await h.page(t);
  const { mapped, data } = await page.evaluate(
    async ([options, { type, dims, data }]) => {
      const { session } = await (await import('/pkg/index.js')).loadSession('/models/invert.onnx', 'gpu', options);
      const { device } = session;
      const { mapAsync } = GPUBuffer.prototype;
      let mapped = 0;
      GPUBuffer.prototype.mapAsync = function (...args) {
        mapped += 1;
        return mapAsync.apply(this, args);
      };
      const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
      const gpuBuffer = device.createBuffer({ size: data.byteLength, usage: STORAGE | COPY_SRC | COPY_DST });
      device.queue.writeBuffer(gpuBuffer, 0, data);
      const { inverted } = await session.run({ image: { type, dims, gpuBuffer } });

      const staging = device.createBuffer({ size: data.byteLength, usage: MAP_READ | COPY_DST });
      const encoder = device.createCommandEncoder();
      encoder.copyBufferToBuffer(inverted.gpuBuffer, 0, staging, 0, data.byteLength);
      device.queue.submit([encoder.finish()]);
      await mapAsync.call(staging, GPUMapMode.READ);
      return { mapped, data: new Float32Array(staging.getMappedRange().slice(0)) };
    },
    [{ ...KEEP, worker: false, allowSoftwareGpu: true }, image],
  );
  assert.deepEqual([mapped, page.workers()], [0, []]);
  assertClose({ inverted: { ...image, data } }, await h.expected('invert', { image }));
});
