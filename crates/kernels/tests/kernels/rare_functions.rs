use onnx_kiln_kernels::program::{Step, Unary};
use onnx_kiln_kernels::{Operand, Strided, map};

use crate::support::*;

#[case]
fn rare_functions_are_accurate_in_and_beyond_their_fast_range() {
    use Unary::*;
    let tiny_to_one = (0..1600).map(|at| 0.95_f32.powi(at));
    let nearly_one = (0..300).map(|at| 1.0 - 0.95_f32.powi(at));
    let fractions: Vec<f32> = tiny_to_one.chain(nearly_one).chain([0.0]).collect();
    let scaled = |map: fn(f32) -> f32| -> Vec<f32> { fractions.iter().copied().map(map).collect() };
    // One value outside the fast range takes its neighbours off the fast path, so each sweep runs alone.
    let sweeps = [
        scaled(|x| x * 0.999_999),
        scaled(|x| x),
        scaled(|x| 1.0 + x),
        scaled(|x| x * 88.0),
        scaled(|x| x * 8000.0),
        scaled(|x| 1.0 + x * 1e17),
        vec![0.0, 1.0, 1e30, f32::INFINITY, f32::NAN],
    ];
    for op in [Acos, Acosh, Asin, Asinh, Atan, Atanh, Cosh, Sinh, Tan] {
        for (sweep, sign) in sweeps
            .iter()
            .flat_map(|sweep| [(sweep, 1.0), (sweep, -1.0)])
        {
            let x: Vec<f32> = sweep.iter().map(|x| x * sign).collect();
            let operands = [Operand::Tensor(Strided::dense(&x, &[x.len()]))];
            let actual = map(&[Step::Load(0), Step::Unary(op, 0)], &operands, x.len()).unwrap();
            for (&x, &actual) in x.iter().zip(actual.iter()) {
                let expected = op.apply(x);
                let is_same = actual == expected || actual.is_nan() && expected.is_nan();
                let is_near = (actual - expected).abs() <= 1e-6 * expected.abs() + 1e-37;
                let keeps_sign = actual.is_nan() || actual.signum() == expected.signum();
                assert!(
                    (is_same || is_near && expected.is_finite()) && keeps_sign,
                    "{op:?} of {x} is {actual}, not {expected}"
                );
            }
        }
    }
}
