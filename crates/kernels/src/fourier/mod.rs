//! Discrete Fourier transforms of any length, in n log n. They compute in float64, so a float32 result is rounded once.

mod bluestein;
mod complex;
mod factored;
mod real;

use self::bluestein::Bluestein;
use self::complex::Complex;
use self::factored::Factored;
use self::real::RealTransform;
use crate::Result;
use crate::buffer::filled;

/// A transform, as the operator DFT describes it. A complex number is two floats, the real part first.
#[derive(Clone, Copy, Debug)]
pub struct Fourier {
    /// From 1 to `MAX_LEN`.
    pub len: usize,
    pub has_complex_input: bool,
    pub inverse: bool,
    /// Whether the spectrum has only its first `len / 2 + 1` bins. The inverse of such a spectrum is real.
    pub onesided: bool,
}

impl Fourier {
    /// Over six minutes of sound at 44.1 kHz, in one transform.
    pub const MAX_LEN: usize = 1 << 24;

    fn bins(self) -> usize {
        if self.onesided {
            self.len / 2 + 1
        } else {
            self.len
        }
    }

    fn has_real_output(self) -> bool {
        self.inverse && self.onesided
    }

    /// How many numbers it takes, and the floats in each.
    pub fn input_dims(self) -> [usize; 2] {
        let count = if self.inverse { self.bins() } else { self.len };
        [count, if self.has_complex_input { 2 } else { 1 }]
    }

    /// The same for what it gives.
    pub fn output_dims(self) -> [usize; 2] {
        if self.has_real_output() {
            [self.len, 1]
        } else {
            [self.bins(), 2]
        }
    }

    pub fn prepare(self) -> Result<PreparedFourier> {
        assert!(
            (1..=Self::MAX_LEN).contains(&self.len),
            "the length is out of range"
        );
        let method = if self.has_real_output() {
            Method::ToReal(RealTransform::new(self.len)?)
        } else if self.has_complex_input {
            Method::Complex(ComplexTransform::new(self.len)?)
        } else {
            Method::FromReal(RealTransform::new(self.len)?)
        };
        Ok(PreparedFourier { form: self, method })
    }
}

/// The tables and the working memory, for any number of signals.
pub struct PreparedFourier {
    form: Fourier,
    method: Method,
}

enum Method {
    Complex(ComplexTransform),
    FromReal(RealTransform),
    ToReal(RealTransform),
}

impl PreparedFourier {
    /// Transforms one signal.
    pub fn apply(&mut self, input: &[f64], output: &mut [f64]) {
        let form = self.form;
        let floats = |[count, parts]: [usize; 2]| count * parts;
        assert!(
            input.len() == floats(form.input_dims()) && output.len() == floats(form.output_dims()),
            "the signal does not fit the transform"
        );
        // The inverse is the forward transform between two conjugations, over the length.
        let (sign, divisor) = if form.inverse {
            (-1.0, form.len as f64)
        } else {
            (1.0, 1.0)
        };
        // Adding zero turns -0 into 0, so that the phase of a real bin does not depend on the method.
        let finish = |bin: Complex| [bin.re / divisor + 0.0, sign * bin.im / divisor + 0.0];
        match &mut self.method {
            Method::Complex(transform) => {
                let number = |at| Complex::new(input[2 * at], sign * input[2 * at + 1]);
                let bins = transform.forward(number);
                for (place, &bin) in output.as_chunks_mut().0.iter_mut().zip(bins) {
                    *place = finish(bin);
                }
            }
            Method::FromReal(transform) => {
                let bins = transform.forward(|at| input[at]);
                for (at, place) in output.as_chunks_mut().0.iter_mut().enumerate() {
                    *place = finish(mirrored(bins, form.len, at));
                }
            }
            Method::ToReal(transform) => {
                // For a real signal, `re - im` of its spectrum is its Hartley transform, which is its own inverse.
                let bins = transform.forward(|at| hartley_bin(input, form, at));
                for (at, place) in output.iter_mut().enumerate() {
                    let bin = mirrored(bins, form.len, at);
                    *place = (bin.re - bin.im) / divisor;
                }
            }
        }
    }
}

/// Any bin of a real signal's spectrum, from the first half of them.
fn mirrored(bins: &[Complex], len: usize, at: usize) -> Complex {
    match bins.get(at) {
        Some(&bin) => bin,
        None => bins[len - at].conjugate(),
    }
}

/// `re - im` of any bin, from a one-sided spectrum.
fn hartley_bin(spectrum: &[f64], form: Fourier, at: usize) -> f64 {
    let stored = at.min(form.len - at);
    if !form.has_complex_input {
        return spectrum[stored];
    }
    let (re, im) = (spectrum[2 * stored], spectrum[2 * stored + 1]);
    if at == 0 || 2 * at == form.len {
        // A bin that is its own mirror image is real, whatever the spectrum says.
        re
    } else if at == stored {
        re - im
    } else {
        re + im
    }
}

/// The forward transform of complex numbers.
struct ComplexTransform {
    algorithm: Algorithm,
    values: Vec<Complex>,
}

enum Algorithm {
    Factored(Factored),
    Bluestein(Bluestein),
}

impl ComplexTransform {
    fn new(len: usize) -> Result<Self> {
        let algorithm = match factored::radices(len) {
            Some(radices) => Algorithm::Factored(Factored::new(radices)?),
            None => Algorithm::Bluestein(Bluestein::new(len)?),
        };
        Ok(Self {
            algorithm,
            values: filled(len, Complex::ZERO)?,
        })
    }

    /// Takes each number by its position.
    fn forward(&mut self, number: impl Fn(usize) -> Complex) -> &[Complex] {
        for (at, place) in self.values.iter_mut().enumerate() {
            *place = number(at);
        }
        match &mut self.algorithm {
            Algorithm::Factored(factored) => factored.forward(&mut self.values),
            Algorithm::Bluestein(bluestein) => bluestein.forward(&mut self.values),
        }
        &self.values
    }
}
