// The smallest graphs on which the differential tester found an engine wrong.
import { noise } from '../../support/tensors.mjs';
import { bytes, feeder, ints, number, outputs, scalar } from '../builders.mjs';

export const CASES = {
  'the remainder of a large dividend is exact'(g) {
    const { feed, runs } = feeder(g);
    const [dividends, divisors] = [
      noise([3, 50], { low: -1e9, high: 1e9 }),
      noise([3, 50], { low: 1, high: 2, seed: 2 }),
    ];
    outputs(g, g.op('Mod', [feed(dividends), feed(divisors)], { fmod: 1 }));
    return runs;
  },

  'DynamicSlice and the contrib GatherND take strings'(g) {
    const { feed, runs } = feeder(g);
    const words = feed({ type: 'string', dims: [2, 2], data: ['a', 'b', '', 'né'] });
    g.opset = 9;
    outputs(g, g.op('DynamicSlice', [words, ints(1), ints(2)]), 'string');
    outputs(g, g.op('GatherND', [words, ints(1, 1)], { domain: 'com.microsoft' }), 'string');
    return runs;
  },

  'QLinearAveragePool counts what its last window overhangs'(g) {
    const { feed, runs } = feeder(g);
    const quantizers = [number(0.043), scalar('int8', 32), number(0.074), scalar('int8', 0)];
    const window = { kernel_shape: [2, 3], strides: [3, 2], ceil_mode: 1, count_include_pad: 1 };
    const inputs = [feed(bytes('int8', [1, 5, 4, 6])), ...quantizers];
    outputs(g, g.op('QLinearAveragePool', inputs, { ...window, domain: 'com.microsoft' }), 'int8');
    return runs;
  },

  'attention over a vector of undeclared rank'(g) {
    const inputs = { query: noise([2, 3, 9]), key: noise([2, 9, 13], { seed: 2 }), value: noise([13], { seed: 3 }) };
    for (const name of Object.keys(inputs)) g.input(name, 'float32');
    const shares = g.op('Softmax', [g.op('MatMul', ['query', 'key'])], { axis: -1 });
    outputs(g, g.op('MatMul', [shares, 'value']));
    return [inputs];
  },

  'Gelu of the largest numbers is finite'(g, { forReference }) {
    const { feed, runs } = feeder(g);
    const x = feed(noise([3, 50], { low: 2e38, high: 3.4e38 }));
    g.opset = 20;
    for (const approximate of ['none', 'tanh'])
      outputs(g, forReference ? g.op('Relu', [x]) : g.op('Gelu', [x], { approximate }));
    return runs;
  },

  'the first NaN is both the largest and the smallest element'(g, { forReference }) {
    const { feed, runs } = feeder(g);
    const rows = noise([4, 3000]);
    for (const at of [0, 3700, 5900, 8999]) rows.data[at] = NaN;
    const x = feed(rows);
    // onnxruntime-web skips a NaN unless it comes first.
    const data = (extreme) => (forReference ? g.op('Where', [g.op('IsNaN', [x]), number(extreme), x]) : x);
    for (const [op, extreme] of [
      ['ArgMax', Infinity],
      ['ArgMin', -Infinity],
    ]) {
      for (const [at, settings] of [{ axis: 1 }, { axis: 0 }, { axis: 1, select_last_index: 1 }].entries())
        outputs(g, g.op(op, [data(extreme)], { ...settings, out: `${op}_${at}` }), 'int64');
    }
    return runs;
  },
};
