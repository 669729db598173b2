// Weights of 8 bits and fewer that have a scale for each block.
import { DTYPE } from '../../support/onnx.mjs';
import { noise, tensor } from '../../support/tensors.mjs';
import { bytes, declare, ints, number, outputs } from '../builders.mjs';
import { narrow } from '../quantized/narrow.mjs';

const domain = 'com.microsoft';

/** The unsigned number at a position of packed bytes. */
const codeAt = ({ data }, bits, at) => (data[Math.floor((at * bits) / 8)] >> ((at * bits) % 8)) & (2 ** bits - 1);

/** Random float16 values between 1/16 and 1. */
const halves = (dims) => noise(dims, { type: 'float16', low: 0x2c00, high: 0x3c00 });

const ids = tensor('int64', [2, 3], [0, 4, -1, 2, -5, 4]);

export const CASES = {
  'GatherBlockQuantized from bytes'(g) {
    for (const bits of [2, 4, 8]) {
      // Rows of 40 end in half a block, and their three zero points in part of a byte.
      const [table, zeros] = [bytes('uint8', [5, 5 * bits], bits), bytes('uint8', [5, Math.ceil((3 * bits) / 8)], 9)];
      for (const rest of [[], [zeros]])
        outputs(g, g.op('GatherBlockQuantized', [table, 'ids', g.random([5, 3]), ...rest], { domain, bits, block_size: 16 }));
    }
    outputs(g, g.op('GatherBlockQuantized', [bytes('uint8', [5, 2, 128], 1), 'one', g.random([5, 2, 2])], { domain, quantize_axis: -1 }));
    outputs(g, g.op('GatherBlockQuantized', [bytes('uint8', [5, 32], 1), 'ids', halves([5, 2])], { domain, block_size: 32 }), 'float16');
    const outOfRange = { ids: tensor('int64', [1, 4], [5, -6, 1, 2 ** 40]), one: tensor('int32', [], [-9]) };
    return [...declare(g, { ids, one: tensor('int32', [], [3]) }), outOfRange];
  },
  'GatherBlockQuantized from int4 and uint4, on any axes'(g) {
    g.opset = 21;
    const dims = [19, 21, 35];
    for (const [gather_axis, quantize_axis] of [[0, 2], [1, 0], [1, 1], [-1, -1], [2, 1]]) {
      const blocks = dims.with(quantize_axis, Math.ceil(dims.at(quantize_axis) / 16));
      for (const type of ['int4', 'uint4']) {
        const zeros = (type === 'int4') === (gather_axis === 1) ? [narrow(type, blocks, 2)] : [];
        const inputs = [narrow(type, dims, 1), 'ids', g.random(blocks), ...zeros];
        outputs(g, g.op('GatherBlockQuantized', inputs, { domain, gather_axis, quantize_axis, block_size: 16 }));
      }
    }
    return declare(g, { ids: tensor('int32', [2, 4], [0, 18, -1, 16, -19, 15, 20, -36]) });
  },
  'a 4-bit table that is also the last layer'(g) {
    const [table, scales, zeros] = [bytes('uint8', [5, 3, 8], 1), g.random([5, 3]), bytes('uint8', [5, 2], 2)].map((value) => g.op('Constant', [], { value }));
    const rows = g.op('GatherBlockQuantized', [g.op('Reshape', [table, ints(5, -1)]), 'ids', scales, zeros], { domain, block_size: 16 });
    outputs(g, g.op('MatMulNBits', [rows, table, scales, zeros], { domain, K: 48, N: 5, bits: 4, block_size: 16 }));
    return declare(g, { ids });
  },
  MatMulBnb4(g) {
    // Blocks of 16 and 64 fit a column of 64, and run on into the next one from 40 and 37.
    for (const [K, block_size, quant_type] of [[64, 16, 0], [64, 64, 1], [40, 64, 0], [37, 16, 1]]) {
      const N = 19;
      const weights = [bytes('uint8', [Math.ceil((K * N) / 2)], K), g.random([Math.ceil((K * N) / block_size)])];
      outputs(g, g.op('MatMulBnb4', [g.op('Slice', ['x', ints(0), ints(K), ints(-1)]), ...weights], { domain, K, N, block_size, quant_type }));
    }
    return declare(g, { x: noise([2, 5, 64]) });
  },
  'MatMulBnb4 without transB'(g, { forReference }) {
    const [K, N] = [13, 21];
    const product = (x, transB) => g.op('MatMulBnb4', [x, bytes('uint8', [137], 1), noise([18])], { domain, K, N, block_size: 16, quant_type: 1, transB });
    // ONNX Runtime's CPU kernel transposes the weights in either case.
    const identity = tensor('float32', [K, K], (at) => at % (K + 1) === 0);
    g.op('Relu', [forReference ? g.op('Gemm', ['x', product(identity, 1)], { transB: 1 }) : product('x', 0)], { out: 'y' });
    outputs(g, 'y');
    return declare(g, { x: noise([3, N]) });
  },
  'MatMulNBits of each width, with each kind of zero point'(g) {
    const [K, N] = [72, 11];
    for (const bits of [2, 4, 8]) {
      const zeros = { none: '', packed: bytes('uint8', [N, Math.ceil((5 * bits) / 8)], 2), ...(bits === 4 && { float: g.random([N, 5], 9) }) };
      for (const zero of Object.values(zeros)) {
        const inputs = [bytes('uint8', [N, 5, 2 * bits], bits), g.random([N, 5]), zero, '', g.random([N])];
        outputs(g, g.op('MatMulNBits', ['x', ...inputs], { domain, K, N, bits, block_size: 16 }));
      }
    }
    return [...declare(g, { x: noise([7, K]) }), { x: noise([1, K]) }];
  },
  'MatMulNBits that may round its input, and that may not'(g) {
    const [K, N] = [72, 75];
    for (const [block_size, accuracy_level] of [[32, 4], [64, 4], [32, 0], [128, 0]]) {
      const blocks = Math.ceil(K / block_size);
      for (const zero of ['', bytes('uint8', [N, Math.ceil(blocks / 2)], 2)]) {
        const inputs = [accuracy_level ? 'steps' : 'x', bytes('uint8', [N, blocks, block_size / 2], 1), g.random([N, blocks]), zero];
        outputs(g, g.op('MatMulNBits', inputs, { domain, K, N, bits: 4, block_size, accuracy_level }));
      }
    }
    // Each block of `steps` is whole numbers up to 127, which rounding leaves as they are.
    const step = (at) => (at % 8 === 0 ? 127 : ((at * 37) % 255) - 127);
    const rows = (count) => ({ x: noise([count, K]), steps: tensor('float32', [count, K], step) });
    return [...declare(g, rows(9)), rows(1), rows(3)];
  },
  'MatMulNBits with g_idx'(g, { forReference }) {
    const [K, N] = [56, 6];
    const groupings = { shuffled: (row) => Math.floor(((row * 11) % K) / 16), uneven: (row) => [3, 0, 3, 3, 2][row % 5] };
    for (const [name, groupOf] of Object.entries(groupings)) {
      for (const bits of [2, 4, 8]) {
        const [values, scales, zeros] = [bytes('uint8', [N, 4, 2 * bits], 1), g.random([N, 4]), bytes('uint8', [N, bits / 2], 2)];
        const weight = (row, column) => {
          const block = column * 4 + groupOf(row);
          return (codeAt(values, bits, column * 64 + row) - codeAt(zeros, bits, block)) * scales.data[block];
        };
        const out = `${name}${bits}`;
        // With g_idx, ONNX Runtime's CPU kernel takes 4 bits alone, and overlooks packed zero points.
        if (forReference) g.op('MatMul', ['x', tensor('float32', [K, N], (at) => weight(Math.floor(at / N), at % N))], { out });
        else g.op('MatMulNBits', ['x', values, scales, zeros, tensor('int32', [K], groupOf)], { domain, K, N, bits, block_size: 16, out });
        outputs(g, out);
      }
      for (const zeros of ['', g.random([N, 4], 9)]) {
        const inputs = [bytes('uint8', [N, 4, 8], 3), g.random([N, 4]), zeros, tensor('int32', [K], groupOf)];
        outputs(g, g.op('MatMulNBits', ['x', ...inputs], { domain, K, N, bits: 4, block_size: 16 }));
      }
    }
    return declare(g, { x: noise([2, 3, K]) });
  },
  'blocks of narrow integers ahead of MatMul, Gemm, Gather, Conv and Transpose'(g, { forReference }) {
    g.opset = 25;
    const widened = (type, dims, axis, block_size) => {
      const blocks = block_size ? dims.with(axis, Math.ceil(dims.at(axis) / block_size)) : [dims.at(axis)];
      const floats = g.op('DequantizeLinear', [narrow(type, dims, 1), g.random(blocks), narrow(type, blocks, 2)], { axis, block_size });
      // ONNX Runtime's optimiser would make a MatMulNBits of these, which is wrong for 2 bits in partial blocks.
      return g.op(forReference ? 'Sum' : 'Identity', [floats]);
    };
    for (const type of ['int4', 'uint2']) {
      outputs(g, [widened(type, [37, 5], 0, 16), widened(type, [37, 5], 1, 2)].map((weights) => g.op('MatMul', ['x', weights])));
      outputs(g, g.op('Gemm', ['x', widened(type, [5, 37], 1, 32)], { transB: 1 }));
    }
    for (const [axis, block_size] of [[0, 0], [1, 0], [0, 2], [-1, 3]])
      outputs(g, [0, 1].map((gathered) => g.op('Gather', [widened('uint4', [5, 7], axis, block_size), 'ids'], { axis: gathered })));
    outputs(g, g.op('Conv', ['image', widened('int4', [3, 5, 3, 3], 1, 2)]));
    outputs(g, g.op('Mul', [g.op('Transpose', [widened('int2', [37, 3], 0, 5)]), 'x']));
    outputs(g, g.op('Mul', [g.op('Cast', [narrow('int4', [37], 3)], { to: DTYPE.float32 }), 'x']));
    return declare(g, { x: noise([3, 37]), image: noise([1, 5, 4, 4]), ids });
  },
  'through integers of 2, 4 and 16 bits, and back'(g) {
    g.opset = 25;
    const roundTrip = (parameters, attributes, output_dtype = 0) =>
      g.op('DequantizeLinear', [g.op('QuantizeLinear', ['x', ...parameters], { ...attributes, output_dtype }), ...parameters], attributes);
    const steps = (dims) => tensor('float32', dims, (at) => 2 ** -(1 + (at % 4)));
    for (const type of ['int4', 'uint4', 'int2', 'uint2']) {
      outputs(g, roundTrip([number(0.125)], {}, DTYPE[type]));
      outputs(g, roundTrip([steps([3, 3]), narrow(type, [3, 3], 1)], { axis: -1, block_size: 3 }));
    }
    outputs(g, roundTrip([steps([7]), narrow('int4', [7], 2)], { axis: 1 }));
    outputs(g, roundTrip([steps([3, 3]), g.op('Transpose', [narrow('int4', [3, 3], 2)])], { axis: 1, block_size: 3 }));
    outputs(g, roundTrip([steps([7]), g.op('Cast', [narrow('int4', [7], 2)], { to: DTYPE.int8 })], { axis: 1 }));
    outputs(g, roundTrip([number(2 ** -15), tensor('uint16', [], [20000])], {}));
    outputs(g, g.op('QuantizeLinear', ['x', steps([2, 7]), noise([2, 7], { type: 'int16', low: 32750, high: 32767 })], { axis: 0, block_size: 2 }), 'int16');
    outputs(g, g.op('DequantizeLinear', ['sums', steps([3, 2])], { axis: 1, block_size: 4 }));
    return declare(g, { x: noise([3, 7], { low: -2, high: 2 }), sums: noise([3, 7], { type: 'int32', low: -1e9, high: 1e9 }) });
  },
};
