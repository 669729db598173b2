use std::f64::consts::TAU;

use onnx_kiln_kernels::Fourier;

use crate::support::*;

/// The whole complex sequence that the input stands for.
fn numbers(form: Fourier, input: &[f64]) -> Vec<[f64; 2]> {
    let [count, parts] = form.input_dims();
    let stored = |at: usize| {
        [
            input[at * parts],
            if parts == 2 { input[2 * at + 1] } else { 0.0 },
        ]
    };
    let number = |at: usize| {
        if at < count {
            return stored(at);
        }
        let [re, im] = stored(form.len - at);
        [re, -im]
    };
    (0..form.len).map(number).collect()
}

fn naive(form: Fourier, numbers: &[[f64; 2]], bin: usize) -> [f64; 2] {
    let len = form.len as f64;
    let (turn, divisor) = if form.inverse {
        (TAU, len)
    } else {
        (-TAU, 1.0)
    };
    let mut sum = [0.0; 2];
    for (at, [re, im]) in numbers.iter().enumerate() {
        let part = at as u64 * bin as u64 % form.len as u64;
        let (sin, cos) = (turn * part as f64 / len).sin_cos();
        sum = [sum[0] + re * cos - im * sin, sum[1] + re * sin + im * cos];
    }
    sum.map(|part| part / divisor)
}

/// Checks every form at this length, on two signals in turn, at `most_bins` of the results.
fn check(len: usize, most_bins: usize) {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    for flags in 0..8 {
        let form = Fourier {
            len,
            has_complex_input: flags & 1 != 0,
            inverse: flags & 2 != 0,
            onesided: flags & 4 != 0,
        };
        let [count, parts] = form.output_dims();
        let typical = (len as f64).powf(if form.inverse { -0.5 } else { 0.5 });
        let mut prepared = form.prepare().unwrap();
        for _ in 0..2 {
            let floats = 0..form.input_dims().iter().product();
            let input: Vec<f64> = floats.map(|_: usize| rng.f64() - 0.5).collect();
            let mut output = vec![f64::NAN; count * parts];
            prepared.apply(&input, &mut output);
            let numbers = numbers(form, &input);
            for bin in (0..count).step_by(count.div_ceil(most_bins)) {
                let found = &output[bin * parts..][..parts];
                for (found, expected) in found.iter().zip(naive(form, &numbers, bin)) {
                    assert!(
                        (found - expected).abs() < 1e-13 * typical,
                        "{form:?} gives {found} at {bin}, not {expected}"
                    );
                }
            }
        }
    }
}

#[case]
fn short_transforms() {
    (1..=64).for_each(|len| check(len, len));
}

#[case]
fn long_transforms() {
    for len in [
        400,
        441,
        512,
        23 * 23,
        2 * 7 * 11 * 13,
        29 * 29,
        2 * 1009,
        10_007,
    ] {
        check(len, 13);
    }
}

#[case]
fn the_mean_of_a_real_signal_has_no_phase() {
    for len in [20, 21, 31, 62] {
        let form = Fourier {
            len,
            has_complex_input: false,
            inverse: false,
            onesided: true,
        };
        let input: Vec<f64> = (0..len).map(|at| (at as f64).sin() - 1.0).collect();
        let mut output = vec![f64::NAN; len / 2 * 2 + 2];
        form.prepare().unwrap().apply(&input, &mut output);
        assert_eq!(output[1].to_bits(), 0);
    }
}
