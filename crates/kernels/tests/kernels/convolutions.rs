use onnx_kiln_kernels::conv::{Filter, QuantizedFilter, TransposedFilter};
use onnx_kiln_kernels::gemm::QuantizedWeights;
use onnx_kiln_kernels::program::Binary;
use onnx_kiln_kernels::{Epilogue, Image, Points, Pooling, Window};

use crate::support::*;

/// A window, and the size of an image that it fits.
fn window(draw: &mut Draw, kernel: [usize; 2], unit_steps: bool) -> (Window, [usize; 2]) {
    let steps = [3, 2].map(|most| [(); 2].map(|()| if unit_steps { 1 } else { draw.size(most) }));
    let room = [draw.size(22), draw.size(22)];
    window_with(draw, kernel, steps, room)
}

/// The padded image is at least `room` larger than what falls just short of one window.
fn window_with(
    draw: &mut Draw,
    kernel: [usize; 2],
    [strides, dilations]: [[usize; 2]; 2],
    room: [usize; 2],
) -> (Window, [usize; 2]) {
    let [before, after] = [(); 2].map(|()| kernel.map(|size| draw.0.usize(..=size)));
    let reach = |axis: usize| (kernel[axis] - 1) * dilations[axis] + 1;
    let size =
        [0, 1].map(|axis| reach(axis).saturating_sub(before[axis] + after[axis] + 1) + room[axis]);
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
    let (groups, inputs, outputs, kernel, unit_steps) = match draw.0.u8(..9) {
        0 => (draw.size(40), 1, 1, any, false),
        1 => (draw.size(4), draw.size(5), draw.size(10), any, false),
        2 => (1, 15 + draw.size(20), 7 + draw.size(80), [3, 3], true),
        3 => (1, draw.size(40), draw.size(200), [1, 1], draw.0.bool()),
        4 => (draw.size(3), draw.size(30), draw.size(4), any, false),
        5 => (draw.size(12), 1, draw.size(4), any, false),
        6 => (
            7 + draw.size(20),
            1,
            1,
            [any[0], draw.pick(&[3, 5, 7])],
            draw.0.bool(),
        ),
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
        let x = if draw.0.bool() {
            x
        } else {
            draw.strided(x.dims)
        };
        let weights = draw.strided(dims);
        let filter = Filter::pack(
            &weights.view(),
            groups,
            window.strides == [1, 1] && window.dilations == [1, 1],
        );
        draw.check_product(naive_conv(&x, &weights, &window), 3e-5, |epilogue| {
            filter
                .unwrap()
                .conv(&x.view(), &window, epilogue)
                .unwrap()
                .to_vec()
        })
    });
}

/// Lines that are long enough for Toom-Cook to pay.
fn long_rows(draw: &mut Draw) -> (Window, [usize; 2]) {
    let kernel = [draw.size(2), 2 + draw.size(11)];
    let steps = [
        [draw.size(2), 1],
        [draw.size(2), draw.pick(&[1, 1, 2, 3, 12])],
    ];
    let room = [draw.size(3), 20 + draw.size(150)];
    window_with(draw, kernel, steps, room)
}

#[case]
fn conv_of_long_rows() {
    for_seeds(40, |draw| {
        let (window, [height, width]) = long_rows(draw);
        let (inputs, outputs) = (15 + draw.size(6), 15 + draw.size(24));
        let x = draw.dense([1, height, width, inputs]);
        let weights = draw.dense([outputs, inputs, window.kernel[0], window.kernel[1]]);
        let filter = Filter::pack(&weights.view(), 1, false).unwrap();
        draw.check_product(naive_conv(&x, &weights, &window), 1e-5, |epilogue| {
            filter.conv(&x.view(), &window, epilogue).unwrap().to_vec()
        })
    });
}

#[case]
fn conv_in_planes() {
    for_seeds(150, |draw| {
        let [batch, groups, inputs, outputs] = [2, 3, 3, 4].map(|most| draw.size(most));
        let kernel = [draw.size(3), draw.size(5)];
        let steps = [3, 2].map(|most| [draw.size(most), draw.size(most)]);
        let room = match draw.0.u8(..30) {
            0 => [1, 2100],
            1 => [90, 70],
            _ => [draw.size(5), draw.size(100)],
        };
        let (window, [height, width]) = window_with(draw, kernel, steps, room);
        let dims = [batch, groups * inputs, height, width];
        let x = if draw.0.bool() {
            draw.dense(dims)
        } else {
            draw.strided(dims)
        };
        let weights = draw.strided([groups * outputs, inputs, kernel[0], kernel[1]]);
        let filter = Filter::pack(&weights.view(), groups, false).unwrap();
        let sums = naive_conv(&x.permuted([0, 2, 3, 1]), &weights, &window).permuted([0, 3, 1, 2]);
        draw.check_product_along(1, sums, 1e-5, |epilogue| {
            filter
                .conv_planes(&x.view(), &window, epilogue)
                .unwrap()
                .to_vec()
        })
    });
}

#[case]
fn an_outlier_reaches_only_the_windows_over_it() {
    for_seeds(120, |draw| {
        let is_square = draw.0.u8(..4) > 0;
        let (inputs, outputs) = (
            15 + draw.size(8),
            if is_square { 7 + draw.size(40) } else { 17 },
        );
        let (window, [height, width]) = if is_square {
            window(draw, [3, 3], true)
        } else {
            long_rows(draw)
        };
        let (mut x, weights) = (
            draw.dense([1, height, width, inputs]),
            draw.dense([outputs, inputs, window.kernel[0], window.kernel[1]]),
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
        let filter = Filter::pack(&weights.view(), 1, is_square).unwrap();
        let epilogue = Epilogue {
            bias: Some(&bias),
            ..Epilogue::NONE
        };
        let actual = filter.conv(&x.view(), &window, &epilogue).unwrap();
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
        let (groups, inputs, outputs) = match draw.0.u8(..4) {
            0 => (draw.size(20), 1, 1),
            _ => (groups, inputs, outputs),
        };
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
        let kernel = [draw.size(4), draw.size(9)];
        let steps = [3, 2].map(|most| [draw.size(most), draw.size(most)]);
        let (channels, room) = match draw.0.u8(..12) {
            0 => (1, [2, 4200]),
            1 => (130, [2, 70]),
            2..6 => (1, [draw.size(9), draw.size(150)]),
            _ => (draw.size(40), [draw.size(9), draw.size(22)]),
        };
        let (mut window, [height, width]) = window_with(draw, kernel, steps, room);
        // As in ceil mode, the last window may reach past the padding.
        window.output[1] += draw.0.usize(..2);
        let mut x = draw.dense([2, height, width, channels]);
        let at = draw.0.usize(..x.data.len());
        x.data[at] = draw.pick(&[0.0, f32::NAN, f32::INFINITY]);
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

#[case]
fn sample() {
    for_seeds(100, |draw| {
        let [batch, height, width, channels] = [2, 4, 5, 40].map(|most| draw.size(most));
        let mut x = draw.dense([batch, height, width, channels]);
        x.data[0] = draw.pick(&[1.0, f32::NAN, f32::INFINITY]);
        let (count, step) = (draw.pick(&[1, 7, 7, 30, 30, 1030]), draw.pick(&[1.0, 0.25]));
        let [rows, mut columns] = [height, width].map(|size| {
            let coordinate = |_| draw.0.i32(-8..4 * size as i32 + 8) as f32 / 4.0;
            let coordinates = (0..batch * count).map(coordinate);
            coordinates
                .map(|at| (at / step).floor() * step)
                .collect::<Vec<f32>>()
        });
        columns[0] = draw.pick(&[0.0, f32::NAN, f32::NEG_INFINITY, 1e30]);
        let interpolate = |[image, point, channel]: [usize; 3]| {
            let (row, column) = (rows[image * count + point], columns[image * count + point]);
            let term = |[y, at]: [usize; 2]| {
                let nearness = |a: f32, b: usize| (1.0 - (a - b as f32).abs()).max(0.0);
                let weight = nearness(row, y) * nearness(column, at);
                (weight > 0.0).then(|| weight * x.at([image, y, at, channel]))
            };
            if column.is_nan() {
                column
            } else {
                sum(indices([height, width]).filter_map(term))
            }
        };
        let dims = [batch, count, channels];
        let expected = Tensor::new(indices(dims).map(interpolate).collect(), dims);
        let points = Points {
            rows: &rows,
            columns: &columns,
        };
        close(
            &points.sample(Image::new(&x.data, x.dims)).unwrap(),
            &expected.data,
            1e-6,
        )?;
        let planes = x.permuted([0, 3, 1, 2]);
        let planes = Image::new(&planes.data, [batch * channels, height, width, 1]);
        close(
            &points.sample_planes(planes, channels).unwrap(),
            &expected.permuted([0, 2, 1]).data,
            1e-6,
        )
    });
}

#[case]
fn standardize_columns() {
    for_seeds(40, |draw| {
        let dims @ [outer, len, inner] = [2, 150, 20].map(|most| draw.size(most));
        let x = draw.dense(dims);
        let mut expected = Vec::new();
        for [image, column] in indices([outer, inner]) {
            let values = || (0..len).map(|row| x.at([image, row, column]));
            let mean = sum(values()) / len as f32;
            let variance = sum(values().map(|value| (value - mean).powi(2))) / len as f32;
            expected.extend(values().map(|value| (value - mean) / (variance + 0.01).sqrt()));
        }
        let expected = Tensor::new(expected, [outer, inner, len]).permuted([0, 2, 1]);
        let actual = onnx_kiln_kernels::standardize_columns(&x.data, dims, 0.01).unwrap();
        close(&actual, &expected.data, 1e-5)
    });
}
