// Nodes of the vision operators, with random attributes and awkward sizes, within what onnxruntime-web runs.
import { float } from '../../support/onnx.mjs';
import { tensor } from '../../support/tensors.mjs';
import { feeder, ints, picker } from '../builders.mjs';

const domain = 'com.microsoft';
const RANGES = { uint8: [0, 255], int8: [-128, 127], int32: [-100_000, 100_000] };
const list = (length, element) => Array.from({ length }, (_, at) => element(at));

function dice(g) {
  const between = (low, high) => low + (high - low) * g.next();
  const whole = (low, high) => Math.floor(between(low, high + 1));
  const pick = picker(g);
  const sizes = (rank, low = 1, high = 7) => list(rank, () => whole(low, high));
  const image = (type, dims, [low, high] = RANGES[type] ?? []) =>
    type in RANGES ? tensor(type, dims, () => whole(low, high)) : tensor(type, dims, () => between(-1, 1));
  return { between, whole, pick, sizes, image };
}

/** A window's attributes, and spatial sizes in which it has a place. */
function sliding(g, { dilated = true, ceil = true } = {}) {
  const { whole, pick, sizes } = dice(g);
  const rank = whole(1, 3);
  const kernel = sizes(rank, 1, 3);
  const dilations = sizes(rank, 1, dilated ? pick([1, 3]) : 1);
  const pads = [...kernel, ...kernel].map((size) => whole(0, size - 1));
  const attributes = { kernel_shape: kernel, strides: sizes(rank, 1, 3), pads };
  if (dilated) attributes.dilations = dilations;
  if (ceil) attributes.ceil_mode = whole(0, 1);
  const least = (axis) => Math.max(1, (kernel[axis] - 1) * dilations[axis] + 1 - pads[axis] - pads[rank + axis]);
  return { attributes, spatial: list(rank, (axis) => least(axis) + whole(0, 4)) };
}

/** Boxes that lie inside, across and outside `[0, extent]`. Some are empty or reversed, and some on whole pixels. */
function boxes(g, count, extent) {
  const { between, pick } = dice(g);
  const box = () => {
    const snap = pick([Math.round, (bound) => bound, (bound) => bound]);
    const [x, y] = list(2, () => between(-0.3, 1) * extent);
    return [x, y, x + between(-0.1, 1) * extent, y + between(-0.1, 1) * extent].map(snap);
  };
  return list(count, box);
}

function resize(g, type) {
  const { between, whole, pick, image } = dice(g);
  const mode = pick(['nearest', 'linear', 'linear', 'cubic']);
  const isInteger = type !== 'float32';
  const antialias = mode === 'cubic' && isInteger ? 1 : mode === 'nearest' ? 0 : whole(0, 1);
  const planes = [{ rank: 2, axes: [0, 1] }, { rank: 4, axes: [2, 3] }, { rank: 4, axes: [1, 2] }];
  const volumes = [{ rank: 3, axes: [0, 1, 2] }, { rank: 3, axes: [2] }, { rank: 5, axes: [2, 3, 4] }];
  const { rank, axes } = pick(mode === 'cubic' ? planes.slice(0, 2) : [...planes, ...volumes]);
  const dims = list(rank, (axis) => (axes.includes(axis) ? whole(1, 9) : whole(1, 3)));
  // With antialiasing, onnxruntime-web turns negative int8 results into zeros.
  const x = image(type, dims, type === 'int8' && antialias ? [40, 90] : undefined);
  const coordinates = pick(['half_pixel', 'half_pixel_symmetric', 'pytorch_half_pixel', 'align_corners', 'asymmetric', 'tf_crop_and_resize']);
  const crops = coordinates === 'tf_crop_and_resize';
  const attributes = { mode, antialias, coordinate_transformation_mode: coordinates };
  if (mode === 'nearest') attributes.nearest_mode = pick(['round_prefer_floor', 'round_prefer_ceil', 'floor', 'ceil']);
  if (mode === 'cubic') Object.assign(attributes, { exclude_outside: whole(0, 1), cubic_coeff_a: pick([-0.5, -0.75]) });
  if (crops) attributes.extrapolation_value = float(7);

  const bounds = (low, high, otherwise) => list(rank, (axis) => (axes.includes(axis) ? between(low, high) : otherwise));
  const roi = crops ? tensor('float32', [2 * rank], [...bounds(-0.2, 0.4, 0), ...bounds(0.6, 1.2, 1)]) : '';
  // onnxruntime-web does not crop an axis that keeps its size.
  const other = (size) => pick(list(12, (at) => at + 1).filter((candidate) => !crops || candidate !== size));
  const target = dims.map((size, axis) => (axes.includes(axis) ? other(size) : size));
  const scales = dims.map((size, axis) => (axes.includes(axis) ? (target[axis] + between(0.1, 0.9)) / size : 1));
  const inputs = whole(0, 1) ? [x, roi, tensor('float32', [rank], scales)] : [x, roi, '', { constant: ints(...target) }];
  return { op: 'Resize', inputs, attributes };
}

/** Each gives a node's `op`, `inputs` and `attributes`, and the `types` of its results if they are not the first input's. */
export const DRAWS = {
  MaxPool(g) {
    const { whole, pick, sizes, image } = dice(g);
    const { attributes, spatial } = sliding(g);
    const type = pick(['float32', 'float32', 'uint8', 'int8', 'float64']);
    return { op: 'MaxPool', inputs: [image(type, [...sizes(2, 1, 3), ...spatial])], attributes: { ...attributes, storage_order: whole(0, 1) } };
  },
  'MaxPool with indices'(g) {
    const { whole } = dice(g);
    const node = DRAWS.MaxPool(g);
    const [{ type, dims }] = node.inputs;
    // So few values make ties.
    return { ...node, inputs: [tensor(type, dims, () => whole(0, 3))], types: [type, 'int64'] };
  },
  AveragePool(g) {
    const { whole, sizes, image } = dice(g);
    const counts = whole(0, 1);
    const dilated = whole(0, 1);
    const { attributes, spatial } = sliding(g, { dilated, ceil: !(counts && dilated) });
    return { op: 'AveragePool', inputs: [image('float32', [...sizes(2, 1, 3), ...spatial])], attributes: { ...attributes, count_include_pad: counts } };
  },
  LpPool(g) {
    const { whole, sizes, image } = dice(g);
    const { attributes, spatial } = sliding(g);
    return { op: 'LpPool', inputs: [image('float32', [...sizes(2, 1, 3), ...spatial])], attributes: { ...attributes, p: whole(1, 3) } };
  },
  MaxpoolWithMask(g) {
    const { pick, sizes, image } = dice(g);
    const { attributes, spatial } = sliding(g, { dilated: false, ceil: false });
    const outer = sizes(2, 1, 3);
    const mask = tensor('int32', [...pick([outer, [1, 1]]), ...spatial], () => pick([0, 1, 1, 1]));
    return { op: 'MaxpoolWithMask', inputs: [image('float32', [...outer, ...spatial]), mask], attributes: { ...attributes, domain } };
  },
  MaxUnpool(g) {
    const { whole, sizes, image } = dice(g);
    const { attributes, spatial } = sliding(g, { dilated: false, ceil: false });
    const { kernel_shape: kernel, strides, pads } = attributes;
    const [outer, pooled] = [sizes(2, 1, 3), spatial.map((size) => size + 2)];
    const margin = whole(0, 2);
    const unpooled = pooled.map((size, axis) => (size - 1) * strides[axis] + kernel[axis] - pads[axis] - pads[kernel.length + axis] + margin);
    const length = [...outer, ...unpooled].reduce((a, b) => a * b);
    const dims = [...outer, ...pooled];
    const inputs = [image('float32', dims), tensor('int64', dims, () => whole(0, length - 1))];
    return { op: 'MaxUnpool', inputs: margin ? [...inputs, ints(...outer, ...unpooled)] : inputs, attributes };
  },
  RoiAlign(g) {
    const { whole, pick, sizes, image } = dice(g);
    const [x, count, scale] = [image('float32', [2, whole(1, 9), ...sizes(2, 1, 12)]), whole(0, 6), pick([1, 0.25, 0.3])];
    const attributes = { mode: pick(['avg', 'max']), output_height: whole(1, 4), output_width: whole(1, 4), sampling_ratio: pick([0, 0, 1, 2, 5]), spatial_scale: float(scale) };
    if (g.opset >= 16) attributes.coordinate_transformation_mode = pick(['half_pixel', 'output_half_pixel']);
    const rois = tensor('float32', [count, 4], boxes(g, count, 8 / scale).flat());
    return { op: 'RoiAlign', inputs: [x, rois, tensor('int64', [count], () => whole(0, 1))], attributes };
  },
  MaxRoiPool(g) {
    const { whole, pick, sizes, image } = dice(g);
    const [x, count, scale] = [image('float32', [2, whole(1, 9), ...sizes(2, 1, 12)]), whole(0, 6), pick([1, 0.25, 0.3])];
    const rois = tensor('float32', [count, 5], boxes(g, count, 8 / scale).flatMap((box) => [whole(0, 1), ...box]));
    return { op: 'MaxRoiPool', inputs: [x, rois], attributes: { pooled_shape: sizes(2, 1, 4), spatial_scale: float(scale) } };
  },
  CropAndResize(g) {
    const { whole, pick, sizes, image } = dice(g);
    const [x, count] = [image('float32', [2, whole(1, 9), ...sizes(2, 1, 12)]), whole(0, 6)];
    const rois = tensor('float32', [count, 4], boxes(g, count, 1).flat());
    const inputs = [x, rois, tensor('int32', [count], () => whole(0, 1)), tensor('int32', [2], sizes(2, 1, 5))];
    return { op: 'CropAndResize', inputs, attributes: { domain, mode: pick(['bilinear', 'nearest']), extrapolation_value: pick([float(0), 1.5]) } };
  },
  AffineGrid(g) {
    const { whole, sizes, image } = dice(g);
    const [batch, rank] = [whole(1, 3), whole(2, 3)];
    const inputs = [image('float32', [batch, rank, rank + 1]), ints(batch, 2, ...sizes(rank))];
    return { op: 'AffineGrid', inputs, attributes: { align_corners: whole(0, 1) } };
  },
  GridSample(g) {
    const { between, whole, pick, sizes, image } = dice(g);
    const mode = pick(['linear', 'nearest', 'cubic']);
    const [batch, rank, reach] = [whole(1, 2), mode === 'cubic' ? 2 : whole(2, 3), pick([1, 1.5, 6])];
    const grid = tensor('float32', [batch, ...sizes(rank, 1, 4), rank], () => pick([between(-reach, reach), whole(-8, 8) / 4]));
    const attributes = { mode, padding_mode: pick(['zeros', 'border', 'reflection']), align_corners: whole(0, 1) };
    return { op: 'GridSample', inputs: [image('float32', [batch, whole(1, 5), ...sizes(rank)]), grid], attributes };
  },
  Resize: (g) => resize(g, 'float32'),
  'Resize of integers': (g) => resize(g, picker(g)(Object.keys(RANGES))),
};

/** Adds a drawn node to the graph, with `feed` of `feeder` for all inputs but a `{ constant }`, and makes its results outputs. */
export function addNode(g, feed, { op, inputs, attributes, types = [inputs[0].type] }) {
  const names = inputs.map((input) => input.constant ?? (input && feed(input)));
  const out = types.map((_, position) => `${names[0]}${op}${position}`);
  g.op(op, names, { ...attributes, out });
  out.forEach((name, position) => g.output(name, types[position]));
}

/** A builder of a model with `count` drawn nodes. */
export const drawn = (draw, count, opset = 20) => (g) => {
  g.opset = opset;
  const { feed, runs } = feeder(g);
  for (let node = 0; node < count; node++) addNode(g, feed, draw(g));
  return runs;
};
