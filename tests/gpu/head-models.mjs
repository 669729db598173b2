// What follows a network: positions, masks and scatters, which a GPU keeps for as long as it can prove them exact.
import { DTYPE, Graph } from '../support/onnx.mjs';
import { tensor } from '../support/tensors.mjs';

const ints = (...values) => tensor('int64', [values.length], values);
const int = (value) => tensor('int64', [], [value]);
const real = (value) => tensor('float32', [], [value]);

export const VOCABULARY = 17_011;
export const CLASSES = 7;

/** Each operator is a function of its inputs and attributes. `build` returns the outputs by name. */
const graph = (inputs, build) => () => {
  const g = new Graph({ opset: 20 });
  const names = Object.entries(inputs).map(([name, [type, ...shape]]) => [name, g.input(name, type, shape)]);
  const op = new Proxy({}, { get: (_, type) => (operands, attributes) => g.op(type, operands, attributes) });
  const helpers = {
    random: (dims) => g.random(dims),
    cast: (value, type) => op.Cast([value], { to: DTYPE[type] }),
    size: (value, axis) => op.Gather([op.Shape([value]), int(axis)]),
    countUp: (limit) => op.Range([int(0), limit, int(1)]),
    top: (value, count, name, attributes) => op.TopK([value, count], { out: [`${name}_values`, `${name}_places`], ...attributes }),
  };
  for (const [name, [type, value]] of Object.entries(build(op, Object.fromEntries(names), helpers))) {
    g.output(g.op('Identity', [value], { out: name }), type);
  }
  return g;
};

const greedy = graph({ hidden: ['float32', 'batch', 'length', 4] }, (op, { hidden }, { random }) => {
  const logits = op.MatMul([op.Gather([hidden, int(-1)], { axis: 1 }), random([4, VOCABULARY])]);
  const token = op.ArgMax([logits], { axis: -1, keepdims: 0 });
  return {
    token: ['int64', token],
    ended: ['bool', op.Equal([token, int(2)])],
    embedded: ['float32', op.Gather([random([VOCABULARY, 3]), token])],
  };
});

const sampling = graph({ logits: ['float32', 'batch', VOCABULARY], draw: ['float32', 'batch', 1] }, (op, { logits, draw }, { cast, top }) => {
  const [values, places] = top(logits, ints(50), 'best');
  const reached = op.GreaterOrEqual([op.CumSum([op.Softmax([values]), int(-1)]), draw]);
  const choice = op.ArgMax([cast(reached, 'int32')], { axis: -1 });
  return {
    token: ['int64', op.GatherElements([places, choice], { axis: 1 })],
    filtered: ['float32', op.ScatterElements([op.ConstantOfShape([op.Shape([logits])]), places, values], { axis: 1 })],
  };
});

const detector = graph({ scores: ['float32', 'batch', 'anchors', CLASSES], boxes: ['float32', 'batch', 'anchors', 4] }, (op, { scores, boxes }, { cast, countUp, size, top }) => {
  const [best, places] = top(op.Flatten([scores]), ints(6), 'best');
  const anchors = op.Unsqueeze([op.Div([places, int(CLASSES)]), ints(-1)]);
  const labels = op.Mod([places, int(CLASSES)]);
  const chosen = op.GatherElements([boxes, op.Tile([anchors, ints(1, 1, 4)])], { axis: 1 });
  const images = op.Expand([op.Unsqueeze([countUp(size(scores, 0)), ints(1, 2)]), op.Shape([anchors])]);
  const columns = [best, cast(labels, 'float32')].map((column) => op.Unsqueeze([column, ints(-1)]));
  return {
    detections: ['float32', op.Concat([chosen, ...columns], { axis: -1 })],
    byTuples: ['float32', op.GatherND([boxes, op.Concat([images, anchors], { axis: -1 })])],
    byBatch: ['float32', op.GatherND([boxes, anchors], { batch_dims: 1 })],
    categories: ['int64', op.Gather([tensor('int64', [CLASSES], (at) => 90 - at * at), labels])],
  };
});

const segmentation = graph({ logits: ['float32', 1, CLASSES, 'height', 'width'] }, (op, { logits }, { cast }) => {
  const classes = op.ArgMax([logits], { axis: 1, keepdims: 0 });
  const isPerson = op.Equal([classes, int(3)]);
  return {
    classes: ['uint8', cast(classes, 'uint8')],
    cutOut: ['float32', op.Mul([logits, cast(isPerson, 'float32')])],
    area: ['int64', op.ReduceSum([cast(isPerson, 'int64')])],
    hot: ['float32', op.OneHot([op.Sub([classes, int(2)]), int(CLASSES - 3), tensor('float32', [2], [-1, 5])], { axis: 1 })],
  };
});

const causal = graph({ scores: ['float32', 1, 'length', 'length'], mask: ['int64', 1, 'length'] }, (op, { scores, mask }, { cast, countUp, size }) => {
  const positions = countUp(size(scores, 1));
  const isPast = op.LessOrEqual([op.Unsqueeze([positions, ints(0)]), op.Unsqueeze([positions, ints(1)])]);
  const isSeen = op.And([isPast, cast(op.Unsqueeze([mask, ints(1)]), 'bool')]);
  return {
    weights: ['float32', op.Softmax([op.Where([isSeen, scores, real(-1e9)])])],
    above: ['float32', op.Trilu([scores, int(1)])],
  };
});

const cache = graph({ past: ['float32', 'length', 9], fresh: ['float32', 'tokens', 9], rows: ['int64', 'tokens', 1] }, (op, { past, fresh, rows }) => {
  const updates = op.Abs([fresh]);
  const scatter = (reduction) => ['float32', op.ScatterND([past, rows, updates], { reduction })];
  // Many updates have the same largest column, and the last of them stays.
  const found = op.ArgMax([updates], { axis: 1 });
  return { written: scatter('none'), added: scatter('add'), largest: scatter('max'), routed: ['float32', op.ScatterND([past, found, updates])] };
});

const ranking = graph({ x: ['float32', 'rows', 'columns'], count: ['int64', 1] }, (op, { x, count }, { top }) => ({
  largest: ['int64', top(x, count, 'largest')[1]],
  smallest: ['int64', top(op.Transpose([x]), count, 'smallest', { axis: 0, largest: 0 })[1]],
}));

const sums = graph({ x: ['float32', 'rows', 'columns'] }, (op, { x }, { cast }) => ({
  along: ['float32', op.CumSum([x, int(1)])],
  upwards: ['float32', op.CumSum([x, int(0)], { exclusive: 1, reverse: 1 })],
  counted: ['int32', op.CumSum([cast(op.Less([x, real(0)]), 'int32'), int(1)], { exclusive: 1 })],
}));

/** Its inputs decide whether the integers are small, and whether the indices are sure to be inside the table. */
const arithmetic = graph({ x: ['float32', 'rows', 11], factor: ['int64'], divisor: ['int64'], shift: ['int64'] }, (op, { x, factor, divisor, shift }, { cast, random }) => {
  const found = op.ArgMin([x], { axis: 1, keepdims: 0, select_last_index: 1 });
  const scaled = op.Mul([op.Sub([found, int(5)]), factor]);
  const quotient = op.Div([scaled, divisor]);
  return {
    quotient: ['int64', quotient],
    remainder: ['int64', op.Mod([scaled, divisor])],
    narrowed: ['int8', cast(quotient, 'int8')],
    // A zero that became -0 would show.
    inverse: ['float32', op.Reciprocal([cast(quotient, 'float32')])],
    taken: ['float32', op.Gather([random([11, 9]), op.Add([found, shift])])],
  };
});

const suppression = graph({ boxes: ['float32', 1, 'anchors', 4], scores: ['float32', 1, 'anchors', CLASSES] }, (op, { boxes, scores }) => {
  const best = op.ReduceMax([scores, ints(2)]);
  const kept = op.NonMaxSuppression([op.Abs([boxes]), op.Transpose([best], { perm: [0, 2, 1] }), ints(5), tensor('float32', [1], [0.3])]);
  return { kept: ['int64', kept], sure: ['int64', op.NonZero([op.Greater([scores, real(0.9)])])] };
});

export const HEADS = { greedy, sampling, detector, segmentation, causal, cache, ranking, sums, arithmetic, suppression };
