import { bytes } from '../builders.mjs';

const count = (dims) => dims.reduce((product, size) => product * size, 1);

/** Random elements of int4, uint4, int2 or uint2. */
export const narrow = (type, dims, seed) => ({ ...bytes('uint8', [Math.ceil((count(dims) * type.at(-1)) / 8)], seed), type, dims });
