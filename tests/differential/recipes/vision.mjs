// Operators that sample images.
import { floats, forEach, slidingWindow } from '../recipe-parts.mjs';
import { FINITE, isFloat, product, times } from '../values.mjs';

const IMAGE = { room: 1200, filled: true };

/** The image, and the axes that change: mostly those behind the channels, for which the peer has kernels. */
function resized(n) {
  const dims = n.chance(0.3) ? n.shape(1, 5, IMAGE) : n.shape(4, 4, IMAGE);
  n.data('X', dims, { kinds: FINITE });
  const changing = n.chance(0.2) ? n.axes(dims.length) : [...dims.keys()].slice(dims.length > 3 ? 2 : -2);
  return { dims, changing };
}

function upsample(n) {
  const { dims, changing } = resized(n);
  n.attribute('mode', ['nearest', 'linear']);
  const factors = [1, 2, 2, 1.5, 3, 1.7, ...(n.op === 'Resize' ? [0.5, 0.6] : [])];
  n.setting(
    'scales',
    dims.map((_, axis) => (changing.includes(axis) ? n.pick(factors) : 1)),
  );
}

function resize(n) {
  const { dims, changing } = resized(n);
  const mode = n.attribute('mode', ['nearest', 'linear', 'linear', 'cubic'], 'nearest');
  const transformations = ['half_pixel', 'asymmetric', 'align_corners', 'pytorch_half_pixel', 'tf_crop_and_resize'];
  const dated = n.opset < 13 ? ['tf_half_pixel_for_nn'] : n.opset >= 19 ? ['half_pixel_symmetric'] : [];
  const isCropping =
    n.attribute('coordinate_transformation_mode', [...transformations, ...dated]) === 'tf_crop_and_resize';
  n.attribute('nearest_mode', ['round_prefer_floor', 'round_prefer_ceil', 'floor', 'ceil']);
  n.attribute('cubic_coeff_a', [-0.75, -0.5]);
  n.attribute('extrapolation_value', [0, 10]);
  const isSmoothed = n.attribute('antialias', mode === 'nearest' ? [0] : [0, 1]);
  n.attribute('exclude_outside', mode === 'cubic' || isSmoothed ? [0, 1] : [0]);

  const axes = n.wants('axes') ? n.choices.shuffled(changing) : [...dims.keys()];
  n.set(
    'axes',
    axes.map((axis) => n.eitherEnd(axis, dims.length)),
  );
  const along = (changed, kept) => axes.map((axis) => (changing.includes(axis) ? changed(axis) : kept(axis)));
  if (isCropping) n.need('roi');
  const bounds = [
    ...along(
      () => n.pick([0, 0.25, -0.2]),
      () => 0,
    ),
    ...along(
      () => n.pick([1, 0.75, 1.3]),
      () => 1,
    ),
  ];
  n.weight('roi', isCropping ? [bounds.length] : [0], { type: 'float32', values: isCropping ? bounds : [] });

  if (n.chance(0.5)) {
    n.need('sizes');
    n.setting(
      'sizes',
      along(
        (axis) => n.between(1, Math.min(2 * dims[axis] + 2, dims[axis] + 20)),
        (axis) => dims[axis],
      ),
    );
    if (n.opset < 13) n.weight('scales', [0], { values: [], constant: true });
    n.attribute('keep_aspect_ratio_policy', n.wants('axes') ? ['stretch', 'not_larger', 'not_smaller'] : ['stretch']);
  } else {
    n.need('scales');
    n.setting(
      'scales',
      along(
        (axis) => n.pick([1, 2, 1.5, 1.7, 3, ...(dims[axis] > 2 ? [0.5, 0.6, 0.34] : [])]),
        () => 1,
      ),
    );
  }
}

/** Connects images, and says which of them each of some regions lies in. */
function regions(n) {
  const [batch, count, sizes] = [n.size(3), n.size(5), times(2, () => n.size(17))];
  n.data('X', [batch, n.size(5), ...sizes], { kinds: FINITE });
  n.data('batch_indices', [count], { range: [0, batch - 1] });
  return { batch, count, extent: Math.max(...sizes) };
}

export const RECIPES = {
  ...forEach('Upsample Resize', (n) => (n.has('sizes') ? resize(n) : upsample(n))),
  ...forEach('GridSample com.microsoft.GridSample', (n) => {
    const dims = n.schema.since >= 20 && n.chance(0.3) ? n.shape(5, 5, IMAGE) : n.shape(4, 4, IMAGE);
    const rank = dims.length - 2;
    const modes = n.schema.since >= 20 ? ['linear', 'nearest', 'cubic'] : ['bilinear', 'nearest', 'bicubic'];
    n.data('X', dims.with(0, Math.min(dims[0], 3)), { kinds: FINITE });
    if (isFloat(n.type('T1')) && (n.schema.domain || n.chance(0.9))) n.bind('T2', n.type('T1'));
    n.data(
      n.schema.inputs[1].name,
      [Math.min(dims[0], 3), ...times(rank, () => n.size(7)), rank],
      n.pick([{ range: [-1.2, 1.2] }, { range: [-6, 6] }, { among: [-1, 0, 1, 0.5] }]),
    );
    n.attribute('mode', modes);
    n.attribute('padding_mode', ['zeros', 'border', 'reflection']);
    n.flag('align_corners');
  }),
  AffineGrid(n) {
    const [batch, rank] = [n.size(3), n.pick([2, 3])];
    n.data('theta', [batch, rank, rank + 1], { range: [-2, 2] });
    n.setting('size', [batch, 3, ...times(rank, () => n.size(13))]);
    n.flag('align_corners');
  },
  RoiAlign(n) {
    const { count, extent } = regions(n);
    n.data('rois', [count, 4], n.pick([{ range: [-2, extent + 2] }, { among: [0, 1, 2, extent] }]));
    n.attribute('mode', ['avg', 'max']);
    n.attribute('coordinate_transformation_mode', ['half_pixel', 'output_half_pixel']);
    for (const name of ['output_height', 'output_width']) n.attribute(name, [1, 2, 5]);
    n.attribute('sampling_ratio', [0, 1, 2]);
    n.attribute('spatial_scale', [1, 0.5, 0.3]);
  },
  MaxRoiPool(n) {
    const { batch, count, extent } = regions(n);
    const next = n.choices.stream();
    n.weight('rois', [count, 5], { values: (at) => (at % 5 ? (extent + 4) * next() - 2 : at % batch) });
    n.set(
      'pooled_shape',
      times(2, () => n.size(5)),
    );
    n.attribute('spatial_scale', [1, 0.5, 0.3]);
  },
  'com.microsoft.CropAndResize'(n) {
    n.data('rois', [regions(n).count, 4], { range: [-0.2, 1.2] });
    n.setting(
      'crop_size',
      times(2, () => n.size(5)),
    );
    n.attribute('mode', ['bilinear', 'nearest']);
    n.attribute('extrapolation_value', [0, 10]);
  },
  MaxUnpool(n) {
    const { kernel, strides, pads, rank } = slidingWindow(n);
    const dims = [n.size(2), n.size(3), ...kernel.map((length) => length - 1 + n.size(4))];
    const sizes = kernel.map(
      (length, axis) => (dims[axis + 2] - 1) * strides[axis] + length - pads[axis] - pads[axis + rank],
    );
    const whole = [...dims.slice(0, 2), ...sizes];
    n.data('X', dims);
    n.data('I', dims, { range: [0, product(whole) - 1] });
    n.setting('output_shape', whole.with(-1, whole.at(-1) + n.pick([0, 1])));
  },
  ImageScaler(n) {
    const dims = n.shape(4, 4, IMAGE);
    n.data('input', dims);
    n.need('bias', 'scale');
    n.set('bias', floats(n, dims[1]));
    n.attribute('scale', [1, 0.3]);
  },
  Crop(n) {
    const [batch, channels, height, width] = n.shape(4, 4, { ...IMAGE, room: 200 });
    const [left, top, right, bottom] = times(4, () => n.between(0, 2));
    n.data('input', [batch, channels, top + height + bottom, left + width + right]);
    n.need('border');
    n.set('border', [left, top, right, bottom]);
    n.set('scale', [height + bottom, n.between(1, width)]);
  },
};
