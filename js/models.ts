import type { TensorType } from './protocol.js';

/** In a built package, crates/cli/src/package/text.rs replaces this with the names and types of its models. */
export interface Models {
  [stem: string]: { inputs: Record<string, TensorType>; outputs: Record<string, TensorType> };
}
