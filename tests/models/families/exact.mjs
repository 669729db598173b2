// Chains of integers, booleans and float64 that are longer than a kernel's chunk, in the layouts that change its path.
import { noise } from '../../support/tensors.mjs';
import { bytes, feeder, ints, number, outputs, scalar } from '../builders.mjs';

const integers = (type, dims, seed) => noise(dims, { type, low: -90, high: 90, seed });

export const CASES = {
  'a chain overwrites only what nothing else reads'(g) {
    const { feed, runs } = feeder(g);
    const [x, y] = [feed(integers('int32', [70, 70], 1)), feed(integers('int32', [70, 70], 2))];
    const sum = g.op('Add', [g.op('Mul', [x, scalar('int32', 3)]), x]);
    const transposed = g.op('Sub', [g.op('Transpose', [y]), sum]);
    const symmetric = g.op('Max', [transposed, g.op('Transpose', [transposed])]);
    const rows = g.op('Slice', [symmetric, ints(3), ints(60), ints(0)]);
    outputs(g, [sum, g.op('Mod', [rows, scalar('int32', 7)])], 'int32');
    return runs;
  },

  'a mask comes from a range, and from the inputs'(g) {
    const { feed, runs } = feeder(g);
    const places = g.op('Range', [scalar('int64', 0), feed(scalar('int64', 90)), scalar('int64', 1)]);
    const distances = g.op('Sub', [g.op('Unsqueeze', [places, ints(1)]), g.op('Unsqueeze', [places, ints(0)])]);
    const isVisible = g.op('Less', [feed(bytes('uint8', [90], 1)), scalar('uint8', 200)]);
    const mask = g.op('And', [g.op('GreaterOrEqual', [distances, scalar('int64', 0)]), isVisible]);
    outputs(g, g.op('Where', [mask, number(0), number(-9)]));
    const halves = g.op('Mul', [g.op('Cast', [places], { to: 1 }), number(0.5)]);
    outputs(g, g.op('Less', [halves, g.op('Cast', [g.op('Unsqueeze', [places, ints(1)])], { to: 1 })]), 'bool');
    return runs;
  },

  'a function from bytes to bytes has a table'(g) {
    const { feed, runs } = feeder(g);
    for (const type of ['uint8', 'int8']) {
      const x = g.op('Transpose', [feed(bytes(type, [70, 90], 5))]);
      const floats = g.op('Relu', [g.op('DequantizeLinear', [x, number(0.75), scalar(type, 9)])]);
      outputs(g, g.op('QuantizeLinear', [g.op('Neg', [floats]), number(0.25), scalar(type, 100)]), type);
    }
    return runs;
  },

  'reductions and products of integers and float64'(g) {
    const { feed, runs } = feeder(g);
    for (const type of ['int64', 'float64']) {
      const x = feed(integers(type, [20, 17, 19], 3));
      for (const axes of [[0], [1], [2], [0, 2]]) outputs(g, g.op('ReduceSum', [x, ints(...axes)]), type);
      outputs(g, g.op('MatMul', [x, g.op('Transpose', [x], { perm: [0, 2, 1] })]), type);
    }
    outputs(g, g.op('ArgMax', [feed(bytes('uint8', [9, 700], 4))], { axis: 1 }), 'int64');
    return runs;
  },
};
