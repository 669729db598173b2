// Packages that were built with --any: the general engines alone, and beside compiled ones.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { after, before, test } from 'node:test';
import { buildPackage, scratch } from '../support/build.mjs';
import { writeFixtures } from '../support/fixtures.mjs';
import { Graph } from '../support/onnx.mjs';
import { ENGINES } from '../support/remote.mjs';
import { assertClose, noise, tensor } from '../support/tensors.mjs';
import { harness, rows } from './harness.mjs';

const h = await harness();

/** `x ** exponent`, whose exponent a build pins. */
function power(exponent) {
  const g = new Graph();
  const x = g.input('x', 'float32', ['n']);
  g.output(g.op('Pow', [x, tensor('float32', [], [exponent])], { out: 'y' }), 'float32', ['n']);
  return g;
}

function chainOf(ops) {
  const g = new Graph();
  g.output(ops.reduce((x, op) => g.op(op, [x]), g.input('x', 'float32', ['n'])), 'float32', ['n']);
  return g;
}

const square = power(2).save(path.join(scratch(), 'square.onnx'));
power(2).save(h.model('square'));
power(4).save(h.model('fourth-power'));
chainOf(['Frobnicate', 'Relu', ...Array(4).fill('Frobnicate'), 'Twiddle']).save(h.model('unsupported'));
chainOf([...Array(60_000).fill('Mish'), 'Frobnicate']).save(h.model('slow-to-plan'));

const packages = {
  general: await buildPackage([], { args: ['--any'] }),
  mixed: await buildPackage(writeFixtures().compiled, { args: ['--any'] }),
  pinned: await buildPackage([square], { engines: 'cpu-relaxed', args: ['--any'] }),
};
const servers = {};
before(async () => {
  for (const [name, pkg] of Object.entries(packages)) servers[name] = await h.serve({}, { pkg });
});
after(() => Object.values(servers).forEach((server) => server.close()));

/** A worker of one of the packages. `fetched()` lists the engines and models that it has asked for since the last call. */
async function workerOf(t, name, engine) {
  const { origin, requests } = servers[name];
  const worker = await h.worker(t, engine, await h.page(t, { origin }));
  requests.length = 0;
  const isOfInterest = (line) => /\.(wasm|onnx|data)$/.test(line);
  return Object.assign(worker, { fetched: () => requests.splice(0).filter(isOfInterest).map((line) => path.basename(line)).sort() });
}

const fileOf = (engine) => `${engine === 'cpu' ? 'cpu-relaxed' : engine}.wasm`;

for (const [engine, { backend }] of Object.entries(ENGINES)) {
  test(`${engine}: the general engine runs a graph that nothing was compiled for`, async (t) => {
    const worker = await workerOf(t, 'general', engine);
    const { engine: info } = await worker.load('dense');
    assert.deepEqual([info.backend, info.compiled], [backend, false]);
    assert.deepEqual(worker.fetched(), [`any-${fileOf(engine)}`, 'dense.onnx']);
    await worker.assertRuns();
  });

  test(`${engine}: only a graph that is not compiled fetches the general engine, and is fetched once`, async (t) => {
    const worker = await workerOf(t, 'mixed', engine);
    assert.equal((await worker.load('dense')).engine.compiled, true);
    assert.deepEqual(worker.fetched(), ['dense.onnx', fileOf(engine)].sort());
    assert.equal((await worker.load('not-compiled')).engine.compiled, false);
    assert.deepEqual(worker.fetched(), [`any-${fileOf(engine)}`, 'not-compiled.onnx']);
    assertClose(await worker.run('not-compiled', rows(3)), await h.expected('not-compiled', rows(3)));
    await worker.assertRuns();
  });

  test(`${engine}: a general session gives the compiled one's errors, and comes back after a panic`, async (t) => {
    const tokens = (id) => Object.fromEntries(['input_ids', 'attention_mask'].map((name) => [name, tensor('int64', [1, 2], [1, id])]));
    const refusals = [];
    let worker;
    for (const name of ['mixed', 'general']) {
      worker = await workerOf(t, name, engine);
      await worker.load('encoder-untyped');
      const { code, message } = await worker.refusal('run-session', { sessionId: 'encoder-untyped', inputs: tokens(50) });
      refusals.push({ code, message });
    }
    assert.equal(refusals[0].code, 'index-out-of-range');
    assert.deepEqual(refusals[1], refusals[0]);

    await worker.load('dense');
    assert.equal((await worker.refusal('run-session', { sessionId: 'dense', inputs: rows(64), tag: 'panic' })).code, 'panic');
    await worker.assertRuns();
  });
}

test('every CPU build has a general engine', async (t) => {
  for (const [wasmSimd, wasmThreads] of [['fixed', 1], ['fixed', 2], ['relaxed', 2]]) {
    const worker = await workerOf(t, 'general');
    await worker.call('configure-runtime', { wasmSimd, wasmThreads });
    const { engine } = await worker.load('dense', { executionProvider: 'wasm' });
    assert.deepEqual([engine.simd, engine.threads, engine.compiled], [wasmSimd, wasmThreads, false]);
    await worker.assertRuns();
  }
});

test('an element-wise graph of integers needs at most 1.5 times its input and output', async (t) => {
  const side = 2000;
  const integer = (type, value) => tensor(type, [], [value]);
  const inInt64 = (g, x) => g.op('Cast', [g.op('Mul', [g.op('Cast', [x], { to: 7 }), integer('int64', 4)])], { to: 2 });
  const graphs = [
    ['int32', 'Int32Array', (g, x) => g.op('Add', [g.op('Mul', [x, integer('int32', 3)]), x])],
    ['uint8', 'Uint8Array', inInt64],
    ['uint8', 'Uint8Array', (g, x) => g.op('Max', [x, g.op('BitShift', [x, integer('uint8', 2)], { direction: 'LEFT' })])],
  ];
  for (const [type, array, formula] of graphs) {
    const g = new Graph();
    g.output(g.op('Identity', [formula(g, g.input('x', type, ['rows', 'columns']))], { out: 'y' }), type);
    g.save(h.model('fourfold'));
    const worker = await workerOf(t, 'general', 'cpu');
    await worker.load('fourfold');
    const before = await worker.call('get-stats');
    const { isRight, bytes } = await worker.inPage(
      async (client, [type, array, side]) => {
        const data = new globalThis[array](side * side).map((_, at) => at % 61);
        const inputs = { x: { type, data, dims: [side, side] } };
        const { y } = (await client.call('run-session', { sessionId: 'fourfold', inputs })).outputs;
        return { isRight: data.every((x, at) => y.data[at] === 4 * x), bytes: data.byteLength + y.data.byteLength };
      },
      [type, array, side],
    );
    const growth = (await worker.call('get-stats')).wasmBytes - before.wasmBytes;
    assert(isRight);
    assert(growth <= 1.5 * bytes, `${growth} bytes for ${bytes} of ${type}`);
  }
});

test('outputs may take the buffers of large inputs, but never a caller\'s own', async (t) => {
  const g = new Graph();
  const [a, b] = ['a', 'b'].map((name) => g.input(name, 'int32', ['n']));
  for (const op of ['Add', 'Mul', 'Sub']) g.output(g.op(op, [a, b], { out: op }), 'int32', ['n']);
  g.save(h.model('three-results'));
  const page = await h.page(t, { origin: servers.general.origin });
  for (const worker of [true, false]) {
    for (const isShared of [false, true]) {
      const values = await page.evaluate(
        async ([worker, isShared]) => {
          const { loadSession } = await import('/pkg/index.js');
          const { session } = await loadSession('/models/three-results.onnx', 'cpu', { worker });
          const bytes = 2 ** 18;
          const data = new Int32Array(isShared ? new SharedArrayBuffer(bytes) : new ArrayBuffer(bytes)).fill(3);
          const input = { type: 'int32', data, dims: [data.length] };
          const { Add, Mul, Sub } = await session.run({ a: input, b: input });
          await session.release();
          return [input, Add, Mul, Sub].map((tensor) => [...new Set(tensor.data)]);
        },
        [worker, isShared],
      );
      assert.deepEqual(values, [[3], [6], [9], [0]]);
    }
  }
});

test('a file whose pinned constant has another value goes to the general engine', async (t) => {
  const worker = await workerOf(t, 'pinned', 'cpu');
  const x = tensor('float32', [2], [2, -3]);
  for (const [name, compiled, expected] of [['square', true, [4, 9]], ['fourth-power', false, [16, 81]]]) {
    assert.equal((await worker.load(name)).engine.compiled, compiled);
    assertClose(await worker.run(name, { x }), { y: tensor('float32', [2], expected) });
  }
});

test('external data is fetched once, whichever engine takes it', async (t) => {
  for (const [name, compiled] of [['mixed', true], ['pinned', false]]) {
    const worker = await workerOf(t, name, 'cpu');
    const manifest = { graphUrl: '/models/dense-external.onnx', externalData: [{ path: 'dense.data', url: '/models/dense.data' }] };
    assert.equal((await worker.load('dense-external', {}, manifest)).engine.compiled, compiled);
    assert.deepEqual(worker.fetched().filter((file) => !file.endsWith('.wasm')), ['dense-external.onnx', 'dense.data']);
    assertClose(await worker.run('dense-external', rows(2)), await h.expected('dense-external', rows(2), { external: ['dense.data'] }));
  }
});

test('a file that is no model is refused without the general engine', async (t) => {
  writeFileSync(h.model('cut'), readFileSync(h.model('not-compiled')).subarray(0, 500));
  const worker = await workerOf(t, 'mixed', 'cpu');
  await assert.rejects(worker.load('cut'), /model-truncated/);
  assert.deepEqual(worker.fetched(), ['cpu-relaxed.wasm', 'cut.onnx']);
});

test('an unsupported graph is refused at load with all of its unsupported nodes, and costs other sessions nothing', async (t) => {
  const worker = await workerOf(t, 'general', 'cpu');
  await worker.load('dense');
  const { code, message } = await worker.refusal('load-session', {
    sessionId: 'unsupported',
    manifest: { graphUrl: '/models/unsupported.onnx' },
    options: worker.options,
  });
  assert.equal(code, 'model-unsupported');
  assert.match(message, /unsupported\.onnx: 6 nodes/);
  assert.deepEqual(message.match(/'\w+'/g), ["'Frobnicate0'", "'Frobnicate2'", "'Frobnicate3'", "'Frobnicate4'", "'Frobnicate5'", "'Twiddle6'"]);
  await worker.assertRuns();
  assert(!(await worker.stages()).includes('session-recovering'));
});

test('`otherwise` is called for an unsupported graph', async (t) => {
  const page = await h.page(t, { origin: servers.general.origin });
  const session = await page.evaluate(async () => {
    const { loadSession } = await import('/pkg/index.js');
    return (await loadSession('/models/unsupported.onnx', 'cpu', { otherwise: () => 'mine' })).session;
  });
  assert.equal(session, 'mine');
});

test('a load can be cancelled while its graph is planned', async (t) => {
  const worker = await workerOf(t, 'general', 'cpu');
  // The last node would be refused, so only a cancel that is heard ahead of it gives another error.
  const { error } = await worker.inPage((client, options) => {
    const loading = client.send('load-session', { sessionId: 'slow', manifest: { graphUrl: '/models/slow-to-plan.onnx' }, options });
    let beatsSinceRead = 0;
    client.worker.addEventListener('message', ({ data }) => {
      if (data.stage === 'session-loading' && data.progress === 1 && ++beatsSinceRead === 2) client.send('cancel', { requestId: loading.requestId });
    });
    return loading;
  }, worker.options);
  assert.equal(error.code, 'aborted');
});

test('a GPU never takes a new session\'s program for that of one which is gone', async (t) => {
  const worker = await workerOf(t, 'general', 'webgpu');
  await worker.load('dense');
  const inputs = { x: noise([300]) };
  for (const op of ['Sin', 'Cos', 'Neg', 'Abs', 'Exp', 'Sin']) {
    chainOf([op, 'Tanh']).save(h.model(op));
    await worker.load(op);
    assertClose(await worker.run(op, inputs), await h.expected(op, inputs), 1e-3);
    await worker.call('dispose-session', { sessionId: op });
  }
});
