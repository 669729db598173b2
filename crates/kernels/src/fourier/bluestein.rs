//! The forward transform of any length. Since `2jk = j² + k² - (k - j)²`, it is a convolution with a chirp, which can be
//! padded to a length with small factors.

use super::complex::{Complex, table};
use super::factored::{Factored, radices};
use crate::Result;
use crate::buffer::filled;

pub struct Bluestein {
    /// `exp(-πi · k² / len)`
    chirp: Vec<Complex>,
    /// The spectrum of the chirp's conjugate, over the padded length.
    filter: Vec<Complex>,
    padded: Vec<Complex>,
    transform: Factored,
}

impl Bluestein {
    pub fn new(len: usize) -> Result<Self> {
        let multiple_of = |odd: usize| odd * (2 * len - 1).div_ceil(odd).next_power_of_two();
        let padded_len = multiple_of(1).min(multiple_of(3)).min(multiple_of(5));
        let mut transform = Factored::new(radices(padded_len).expect("its factors are small"))?;

        let period = 2 * len as u64;
        let chirp = table(len, &|k| Complex::root(k * k % period, period))?;
        let mut filter = filled(padded_len, Complex::ZERO)?;
        for (lag, factor) in chirp.iter().enumerate() {
            let tap = factor.conjugate() * (1.0 / padded_len as f64);
            filter[lag] = tap;
            filter[(padded_len - lag) % padded_len] = tap;
        }
        transform.forward(&mut filter);
        Ok(Self {
            chirp,
            filter,
            padded: filled(padded_len, Complex::ZERO)?,
            transform,
        })
    }

    pub fn forward(&mut self, values: &mut [Complex]) {
        self.padded[values.len()..].fill(Complex::ZERO);
        for ((place, &value), &chirp) in self.padded.iter_mut().zip(&*values).zip(&self.chirp) {
            *place = value * chirp;
        }
        self.transform.forward(&mut self.padded);

        // Between two conjugations, the forward transform is the inverse one.
        for (bin, &gain) in self.padded.iter_mut().zip(&self.filter) {
            *bin = (*bin * gain).conjugate();
        }
        self.transform.forward(&mut self.padded);
        for ((place, sum), &chirp) in values.iter_mut().zip(&self.padded).zip(&self.chirp) {
            *place = sum.conjugate() * chirp;
        }
    }
}
