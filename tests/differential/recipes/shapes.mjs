// Operators that rearrange a tensor, or make one.
import { DTYPE } from '../../support/onnx.mjs';
import { forEach } from '../recipe-parts.mjs';
import { FINITE, filled, isFloat, product, times } from '../values.mjs';

const SMALL = { room: 400 };

/** Splits `total` into `count` whole numbers, of which some may be 0. */
function parts(n, total, count) {
  const cuts = [0, ...times(count - 1, () => n.between(0, total)).sort((a, b) => a - b), total];
  return times(count, (at) => cuts[at + 1] - cuts[at]);
}

/** The axes that the node works on: some, if it is given `axes`, or else all. */
function chosenAxes(n, rank, since) {
  if (!n.wants('axes')) return times(rank, (axis) => axis);
  const axes = n.axes(rank);
  n.setting(
    'axes',
    axes.map((axis) => n.eitherEnd(axis, rank, since)),
  );
  return axes;
}

function random(n) {
  n.need('seed');
  n.attribute('seed', [1, 7, 12345]);
  const dims = n.shape(1, 3);
  n.set('shape', dims);
  n.data('input', dims, { type: 'float32' });
  const type =
    n.attribute('dtype', [DTYPE.float32, DTYPE.float32, DTYPE.float64]) === DTYPE.float64 ? 'float64' : 'float32';
  for (const name of ['mean', 'low']) n.attribute(name, [0, -1.5]);
  for (const name of ['scale', 'high']) n.attribute(name, [1, 2.5]);
  n.returns([type]);
}

export const RECIPES = {
  Shape(n) {
    n.data('data', n.shape());
    for (const name of ['start', 'end']) n.attribute(name, [0, 1, 2, -1, -2, 9, -9]);
  },
  Size: (n) => void n.data('data', n.shape()),
  Reshape(n) {
    const dims = n.shape();
    n.data('data', dims);
    const allowsZero = n.flag('allowzero');
    const cut = n.between(0, dims.length);
    const sizes = n.pick([
      [...dims.slice(0, cut), product(dims.slice(cut))],
      n.choices.shuffled([...dims, 1]),
      dims.filter((size) => size !== 1),
    ]);
    const copied = sizes.map((size, axis) => (!allowsZero && size === dims[axis] && n.chance(0.4) ? 0 : size));
    n.setting(
      'shape',
      sizes.length && product(dims) && n.chance(0.5) ? copied.with(n.between(0, sizes.length - 1), -1) : copied,
    );
  },
  Flatten(n) {
    const dims = n.shape(1);
    n.data('input', dims);
    if (n.chance(0.2)) n.set('axis', dims.length);
    else n.axis(dims.length, 1);
  },
  Squeeze(n) {
    const full = n.shape(1);
    const axes = n.axes(full.length);
    n.data(
      'data',
      full.map((size, axis) => (axes.includes(axis) ? 1 : size)),
    );
    n.setting(
      'axes',
      axes.map((axis) => n.eitherEnd(axis, full.length)),
    );
  },
  Unsqueeze(n) {
    const dims = n.shape(0, 4);
    const rank = dims.length + n.between(1, 3);
    n.data('data', dims);
    n.setting(
      'axes',
      n.axes(rank, rank - dims.length).map((axis) => n.eitherEnd(axis, rank)),
    );
  },
  Transpose(n) {
    const dims = n.shape(0, 6);
    n.data('data', dims);
    if (dims.length) n.set('perm', n.axes(dims.length, dims.length));
  },
  ...forEach('Slice DynamicSlice', (n) => {
    const dims = n.shape(1);
    n.data('data', dims);
    const axes = chosenAxes(n, dims.length, 10);
    const far = !n.schema.types.Tind || n.type('Tind') === 'int64' ? 2n ** 63n - 1n : 2 ** 31 - 1;
    const bound = (axis) =>
      n.chance(0.3) ? n.pick([far, -far, 1000]) : n.between(0, 2 * dims[axis] + 2) - dims[axis] - 1;
    const steps = axes.map(() => n.pick([1, 2, -1, -2, 3, 70, -70]));
    const isStepped = n.setting('steps', steps);
    const spans = axes.map((axis, at) => {
      const whole = isStepped && steps[at] < 0 ? [-1, -far] : [0, far];
      return whole.map((end) => (n.chance(0.55) ? bound(axis) : end));
    });
    n.setting(
      'starts',
      spans.map(([start]) => start),
    );
    n.setting(
      'ends',
      spans.map(([, end]) => end),
    );
  }),
  Split(n) {
    const dims = n.shape(1, 4, SMALL);
    const [axis, count] = [n.axis(dims.length, 0), n.pick([1, 2, 2, 3, 5])];
    const shortfall = n.has('num_outputs') && dims[axis] > 1 ? n.between(0, Math.min(count, dims[axis]) - 1) : 0;
    const length = dims[axis] * count - shortfall;
    n.data('input', dims.with(axis, length));
    if (!n.setting('split', parts(n, length, count))) {
      n.need('num_outputs');
      n.set('num_outputs', count);
    }
    n.returns(times(count, () => n.type('T')));
  },
  Concat(n) {
    const dims = n.shape(1);
    const axis = n.axis(dims.length, 0);
    for (const size of parts(n, dims[axis] + 1, n.pick([1, 2, 2, 3, 10]))) n.data('inputs', dims.with(axis, size));
  },
  Expand(n) {
    const dims = n.shape();
    n.data('input', n.narrowed(dims));
    n.setting('shape', n.narrowed(dims));
  },
  Tile(n) {
    const dims = n.shape(1, 4, SMALL);
    n.data('input', dims);
    n.setting(
      'repeats',
      dims.map(() => n.pick([1, 1, 1, 2, 2, 2, 3, 3, 0])),
    );
  },
  ...forEach('DepthToSpace SpaceToDepth', (n) => {
    const [batch, channels, height, width] = n.shape(4, 4, SMALL);
    const block = n.attribute('blocksize', [1, 2, 2, 3]);
    n.attribute('mode', ['DCR', 'CRD']);
    n.data(
      'input',
      n.op === 'DepthToSpace'
        ? [batch, channels * block ** 2, height, width]
        : [batch, channels, height * block, width * block],
    );
  }),
  ...forEach('Pad com.microsoft.Pad', (n) => {
    const mode = n.attribute(
      'mode',
      ['constant', 'reflect', 'edge', ...(n.schema.since >= 19 ? ['wrap'] : [])],
      'constant',
    );
    const dims = n.shape(1, 4, { ...SMALL, filled: mode !== 'constant' });
    n.data('data', dims);
    const axes = chosenAxes(n, dims.length);
    const amount = (axis) => {
      if (dims[axis] > 2 && n.chance(0.15)) return -1;
      return n.between(0, mode === 'reflect' ? Math.min(3, Math.max(dims[axis] - 2, 0)) : 3);
    };
    n.setting('pads', [...axes, ...axes].map(amount));
    n.attribute('value', [0, 1.5]);
    n.weight('value', [1]);
    n.weight('constant_value', []);
  }),
  CenterCropPad(n) {
    const dims = n.shape(1, 4, SMALL);
    n.data('input_data', dims);
    n.setting(
      'shape',
      chosenAxes(n, dims.length).map((axis) => Math.max(1, dims[axis] + n.pick([0, 1, -1, 2, -2, 3, -3]))),
    );
  },
  ...forEach('Trilu com.microsoft.Trilu', (n) => {
    n.data(n.schema.inputs[0].name, n.shape(2, 4));
    n.setting('k', n.pick([0, 1, -1, 3, -4, 2 ** 40, -(2 ** 40)]));
    n.flag('upper');
  }),
  EyeLike(n) {
    n.data('input', n.shape(2, 2));
    n.attribute('k', [0, 1, -1, 5, -70]);
    if (!n.set('dtype', DTYPE[n.type('T2')])) n.bind('T2', n.type('T1'));
  },
  ConstantOfShape(n) {
    n.setting('input', n.shape());
    if (!n.set('value', filled(n.choices, n.type('T2'), [1]))) n.bind('T2', 'float32');
  },
  Constant(n) {
    const forms = {
      value: () => filled(n.choices, n.type('T'), n.shape()),
      value_float: () => 1.5,
      value_floats: () => [1, -2.5],
      value_int: () => -(2 ** 40),
      value_ints: () => [3, -1, 2 ** 40],
      value_string: () => 'né',
      value_strings: () => ['a', ''],
    };
    const form = n.pick(Object.keys(forms).filter((name) => n.has(name)));
    if (form !== 'value')
      n.bind('T', { float: 'float32', int: 'int64', string: 'string' }[/float|int|string/.exec(form)]);
    n.need(form);
    n.set(form, forms[form]());
  },
  ...forEach('Range com.microsoft.Range', (n) => {
    const delta = n.pick(isFloat(n.type('T')) ? [1, 0.25, -1.5, 0.1] : [1, 3, -2]);
    const start = n.pick([0, 5, -7]);
    n.setting('start', start);
    n.setting('limit', start + Math.sign(delta) * n.pick([1, 0, 7, 100, -3]));
    n.setting('delta', delta);
    n.attribute('stash_type', [DTYPE.float32]);
  }),
  ...forEach('RandomNormal RandomNormalLike RandomUniform RandomUniformLike', random),
  ...forEach('Bernoulli Multinomial', (n) => {
    n.need('seed');
    n.attribute('seed', [1, 7, 12345]);
    n.data('input', n.shape(2, 2, { filled: true }), { range: [0, 1] });
    n.attribute('sample_size', [1, 5]);
    if (!n.set('dtype', DTYPE[n.type('T2')])) n.bind('T2', n.op === 'Bernoulli' ? n.type('T1') : 'int32');
  }),
  OneHot(n) {
    const dims = n.shape(0, 3, SMALL);
    const depth = n.size(9);
    // The peer has kernels for few of the combinations.
    if (n.chance(0.7)) ['T1', 'T2'].forEach((variable) => n.bind(variable, 'int64'));
    const lowest = n.opset < 11 || n.type('T1').startsWith('u') ? 0 : -depth - 1;
    n.data('indices', dims, { among: times(depth + 2 - lowest, (at) => lowest + at) });
    n.weight('depth', n.pick([[], [1]]), { values: [depth] });
    n.weight('values', [2], { kinds: FINITE });
    n.axis(dims.length + 1, -1);
  },
};

export const LEFT_OUT = {
  Constant: { sparse_value: 'sparse tensors are not supported' },
};
