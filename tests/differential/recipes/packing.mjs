// Operators that read or write the bits of elements.
import { DTYPE } from '../../support/onnx.mjs';
import { ARRAYS } from '../../support/tensors.mjs';
import { NUMERIC_TYPES } from '../values.mjs';

/** The elements and the bytes of one block. */
const FORMATS = {
  q4_0: [32, 18],
  q4_1: [32, 20],
  q5_0: [32, 22],
  q5_1: [32, 24],
  q8_0: [32, 34],
  q4_k: [256, 144],
  q6_k: [256, 210],
};

/** Sets one of the two spellings of a code's size. Returns the number of values of a code, and the bits of `count` codes. */
function coding(n) {
  if (n.chance(0.3)) {
    n.need('radix', 'group_size');
    const [radix, group] = [n.attribute('radix', [3, 5]), n.attribute('group_size', [5, 3])];
    return { radix, bitsOf: (count) => Math.ceil(count / group) * Math.ceil(Math.log2(radix ** group)) };
  }
  n.need('bits');
  const bits = n.attribute('bits', [4, 1, 2, 3, 5, 8]);
  return { radix: 2 ** bits, bitsOf: (count) => count * bits };
}

export const RECIPES = {
  BitCast(n) {
    const types = NUMERIC_TYPES.filter((type) => type !== 'bool');
    const from = n.type('T1', types);
    n.data('input', n.shape(), from.startsWith('float') ? { range: [-9, 9] } : {});
    n.set(
      'to',
      DTYPE[
        n.type(
          'T2',
          types.filter((type) => ARRAYS[type].BYTES_PER_ELEMENT === ARRAYS[from].BYTES_PER_ELEMENT),
        )
      ],
    );
  },
  Pack(n) {
    const dims = n.shape(1, 3, { room: 300 });
    n.data('X', dims, { range: [0, coding(n).radix - 1] });
    n.axis(dims.length, -1);
    if (!n.set('output_type', DTYPE[n.type('TStorage')])) n.bind('TStorage', 'uint8');
  },
  Unpack(n) {
    const dims = n.shape(1, 3, { room: 300 });
    const axis = n.axis(dims.length, -1);
    const wordBits = 8 * ARRAYS[n.type('TStorage')].BYTES_PER_ELEMENT;
    const { bitsOf } = coding(n);
    // Not every pattern of bits is a group of codes.
    n.data(
      'X',
      dims.with(axis, Math.ceil(bitsOf(dims[axis]) / wordBits)),
      n.wants('radix') ? { among: [0, 1] } : { range: [0, 2 ** wordBits - 1] },
    );
    n.setting('count', dims[axis]);
  },
  DequantizePacked(n) {
    const format = n.pick(Object.keys(FORMATS));
    const [[elements, bytes], rows] = [FORMATS[format], n.size(3)];
    n.set('format', `gguf:${format}`);
    n.set('shape', [rows, elements]);
    // Any two such bytes are a finite float16.
    n.weight('x', [rows * bytes], { among: [0, 7, 33, 50, 60, 135, 170, 181] });
    if (!n.set('output_dtype', DTYPE[n.type('T')])) n.bind('T', 'float32');
  },
};
