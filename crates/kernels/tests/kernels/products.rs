use onnx_kiln_kernels::gemm::{
    self, BlockMatrix, BlockWeights, CodeLayout, CodedMatrix, CodedWeights, Instructions, Matrix,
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

fn instructions(draw: &mut Draw) -> Instructions {
    draw.pick(&Instructions::available().collect::<Vec<_>>())
}

#[case]
fn quantized_linear() {
    for_seeds(300, |draw| {
        let shape @ [rows, depth, columns] = shape(draw);
        let (x, how) = (draw.floats(rows * depth), draw.quantization());
        let (mut values, scales, zero_points) = draw.quantized(depth * columns, columns);
        if draw.0.bool() {
            // As in trained layers, most weights lie near their zero point, and a few far from it.
            let (divisor, rarity) = (draw.pick(&[2, 5]), draw.pick(&[20, 500]));
            for (value, zero_point) in values.iter_mut().zip(zero_points.iter().cycle()) {
                if draw.0.u32(..rarity) > 0 {
                    *value = zero_point.saturating_add(*value / divisor);
                }
            }
        }
        let (steps, scale) = quantize(&x, how);
        let mut sums = naive_product(shape, &steps, |k, n| {
            f32::from(values[k * columns + n]) - f32::from(zero_points[n])
        });
        sums.data
            .iter_mut()
            .zip(scales.iter().cycle())
            .for_each(|(sum, each)| *sum *= each * scale);
        let weights = QuantizedWeights {
            values: &values,
            scales: &scales,
            zero_points: &zero_points,
        };
        let matrix = QuantizedMatrix::pack_for(weights, instructions(draw)).unwrap();
        draw.check_product(sums, 1e-6, |epilogue| {
            matrix.linear(&x, how, epilogue).unwrap().to_vec()
        })
    });
}

/// Whole tiles with any instruction set, and a single row.
const ROWS_AND_ONE: usize = 25;

#[case]
fn extreme_integers_do_not_saturate() {
    let (rows, depth, columns) = (ROWS_AND_ONE, 256, 9);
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
            (-128, -64, 0),
            (127, 65, 0),
            (127, 32, 0),
            (-128, -32, 0),
            (0, 33, 0),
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
            let centered = |weight: i8| f32::from(weight) - f32::from(shift);
            let exact = x * (centered(first) + centered(weight) * (depth - 1) as f32);
            for instructions in Instructions::available() {
                let matrix = QuantizedMatrix::pack_for(weights, instructions).unwrap();
                let sums = matrix.linear(&vec![x; rows * depth], how, &Epilogue::NONE);
                assert_eq!(
                    *sums.unwrap(),
                    *vec![exact; rows * columns],
                    "{instructions:?}"
                );
            }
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

/// Each 32 values of a row, in steps of a 127th of their largest.
fn rounded_to_bytes(x: &[f32], depth: usize) -> Vec<f32> {
    let groups = x.chunks(depth).flat_map(|row| row.chunks(32));
    let rounded = groups.flat_map(|group| {
        let step = group.iter().fold(0.0_f32, |most, x| most.max(x.abs())) / 127.0;
        group
            .iter()
            .map(move |x| (x * (1.0 / step)).round_ties_even() * step)
    });
    rounded.collect()
}

fn block_weight(weights: BlockWeights, row: usize, column: usize) -> f32 {
    let Blocks { bits, block, .. } = weights.blocks;
    let first_block = column * weights.blocks.per_column();
    let (bit, at) = (
        (first_block * block + row) * bits,
        first_block + row / block,
    );
    let value = (weights.values[bit / 8] >> (bit % 8)) & (u8::MAX >> (8 - bits));
    (f32::from(value) - weights.zero_points[at]) * weights.scales[at]
}

#[case]
fn block_linear() {
    for_seeds(300, |draw| {
        let shape @ [rows, depth, columns] = shape(draw);
        let blocks = Blocks {
            depth,
            columns,
            bits: draw.pick(&[2, 4, 4, 4, 8]),
            block: draw.pick(&[16, 32, 32, 64, 128]),
            may_round_input: draw.0.bool(),
        };
        let count = columns * blocks.per_column();
        let values: Vec<u8> = (0..count * blocks.block * blocks.bits / 8)
            .map(|_| draw.0.u8(..))
            .collect();
        let (mut x, scales) = (draw.floats(rows * depth), draw.floats(count));
        if blocks.may_round_input {
            // Rounding these again changes nothing.
            x = rounded_to_bytes(&x, depth);
        }
        let uniform = draw.pick(&[Some(8.0), Some(8.0), Some(2.5), None]);
        let zero_points: Vec<f32> = (0..count)
            .map(|_| uniform.unwrap_or_else(|| draw.0.u8(..16).into()))
            .collect();
        let weights = BlockWeights {
            blocks,
            values: &values,
            scales: &scales,
            zero_points: &zero_points,
        };
        let sums = naive_product(shape, &x, |k, n| block_weight(weights, k, n));
        let matrix = BlockMatrix::pack_for(weights, instructions(draw)).unwrap();
        draw.check_product(sums, 1e-5, |epilogue| {
            matrix.linear(&x, epilogue).unwrap().to_vec()
        })
    });
}

/// Compares a product by 4-bit weights, which all have one byte, with that of `expected_x`.
fn check_nibbles(
    x: &[f32],
    expected_x: &[f32],
    byte: u8,
    may_round_input: bool,
    tolerance: f32,
) -> Result<(), String> {
    let (depth, columns) = (64, 3);
    let weights = BlockWeights {
        blocks: Blocks {
            depth,
            columns,
            bits: 4,
            block: 32,
            may_round_input,
        },
        values: &vec![byte; depth * columns / 2],
        scales: &[0.5; 6],
        zero_points: &[8.0; 6],
    };
    let shape = [x.len() / depth, depth, columns];
    let expected = naive_product(shape, expected_x, |k, n| block_weight(weights, k, n)).data;
    // `close` is relative only from one up.
    let unit = x
        .iter()
        .filter(|x| x.is_finite())
        .fold(f32::MIN_POSITIVE, |most, x| most.max(x.abs()));
    let in_units = |values: &[f32]| values.iter().map(|x| x / unit / 32.0).collect::<Vec<_>>();
    Instructions::available().try_for_each(|instructions| {
        let matrix = BlockMatrix::pack_for(weights, instructions).unwrap();
        let actual = matrix.linear(x, &Epilogue::NONE).unwrap();
        close(&in_units(&actual), &in_units(&expected), tolerance)
    })
}

#[case]
fn nibbles_round_their_input_only_where_allowed() {
    for_seeds(20, |draw| {
        let len = 64 * draw.pick(&[1, 3, ROWS_AND_ONE]);
        let (x, byte) = (draw.floats(len), draw.0.u8(..));
        check_nibbles(&x, &rounded_to_bytes(&x, 64), byte, true, 2e-6)?;
        check_nibbles(&x, &x, byte, false, 2e-6)
    });
}

#[case]
fn nibbles_keep_extreme_inputs() {
    for_seeds(200, |draw| {
        let size = draw.pick(&[0.0, 1e-30, 1e-19, 1.0, -1.0, 9e8, 1e30]);
        let mut x = vec![size; 64 * draw.pick(&[1, ROWS_AND_ONE])];
        let at = draw.0.usize(..x.len());
        x[at] = draw.pick(&[
            size,
            size,
            -size,
            f32::NAN,
            f32::INFINITY,
            f32::NEG_INFINITY,
        ]);
        check_nibbles(
            &x,
            &x,
            draw.pick(&[0x00, 0xff, 0x0f, 0x88]),
            draw.0.bool(),
            1e-5,
        )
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
            [2, 3, 3, 70, 70, 70].map(|most| draw.size(most));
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
        // Windows that slide with the queries, at a place of their own in each sequence.
        let (window, shift, has_spans) = (draw.size(keys), draw.size(keys), draw.0.bool());
        let span = |[b, q]: [usize; 2]| {
            let end = keys.min(q + 1 + shift * (2 - b) / 2);
            if has_spans {
                end.saturating_sub(window) as u32..end as u32
            } else {
                0..keys as u32
            }
        };
        let spans: Vec<_> = indices([batch, queries]).map(span).collect();
        let attend = |[b, q, h]: [usize; 3]| {
            let dot = |k| {
                sum((0..depth).map(|d| query.at([b, h, q, d]) * key.at([b, h / sharing, k, d])))
            };
            let score = |k: usize| {
                let adjust = |score, (kind, operand): &(_, Tensor<4>)| {
                    adjusted(score, *kind, operand.at([b, h, q, k]))
                };
                if !span([b, q]).contains(&(k as u32)) {
                    return f32::NEG_INFINITY;
                }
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
                clears_nan: false,
                adjustments,
                spans: has_spans.then_some(&spans[..]),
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
