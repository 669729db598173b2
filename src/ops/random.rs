//! Random numbers, drawn on the host. With a seed they are those of onnxruntime-web, run after run.

use std::cell::RefMut;
use std::ops::{Add, Mul, Sub};

use bytemuck::Pod;
use onnx_kiln_plan::Distribution;

use super::*;
use crate::memory::zeroed;
use crate::{Error, ErrorKind};

/// Park and Miller's generator, which C++ calls `minstd_rand`.
pub(crate) struct Generator(u32);

impl Generator {
    const MODULUS: u32 = (1 << 31) - 1;
    /// How many different integers it gives.
    const RANGE: f64 = (Self::MODULUS - 1) as f64;
    const MULTIPLIER: u64 = 48_271;

    fn new(seed: Option<f32>) -> Result<Self> {
        let unavailable = |cause| {
            Error::new(
                ErrorKind::InvalidValue,
                format!("the system gave no random seed: {cause}."),
            )
        };
        let seed = match seed {
            Some(seed) => seed as u32,
            None => getrandom::u32().map_err(unavailable)?,
        };
        Ok(Self((seed % Self::MODULUS).max(1)))
    }

    /// That of the node which is running.
    fn of_node<'a>(cx: &'a Context<'_>, seed: Option<f32>) -> Result<RefMut<'a, Self>> {
        let (node, mut generators) = (cx.node(), cx.generators.borrow_mut());
        let found = generators.iter().position(|(owner, _)| *owner == node);
        let position = found.unwrap_or(generators.len());
        if found.is_none() {
            generators.push((node, Self::new(seed)?));
        }
        Ok(RefMut::map(generators, |all| &mut all[position].1))
    }

    /// Below `RANGE`.
    #[inline(always)]
    fn integer(&mut self) -> i32 {
        let product = u64::from(self.0) * Self::MULTIPLIER;
        // 2³¹ leaves a remainder of one, which spares a division.
        let folded = (product >> 31) as u32 + (product as u32 & Self::MODULUS);
        self.0 = folded.min(folded.wrapping_sub(Self::MODULUS));
        self.0 as i32 - 1
    }

    /// By Marsaglia's polar method.
    #[inline(always)]
    fn normal_pair<T: Real>(&mut self) -> [T; 2] {
        let [zero, one, two] = [0.0, 1.0, 2.0].map(T::from);
        loop {
            let x = two * T::uniform(self) - one;
            let y = two * T::uniform(self) - one;
            let square = x * x + y * y;
            if square > zero && square <= one {
                let factor = T::polar_factor(square);
                return [x * factor, y * factor];
            }
        }
    }

    fn draw<T: Real>(&mut self, distribution: Distribution, len: usize) -> Result<Vec<T>> {
        let mut numbers: Vec<T> = zeroed(len)?;
        match distribution {
            Distribution::Uniform { low, high } => {
                let span = T::from(high) - T::from(low);
                for number in &mut numbers {
                    *number = T::uniform(self) * span + T::from(low);
                }
            }
            Distribution::Normal { mean, scale } => {
                for pair in numbers.chunks_mut(2) {
                    for (number, standard) in pair.iter_mut().zip(&self.normal_pair::<T>()) {
                        *number = *standard * T::from(scale) + T::from(mean);
                    }
                }
            }
        }
        Ok(numbers)
    }
}

/// The type in which numbers are drawn. Each step is rounded as onnxruntime-web rounds it: one point that fell on the other
/// side of the unit circle would shift all later numbers.
trait Real:
    Pod + PartialOrd + From<f32> + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    /// At least zero, and less than one.
    fn uniform(generator: &mut Generator) -> Self;

    /// `√(-2 ln s / s)`
    fn polar_factor(square: Self) -> Self;
}

impl Real for f32 {
    #[inline(always)]
    fn uniform(generator: &mut Generator) -> Self {
        let fraction = generator.integer() as f32 / Generator::RANGE as f32;
        if fraction < 1.0 {
            fraction
        } else {
            1.0_f32.next_down()
        }
    }

    fn polar_factor(square: Self) -> Self {
        (-2.0 * square.ln() / square).sqrt()
    }
}

impl Real for f64 {
    fn uniform(generator: &mut Generator) -> Self {
        let [low, high] = [generator.integer(), generator.integer()].map(f64::from);
        let fraction = (low + high * Generator::RANGE) / (Generator::RANGE * Generator::RANGE);
        fraction.min(1.0_f64.next_down())
    }

    fn polar_factor(square: Self) -> Self {
        (-2.0 * square.ln() / square).sqrt()
    }
}

impl Run for call::Random {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let Self {
            distribution,
            seed,
            dtype,
        } = *self;
        let dims = inputs.shape.sizes("shape")?;
        byte_count(dtype, &dims)?;
        let (len, mut generator) = (element_count(&dims)?, Generator::of_node(cx, seed)?);
        Ok(match dtype {
            Dtype::F64 => Value::from_vec(dtype, &dims, generator.draw::<f64>(distribution, len)?),
            _ => Value::from_vec(Dtype::F32, &dims, generator.draw::<f32>(distribution, len)?)
                .cast(dtype)?,
        })
    }
}

/// Turns a row into the running sums of its unnormalised probabilities. A logit that is not finite counts for nothing.
fn accumulate_weights(logits: &mut [f64]) -> Result<()> {
    let mut largest = f64::NEG_INFINITY;
    for &logit in &*logits {
        if logit > largest && logit.is_finite() {
            largest = logit;
        }
    }
    ensure!(
        largest.is_finite(),
        InvalidValue,
        "a row has no class with a finite log-probability."
    );
    let mut total = 0.0;
    for logit in logits {
        if logit.is_finite() {
            total += (*logit - largest).exp();
        }
        *logit = total;
    }
    Ok(())
}

impl Run for call::Multinomial {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Multinomial { logits } = inputs;
        let [batch, classes] = *logits.dims() else {
            bail!(
                ShapeMismatch,
                "{:?} is not a shape of [batch, classes].",
                logits.dims()
            )
        };
        let dims = [batch, self.sample_size];
        let mut samples: Vec<u32> = zeroed(element_count(&dims)?)?;
        let mut generator = Generator::of_node(cx, self.seed)?;
        let mut logits = logits.to_doubles()?;
        for (number, row) in samples.chunks_mut(self.sample_size).enumerate() {
            let bounds = &mut logits[number * classes..][..classes];
            accumulate_weights(bounds)?;
            let total = bounds[classes - 1];
            for sample in row {
                let drawn = f64::uniform(&mut generator) * total;
                *sample = bounds.partition_point(|&bound| bound <= drawn) as u32;
            }
        }
        Value::from_integers(self.dtype, &dims, samples.into_iter().map(i128::from))
    }
}
