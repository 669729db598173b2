// If, Loop and Scan, with small bodies that also read values from outside.
import { DTYPE } from '../../support/onnx.mjs';
import { FINITE, filled, times } from '../values.mjs';

const TYPES = ['float32', 'float32', 'int64', 'int32'];
const SMALL = { room: 200, filled: true };

const outside = (n, type, dims) =>
  n.graph[n.pick(['fed', 'constant'])](filled(n.choices, type, dims, { kinds: FINITE }));
const combined = (n, body, a, b) => body.op(n.pick(['Add', 'Sub']), [a, b]);
const copied = (body, value) => body.op('Identity', [value]);

function branch(n) {
  const [type, dims] = [n.pick(TYPES), n.shape(1, 3, SMALL)];
  const [x, y] = times(2, () => outside(n, type, dims));
  const forms = [
    (body) => combined(n, body, x, y),
    (body) => copied(body, x),
    (body) => copied(body, body.constant(filled(n.choices, type, dims))),
    ...(n.opset >= 11
      ? [(body) => body.op('Concat', [x, y], { axis: 0 }), (body) => body.op('Unsqueeze', [y], { axes: [0] })]
      : []),
  ];
  const count = n.between(1, 2);
  n.data('cond', n.pick([[], [1]]));
  for (const name of ['then_branch', 'else_branch'])
    n.set(
      name,
      n.graph.body((body) => times(count, () => n.pick(forms)(body))),
    );
  n.returns(times(count, () => type));
}

function loop(n) {
  const [type, dims] = [n.pick(TYPES), n.shape(1, 3, SMALL)];
  const step = outside(n, type, dims);
  const [grows, collects] = [n.chance(0.3), n.chance(0.5)];
  // Without `cond`, the specification ignores the body's condition and the peer does not.
  const stopsItself = n.wants('cond') && n.opset >= 9 && n.chance(0.6);
  if (!stopsItself) n.need('M');
  n.setting('M', n.pick([1, 3, 5, 0]));
  n.weight('cond', [], { values: [n.pick([1, 1, 1, 0])] });
  times(2, () => n.data('v_initial', dims, { type, kinds: FINITE }));

  const build = (body) => {
    const [turn, going] = [body.parameter('int64', []), body.parameter('bool', [])];
    const [first, second] = [body.parameter(type, grows ? undefined : dims), body.parameter(type, dims)];
    const goesOn = stopsItself
      ? body.op('Less', [turn, body.number('int64', n.between(0, 3))], { type: 'bool' })
      : copied(body, going);
    const sum = body.op('Add', [combined(n, body, second, step), body.op('Cast', [turn], { to: DTYPE[type], type })]);
    const next = grows ? body.op('Concat', [first, sum], { axis: 0 }) : copied(body, second);
    return [goesOn, next, sum, ...(collects ? [combined(n, body, sum, step)] : [])];
  };
  n.set('body', n.graph.body(build));
  n.returns(times(collects ? 3 : 2, () => type));
}

function scan(n) {
  const [type, dims] = [n.pick(TYPES), n.shape(0, 2, SMALL)];
  const [length, scanned] = [n.size(5), n.between(1, 2)];
  const batch = n.opset < 9 ? [n.size(2)] : [];
  const step = outside(n, type, dims);
  const someAxis = () => n.between(0, dims.length);
  const axes = times(scanned, () => (n.wants('scan_input_axes') ? someAxis() : 0));
  n.set('num_scan_inputs', scanned);
  n.set(
    'scan_input_axes',
    axes.map((axis) => n.eitherEnd(axis, dims.length + 1)),
  );
  n.set('scan_output_axes', [n.eitherEnd(someAxis(), dims.length + 1)]);
  for (const name of ['directions', 'scan_input_directions'])
    n.set(
      name,
      times(scanned, () => n.between(0, 1)),
    );
  n.set('scan_output_directions', [n.between(0, 1)]);
  n.data('sequence_lens', batch, { range: [1, length] });
  for (const shape of [dims, ...axes.map((axis) => dims.toSpliced(axis, 0, length))]) {
    n.data('initial_state_and_scan_inputs', [...batch, ...shape], { type, kinds: FINITE });
  }

  const build = (body) => {
    const state = times(scanned + 1, () => body.parameter(type, dims)).reduce((a, b) => combined(n, body, a, b));
    return [state, combined(n, body, state, step)];
  };
  n.set('body', n.graph.body(build));
  n.returns([type, type]);
}

export const RECIPES = { If: branch, Loop: loop, Scan: scan };
