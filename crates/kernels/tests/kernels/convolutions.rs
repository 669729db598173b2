use onnx_kiln_kernels::conv::{Filter, QuantizedFilter, TransposedFilter};
use onnx_kiln_kernels::gemm::QuantizedWeights;
use onnx_kiln_kernels::program::Binary;
use onnx_kiln_kernels::{Epilogue, Image, Pooling, Window};

use crate::support::*;

/// A window, and the size of an image that it fits.
fn window(draw: &mut Draw, kernel: [usize; 2], unit_steps: bool) -> (Window, [usize; 2]) {
    let [strides, dilations] =
        [3, 2].map(|most| [(); 2].map(|()| if unit_steps { 1 } else { draw.size(most) }));
    let [before, after] = [(); 2].map(|()| kernel.map(|size| draw.0.usize(..=size)));
    let reach = |axis: usize| (kernel[axis] - 1) * dilations[axis] + 1;
    let size = [0, 1]
        .map(|axis| reach(axis).saturating_sub(before[axis] + after[axis] + 1) + draw.size(22));
    let output = [0, 1]
        .map(|axis| (size[axis] + before[axis] + after[axis] - reach(axis)) / strides[axis] + 1);
    (
        Window {
            kernel,
            strides,
            dilations,
            before,
            after,
            output,
        },
        size,
    )
}

/// A window, an image, the groups and a filter's dimensions, for each of the methods in turn.
fn layer(draw: &mut Draw) -> (Window, Tensor<4>, usize, [usize; 4]) {
    let any = [draw.size(4), draw.size(5)];
    let (groups, inputs, outputs, kernel, unit_steps) = match draw.0.u8(..6) {
        0 => (draw.size(40), 1, 1, any, false),
        1 => (draw.size(4), draw.size(5), draw.size(10), any, false),
        2 => (1, 15 + draw.size(20), 7 + draw.size(80), [3, 3], true),
        3 => (1, draw.size(40), draw.size(200), [1, 1], draw.0.bool()),
        _ => (1, draw.size(20), draw.size(20), any, draw.0.bool()),
    };
    let ((window, [height, width]), batch) = (window(draw, kernel, unit_steps), draw.size(2));
    let x = draw.dense([batch, height, width, groups * inputs]);
    (
        window,
        x,
        groups,
        [groups * outputs, inputs, kernel[0], kernel[1]],
    )
}

/// The position under a tap, counted from the start of the padding.
fn under(window: &Window, output: [usize; 2], tap: [usize; 2]) -> [usize; 2] {
    [0, 1].map(|axis| output[axis] * window.strides[axis] + tap[axis] * window.dilations[axis])
}

/// The same position in the image, if it is not padding.
fn inside(window: &Window, dims: [usize; 4], position: [usize; 2]) -> Option<[usize; 2]> {
    let at = |axis: usize| {
        position[axis]
            .checked_sub(window.before[axis])
            .filter(|&at| at < dims[axis + 1])
    };
    Some([at(0)?, at(1)?])
}

fn naive_conv(x: &Tensor<4>, weights: &Tensor<4>, window: &Window) -> Tensor<4> {
    let [outputs, inputs, ..] = weights.dims;
    let dims = [x.dims[0], window.output[0], window.output[1], outputs];
    let convolve = |[image, y, column, output]: [usize; 4]| {
        let first = output / (outputs / (x.dims[3] / inputs)) * inputs;
        sum(indices(window.kernel).filter_map(|[dy, dx]| {
            let [y, column] = inside(window, x.dims, under(window, [y, column], [dy, dx]))?;
            Some(sum((0..inputs).map(|at| {
                x.at([image, y, column, first + at]) * weights.at([output, at, dy, dx])
            })))
        }))
    };
    Tensor::new(indices(dims).map(convolve).collect(), dims)
}

#[case]
fn conv() {
    for_seeds(300, |draw| {
        let (window, x, groups, dims) = layer(draw);
        let weights = draw.strided(dims);
        let filter = Filter::pack(
            &weights.view(),
            groups,
            window.strides == [1, 1] && window.dilations == [1, 1],
        );
        draw.check_product(naive_conv(&x, &weights, &window), 3e-5, |epilogue| {
            filter
                .unwrap()
                .conv(Image::new(&x.data, x.dims), &window, epilogue)
                .unwrap()
                .to_vec()
        })
    });
}

#[case]
fn an_outlier_reaches_only_the_windows_over_it() {
    for_seeds(120, |draw| {
        let (inputs, outputs) = (15 + draw.size(8), 7 + draw.size(40));
        let (window, [height, width]) = window(draw, [3, 3], true);
        let (mut x, weights) = (
            draw.dense([1, height, width, inputs]),
            draw.dense([outputs, inputs, 3, 3]),
        );
        let (at, bias) = (draw.0.usize(..x.data.len()), draw.floats(outputs));
        x.data[at] = draw.pick(&[
            f32::NAN,
            f32::INFINITY,
            f32::NEG_INFINITY,
            f32::MIN / 4.0,
            1e9,
            -1e6,
        ]);
        let filter = Filter::pack(&weights.view(), 1, true).unwrap();
        let epilogue = Epilogue {
            bias: Some(&bias),
            ..Epilogue::NONE
        };
        let actual = filter
            .conv(Image::new(&x.data, x.dims), &window, &epilogue)
            .unwrap();
        let mut expected = naive_conv(&x, &weights, &window).data;
        expected
            .iter_mut()
            .zip(bias.iter().cycle())
            .for_each(|(sum, bias)| *sum += bias);
        // Each pixel is held to its own size, so that the outlier excuses nothing beside it.
        let mut pixels = actual.chunks(outputs).zip(expected.chunks(outputs));
        pixels.try_for_each(|(actual, expected)| close(actual, expected, 2e-4))
    });
}

#[case]
fn quantized_conv() {
    for_seeds(200, |draw| {
        let ((window, x, groups, dims), how) = (layer(draw), draw.quantization());
        let (each, (steps, scale)) = (dims[1] * dims[2] * dims[3], quantize(&x.data, how));
        let (values, scales, zero_points) = draw.quantized(dims[0] * each, dims[0]);
        let centered = (0..values.len())
            .map(|at| f32::from(values[at]) - f32::from(zero_points[at / each]))
            .collect();
        let mut sums = naive_conv(
            &Tensor::new(steps, x.dims),
            &Tensor::new(centered, dims),
            &window,
        );
        sums.data
            .iter_mut()
            .zip(scales.iter().cycle())
            .for_each(|(sum, each)| *sum *= each * scale);
        let weights = QuantizedWeights {
            values: &values,
            scales: &scales,
            zero_points: &zero_points,
        };
        let filter = QuantizedFilter::pack(weights, dims, groups).unwrap();
        draw.check_product(sums, 1e-6, |epilogue| {
            filter
                .conv(Image::new(&x.data, x.dims), how, &window, epilogue)
                .unwrap()
                .to_vec()
        })
    });
}

#[case]
fn transposed_conv() {
    for_seeds(200, |draw| {
        let [groups, inputs, outputs, height, width] =
            [3, 10, 10, 4, 4].map(|most| draw.size(most));
        let (forward, size) = window(draw, [height, width], false);
        let (x, window) = (
            draw.dense([2, forward.output[0], forward.output[1], groups * inputs]),
            Window {
                output: size,
                ..forward
            },
        );
        let (weights, dims) = (
            draw.strided([groups * inputs, outputs, height, width]),
            [2, size[0], size[1], groups * outputs],
        );
        let mut sums = vec![0.0; dims.iter().product()];
        for index @ [image, y, column, input] in indices(x.dims) {
            for [output, dy, dx] in indices([outputs, height, width]) {
                if let Some([y, column]) =
                    inside(&window, dims, under(&window, [y, column], [dy, dx]))
                {
                    let at = ((image * size[0] + y) * size[1] + column) * dims[3]
                        + input / inputs * outputs
                        + output;
                    sums[at] += x.at(index) * weights.at([input, output, dy, dx]);
                }
            }
        }
        let filter = TransposedFilter::pack(&weights.view(), groups).unwrap();
        draw.check_product(Tensor::new(sums, dims), 1e-5, |epilogue| {
            filter
                .conv(Image::new(&x.data, x.dims), &window, epilogue)
                .unwrap()
                .to_vec()
        })
    });
}

#[case]
fn pool() {
    for_seeds(200, |draw| {
        let (kernel, channels) = ([draw.size(4), draw.size(4)], draw.size(40));
        let (mut window, [height, width]) = window(draw, kernel, false);
        // As in ceil mode, the last window may reach past the padding.
        window.output[1] += draw.0.usize(..2);
        let mut x = draw.dense([2, height, width, channels]);
        x.data[0] = draw.pick(&[0.0, f32::NAN, f32::INFINITY]);
        let averages = [false, true].map(|count_padding| Pooling::Average { count_padding });
        let pooling = draw.pick(&[Pooling::Max, averages[0], averages[1]]);
        let pool = |[image, y, column, channel]: [usize; 4]| {
            let positions = || indices(kernel).map(|tap| under(&window, [y, column], tap));
            let values = || {
                positions()
                    .filter_map(|at| inside(&window, x.dims, at))
                    .map(|[y, at]| x.at([image, y, at, channel]))
            };
            let padded = |at: &[usize; 2]| at[1] < window.before[1] + width + window.after[1];
            match pooling {
                Pooling::Max => values().fold(f32::NEG_INFINITY, |a, b| Binary::Max.apply(a, b)),
                Pooling::Average {
                    count_padding: true,
                } => sum(values()) / positions().filter(padded).count() as f32,
                Pooling::Average {
                    count_padding: false,
                } => sum(values()) / values().count() as f32,
            }
        };
        let expected: Vec<f32> = indices([2, window.output[0], window.output[1], channels])
            .map(pool)
            .collect();
        close(
            &onnx_kiln_kernels::pool(Image::new(&x.data, x.dims), pooling, &window).unwrap(),
            &expected,
            1e-6,
        )
    });
}
