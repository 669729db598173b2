// The same code gives the same results on ./ort and on onnxruntime-web, in a page.
import assert from 'node:assert/strict';
import path from 'node:path';
import { after, test } from 'node:test';
import { ROOT } from '../support/build.mjs';
import { harness } from './harness.mjs';

const h = await harness();
const server = await h.serve({}, { peer: path.join(ROOT, 'node_modules/onnxruntime-web/dist') });
after(server.close);

/** Runs `work(ort)` in a new page, where `outcome(step)` gives a step's result or 'throws', and `facts` describes a tensor. */
async function on(t, entry, work) {
  const page = await h.page(t, server);
  const ort = await page.evaluateHandle(async (entry) => {
    globalThis.outcome = (step) => (async () => step())().catch(() => 'throws');
    globalThis.facts = async (tensor) => {
      const data = await globalThis.outcome(() => [tensor.data.constructor.name, ...tensor.data]);
      return [tensor.type, tensor.dims, tensor.size, tensor.location, data];
    };
    const ort = await import(entry);
    ort.env.wasm.numThreads = 1;
    return ort;
  }, entry);
  return { seen: await ort.evaluate(work), page };
}
/* global outcome, facts */

async function assertAlike(t, work) {
  const { seen } = await on(t, '/pkg/ort.js', work);
  assert.deepEqual(seen, (await on(t, '/peer/ort.wasm.min.mjs', work)).seen);
  return seen;
}

test('tensors are made, reshaped and disposed alike', async (t) => {
  const seen = await assertAlike(t, async ({ Tensor }) => {
    const forms = [
      ['float32', [1, 2], [2, 1]], ['int64', [1, 2n]], ['bool', [true, false]], ['string', ['a']], [['a', 'b']], [[true]],
      ['float16', Uint16Array.of(0, 0x3e00).subarray(1)], ['float16', [1.5]], [Float16Array.of(2)], [Uint16Array.of(2)],
      [Uint8ClampedArray.of(9)], ['uint4', Uint8Array.of(1, 2), [3]], ['int4', Uint8Array.of(1), [2]], ['float32', [7], []],
      ['float32', [1], [2]], ['float32', [1], [0.5]], ['float32', [], [-1, 0]], ['float32', Int32Array.of(1)], ['half', [1]],
      [[1]], [[]], ['int4', [1]], ['uint4', Uint8Array.of(1), [5]], ['float32', [1], 1],
    ];
    const made = await Promise.all(forms.map((form) => outcome(() => facts(new Tensor(...form)))));
    const tensor = new Tensor('float32', [1, 2, 3, 4]);
    const square = tensor.reshape([2, 2]);
    square.data[0] = 9;
    const steps = [await facts(square), await facts(tensor), await outcome(() => tensor.reshape([3])), square.cpuData];
    steps.push((await tensor.getData(true)) === tensor.data, await outcome(() => tensor.gpuBuffer));
    steps.push(await facts(Tensor.fromPinnedBuffer('int32', Int32Array.of(1, 2)).reshape([1, 2])));
    tensor.dispose();
    steps.push(await facts(tensor), await outcome(() => tensor.getData()), await facts(square));
    return { made, steps };
  });
  assert.deepEqual(seen.made[6], ['float16', [1], 1, 'cpu', ['Float16Array', 1.5]]);
});

test('tensors outside the CPU are downloaded and released alike', async (t) => {
  const seen = await assertAlike(t, async ({ Tensor }) => {
    const steps = [];
    const ownership = { download: async () => Float32Array.of(1, 2, 3, 4), dispose: () => steps.push('freed') };
    const makers = [
      (more) => Tensor.fromGpuBuffer({ size: 16 }, { dims: [4], ...more }),
      (more) => Tensor.fromMLTensor({}, { dims: [4], dataType: 'float32', ...more }),
      (more) => Tensor.fromTexture({}, { width: 1, height: 1, ...more }),
    ];
    for (const make of makers) {
      steps.push(await facts(make().reshape([2, 2])), await outcome(() => make().getData()));
      for (const release of [false, true]) {
        const tensor = make(ownership);
        steps.push(await facts(tensor), await outcome(() => tensor.reshape([2, 2])));
        const reading = tensor.getData(release);
        steps.push(...(await Promise.all([outcome(() => tensor.dispose()), outcome(() => tensor.getData()), reading])));
        steps.push(await facts(tensor), await outcome(() => tensor.gpuBuffer));
        tensor.dispose();
        steps.push(await facts(tensor));
      }
    }
    return steps;
  });
  assert.equal(seen.filter((step) => step === 'freed').length, 6);
});

test('images become the same tensors, and tensors the same images', async (t) => {
  const { tensors, images } = await assertAlike(t, async ({ Tensor }) => {
    const pixels = new ImageData(Uint8ClampedArray.from({ length: 24 }, (_, at) => (at % 4 === 3 ? 255 : at * 10)), 3);
    const canvas = Object.assign(document.createElement('canvas'), { width: 3, height: 2 });
    canvas.getContext('2d').putImageData(pixels, 0, 0);
    const url = canvas.toDataURL();
    const element = Object.assign(new Image(), { src: url });
    await element.decode();
    const norm = { mean: [2, 4, 8], bias: -16 };
    const cropped = { resizedWidth: 2, resizedHeight: 3 };
    const forms = [
      [pixels], [pixels, { norm }], [pixels, cropped], [pixels, { dataType: 'uint8' }], [pixels, { tensorLayout: 'NHWC' }],
      ...['RGBA', 'BGR', 'RBG'].map((tensorFormat) => [pixels, { tensorFormat, norm }]),
      [element], [element, cropped], [url], [url, { ...cropped, norm }], [await createImageBitmap(pixels), {}], [7],
    ];
    const tensors = [];
    for (const [image, options] of forms) tensors.push(await outcome(async () => facts(await Tensor.fromImage(image, options && { ...options }))));

    const [rgb, rgba] = [await Tensor.fromImage(pixels), await Tensor.fromImage(element)];
    const drawn = [[rgb], [rgba, { format: 'RGBA' }], [rgb, { format: 'BGR' }], [rgb, { format: 'RGB', norm: { mean: [99, 200, 255], bias: 0.1 } }]];
    const images = drawn.map(([tensor, options]) => tensor.toImageData(options)).map(({ width, data }) => [width, ...data]);
    images.push(await facts(await Tensor.fromImage(rgb.toDataURL())));
    return { tensors, images };
  });
  assert.deepEqual([tensors[0][1], tensors[8][1], images[0].slice(0, 5)], [[1, 3, 2, 3], [1, 4, 2, 3], [3, 0, 10, 20, 255]]);
  assert.equal(tensors.filter((made) => made === 'throws').length, 2);
});

test('sessions take feeds and fetches alike', async (t) => {
  const seen = await assertAlike(t, async ({ InferenceSession, Tensor }) => {
    const file = await (await fetch('/models/dtypes.onnx')).bytes();
    const session = await InferenceSession.create(Uint8Array.of(0, ...file).buffer, 1, file.length);
    const feeds = {
      half: new Tensor('float16', Uint16Array.of(0x3e00)),
      whole: new Tensor('int32', [3]),
      long: new Tensor('int64', [4]),
      byte: new Tensor('uint8', [5]),
      flag: new Tensor([true], []),
    };
    const all = (outputs) => Promise.all(Object.entries(outputs).map(async ([name, output]) => [name, await facts(output)]));
    const run = (...rest) => outcome(async () => all(await session.run(feeds, ...rest)));
    const steps = [session.inputNames, session.outputMetadata, await run(), await run(['long2']), await run({ half2: null }, { tag: 'a' })];
    steps.push(await run(['absent']), await run([]), await run({ terminate: true }));

    const whole2 = new Tensor('int32', [0]);
    steps.push((await session.run(feeds, { whole2 })).whole2 === whole2);
    const { half2 } = await session.run(feeds);
    steps.push(half2 instanceof Tensor, await outcome(async () => facts((await session.run({ ...feeds, half: half2 })).half2)));
    half2.dispose();
    steps.push(await facts(half2), await outcome(() => session.run({ ...feeds, half: half2 })));
    const { widened } = await session.run(feeds);
    await session.release();
    return [...steps, await facts(widened), await run()];
  });
  assert.deepEqual(seen[2][0], ['half2', ['float16', [1], 1, 'cpu', ['Float16Array', 3]]]);
});

test('a WebGPU session shares its device, and takes and fills buffers of it', async (t) => {
  const { seen, page } = await on(t, '/pkg/ort.js', async ({ InferenceSession, Tensor, env }) => {
    const options = { executionProviders: ['webgpu'], allowSoftwareGpu: true };
    const session = await InferenceSession.create('/models/invert.onnx', { ...options, preferredOutputLocation: 'gpu-buffer' });
    const device = await env.webgpu.device;
    const onGpu = (...values) => {
      const buffer = device.createBuffer({ size: 12, usage: GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST });
      device.queue.writeBuffer(buffer, 0, Float32Array.from(values));
      return Tensor.fromGpuBuffer(buffer, { dims: [1, 3, 1, 1] });
    };
    const { inverted } = await session.run({ image: onGpu(1, 2, 3) });
    const steps = [await facts(inverted), inverted.gpuBuffer instanceof GPUBuffer];
    const target = onGpu(0, 0, 0);
    await session.run({ image: inverted }, { inverted: target });
    await inverted.getData(true);
    steps.push(await facts(inverted), [...(await (await session.run({ image: target })).inverted.getData())]);
    const onCpu = new Tensor('float32', [7, 7, 7], [1, 3, 1, 1]);
    await session.run({ image: target }, { inverted: onCpu });
    steps.push([...onCpu.data], await outcome(() => session.run({ image: target }, { inverted: new Tensor('float32', [1, 2, 3]) })));

    const dense = await InferenceSession.create('/models/dense.onnx', { ...options, preferredOutputLocation: { y: 'gpu-buffer' } });
    const { y, positive } = await dense.run({ x: new Tensor(new Float32Array(40), [1, 40]) });
    return [...steps, y.location, positive.location];
  });
  const image = (location, data) => ['float32', [1, 3, 1, 1], 3, location, data];
  assert.deepEqual(seen, [image('gpu-buffer', 'throws'), true, image('cpu', ['Float32Array', 0, -1, -2]), [0, -1, -2], [0, -1, -2], 'throws', 'gpu-buffer', 'cpu']);
  assert.deepEqual(page.workers(), []);
});

test('a session runs in a worker if it will not have the GPU, or with `proxy`', async (t) => {
  const { seen } = await on(t, '/pkg/ort.js', async ({ InferenceSession, env }) => {
    let workers = 0;
    globalThis.Worker = new Proxy(Worker, { construct: (Kind, given) => (workers++, new Kind(...given)) });
    const create = async (options) => (await InferenceSession.create('/models/invert.onnx', options)).release();
    env.wasm.proxy = true;
    await create({ executionProviders: ['webgpu'], allowSoftwareGpu: true });
    env.wasm.proxy = false;
    navigator.gpu.requestAdapter = async () => null;
    await create({ executionProviders: ['webgpu'] });
    return [workers, env.webgpu.device];
  });
  assert.deepEqual(seen, [2, undefined]);
});
