use onnx_kiln_kernels::program::Binary;
use onnx_kiln_kernels::{self as kernels, Norm, Reduction};

use crate::support::*;

pub fn naive_softmax(row: &[f32]) -> Vec<f32> {
    let greatest = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let total = sum(row.iter().map(|x| (x - greatest).exp()));
    row.iter().map(|x| (x - greatest).exp() / total).collect()
}

#[case]
fn softmax() {
    for_seeds(150, |draw| {
        let (rows, columns, spread) = (
            draw.size(99),
            draw.size(700),
            draw.pick(&[1.0, 100.0, 1e30]),
        );
        let mut x: Vec<f32> = draw
            .floats(rows * columns)
            .iter()
            .map(|x| x * spread)
            .collect();
        x[draw.0.usize(..columns)] = draw.pick(&[0.0, f32::NAN, f32::NEG_INFINITY, f32::MIN]);
        close(
            &kernels::softmax(&x, columns).unwrap(),
            &x.chunks(columns)
                .flat_map(naive_softmax)
                .collect::<Vec<_>>(),
            2e-6,
        )
    });
}

#[case]
fn normalize() {
    for_seeds(150, |draw| {
        let (rows, columns, centered) = (draw.size(20), draw.size(9000), draw.0.bool());
        // A mean far from zero would cancel in a variance that is taken in one pass.
        let offset = if columns > 9 { 100.0 } else { 0.0 };
        let x: Vec<f32> = draw
            .floats(rows * columns)
            .iter()
            .map(|x| x + offset)
            .collect();
        let [scale, bias] = [(); 2].map(|()| draw.0.bool().then(|| draw.floats(columns)));
        let norm = Norm {
            centered,
            epsilon: 1e-3,
            scale: scale.as_deref(),
            bias: bias.as_deref(),
        };
        let naive = |row: &[f32]| -> Vec<f32> {
            let mean = if centered {
                sum(row.iter().copied()) / columns as f32
            } else {
                0.0
            };
            let deviation = (sum(row.iter().map(|x| (x - mean).powi(2))) / columns as f32
                + norm.epsilon)
                .sqrt();
            let scaled = |at: usize| {
                (row[at] - mean) / deviation * norm.scale.map_or(1.0, |scale| scale[at])
            };
            (0..columns)
                .map(|at| scaled(at) + norm.bias.map_or(0.0, |bias| bias[at]))
                .collect()
        };
        close(
            &norm.apply(&x, columns).unwrap(),
            &x.chunks(columns).flat_map(naive).collect::<Vec<_>>(),
            5e-5,
        )
    });
}

#[case]
fn reduce() {
    use Reduction::*;
    for_seeds(300, |draw| {
        let reduction = draw.pick(&[Sum, Mean, Max, Min, Product]);
        let (inner, outer) = (if draw.0.bool() { 1 } else { draw.size(40) }, draw.size(19));
        let longest = draw.pick(&[300, 5000]);
        let len = draw.size(if reduction == Product { 40 } else { longest });
        let mut x = draw.dense([outer, len, inner]);
        x.data[draw.0.usize(..len)] = draw.pick(&[0.5, f32::NAN]);
        let naive = |[i, k]: [usize; 2]| {
            let line = (0..len).map(|j| x.at([i, j, k]));
            match reduction {
                Sum => sum(line),
                Mean => sum(line) / len as f32,
                Max => line.fold(f32::NEG_INFINITY, |a, b| Binary::Max.apply(a, b)),
                Min => line.fold(f32::INFINITY, |a, b| Binary::Min.apply(a, b)),
                Product => line.product(),
                ArgMax => unreachable!("it has a test of its own"),
            }
        };
        let expected: Vec<f32> = indices([outer, inner]).map(naive).collect();
        close(
            &kernels::reduce(&x.data, x.dims, reduction).unwrap(),
            &expected,
            1e-5,
        )
    });
}

#[case]
fn floats_tell_all_positions_apart() {
    let positions = [
        0,
        1,
        (1 << 24) - 1,
        1 << 24,
        (1 << 24) + 1,
        (1 << 25) + 3,
        (1 << 29) - 1,
    ];
    let encoded = positions.map(kernels::encode_position);
    assert!(encoded.is_sorted_by(|a, b| a < b) && encoded.iter().all(|float| float.is_finite()));
    assert_eq!(encoded.map(kernels::decode_position), positions);
}

#[case]
fn arg_max_takes_the_first_of_equals() {
    for_seeds(100, |draw| {
        let dims @ [outer, len, inner] = [5, 50, 9].map(|most| draw.size(most));
        let x = Tensor::new(
            draw.floats(outer * len * inner)
                .iter()
                .map(|x| x.round())
                .collect(),
            dims,
        );
        let naive = |[i, k]: [usize; 2]| {
            (0..len).find(|&j| (0..len).all(|other| x.at([i, other, k]) <= x.at([i, j, k])))
        };
        let expected: Vec<f32> = indices([outer, inner])
            .map(|index| naive(index).unwrap() as f32)
            .collect();
        close(
            &kernels::reduce(&x.data, dims, kernels::Reduction::ArgMax).unwrap(),
            &expected,
            0.0,
        )
    });
}

#[case]
fn samples_are_compared_with_each_vector() {
    for_seeds(100, |draw| {
        let (count, len) = (draw.size(20), draw.size(50));
        let (sample, vectors) = (draw.floats(len), draw.floats(count * len));
        let likeness = draw.pick(&[
            kernels::gemm::Likeness::Dot,
            kernels::gemm::Likeness::SquaredDistance,
        ]);
        let term = |(a, b): (&f32, &f32)| match likeness {
            kernels::gemm::Likeness::Dot => a * b,
            kernels::gemm::Likeness::SquaredDistance => (a - b) * (a - b),
        };
        let naive = |vector: &[f32]| sum(vector.iter().zip(&sample).map(term));
        let expected: Vec<f32> = vectors.chunks(len).map(naive).collect();
        let mut actual = vec![0.0; count];
        kernels::gemm::compare(&sample, &vectors, likeness, &mut actual);
        close(&actual, &expected, 1e-5)
    });
}
