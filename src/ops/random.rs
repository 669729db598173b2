//! Random numbers, drawn on the host. With a seed they are those of onnxruntime-web, run after run.

use std::cell::RefMut;
use std::iter::repeat_with;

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
    fn integer(&mut self) -> f64 {
        let product = u64::from(self.0) * Self::MULTIPLIER;
        // 2³¹ leaves a remainder of one, which spares a division.
        let folded = (product >> 31) as u32 + (product as u32 & Self::MODULUS);
        self.0 = folded.min(folded.wrapping_sub(Self::MODULUS));
        f64::from(self.0 - 1)
    }

    /// At least zero, and less than one.
    fn uniform(&mut self, width: Width) -> f64 {
        match width {
            Width::Single => {
                let fraction = self.integer() as f32 / Self::RANGE as f32;
                fraction.min(1.0_f32.next_down()).into()
            }
            Width::Double => {
                let (low, high) = (self.integer(), self.integer());
                let fraction = (low + high * Self::RANGE) / (Self::RANGE * Self::RANGE);
                fraction.min(1.0_f64.next_down())
            }
        }
    }

    /// By Marsaglia's polar method.
    fn normal_pair(&mut self, width: Width) -> [f64; 2] {
        loop {
            let point = [(); 2].map(|()| width.round(2.0 * self.uniform(width) - 1.0));
            let [x_squared, y_squared] =
                point.map(|coordinate| width.round(coordinate * coordinate));
            let square = width.round(x_squared + y_squared);
            if square > 0.0 && square <= 1.0 {
                let logarithm = width.round(square.ln());
                let factor = width.round(width.round(-2.0 * logarithm / square).sqrt());
                return point.map(|coordinate| width.round(coordinate * factor));
            }
        }
    }
}

/// The float type in which numbers are drawn.
#[derive(Clone, Copy)]
enum Width {
    Single,
    Double,
}

impl Width {
    /// Each step is rounded as onnxruntime-web rounds it. One point that fell on the other side of the unit circle
    /// would shift all later numbers.
    fn round(self, number: f64) -> f64 {
        match self {
            Self::Single => (number as f32).into(),
            Self::Double => number,
        }
    }

    fn scale_and_shift(self, number: f64, scale: f64, shift: f32) -> f64 {
        self.round(number * self.round(scale)) + f64::from(shift)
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
        let width = if dtype == Dtype::F64 {
            Width::Double
        } else {
            Width::Single
        };
        let mut generator = Generator::of_node(cx, seed)?;
        match distribution {
            Distribution::Uniform { low, high } => {
                let span = f64::from(high) - f64::from(low);
                let fractions = repeat_with(|| generator.uniform(width));
                let numbers = fractions.map(|fraction| width.scale_and_shift(fraction, span, low));
                Value::from_floats(dtype, &dims, numbers)
            }
            Distribution::Normal { mean, scale } => {
                let standard = repeat_with(|| generator.normal_pair(width)).flatten();
                let numbers =
                    standard.map(|number| width.scale_and_shift(number, scale.into(), mean));
                Value::from_floats(dtype, &dims, numbers)
            }
        }
    }
}

/// The running sums of a row's unnormalised probabilities. A logit that is not finite counts for nothing.
fn running_weights(logits: &[f64]) -> Result<Vec<f64>> {
    let finite = logits.iter().copied().filter(|logit| logit.is_finite());
    let Some(largest) = finite.reduce(f64::max) else {
        bail!(
            InvalidValue,
            "a row has no class with a finite log-probability."
        )
    };
    let mut total = 0.0;
    let add = |logit: &f64| {
        if logit.is_finite() {
            total += (logit - largest).exp();
        }
        total
    };
    Ok(logits.iter().map(add).collect())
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
        let mut logits = logits.floats();
        for row in samples.chunks_mut(self.sample_size) {
            let bounds = running_weights(&logits.by_ref().take(classes).collect::<Vec<_>>())?;
            let total = bounds[classes - 1];
            for sample in row {
                let drawn = generator.uniform(Width::Double) * total;
                *sample = bounds.partition_point(|&bound| bound <= drawn) as u32;
            }
        }
        Value::from_integers(self.dtype, &dims, samples.into_iter().map(i128::from))
    }
}
