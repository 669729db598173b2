// The smallest graphs on which the differential tester found an engine wrong.
import { noise } from '../../support/tensors.mjs';
import { feeder, number, outputs } from '../builders.mjs';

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
