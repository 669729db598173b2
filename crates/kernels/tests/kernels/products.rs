use onnx_kiln_kernels::gemm::{
    self, BlockMatrix, BlockWeights, CodeLayout, CodedMatrix, CodedWeights, Matrix,
    QuantizedMatrix, QuantizedWeights,
};
use onnx_kiln_kernels::{Adjustment, Attention, Epilogue, Quantization};
use onnx_kiln_plan::Blocks;

use crate::support::*;

fn naive_product(
    [rows, depth, columns]: [usize; 3],
    x: &[f32],
    weight: impl Fn(usize, usize) -> f32,
) -> Tensor<2> {
    let dot = |[row, column]: [usize; 2]| {
        sum((0..depth).map(|at| x[row * depth + at] * weight(at, column)))
    };
    Tensor::new(indices([rows, columns]).map(dot).collect(), [rows, columns])
}

fn shape(draw: &mut Draw) -> [usize; 3] {
    [draw.size(150), draw.size(100), draw.size(450)]
}

#[case]
fn linear() {
    for_seeds(150, |draw| {
        let shape @ [rows, depth, columns] = shape(draw);
        let (x, weights) = (draw.floats(rows * depth), draw.strided([depth, columns]));
        let (matrix, sums) = (
            Matrix::pack(&weights.view()).unwrap(),
            naive_product(shape, &x, |k, n| weights.at([k, n])),
        );
        draw.check_product(sums, 1e-5, |epilogue| {
            matrix.linear(&x, epilogue).unwrap().to_vec()
        })
    });
}

#[case]
fn quantized_linear() {
    for_seeds(150, |draw| {
        let shape @ [rows, depth, columns] = shape(draw);
        let (x, how) = (draw.floats(rows * depth), draw.quantization());
        let ((values, scales, zero_points), (steps, scale)) =
            (draw.quantized(depth * columns, columns), quantize(&x, how));
        let mut sums = naive_product(shape, &steps, |k, n| {
            f32::from(values[k * columns + n]) - f32::from(zero_points[n])
        });
        sums.data
            .iter_mut()
            .zip(scales.iter().cycle())
            .for_each(|(sum, each)| *sum *= each * scale);
        let matrix = QuantizedMatrix::pack(QuantizedWeights {
            values: &values,
            scales: &scales,
            zero_points: &zero_points,
        });
        draw.check_product(sums, 1e-6, |epilogue| {
            matrix.unwrap().linear(&x, how, epilogue).unwrap().to_vec()
        })
    });
}

#[case]
fn extreme_integers_do_not_saturate() {
    let (rows, depth, columns) = (5, 256, 9);
    for (x, zero_point) in [(255.0, 0), (-255.0, 255)] {
        for (first, weight, shift) in [
            (127, -128, 0),
            (-128, 127, 0),
            (127, -128, 127),
            (-128, 127, -128),
            (0, 127, -128),
            (-64, 63, 0),
            (-64, 64, 0),
            (0, -128, 127),
        ] {
            let (mut values, zero_points) = (vec![weight; depth * columns], vec![shift; columns]);
            // The first row sets how many bits each column spans.
            values[..columns].fill(first);
            let weights = QuantizedWeights {
                values: &values,
                scales: &vec![1.0; columns],
                zero_points: &zero_points,
            };
            let how = Quantization::Static {
                scale: 1.0,
                zero_point,
            };
            let sums = QuantizedMatrix::pack(weights).unwrap().linear(
                &vec![x; rows * depth],
                how,
                &Epilogue::NONE,
            );
            let centered = |weight: i8| f32::from(weight) - f32::from(shift);
            let exact = x * (centered(first) + centered(weight) * (depth - 1) as f32);
            assert_eq!(*sums.unwrap(), *vec![exact; rows * columns]);
        }
    }
}

#[case]
fn coded_linear() {
    const LEVELS: [f32; 16] = [
        0.0, 0.1, 0.3, 0.6, 1.0, 0.05, 0.75, 0.9, -0.02, -0.15, -0.4, -0.5, -0.7, -0.8, -0.95, -1.0,
    ];
    for_seeds(150, |draw| {
        let shape @ [rows, depth, columns] = shape(draw);
        let (block, by_column) = (draw.pick(&[16, 64]), draw.0.bool());
        let codes: Vec<u8> = (0..(depth * columns).div_ceil(2))
            .map(|_| draw.0.u8(..))
            .collect();
        let (x, scales) = (
            draw.floats(rows * depth),
            draw.floats((depth * columns).div_ceil(block)),
        );
        let sums = naive_product(shape, &x, |k, n| {
            let at = if by_column {
                n * depth + k
            } else {
                k * columns + n
            };
            let code = [codes[at / 2] >> 4, codes[at / 2] & 15][at % 2];
            LEVELS[usize::from(code)] * scales[at / block]
        });
        let weights = CodedWeights {
            layout: CodeLayout {
                depth,
                columns,
                by_column,
                block,
            },
            levels: &LEVELS,
            codes: &codes,
            scales: &scales,
        };
        draw.check_product(sums, 1e-5, |epilogue| {
            CodedMatrix::pack(weights)
                .unwrap()
                .linear(&x, epilogue)
                .unwrap()
                .to_vec()
        })
    });
}

#[case]
fn block_linear() {
    for_seeds(150, |draw| {
        let shape @ [rows, depth, columns] = shape(draw);
        let (bits, block, uniform) = (
            draw.pick(&[2, 4, 8]),
            draw.pick(&[16, 32, 128]),
            draw.0.bool(),
        );
        let blocks = depth.div_ceil(block);
        let values: Vec<u8> = (0..columns * blocks * block * bits / 8)
            .map(|_| draw.0.u8(..))
            .collect();
        let (x, scales) = (draw.floats(rows * depth), draw.floats(columns * blocks));
        let zero_points: Vec<f32> = scales
            .iter()
            .map(|_| if uniform { 8.0 } else { draw.0.u8(..16).into() })
            .collect();
        let sums = naive_product(shape, &x, |k, n| {
            let (bit, at) = ((n * blocks * block + k) * bits, n * blocks + k / block);
            (f32::from((values[bit / 8] >> (bit % 8)) & (u8::MAX >> (8 - bits))) - zero_points[at])
                * scales[at]
        });
        let weights = BlockWeights {
            blocks: Blocks {
                depth,
                columns,
                bits,
                block,
            },
            values: &values,
            scales: &scales,
            zero_points: &zero_points,
        };
        draw.check_product(sums, 1e-5, |epilogue| {
            BlockMatrix::pack(weights)
                .unwrap()
                .linear(&x, epilogue)
                .unwrap()
                .to_vec()
        })
    });
}

#[case]
fn matmul() {
    for_seeds(150, |draw| {
        let [outer, inner, rows, depth, columns] = [3, 4, 50, 50, 50].map(|most| draw.size(most));
        let (a, b) = (
            draw.strided([outer, inner, rows, depth]),
            draw.strided([outer, inner, depth, columns]),
        );
        let dot = |[i, j, m, n]: [usize; 4]| {
            sum((0..depth).map(|k| a.at([i, j, m, k]) * b.at([i, j, k, n])))
        };
        let expected: Vec<f32> = indices([outer, inner, rows, columns]).map(dot).collect();
        close(
            &gemm::matmul(&a.view(), &b.view()).unwrap(),
            &expected,
            1e-5,
        )
    });
}

#[case]
fn attention() {
    for_seeds(200, |draw| {
        let [batch, key_heads, sharing, keys, depth, width] =
            [2, 3, 2, 70, 20, 40].map(|most| draw.size(most));
        let (heads, queries) = (
            key_heads * sharing,
            if draw.0.u8(..3) == 0 {
                1
            } else {
                draw.size(70)
            },
        );
        let query = draw.strided([batch, heads, queries, depth]);
        let [key, value] = [depth, width].map(|last| {
            let dims = [batch, key_heads, keys, last];
            if draw.0.bool() {
                draw.dense(dims)
            } else {
                draw.strided(dims)
            }
        });
        let (hidden, query_scale) = (
            draw.pick(&[f32::MIN, f32::NEG_INFINITY]),
            draw.pick(&[1.0, 0.7]),
        );
        let adjustment = |_| {
            use Adjustment::*;
            let kind = draw.pick(&[
                Add,
                Add,
                Multiply,
                Divide,
                ReplaceWhere(hidden),
                ReplaceUnless(-3.0),
            ]);
            let mut operand = draw.strided([batch, heads, queries, keys]);
            operand.data.iter_mut().for_each(|x| match kind {
                Add if *x < -1.0 => *x = hidden,
                Add => {}
                Multiply | Divide => *x = 1.0 + x.abs(),
                ReplaceWhere(_) | ReplaceUnless(_) => *x = f32::from(*x > 0.5),
            });
            (kind, operand)
        };
        let adjustments: Vec<_> = (0..keys % 4).map(adjustment).collect();
        let attend = |[b, q, h]: [usize; 3]| {
            let dot = |k| {
                sum((0..depth).map(|d| query.at([b, h, q, d]) * key.at([b, h / sharing, k, d])))
            };
            let score = |k| {
                let adjust = |score, (kind, operand): &(_, Tensor<4>)| {
                    adjusted(score, *kind, operand.at([b, h, q, k]))
                };
                adjustments.iter().fold(dot(k) * query_scale * 0.3, adjust)
            };
            let (weights, value) = (
                crate::rows::naive_softmax(&(0..keys).map(score).collect::<Vec<_>>()),
                &value,
            );
            (0..width)
                .map(move |d| sum((0..keys).map(|k| weights[k] * value.at([b, h / sharing, k, d]))))
        };
        let expected: Vec<f32> = indices([batch, queries, heads]).flat_map(attend).collect();
        let adjustments: &Vec<_> = &adjustments
            .iter()
            .map(|(kind, operand)| (*kind, operand.view()))
            .collect();
        let (query, key, value) = (query.view(), key.view(), value.view());
        close(
            &Attention {
                query,
                key,
                value,
                query_scale,
                scale: 0.3,
                adjustments,
            }
            .run()
            .unwrap(),
            &expected,
            1e-5,
        )
    });
}

fn adjusted(score: f32, adjustment: Adjustment, operand: f32) -> f32 {
    match adjustment {
        Adjustment::Add => score + operand,
        Adjustment::Multiply => score * operand,
        Adjustment::Divide => score / operand,
        Adjustment::ReplaceWhere(fill) if operand != 0.0 => fill,
        Adjustment::ReplaceUnless(fill) if operand == 0.0 => fill,
        Adjustment::ReplaceWhere(_) | Adjustment::ReplaceUnless(_) => score,
    }
}
