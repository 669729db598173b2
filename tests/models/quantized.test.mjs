// Quantised operators on the general engine: their errors, and the memory that their weights take.
import assert from 'node:assert/strict';
import path from 'node:path';
import { after, test } from 'node:test';
import { DTYPE } from '../support/onnx.mjs';
import { ENGINES, remoteWorker } from '../support/remote.mjs';
import { assertClose, noise, tensor } from '../support/tensors.mjs';
import { declare, ints, number, outputs, scalar } from './builders.mjs';
import { openPackage, writeModels } from './harness.mjs';
import { narrow } from './quantized/narrow.mjs';

const domain = 'com.microsoft';
const zeros = (type, dims) => tensor(type, dims, () => 0);

/** A model of one node. `x` is fed to the input of that name. */
const node = (op, x, inputs, attributes) => (g) => {
  g.opset = 29;
  outputs(g, g.op(op, inputs, attributes));
  return declare(g, { x });
};

const row = noise([1, 32]);
const nBits = ({ x = row, B = zeros('uint8', [3, 2, 8]), scales = noise([3, 2]), points = '', groups = '', ...attributes }) =>
  node('MatMulNBits', x, ['x', B, scales, points, groups], { domain, K: 32, N: 3, block_size: 16, ...attributes });
const bnb4 = (attributes) => node('MatMulBnb4', row, ['x', zeros('uint8', [48]), noise([6])], { domain, K: 32, N: 3, block_size: 16, quant_type: 1, ...attributes });
const table = ({ data = zeros('uint8', [4, 16]), scales = noise([4, 2]), points = '', ...attributes }) =>
  node('GatherBlockQuantized', ints(1), [data, 'x', scales, points], { domain, block_size: 16, ...attributes });
const codes = tensor('uint8', [3], [1, 9, 2]);
const HUGE = 2 ** 31 - 1;

const ERRORS = {
  'three bits': [nBits({ bits: 3 }), /must have 2, 4 or 8 bits/],
  'a block of 24': [nBits({ block_size: 24 }), /power of two/],
  'too few weights': [nBits({ bits: 8 }), /call for 96 elements of weights, not the shape \[3, 2, 8\]/],
  'too few scales': [nBits({ scales: noise([3]) }), /call for 6 elements of scales/],
  'zero points that are not packed': [nBits({ points: zeros('uint8', [3, 2]) }), /call for 3 elements of zero points/],
  'a vast K and N': [nBits({ K: HUGE, N: HUGE }), /past the limit/],
  'a group past the last': [nBits({ groups: tensor('int32', [32], (at) => at % 3) }), /g_idx holds 2 at \[2\], but a column has 2 blocks/],
  'too few groups': [nBits({ groups: zeros('int32', [31]) }), /g_idx has the shape \[31\], but K is 32/],
  'rows that are longer than g_idx': [nBits({ x: noise([1, 33]), groups: zeros('int32', [32]) }), /\[1, 33\] and \[32, 3\] cannot be multiplied/],
  'an unknown codebook': [bnb4({ quant_type: 2 }), /0 for FP4, or 1 for NF4/],
  'too few codes': [bnb4({ N: 4 }), /call for 64 bytes of weights and 8 of absmax/],
  'vastly too few codes': [bnb4({ K: HUGE, N: HUGE }), /call for \d{19} bytes/],
  'scales for other blocks': [table({ bits: 8 }), /scales of shape \[4, 2\] are not one for each block of 16 along axis 1/],
  "a table's zero points that are not packed": [table({ points: zeros('uint8', [4, 2]) }), /have the shape \[4, 2\], not \[4, 1\]/],
  'zero points of another type': [table({ points: narrow('uint4', [4, 2], 1) }), /must have the type of its data/],
  'bytes that are gathered along their blocks': [table({ gather_axis: 1 }), /gathered along another/],
  'an axis that the table lacks': [table({ quantize_axis: 2 }), /quantize_axis 2 is out of range for rank 2/],
  'a row that a 4-bit table lacks': [
    (g) => node('Gather', ints(1, 4), [g.op('DequantizeLinear', [narrow('int4', [4, 5], 1), number(1)]), 'x'])(g),
    /'x' holds 4 at \[1\], but 'w0' has 4 rows/,
  ],
  'scales for other positions': [node('DequantizeLinear', row, [codes, noise([4])], { axis: 0 }), /4 scales or zero points for the 3 positions of axis 0/],
  'quantising to int32': [node('QuantizeLinear', row, ['x', number(1), scalar('int32', 0)]), /2 to 16 bits, not int32/],
  'CastLike to int4': [node('CastLike', row, ['x', narrow('int4', [2], 1)]), /the type int4 is not supported/],
  'a filter that declares a billion channels': [
    (g) => node('ConvInteger', zeros('uint8', [1, 1, 3, 3]), ['x', g.input('w', 'uint8', [1, 2 ** 30, 3, 3])])(g),
    /too many channels for exact sums/,
  ],
  'QLinearConcat without its last zero point': [
    node('QLinearConcat', codes, [number(1), scalar('uint8', 0), 'x', number(1)], { domain, axis: 0 }),
    /needs a scale and a zero point/,
  ],
  'a code that does not fit its bits': [node('Pack', codes, ['x'], { bits: 3 }), /the code 9 is past the largest that can be packed, 7/],
  'a group past 63 bits': [node('Pack', codes, ['x'], { radix: 3, group_size: 40 }), /must fit int64/],
  'both bits and a radix': [node('Pack', codes, ['x'], { bits: 4, radix: 3, group_size: 2 }), /either 1 to 8 bits/],
  'more codes than the words hold': [node('Unpack', codes, ['x', scalar('int64', 2 ** 62)], { bits: 4 }), /do not take the 3 words/],
  'a negative count': [node('Unpack', codes, ['x', scalar('int64', -1)], { bits: 4 }), /-1 codes do not take/],
  'BitCast to a wider type': [node('BitCast', row, ['x'], { to: DTYPE.int64 }), /the bits of float32 do not make one int64/],
  'a GGUF tensor that is cut short': [node('DequantizePacked', codes, ['x'], { format: 'gguf:q4_0', shape: [32] }), /takes a vector of 18 bytes/],
  'part of a GGUF block': [node('DequantizePacked', codes, ['x'], { format: 'gguf:q4_k', shape: [8, 32] }), /whole blocks of 256/],
  'a GGUF format with a large table': [node('DequantizePacked', codes, ['x'], { format: 'gguf:iq2_s', shape: [256] }), /'gguf:iq2_s' is not supported/],
};

const [SIDE, BLOCK] = [2048, 64];
const WEIGHTS = SIDE ** 2;
const blockScales = () => tensor('float32', [SIDE, SIDE / BLOCK], () => 1);
const nibbles = (byte) => tensor('uint8', [SIDE, SIDE / 2], () => byte);
const blocked = { domain, block_size: BLOCK };

/** Every weight is 1, and every result the second number. */
const LARGE = {
  'a table of bytes': [node('GatherBlockQuantized', ints(SIDE - 1), [nibbles(0x99), 'x', blockScales()], blocked), 1],
  'a table of int4': [node('GatherBlockQuantized', ints(SIDE - 1), [{ ...nibbles(0x11), type: 'int4', dims: [SIDE, SIDE] }, 'x', blockScales()], blocked), 1],
  MatMulBnb4: [node('MatMulBnb4', tensor('float32', [1, SIDE], () => 1), ['x', nibbles(0xff), blockScales()], { ...blocked, K: SIDE, N: SIDE, quant_type: 1 }), SIDE],
};

const small = node('Relu', row, ['x']);
const { folder, models } = writeModels([['small', small], ...Object.entries({ ...ERRORS, ...LARGE }).map(([name, [build]]) => [name, build])]);
const { page, close } = await openPackage(folder, [], ['cpu', 'webgpu'], ['--any']);
after(close);

/** Starts a worker, and gives the functions that run a model in it by name, and ask for its memory. */
async function start(engine) {
  const worker = await remoteWorker(page);
  await worker.call('configure-runtime', ENGINES[engine].runtime);
  const run = async (name) => {
    const { file, runs } = models.find((model) => model.name === name);
    const manifest = { graphUrl: `/cases/${path.basename(file)}` };
    await worker.call('load-session', { sessionId: name, manifest, options: ENGINES[engine].options });
    return Object.values((await worker.call('run-session', { sessionId: name, inputs: runs[0] })).outputs)[0];
  };
  return { run, stats: () => worker.call('get-stats') };
}

const cpu = await start('cpu');
for (const [name, [, message]] of Object.entries(ERRORS)) test(`${name} is an error`, () => assert.rejects(cpu.run(name), message));

for (const [name, [, result]] of Object.entries(LARGE)) {
  for (const engine of ['cpu', 'webgpu']) {
    test(`${name} stays packed on ${engine}`, async () => {
      const { run, stats } = await start(engine);
      await run('small');
      const before = await stats();
      assertClose({ y: await run(name) }, { y: tensor('float32', [1, SIDE], () => result) });
      const { wasmBytes, gpuBytes } = await stats();
      // wasm memory never shrinks, so it includes the file's own copy of the weights. As floats they would take 4 bytes.
      assert.ok(wasmBytes - before.wasmBytes < 1.5 * WEIGHTS, `${(wasmBytes - before.wasmBytes) / WEIGHTS} bytes of wasm memory a weight`);
      assert.ok(gpuBytes - before.gpuBytes < 0.75 * WEIGHTS, `${(gpuBytes - before.gpuBytes) / WEIGHTS} bytes of GPU memory a weight`);
    });
  }
}
