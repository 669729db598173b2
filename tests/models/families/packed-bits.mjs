// Operators on the bits of tensors. onnxruntime-web lacks them, so its models spell them out or hold their results.
import { DTYPE } from '../../support/onnx.mjs';
import { ARRAYS, noise, tensor } from '../../support/tensors.mjs';
import { bytes, declare, outputs, scalar } from '../builders.mjs';

/** One row's words, by way of one long number. */
function packed(codes, radix, groupSize, wordBits) {
  const width = BigInt((BigInt(radix) ** BigInt(groupSize) - 1n).toString(2).length);
  const term = (code, at) => (BigInt(code) * BigInt(radix) ** BigInt(at % groupSize)) << (BigInt(Math.floor(at / groupSize)) * width);
  const number = codes.map(term).reduce((sum, each) => sum + each);
  const length = Math.ceil((Math.ceil(codes.length / groupSize) * Number(width)) / wordBits);
  return Array.from({ length }, (_, word) => Number(BigInt.asUintN(wordBits, number >> BigInt(word * wordBits))));
}

/** Makes an output of the node, or for the reference of what it should give. */
function expecting(g, forReference) {
  let count = 0;
  return (expected, op, inputs, attributes) => {
    const out = `y${count++}`;
    if (forReference) g.op('Identity', [expected], { out });
    else g.op(op, inputs, { ...attributes, out });
    return g.output(out, expected.type);
  };
}

export const CASES = {
  'Pack and Unpack'(g, { forReference }) {
    g.opset = forReference ? 17 : 29;
    const [expect, inputs] = [expecting(g, forReference), {}];
    const packings = [1, 2, 3, 4, 7, 8].map((bits) => ({ bits }));
    packings.push({ radix: 3, group_size: 5 }, { radix: 3, group_size: 39 }, { radix: 256, group_size: 7 });
    for (const [at, packing] of packings.entries()) {
      const { bits, radix = 2 ** bits, group_size = 1 } = packing;
      const [axis, type] = [at % 2, at % 3 ? 'uint8' : 'uint32'];
      const laidOut = (dtype, rows) =>
        axis ? tensor(dtype, [2, rows[0].length], rows.flat()) : tensor(dtype, [rows[0].length, 2], (i) => rows[i % 2][i >> 1]);
      const rows = [1, 2].map((seed) => [...noise([41], { type: 'uint8', low: 0, high: radix, seed }).data]);
      const codes = (inputs[`x${at}`] = laidOut('uint8', rows));
      const words = laidOut(type, rows.map((row) => packed(row, radix, group_size, type.slice(4))));
      const result = expect(words, 'Pack', [`x${at}`], { ...packing, axis: axis - 2, output_type: DTYPE[type] });
      expect(codes, 'Unpack', [result, scalar('int64', 41)], { ...packing, axis });
    }
    return declare(g, inputs);
  },
  BitCast(g, { forReference }) {
    g.opset = forReference ? 17 : 26;
    const expect = expecting(g, forReference);
    const inputs = { floats: noise([3, 40]), shorts: noise([5], { type: 'int16', low: -30000, high: -2000 }), bytes: bytes('int8', [2, 3], 1) };
    const seenAs = (type, { dims, data }) => ({ type, dims, data: new ARRAYS[type](data.buffer) });
    const cast = (name, from, type) => expect(seenAs(type, inputs[from]), 'BitCast', [name], { to: DTYPE[type] });
    cast(cast('floats', 'floats', 'uint32'), 'floats', 'float32');
    cast(cast('shorts', 'shorts', 'float16'), 'shorts', 'uint16');
    cast('bytes', 'bytes', 'uint8');
    return declare(g, inputs);
  },
  'DequantizePacked ahead of a product'(g, { forReference }) {
    g.opset = forReference ? 17 : 29;
    // Each block of Q4_0 is a float16 scale, here 0.5 or 0.25, and then sixteen bytes.
    const blocks = [1, 2, 3, 4].map((seed) => [0, seed % 2 ? 0x38 : 0x34, ...bytes('uint8', [16], seed).data]);
    const weight = (at) => (((blocks[at >> 5][2 + (at % 16)] >> (at & 16 ? 4 : 0)) & 15) - 8) * (at & 32 ? 0.25 : 0.5);
    const weights = forReference
      ? tensor('float32', [2, 64], weight)
      : g.op('DequantizePacked', [tensor('uint8', [72], blocks.flat())], { format: 'gguf:q4_0', shape: [2, 64] });
    outputs(g, g.op('Gemm', ['x', weights], { transB: 1, out: 'y' }));
    return declare(g, { x: noise([3, 64]) });
  },
};
