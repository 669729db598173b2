//! Convolutions and pooling. They read any layout in place, and give channels-last results.

use super::kernel::{Kernel, wgsl};
use super::weights::{Matrix, Shape};
use super::{Gpu, four, product};
use crate::backend::{Buffer, Epilogue, FilterSpec, Pooling, Precision, View, Window};
use crate::{Layout, Result};

pub const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];

pub enum Filter {
    Tiled(Matrix),
    /// `[height, width, inputs, outputs]`, where `inputs` is one group's. `arithmetic` is the WGSL that reads it.
    Direct {
        buffer: Buffer,
        arithmetic: &'static str,
        groups: usize,
        inputs: usize,
        outputs: usize,
    },
}

/// Whether a tile would be mostly padding, as in a depthwise convolution.
pub fn is_narrow(groups: usize, inputs: usize, outputs: usize) -> bool {
    outputs / groups < 4 || (groups > 1 && inputs < 4)
}

pub fn pack_filter(
    gpu: &Gpu,
    weights: &View,
    groups: usize,
    precision: Precision,
) -> Result<Filter> {
    let [outputs, inputs, height, width] = four(weights.dims());
    if is_narrow(groups, inputs, outputs) {
        let buffer = gpu.stream().zeros(weights.layout.len())?;
        gpu.copy_into(
            weights,
            &buffer,
            &Layout::in_order(weights.dims(), &[2, 3, 1, 0]),
        )?;
        return Ok(Filter::Direct {
            buffer,
            arithmetic: wgsl!("direct_floats"),
            groups,
            inputs,
            outputs,
        });
    }
    let columns = outputs / groups;
    let shape = Shape::new(groups, height * width, inputs, columns);
    let padded = [
        groups,
        shape.width,
        inputs.next_multiple_of(4),
        height,
        width,
    ];
    let by_group = by_group(weights, groups);
    let layout = Layout {
        dims: by_group.dims().into(),
        ..Layout::in_order(&padded, &[0, 3, 4, 2, 1])
    };
    let floats = gpu.stream().zeros(shape.len())?;
    gpu.copy_into(&by_group, &floats, &layout)?;
    Ok(Filter::Tiled(Matrix::of_floats(
        gpu, floats, shape, columns, precision,
    )?))
}

/// Splits the first axis.
fn by_group(weights: &View, groups: usize) -> View {
    let mut layout = weights.layout.clone();
    layout.dims[0] /= groups;
    let between_groups = layout.strides[0] * layout.dims[0] as isize;
    layout.strides.insert(0, between_groups);
    layout.dims.insert(0, groups);
    weights.with_layout(layout)
}

/// How many inputs along each axis reach one output of a transposed convolution.
fn reach(kernel: [usize; 2], strides: [usize; 2], dilations: [usize; 2]) -> [usize; 2] {
    [0, 1].map(|axis| (kernel[axis] - 1) * dilations[axis] / strides[axis] + 1)
}

/// Outputs that are a stride apart use the same taps. So a transposed convolution is an ordinary one with a column for
/// each such phase, and multiplies none of the zeros that the textbook form puts between its inputs.
pub fn pack_transposed_filter(
    gpu: &Gpu,
    weights: &View,
    spec: FilterSpec,
    precision: Precision,
) -> Result<Matrix> {
    let FilterSpec {
        groups,
        strides,
        dilations,
    } = spec;
    let [all_inputs, outputs, height, width] = four(weights.dims());
    let (inputs, columns) = (all_inputs / groups, outputs * strides[0] * strides[1]);
    let taps = reach([height, width], strides, dilations);
    let shape = Shape::new(groups, taps[0] * taps[1], inputs, columns);
    let floats = gpu.stream().zeros(shape.len())?;
    let by_group = by_group(weights, groups);
    for (row, column) in (0..height).flat_map(|row| (0..width).map(move |column| (row, column))) {
        let source =
            by_group.with_layout(by_group.layout.slice(3, row, 1, 1).slice(4, column, 1, 1));
        let (y, x) = (row * dilations[0], column * dilations[1]);
        let tap = y / strides[0] * taps[1] + x / strides[1];
        let phase = y % strides[0] * strides[1] + x % strides[1];
        let layout = Layout {
            dims: source.dims().into(),
            strides: [
                (shape.depth * shape.width) as isize,
                shape.width as isize,
                1,
                0,
                0,
            ]
            .into(),
            offset: tap * inputs.next_multiple_of(4) * shape.width + phase * outputs,
        };
        gpu.copy_into(&source, &floats, &layout)?;
    }
    Matrix::of_floats(gpu, floats, shape, columns, precision)
}

/// Adds what `wgsl/window.wgsl` needs, apart from the dilations.
fn slide<'a>(kernel: Kernel<'a>, x: &View, window: &Window) -> Kernel<'a> {
    kernel
        .source(wgsl!("window"))
        .int("start", x.layout.offset)
        .vector("steps", &x.layout.strides)
        .pair("size", [x.dims()[2], x.dims()[3]])
        .pair("grid", window.output)
        .pair("kernel", window.kernel)
        .pair("strides", window.strides)
        .pair("before", window.before)
}

fn is_sequence(x: &View) -> bool {
    x.dims()[2] == 1
}

fn result_layout(x: &View, channels: usize, window: &Window) -> Layout {
    Layout::in_order(
        &[x.dims()[0], channels, window.output[0], window.output[1]],
        &CHANNELS_LAST,
    )
}

fn windows_times<'a>(
    gpu: &Gpu,
    x: &'a View,
    matrix: &'a Matrix,
    window: &Window,
    epilogue: &'a Epilogue,
) -> Kernel<'a> {
    let kernel =
        product::kernel(x, 1, x.dims()[1] / matrix.shape.groups).source(wgsl!("left_window"));
    matrix
        .bind(gpu, slide(kernel, x, window))
        .epilogue(epilogue, &CHANNELS_LAST)
}

pub fn conv(
    gpu: &Gpu,
    x: &View,
    filter: &Filter,
    window: &Window,
    epilogue: &Epilogue,
) -> Result<View> {
    match *filter {
        Filter::Tiled(ref matrix) => {
            let outputs = matrix.shape.groups * matrix.columns;
            let layout = result_layout(x, outputs, window);
            let kernel = windows_times(gpu, x, matrix, window, epilogue)
                .pair("dilations", window.dilations)
                .source(wgsl!("place_rows"))
                .pair("result_steps", [matrix.columns, outputs]);
            gpu.multiply(
                kernel,
                matrix.extent(layout.len() / outputs, is_sequence(x)),
                layout,
            )
        }
        Filter::Direct {
            ref buffer,
            arithmetic,
            groups,
            inputs,
            outputs,
        } => {
            let kernel = slide(Kernel::new(wgsl!("direct"), "f32"), x, window)
                .pair("dilations", window.dilations)
                .source(arithmetic)
                .input("x", "Word", &x.buffer)
                .input("weights", "Word", buffer)
                .int("depth", inputs)
                .int("outputs", outputs)
                .int("per_group", outputs / groups)
                .epilogue(epilogue, &CHANNELS_LAST);
            gpu.generate(kernel, result_layout(x, outputs, window))
        }
    }
}

pub fn conv_transpose(
    gpu: &Gpu,
    x: &View,
    matrix: &Matrix,
    window: &Window,
    epilogue: &Epilogue,
) -> Result<View> {
    let Window {
        kernel,
        strides,
        dilations,
        before,
        output,
        ..
    } = *window;
    let grid = [0, 1].map(|axis| (output[axis] + before[axis]).div_ceil(strides[axis]));
    let cells = Window {
        kernel: reach(kernel, strides, dilations),
        strides: [1, 1],
        before: [0, 0],
        output: grid,
        ..*window
    };
    let outputs = matrix.shape.groups * matrix.columns / (strides[0] * strides[1]);
    let kernel = windows_times(gpu, x, matrix, &cells, epilogue)
        .vector("dilations", &[-1, -1])
        .source(wgsl!("place_phases"))
        .pair("phases", strides)
        .pair("filter_size", window.kernel)
        .pair("filter_dilations", dilations)
        .pair("cut", before)
        .pair("output", output)
        .int("outputs", outputs);
    gpu.multiply(
        kernel,
        matrix.extent(x.dims()[0] * grid[0] * grid[1], is_sequence(x)),
        result_layout(x, outputs, window),
    )
}

pub fn pool(gpu: &Gpu, x: &View, pooling: Pooling, window: &Window) -> Result<View> {
    let [_, channels, height, width] = four(x.dims());
    let padded = pooling
        == Pooling::Average {
            count_padding: true,
        };
    let [before, after] = [window.before, window.after]
        .map(|pads| pads.map(|pad| if padded { pad as isize } else { 0 }));
    let kernel = slide(Kernel::new(wgsl!("pool"), "f32"), x, window)
        .pair("dilations", window.dilations)
        .source(wgsl!("math"))
        .constant("AVERAGE", (pooling != Pooling::Max).into())
        .input("x", "f32", &x.buffer)
        .int("channels", channels)
        .vector(
            "counted",
            &[
                -before[0],
                -before[1],
                height as isize + after[0],
                width as isize + after[1],
            ],
        );
    gpu.generate(kernel, result_layout(x, channels, window))
}
