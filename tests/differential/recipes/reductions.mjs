// Operators that combine the elements along axes.
import { DTYPE } from '../../support/onnx.mjs';
import { epsilon, forEach } from '../recipe-parts.mjs';
import { FINITE, times } from '../values.mjs';

const POSITIVE = { range: [0.2, 2] };
const STASH_TYPES = [DTYPE.float32];

function reduce(n) {
  const dims = n.shape();
  n.data('data', dims);
  const count = n.opset >= 18 && n.chance(0.15) ? 0 : undefined;
  if (dims.length)
    n.setting(
      'axes',
      n.axes(dims.length, count).map((axis) => n.eitherEnd(axis, dims.length)),
    );
  n.flag('keepdims');
  n.flag('noop_with_empty_axes');
}

function layerNormalization(n) {
  const dims = n.shape(1, 4);
  const normalized = dims.slice(n.axis(dims.length, -1, { since: 0 }));
  const [x, ...parameters] = n.schema.inputs.map(({ name }) => name);
  n.data(x, dims);
  if (n.schema.types.V && n.chance(0.9)) n.bind('V', n.type('T'));
  for (const name of parameters) n.weight(name, n.chance(0.25) ? n.narrowed(dims) : normalized, { kinds: FINITE });
  epsilon(n);
  n.attribute('stash_type', STASH_TYPES);
  n.bind('U', 'float32');
}

function skipNormalization(n) {
  const dims = n.shape(2, 3, { filled: true });
  n.data('input', dims);
  n.data('skip', dims.length === 3 ? n.pick([dims, dims.with(0, 1), dims.slice(1)]) : dims);
  for (const name of ['gamma', 'beta', 'bias']) n.weight(name, dims.slice(-1), { kinds: FINITE });
  epsilon(n);
  n.bind('U', 'float32');
}

function loss(n) {
  const [batch, classes, ...rest] = n.shape(2, 4, { filled: true });
  const [scores, labels, weights] = n.schema.inputs.map(({ name }) => name);
  const ignored = n.attribute('ignore_index', [0, -100, classes]);
  n.data(scores, [batch, classes, ...rest]);
  n.data(labels, [batch, ...rest], { among: [...times(classes, (label) => label), ignored ?? 0] });
  n.weight(weights, [classes], POSITIVE);
  n.attribute('reduction', ['mean', 'none', 'sum']);
}

export const RECIPES = {
  ...forEach(
    'ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare',
    reduce,
  ),
  ...forEach('ArgMax ArgMin', (n) => {
    const dims = n.shape(1);
    const axis = n.axis(dims.length, 0);
    n.data('data', dims.with(axis, dims[axis] || 1));
    n.flag('keepdims');
    n.flag('select_last_index');
  }),
  ...forEach('CumSum CumProd', (n) => {
    const dims = n.shape(1, 4);
    n.data('x', dims);
    n.setting('axis', n.eitherEnd(n.between(0, dims.length - 1), dims.length));
    n.flag('reverse');
    n.flag('exclusive');
  }),
  ...forEach('Softmax LogSoftmax Hardmax LpNormalization LogCumSumExp', (n) => {
    const dims = n.shape(1);
    n.data(n.schema.inputs[0].name, dims);
    n.axis(dims.length, n.opset < 13 ? 1 : -1);
    n.attribute('p', [2, 1]);
  }),
  ...forEach('LayerNormalization RMSNormalization SimplifiedLayerNormalization', layerNormalization),
  ...forEach('com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization', skipNormalization),
  ...forEach('NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss', loss),
  BatchNormalization(n) {
    const dims = n.shape(2);
    const isSpatial = n.attribute('spatial', [1, 1, 0], 1);
    const [x, ...parameters] = n.schema.inputs.map(({ name }) => name);
    n.data(x, dims);
    if (n.chance(0.9)) ['T1', 'T2', 'U'].forEach((variable) => n.bind(variable, n.type('T')));
    for (const name of parameters)
      n.weight(name, isSpatial ? [dims[1]] : dims.slice(1), name.endsWith('var') ? POSITIVE : { kinds: FINITE });
    epsilon(n);
    n.attribute('momentum', [0.9, 0.5]);
    n.attribute('training_mode', [0]);
    n.returns([n.type('T')]);
  },
  ...forEach('InstanceNormalization GroupNormalization', (n) => {
    const dims = n.shape(3, 5, { room: 1500 });
    const channels = (dims[1] || 1) * n.attribute('num_groups', [1, 2, 3], 1);
    const [x, ...parameters] = n.schema.inputs.map(({ name }) => name);
    n.data(x, dims.with(1, channels));
    for (const name of parameters) n.weight(name, [channels], { kinds: FINITE });
    epsilon(n);
    // With statistics in float32, the peer's float64 results can be off in the fourth digit.
    if (n.type('T') === 'float64') n.need('stash_type');
    n.attribute('stash_type', n.type('T') === 'float64' ? [DTYPE.float64] : STASH_TYPES);
  }),
  MeanVarianceNormalization(n) {
    const dims = n.wants('axes') ? n.shape(1, 4) : n.shape(4, 4);
    n.data('X', dims);
    n.set(
      'axes',
      n.axes(dims.length).map((axis) => n.eitherEnd(axis, dims.length)),
    );
    epsilon(n);
  },
  LRN(n) {
    n.data('X', n.chance(0.2) ? n.shape(3, 5) : n.shape(4, 4));
    n.attribute('size', [1, 3, 5, 2]);
    n.attribute('alpha', [1e-4, 0.5]);
    n.attribute('beta', [0.75, 0.5, 2]);
    n.attribute('bias', [1, 2.5]);
  },
};
