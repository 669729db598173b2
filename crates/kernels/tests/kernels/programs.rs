use onnx_kiln_kernels::program::{Binary, Step, Unary, evaluate};
use onnx_kiln_kernels::{FEW, Operand, Strided, map, map_few};

use crate::support::*;

const SPECIAL: [f32; 11] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    2.0,
    0.5,
    1e30,
    -1e30,
    f32::INFINITY,
    f32::NEG_INFINITY,
    f32::NAN,
];

#[case]
fn functions_are_accurate_over_their_whole_range() {
    use Unary::*;
    let sweep = (-12_000..12_000)
        .map(|at| at as f32 * 0.007_9)
        .chain((1..60).map(|power| 0.3_f32.powi(power)));
    let sweep = (1..1537)
        .map(|at| 1.05_f32.powi(at - 768))
        .chain((1..1537).map(|at| at as f32 * 5.3))
        .chain(sweep);
    let x: Vec<f32> = sweep.chain(SPECIAL).collect();
    // The definitions of GELU lose their relative accuracy where one is added to nearly minus one.
    let relative = [Exp, Erf, Tanh, Sigmoid, Log, Sin, Cos, Softplus].map(|op| (op, 1e-37));
    for (op, floor) in relative.into_iter().chain([(Gelu, 1e-6), (GeluTanh, 1e-6)]) {
        let operands = [Operand::Tensor(Strided::dense(&x, &[x.len()]))];
        let actual = map(&[Step::Load(0), Step::Unary(op, 0)], &operands, x.len()).unwrap();
        for (&x, &actual) in x.iter().zip(actual.iter()) {
            let expected = op.apply(x);
            let near =
                (actual - expected).abs() <= 1e-6 * expected.abs() + floor && expected.is_finite();
            assert!(
                near || close(&[actual], &[expected], 0.0).is_ok(),
                "{op:?} of {x} is {actual}, not {expected}"
            );
        }
    }
}

#[case]
fn the_tail_of_gelu_tanh_keeps_its_relative_accuracy() {
    let x = [-3.0_f32, -3.75, -5.0, -7.0];
    let operands = [Operand::Tensor(Strided::dense(&x, &[4]))];
    let actual = map(
        &[Step::Load(0), Step::Unary(Unary::GeluTanh, 0)],
        &operands,
        4,
    )
    .unwrap();
    for (x, &actual) in x.map(f64::from).into_iter().zip(actual.iter()) {
        let expected =
            x / (1.0 + (-(8.0 / std::f64::consts::PI).sqrt() * (x + 0.044_715 * x.powi(3))).exp());
        assert!(
            (f64::from(actual) / expected - 1.0).abs() < 2e-5,
            "{actual} for {x}, not {expected}"
        );
    }
}

/// Only steps whose results are exactly defined, so that any difference is a fault of the planner.
fn exact_program(draw: &mut Draw, operands: u8) -> Vec<Step> {
    use {Binary::*, Unary::*};
    let mut program = vec![Step::Load(0)];
    for _ in 0..draw.0.usize(..20) {
        let len = program.len() as u8;
        let [a, b, c] = [(); 3].map(|()| {
            if draw.0.bool() {
                len - 1
            } else {
                draw.0.u8(..len)
            }
        });
        let op = draw.pick(&[
            Add,
            Add,
            Mul,
            Mul,
            Sub,
            Div,
            Max,
            Min,
            PRelu,
            Less,
            LessOrEqual,
            Equal,
            Fmod,
        ]);
        let constant = Step::Const(if draw.0.u8(..4) == 0 {
            draw.pick(&SPECIAL)
        } else {
            draw.floats(1)[0]
        });
        match draw.0.u8(..10) {
            0 => program.push(Step::Load(draw.0.u8(..operands))),
            1 => program.push(Step::Unary(
                draw.pick(&[Abs, Ceil, Floor, Round, Neg, Sqrt, Sign, IsNan, RoundToHalf]),
                a,
            )),
            2 => program.push(Step::Select(a, b, c)),
            3 | 4 => program.push(Step::Binary(op, a, b)),
            5 => program.extend([constant, Step::Binary(op, len, len - 1)]),
            6 => program.push(Step::Unary(Relu, a)),
            _ => program.extend([constant, Step::Binary(op, len - 1, len)]),
        }
    }
    program
}

#[case]
fn programs_round_as_written_on_any_broadcast() {
    for_seeds(1500, |draw| {
        let (program, dims) = (
            exact_program(draw, 4),
            [4, 30, 70].map(|most| draw.size(most)),
        );
        let mut tensors = [(); 3].map(|()| draw.strided(dims));
        tensors[1].data[0] = draw.pick(&SPECIAL);
        let mut operands = tensors
            .each_ref()
            .map(|tensor| Operand::Tensor(tensor.view()))
            .to_vec();
        operands.push(Operand::Scalar(1.5));
        let naive = |index| {
            evaluate(&program, |number| {
                tensors.get(number).map_or(1.5, |tensor| tensor.at(index))
            })
        };
        let expected: Vec<f32> = indices(dims).map(naive).collect();
        let actual = map(&program, &operands, expected.len()).unwrap();
        agree_exactly(&program, actual.to_vec(), expected)
    });
}

#[case]
fn programs_round_as_written_on_few_elements() {
    for_seeds(1500, |draw| {
        let program = exact_program(draw, 4);
        let any_len = draw.size(FEW);
        let len = draw.pick(&[1, 16, any_len, any_len, FEW]);
        let mut operands = [(); 4].map(|()| {
            let own_len = draw.pick(&[1, len, len]);
            draw.floats(own_len)
        });
        operands[1][0] = draw.pick(&SPECIAL);
        let operands = operands.each_ref().map(Vec::as_slice);
        let element = |operand: &[f32], at: usize| operand[at % operand.len()];
        let naive = |at| evaluate(&program, |number| element(operands[number], at));
        let actual = map_few(&program, &operands, len).unwrap();
        agree_exactly(&program, actual.to_vec(), (0..len).map(naive).collect())
    });
}

fn agree_exactly(
    program: &[Step],
    mut actual: Vec<f32>,
    mut expected: Vec<f32>,
) -> Result<(), String> {
    // Max and Min may return either zero, and a division shows which.
    if program.iter().any(|step| {
        matches!(
            step,
            Step::Binary(Binary::Max | Binary::Min, ..) | Step::Unary(Unary::Relu, _)
        )
    }) {
        actual
            .iter_mut()
            .chain(&mut expected)
            .filter(|x| x.is_infinite())
            .for_each(|x| *x = f32::INFINITY);
    }
    close(&actual, &expected, 0.0).map_err(|what| format!("{what} for {program:?}"))
}

#[case]
fn powers_of_negative_bases_are_real() {
    let x = [-3.0, -0.5, 0.0, 2.0, 9.0];
    for exponent in [2.0, 3.0, 0.5, -1.0] {
        let program = [
            Step::Load(0),
            Step::Const(exponent),
            Step::Binary(Binary::Pow, 0, 1),
        ];
        let actual = map(&program, &[Operand::Tensor(Strided::dense(&x, &[5]))], 5).unwrap();
        assert_eq!(close(&actual, &x.map(|x| x.powf(exponent)), 1e-7), Ok(()));
    }
}

#[case]
fn powers_are_within_a_rounding_and_exact_where_they_can_be() {
    for_seeds(300, |draw| {
        let len = draw.size(700);
        let is_finite = draw.0.u8(..4) != 0;
        let special = if is_finite { &SPECIAL[..8] } else { &SPECIAL };
        let mut number = |spread: f32| match draw.0.u8(..4) {
            0 => draw.pick(special),
            1 => f32::from(draw.0.i8(-12..=12)),
            2 => draw.floats(1)[0],
            _ => (draw.floats(1)[0] * spread).exp2(),
        };
        let pairs: Vec<_> = (0..len).map(|_| (number(63.0), number(3.0))).collect();
        let (bases, exponents): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        let operands = [&bases, &exponents].map(|x| Operand::Tensor(Strided::dense(x, &[len])));
        let program = [
            Step::Load(0),
            Step::Load(1),
            Step::Binary(Binary::Pow, 0, 1),
        ];
        let actual = map(&program, &operands, len).unwrap();
        for (&(base, exponent), &actual) in pairs.iter().zip(actual.iter()) {
            let precise = f64::from(base).powf(exponent.into());
            let expected = precise as f32;
            let slack = u32::from(!is_finite || f64::from(expected) != precise);
            let is_near = actual.to_bits().abs_diff(expected.to_bits()) <= slack;
            if !(is_near || actual.is_nan() && expected.is_nan()) {
                return Err(format!(
                    "{base} to the {exponent} is {actual}, not {expected}"
                ));
            }
        }
        Ok(())
    });
}

#[case]
fn rounding_to_half_holds_beside_every_tie() {
    let near_ties = (0..1 << 20).step_by(3).flat_map(|top: u32| {
        let tie = top << 12;
        [tie.wrapping_sub(1), tie, tie + 1].map(f32::from_bits)
    });
    let x: Vec<f32> = near_ties.chain([65519.996, 65520.0]).collect();
    let operands = [Operand::Tensor(Strided::dense(&x, &[x.len()]))];
    let program = [Step::Load(0), Step::Unary(Unary::RoundToHalf, 0)];
    let actual = map(&program, &operands, x.len()).unwrap();
    for (&x, actual) in x.iter().zip(actual.iter()) {
        let expected = Unary::RoundToHalf.apply(x);
        let agree = actual.to_bits() == expected.to_bits() || x.is_nan() && actual.is_nan();
        assert!(agree, "{x} becomes {actual}, not {expected}");
    }
}
