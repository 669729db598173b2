//! The forward transform of a length whose prime factors are small, with one pass for each. The passes are Stockham's:
//! each writes to the other of two buffers, in an order that leaves nothing to sort at the end.

use super::complex::{Complex, table};
use crate::Result;
use crate::buffer::filled;

/// A pass takes time in proportion to its radix. Past this one, Bluestein's convolution is quicker.
const LARGEST_RADIX: usize = 23;

pub struct Factored {
    radices: Vec<usize>,
    /// All roots of unity of the length.
    roots: Vec<Complex>,
    spare: Vec<Complex>,
}

/// `None` if the length has a large prime factor.
pub fn radices(mut len: usize) -> Option<Vec<usize>> {
    let mut radices = Vec::new();
    for radix in [4].into_iter().chain(2..=LARGEST_RADIX) {
        while len.is_multiple_of(radix) {
            radices.push(radix);
            len /= radix;
        }
    }
    (len == 1).then_some(radices)
}

impl Factored {
    pub fn new(radices: Vec<usize>) -> Result<Self> {
        let len = radices.iter().product();
        Ok(Self {
            radices,
            roots: table(len, &|part| Complex::root(part, len as u64))?,
            spare: filled(len, Complex::ZERO)?,
        })
    }

    pub fn forward(&mut self, values: &mut Vec<Complex>) {
        let mut stride = 1;
        for &radix in &self.radices {
            let pass = Pass {
                from: values,
                to: &mut self.spare,
                roots: &self.roots,
                stride,
            };
            match radix {
                2 => pass.with_butterfly(|[a, b]| [a + b, a - b]),
                3 => pass.with_butterfly(of_three),
                4 => pass.with_butterfly(of_four),
                5 => pass.with_butterfly(of_five),
                _ => pass.by_definition(radix),
            }
            std::mem::swap(values, &mut self.spare);
            stride *= radix;
        }
    }
}

/// Splits each of `stride` interleaved transforms into `radix` shorter ones.
struct Pass<'a> {
    from: &'a [Complex],
    to: &'a mut [Complex],
    roots: &'a [Complex],
    stride: usize,
}

impl Pass<'_> {
    fn with_butterfly<const RADIX: usize>(
        self,
        butterfly: impl Fn([Complex; RADIX]) -> [Complex; RADIX],
    ) {
        let (stride, distance) = (self.stride, self.from.len() / RADIX);
        for (group, to) in self.to.chunks_exact_mut(RADIX * stride).enumerate() {
            let start = group * stride;
            let twiddles: [_; RADIX] = std::array::from_fn(|bin| self.roots[start * bin]);
            for lane in 0..stride {
                let terms = std::array::from_fn(|term| self.from[start + lane + term * distance]);
                let bins = butterfly(terms);
                to[lane] = bins[0];
                for bin in 1..RADIX {
                    to[lane + bin * stride] = bins[bin] * twiddles[bin];
                }
            }
        }
    }

    fn by_definition(self, radix: usize) {
        let (stride, len) = (self.stride, self.from.len());
        let distance = len / radix;
        for (run, to) in self.to.chunks_exact_mut(stride).enumerate() {
            let (start, bin) = (run / radix * stride, run % radix);
            to.fill(Complex::ZERO);
            // Each term's root has the twiddle in it.
            let mut root = start * bin;
            for terms in self.from.chunks_exact(distance) {
                for (sum, &term) in to.iter_mut().zip(&terms[start..]) {
                    *sum = *sum + term * self.roots[root];
                }
                root += bin * distance;
                if root >= len {
                    root -= len;
                }
            }
        }
    }
}

fn of_three([a, b, c]: [Complex; 3]) -> [Complex; 3] {
    const SIN_THIRD: f64 = 0.866_025_403_784_438_6;
    let even = a - (b + c) * 0.5;
    let odd = (b - c).times_minus_i() * SIN_THIRD;
    [a + b + c, even + odd, even - odd]
}

fn of_four([a, b, c, d]: [Complex; 4]) -> [Complex; 4] {
    let (even, odd) = (a - c, (b - d).times_minus_i());
    [(a + c) + (b + d), even + odd, (a + c) - (b + d), even - odd]
}

fn of_five([a, b, c, d, e]: [Complex; 5]) -> [Complex; 5] {
    // Of one and of two fifths of a turn.
    const COS: [f64; 2] = [0.309_016_994_374_947_45, -0.809_016_994_374_947_5];
    const SIN: [f64; 2] = [0.951_056_516_295_153_5, 0.587_785_252_292_473_1];
    let sums = [b + e, c + d];
    let differences = [(b - e).times_minus_i(), (c - d).times_minus_i()];
    let first_even = a + sums[0] * COS[0] + sums[1] * COS[1];
    let second_even = a + sums[0] * COS[1] + sums[1] * COS[0];
    let first_odd = differences[0] * SIN[0] + differences[1] * SIN[1];
    let second_odd = differences[0] * SIN[1] - differences[1] * SIN[0];
    [
        a + sums[0] + sums[1],
        first_even + first_odd,
        second_even + second_odd,
        second_even - second_odd,
        first_even - first_odd,
    ]
}
