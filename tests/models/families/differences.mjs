// The smallest graphs on which the differential tester found an engine wrong.
import { noise } from '../../support/tensors.mjs';
import { feeder, number, outputs } from '../builders.mjs';

export const CASES = {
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
      for (const settings of [{ axis: 1 }, { axis: 0 }, { axis: 1, select_last_index: 1 }])
        outputs(g, g.op(op, [data(extreme)], settings), 'int64');
    }
    return runs;
  },
};
