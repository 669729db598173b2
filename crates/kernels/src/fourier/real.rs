//! The forward transform of real samples. An even number of them takes a complex transform of half the length.

use super::ComplexTransform;
use super::complex::{Complex, table};
use crate::Result;
use crate::buffer::filled;

pub struct RealTransform {
    inner: ComplexTransform,
    /// For an even length, the root of unity of each bin.
    twiddles: Option<Vec<Complex>>,
    bins: Vec<Complex>,
}

impl RealTransform {
    pub fn new(len: usize) -> Result<Self> {
        let (is_even, bins) = (len.is_multiple_of(2), len / 2 + 1);
        let twiddles = || table(bins, &|bin| Complex::root(bin, len as u64));
        Ok(Self {
            inner: ComplexTransform::new(if is_even { len / 2 } else { len })?,
            twiddles: is_even.then(twiddles).transpose()?,
            bins: filled(bins, Complex::ZERO)?,
        })
    }

    /// Takes each sample by its position, and gives the first `len / 2 + 1` bins. The others are their conjugates.
    pub fn forward(&mut self, sample: impl Fn(usize) -> f64) -> &[Complex] {
        let Some(twiddles) = &self.twiddles else {
            let spectrum = self.inner.forward(|at| Complex::new(sample(at), 0.0));
            self.bins.copy_from_slice(&spectrum[..=spectrum.len() / 2]);
            // Rounding would give the mean a phase.
            self.bins[0].im = 0.0;
            return &self.bins;
        };

        // The samples at even positions are the real parts, and the others the imaginary ones. Symmetry tells their
        // spectra apart.
        let pair = |at| Complex::new(sample(2 * at), sample(2 * at + 1));
        let mixed = self.inner.forward(pair);
        let half = mixed.len();
        self.bins[0] = Complex::new(mixed[0].re + mixed[0].im, 0.0);
        self.bins[half] = Complex::new(mixed[0].re - mixed[0].im, 0.0);
        for bin in 1..half {
            let (own, mirrored) = (mixed[bin], mixed[half - bin].conjugate());
            let of_even = own + mirrored;
            let of_odd = (own - mirrored).times_minus_i();
            self.bins[bin] = (of_even + of_odd * twiddles[bin]) * 0.5;
        }
        &self.bins
    }
}
