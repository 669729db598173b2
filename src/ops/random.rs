//! Random numbers, drawn on the host. With a seed they are those of onnxruntime-web, run after run.

use onnx_kiln_plan::Distribution;

use super::*;
use crate::{Error, ErrorKind};

/// Park and Miller's generator, which C++ calls `minstd_rand`.
pub(crate) struct Generator(u32);

impl Generator {
    const MODULUS: u32 = (1 << 31) - 1;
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

    /// At least zero, and less than one.
    fn uniform(&mut self) -> f32 {
        self.0 = (u64::from(self.0) * Self::MULTIPLIER % u64::from(Self::MODULUS)) as u32;
        ((self.0 - 1) as f32 / (Self::MODULUS - 1) as f32).min(1.0_f32.next_down())
    }

    /// By Marsaglia's polar method.
    fn normal_pair(&mut self) -> [f32; 2] {
        loop {
            let point = [(); 2].map(|()| 2.0 * self.uniform() - 1.0);
            let square = point[0] * point[0] + point[1] * point[1];
            if square > 0.0 && square <= 1.0 {
                let factor = (-2.0 * square.ln() / square).sqrt();
                return point.map(|coordinate| coordinate * factor);
            }
        }
    }
}

impl Run for call::Random {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Random { shape } = inputs;
        let Self { distribution, seed } = *self;
        let dims = shape.sizes("shape")?;
        let (node, mut generators) = (cx.node(), cx.generators.borrow_mut());
        let position = generators
            .iter()
            .position(|(owner, _)| *owner == node)
            .unwrap_or(generators.len());
        if position == generators.len() {
            generators.push((node, Generator::new(seed)?));
        }
        let generator = &mut generators[position].1;
        match distribution {
            Distribution::Uniform { low, high } => {
                let numbers = std::iter::repeat_with(|| (high - low) * generator.uniform() + low);
                Value::from_floats(Dtype::F32, &dims, numbers.map(f64::from))
            }
            Distribution::Normal { mean, scale } => {
                let numbers = std::iter::repeat_with(|| generator.normal_pair()).flatten();
                Value::from_floats(
                    Dtype::F32,
                    &dims,
                    numbers.map(|number| f64::from(number * scale + mean)),
                )
            }
        }
    }
}
