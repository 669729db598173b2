//! The host's kernels, against arithmetic in i128 and float64.

use half::f16;
use onnx_kiln_kernels::exact::{self, Chain, Fault, Matrices, Operand, Passes, Product};
use onnx_kiln_kernels::{Bytes, Elements};
use onnx_kiln_plan::{Binary, BitOp, Dtype, ExactOp, ExactStep, Lanes, Unary};

use crate::support::*;

const INTEGERS: [Dtype; 8] = [
    Dtype::U8,
    Dtype::I8,
    Dtype::U16,
    Dtype::I16,
    Dtype::U32,
    Dtype::I32,
    Dtype::U64,
    Dtype::I64,
];

fn all_types() -> Vec<Dtype> {
    [
        &INTEGERS[..],
        &[Dtype::BOOL, Dtype::F16, Dtype::F32, Dtype::F64],
    ]
    .concat()
}

fn numeric_type(draw: &mut Draw) -> Dtype {
    let integer = draw.pick(&INTEGERS);
    draw.pick(&[integer, integer, integer, Dtype::F64])
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Number {
    Integer(i128),
    Float(f64),
}

use Number::{Float, Integer};

impl Number {
    fn cast(self, to: Dtype) -> Self {
        let (lowest, highest) = to.range();
        match (self, to) {
            (Integer(x), Dtype::BOOL) => Integer((x != 0).into()),
            (Float(x), Dtype::BOOL) => Integer((x != 0.0).into()),
            (Integer(x), Dtype::F64) => Float(x as f64),
            (Integer(x), Dtype::F32 | Dtype::F16) => Float((x as f32).into()).cast(to),
            (Integer(x), _) => {
                Integer(x.wrapping_sub(lowest).rem_euclid(highest - lowest + 1) + lowest)
            }
            (Float(_), Dtype::F64) => self,
            (Float(x), Dtype::F32) => Float((x as f32).into()),
            (Float(x), Dtype::F16) => Float(f16::from_f32(x as f32).into()),
            (Float(x), Dtype::U64) => Integer((x as u64).into()),
            (Float(x), _) => Integer((x as i64).into()).cast(to),
        }
    }

    fn bits(self, dtype: Dtype) -> u64 {
        match (self, dtype) {
            (Integer(x), _) => x as u64,
            (Float(x), Dtype::F16) => f16::from_f64(x).to_bits().into(),
            (Float(x), Dtype::F32) => (x as f32).to_bits().into(),
            (Float(x), _) => x.to_bits(),
        }
    }
}

fn encode(numbers: &[Number], dtype: Dtype) -> Bytes {
    let element = |x: &Number| {
        x.bits(dtype)
            .to_le_bytes()
            .into_iter()
            .take(dtype.bits() / 8)
    };
    Bytes::copy_of(&numbers.iter().flat_map(element).collect::<Vec<u8>>()).unwrap()
}

fn decode(bytes: &[u8], dtype: Dtype) -> Vec<Number> {
    let element = |at| match (dtype.integer_at(bytes, at), dtype) {
        (bits, Dtype::F16) => Float(f16::from_bits(bits as u16).into()),
        (bits, Dtype::F32) => Float(f32::from_bits(bits as u32).into()),
        (bits, Dtype::F64) => Float(f64::from_bits(bits as u64)),
        (bits, Dtype::U64) => Integer((bits as u64).into()),
        (integer, _) => Integer(integer.into()),
    };
    (0..bytes.len() * 8 / dtype.bits()).map(element).collect()
}

fn same(actual: &[u8], expected: &[Number], dtype: Dtype) -> Result<(), String> {
    let actual = decode(actual, dtype);
    assert_eq!(actual.len(), expected.len());
    let differs = |&at: &usize| match (actual[at], expected[at]) {
        (Float(a), Float(b)) => a.to_bits() != b.to_bits() && !(a.is_nan() && b.is_nan()),
        (a, b) => a != b,
    };
    (0..actual.len()).find(differs).map_or(Ok(()), |at| {
        Err(format!(
            "{dtype} {at} is {:?}, not {:?}",
            actual[at], expected[at]
        ))
    })
}

/// At times all are small, since some kernels choose a path by that.
fn numbers(draw: &mut Draw, dtype: Dtype, len: usize) -> Vec<Number> {
    const FLOATS: [f64; 7] = [
        -0.0,
        1e-300,
        1e300,
        2147483648.0,
        f64::NEG_INFINITY,
        f64::NAN,
        -0.5,
    ];
    let kinds = draw.pick(&[1, 4]);
    let (lowest, highest) = dtype.range();
    let mut number = || match (draw.0.u8(..kinds), dtype.is_float()) {
        (0, false) => Integer(draw.0.i128(-9..70)),
        (0, true) => Float(f64::from(draw.0.i32(-2000..2000)) / 4.0),
        (1, false) => Integer(draw.pick(&[lowest, highest, -1, 0, 1])),
        (1, true) => Float(draw.pick(&FLOATS)),
        (_, false) => Integer((draw.0.i64(..) >> draw.0.u8(..64)).into()),
        (_, true) => Float((draw.0.f64() - 0.5) * 2_f64.powi(draw.0.i32(-30..70))),
    };
    (0..len).map(|_| number().cast(dtype)).collect()
}

fn binary(op: Binary, a: Number, b: Number) -> Result<Number, Fault> {
    use Binary::*;
    Ok(match (op, a, b) {
        (Equal, ..) => Integer((a == b).into()),
        (Less, ..) => Integer((a < b).into()),
        (LessOrEqual, ..) => Integer((a <= b).into()),
        (Max | Min, _, Float(x)) if x.is_nan() => b,
        (Max, ..) if a < b => b,
        (Min, ..) if b < a => b,
        (Max | Min, ..) => a,
        (Div | Fmod, Integer(dividend), Integer(0)) => {
            return Err(Fault::DivisionByZero { dividend });
        }
        (_, Integer(a), Integer(b)) => Integer(match op {
            Add => a.wrapping_add(b),
            Sub => a - b,
            Div => a / b,
            Fmod => a % b,
            Pow if a.abs() == 1 => a.pow((b & 1) as u32),
            Pow if b < 0 => 0,
            Pow => a.wrapping_pow(b as u32),
            PRelu if a >= 0 => a,
            _ => a.wrapping_mul(b),
        }),
        (_, Float(a), Float(b)) => Float(match op {
            Add => a + b,
            Sub => a - b,
            Div => a / b,
            Fmod => a % b,
            Pow => a.powf(b),
            PRelu if a >= 0.0 => a,
            _ => a * b,
        }),
        _ => unreachable!(),
    })
}

fn unary(op: Unary, x: Number) -> Number {
    match (op, x) {
        (Unary::Abs, Integer(x)) => Integer(x.abs()),
        (Unary::Abs, Float(x)) => Float(x.abs()),
        (Unary::Neg, Integer(x)) => Integer(-x),
        (Unary::Neg, Float(x)) => Float(-x),
        (Unary::Relu, Integer(x)) => Integer(x.max(0)),
        (Unary::Relu, Float(x)) => Float(x.clamp(0.0, f64::INFINITY)),
        (_, Integer(x)) => Integer(x.signum()),
        (_, Float(x)) => Float(if x == 0.0 { 0.0 } else { x.signum() }),
    }
}

fn bitwise(op: BitOp, a: Number, b: Number) -> Number {
    let (Integer(a), Integer(b)) = (a, b) else {
        unreachable!()
    };
    Integer(match op {
        BitOp::And => a & b,
        BitOp::Or => a | b,
        BitOp::Xor => a ^ b,
        BitOp::Not => !a,
        BitOp::ShiftLeft => a << (b as u128).min(64),
        BitOp::ShiftRight => a >> (b as u128).min(64),
    })
}

fn evaluate(program: &[ExactStep], operand: impl Fn(usize) -> Number) -> Result<Number, Fault> {
    let mut values: Vec<Number> = Vec::new();
    for step in program {
        let of = |at: u8| values[usize::from(at)];
        let value = match step.op {
            ExactOp::Load(number) => operand(number.into()),
            ExactOp::Cast(x) => of(x),
            ExactOp::Unary(op, x) => unary(op, of(x)),
            ExactOp::Binary(op, a, b) => binary(op, of(a), of(b))?,
            ExactOp::Bitwise(op, a, b) => bitwise(op, of(a), of(b)),
            ExactOp::Select(test, a, b) => of(if of(test) == Integer(1) { a } else { b }),
        };
        values.push(value.cast(step.dtype));
    }
    Ok(values[program.len() - 1])
}

/// On three operands of this type. It divides at most once, so that one element is the first to fail.
fn program(draw: &mut Draw, dtype: Dtype) -> Vec<ExactStep> {
    use {Binary::*, BitOp::*, Unary::*};
    let step = |op, dtype| ExactStep { op, dtype };
    let mut program: Vec<_> = (0..3).map(|at| step(ExactOp::Load(at), dtype)).collect();
    let mut own = vec![0, 1, 2];
    for round in 0..draw.0.usize(..4) {
        let (a, b, next) = (own[own.len() - 1], draw.pick(&own), program.len() as u8);
        let (a, b) = draw.pick(&[(a, b), (b, a)]);
        let op = match draw.0.u8(..8) {
            0 => ExactOp::Unary(draw.pick(&[Abs, Neg, Relu, Sign]), a),
            1 if round == 0 => ExactOp::Binary(draw.pick(&[Div, Fmod]), a, b),
            2 => {
                let test = ExactOp::Binary(draw.pick(&[Equal, Less, LessOrEqual]), a, b);
                program.push(step(test, Dtype::BOOL));
                ExactOp::Select(next, a, draw.pick(&own))
            }
            3 => {
                program.push(step(ExactOp::Cast(a), draw.pick(&all_types())));
                ExactOp::Cast(next)
            }
            4 if !dtype.is_float() => {
                ExactOp::Bitwise(draw.pick(&[And, Or, Xor, Not, ShiftLeft, ShiftRight]), a, b)
            }
            5 if !dtype.is_float() => {
                program.push(step(ExactOp::Cast(b), Dtype::I8));
                program.push(step(ExactOp::Cast(next), Dtype::I64));
                ExactOp::Binary(Pow, a, next + 1)
            }
            _ => ExactOp::Binary(draw.pick(&[Add, Sub, Mul, Max, Min, PRelu]), a, b),
        };
        own.push(program.len() as u8);
        program.push(step(op, dtype));
    }
    program
}

#[case]
fn chains_compute_in_each_type_on_any_broadcast() {
    for_seeds(1500, |draw| {
        let dtype = numeric_type(draw);
        let program = program(draw, dtype);
        let most_columns = if draw.0.u8(..100) == 0 { 40_000 } else { 300 };
        let [rows, columns] = [5, most_columns].map(|most| draw.size(most));
        let len = rows * columns;
        let strides = draw.pick(&[[1, 0], [0, 1], [1, rows]]);
        let values = [len, 1, len].map(|len| numbers(draw, dtype, len));
        let operand = |number: usize, at: usize| match number {
            0 => values[0][at],
            1 => values[1][0],
            _ => values[2][at / columns * strides[0] + at % columns * strides[1]],
        };
        let expected: Result<Vec<Number>, Fault> = (0..len)
            .map(|at| evaluate(&program, |number| operand(number, at)))
            .collect();

        let [mut dense, scalar, strided] = values.each_ref().map(|values| encode(values, dtype));
        let steps = strides.map(|stride| stride as isize);
        let view = Elements::new(&strided, dtype.bits() / 8, 0, &[rows, columns], &steps);
        let mut operands = [
            Operand::Overwritten,
            Operand::Scalar(&scalar),
            Operand::strided(&view),
        ];
        let (is_in_place, copy) = (draw.0.bool(), encode(&values[0], dtype));
        if !is_in_place {
            operands[0] = Operand::Dense(&copy);
        }
        let chain = Chain {
            program: &program,
            passes: Passes::of(Lanes::of(&program)),
            operands: &operands,
            len,
        };
        let actual = match is_in_place {
            true => chain.run_in_place(&mut dense).map(|()| dense),
            false => chain.run(),
        };
        let outcome = match (actual, expected) {
            (Ok(actual), Ok(expected)) => same(&actual, &expected, dtype),
            (Err(actual), Err(expected)) if actual == expected => Ok(()),
            (actual, expected) => Err(format!("{:?}, not {:?}", actual.err(), expected.err())),
        };
        outcome.map_err(|what| format!("{what} for {program:?}"))
    });
}

#[case]
fn every_type_is_cast_to_every_other() {
    for_seeds(8, |draw| {
        for from in all_types() {
            for to in all_types() {
                let len = draw.size(1500);
                let values = numbers(draw, from, len);
                let expected: Vec<_> = values.iter().map(|x| x.cast(to)).collect();
                let actual = exact::cast(&encode(&values, from), from, to).unwrap();
                same(&actual, &expected, to).map_err(|what| format!("from {from}, {what}"))?;
            }
        }
        Ok(())
    });
}

#[case]
fn every_float16_widens_exactly_and_its_neighbours_round_to_even() {
    let halves: Vec<_> = (0..=u16::MAX).map(|bits| Integer(bits.into())).collect();
    let halves = encode(&halves, Dtype::U16);
    let floats = exact::cast(&halves, Dtype::F16, Dtype::F32).unwrap();
    assert_eq!(
        same(&floats, &decode(&halves, Dtype::F16), Dtype::F32),
        Ok(())
    );

    let near_ties = (0..1 << 20).step_by(3).flat_map(|top: i128| {
        let tie = top << 12;
        [tie - 1, tie, tie + 1].map(Integer)
    });
    let floats = encode(&near_ties.collect::<Vec<_>>(), Dtype::U32);
    let halves = exact::cast(&floats, Dtype::F32, Dtype::F16).unwrap();
    for (float, half) in floats.as_chunks().0.iter().zip(halves.as_chunks().0) {
        let expected = f16::from_f32(f32::from_le_bytes(*float));
        assert_eq!(u16::from_le_bytes(*half), expected.to_bits(), "{float:?}");
    }
}

/// Whole and small where they are float64, so that sums in any order are exact.
fn terms(draw: &mut Draw, dtype: Dtype, len: usize) -> Vec<Number> {
    if !dtype.is_float() {
        return numbers(draw, dtype, len);
    }
    let mut term = || Float(draw.pick(&[1.0, -1.0, 1.0, 3.0, 7.0]));
    (0..len).map(|_| term()).collect()
}

#[case]
fn folds_join_the_middle_axis() {
    for_seeds(400, |draw| {
        let dtype = numeric_type(draw);
        let most = draw.pick(&[[3, 9000, 3], [9, 900, 1], [3, 4, 5000], [9, 40, 40]]);
        let split @ [outer, rows, inner] = most.map(|most| draw.size(most));
        let op = match draw.pick(&[Binary::Add, Binary::Mul, Binary::Max, Binary::Min]) {
            Binary::Mul if dtype.is_float() && rows > 15 => Binary::Add,
            op => op,
        };
        let mut values = terms(draw, dtype, outer * rows * inner);
        values[0] = draw.pick(&[values[0], Float(f64::NAN).cast(dtype)]);
        let total = |[matrix, column]: [usize; 2]| {
            let terms = (0..rows).map(|row| values[(matrix * rows + row) * inner + column]);
            terms.reduce(|a, b| binary(op, a, b).unwrap().cast(dtype))
        };
        let expected: Vec<_> = indices([outer, inner]).filter_map(total).collect();
        let passes = Passes::of(Lanes::Doubles);
        let actual = exact::fold(&encode(&values, dtype), dtype, split, op, passes).unwrap();
        same(&actual, &expected, dtype).map_err(|what| format!("{what} for {op:?} of {split:?}"))
    });
}

#[case]
fn rows_give_their_first_largest_element_and_their_exact_mean() {
    for_seeds(400, |draw| {
        let (dtype, rows, row_len) = (numeric_type(draw), draw.size(20), draw.size(700));
        let values = numbers(draw, dtype, rows * row_len);
        let bytes = encode(&values, dtype);
        let position = |row: &[Number]| {
            let first_nan = row.iter().position(|x| x.partial_cmp(x).is_none());
            let larger = |best: usize, at: usize| if row[at] > row[best] { at } else { best };
            Integer(first_nan.unwrap_or_else(|| (0..row_len).fold(0, larger)) as i128)
        };
        let expected: Vec<_> = values.chunks(row_len).map(position).collect();
        same(
            &exact::arg_max(&bytes, dtype, row_len).unwrap(),
            &expected,
            Dtype::I64,
        )?;
        if dtype.is_float() {
            return Ok(());
        }

        let mean = |row: &[Number]| {
            let sum = row
                .iter()
                .try_fold(Integer(0), |sum, &x| binary(Binary::Add, sum, x));
            binary(Binary::Div, sum.unwrap(), Integer(row_len as i128))
                .unwrap()
                .cast(Dtype::I64)
        };
        let expected: Vec<_> = values.chunks(row_len).map(mean).collect();
        same(
            &exact::integer_mean(&bytes, dtype, row_len).unwrap(),
            &expected,
            Dtype::I64,
        )
    });
}

fn check_product<T: bytemuck::Pod>(
    draw: &mut Draw,
    dtype: Dtype,
    run: fn(&Product<T>) -> Bytes,
) -> Result<(), String> {
    let [batch, rows, depth, columns] = [3, 40, 20, 20].map(|most| draw.size(most));
    let mut factor = |lines: usize| {
        let strides = draw.pick(&[[depth, 1], [1, lines]]);
        let between = draw.pick(&[0, lines * depth]);
        let starts: Vec<usize> = (0..batch).map(|matrix| matrix * between).collect();
        let values = terms(draw, dtype, batch * lines * depth);
        (encode(&values, dtype), values, starts, strides)
    };
    let factors = [factor(rows), factor(columns)];
    let element = |side: usize, matrix: usize, line: usize, step: usize| {
        let (_, values, starts, strides) = &factors[side];
        values[starts[matrix] + line * strides[0] + step * strides[1]]
    };
    let sum = |[matrix, row, column]: [usize; 3]| {
        (0..depth).fold(Integer(0).cast(dtype), |sum, step| {
            let [a, b] = [
                element(0, matrix, row, step),
                element(1, matrix, column, step),
            ];
            let product = binary(Binary::Mul, a, b).unwrap();
            binary(Binary::Add, sum, product).unwrap().cast(dtype)
        })
    };
    let expected: Vec<_> = indices([batch, rows, columns]).map(sum).collect();
    let [left, right] = factors
        .each_ref()
        .map(|(bytes, _, starts, strides)| Matrices {
            elements: bytemuck::cast_slice(bytes),
            starts,
            line_stride: strides[0] as isize,
            depth_stride: strides[1] as isize,
        });
    let product = Product {
        left,
        right,
        rows,
        depth,
        columns,
    };
    same(&run(&product), &expected, dtype)
}

#[case]
fn products_are_exact_in_any_layout() {
    for_seeds(200, |draw| {
        check_product::<u64>(draw, Dtype::F64, |product| product.of_doubles().unwrap())?;
        check_product::<u32>(draw, Dtype::I32, |product| product.of_integers().unwrap())?;
        check_product::<u64>(draw, Dtype::U64, |product| product.of_integers().unwrap())
    });
}

#[case]
fn exponentials_of_float64_hold_to_their_last_bits() {
    let special = [
        0.0, -0.0, 1e-300, 709.78, 709.79, -745.1, -745.2, 1e300, -1e300,
    ];
    let sweep = (-8000..8000).map(|at| f64::from(at) * 0.094_7);
    let not_finite = [f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let x: Vec<f64> = sweep.chain(special).chain(not_finite).collect();
    let sigmoid: fn(f64) -> f64 = |x| 1.0 / (1.0 + (-x).exp());
    let exp: fn(f64) -> f64 = f64::exp;
    for (op, definition) in [(Unary::Sigmoid, sigmoid), (Unary::Exp, exp)] {
        let dtype = Dtype::F64;
        let chain = Chain {
            program: &[ExactOp::Load(0), ExactOp::Unary(op, 0)].map(|op| ExactStep { op, dtype }),
            passes: Passes::of(Lanes::Doubles),
            operands: &[Operand::Dense(bytemuck::cast_slice(&x))],
            len: x.len(),
        };
        let actual = chain.run().unwrap();
        for (&x, &actual) in x.iter().zip(bytemuck::cast_slice::<u8, f64>(&actual)) {
            let expected = definition(x);
            let is_near = actual.to_bits().abs_diff(expected.to_bits()) <= 4;
            assert!(
                is_near || actual.is_nan() && x.is_nan(),
                "{op:?} of {x} is {actual}, not {expected}"
            );
        }
    }
}
