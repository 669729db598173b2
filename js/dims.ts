export const sizeOf = (dims: readonly number[]): number => dims.reduce((product, dim) => product * dim, 1);
