//! Operators that change the elements which indices name.

use super::positions::Rows;
use crate::ops::*;

impl Run for call::Scatter {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Scatter {
            data,
            indices,
            updates,
        } = inputs;
        Rows::of_updates(&data, &indices, &updates, self.addressing)?.scatter(cx, &data, &updates)
    }
}

impl Run for call::Accumulate {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Accumulate {
            data,
            indices,
            updates,
        } = inputs;
        let rows = Rows::of_updates(&data, &indices, &updates, self.addressing)?;
        accumulate(&data, rows.elements(), &updates, self.op)
    }
}

impl Run for call::ScatterMean {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::ScatterMean {
            data,
            indices,
            updates,
        } = inputs;
        let targets = Rows::of_updates(&data, &indices, &updates, self.addressing)?.elements();
        let mut counts = vec![1_u32; data.len()];
        for &target in &targets {
            counts[target] += 1;
        }

        if data.dtype().is_float() {
            // Dividing first keeps the largest floats from overflowing.
            let share = |number: f64, position: usize| number / f64::from(counts[position]);
            let mut means: Vec<f64> = data.floats().zip(0..).map(|(x, at)| share(x, at)).collect();
            for (update, target) in updates.floats().zip(targets) {
                means[target] += share(update, target);
            }
            return Value::from_floats(data.dtype(), data.dims(), means.into_iter());
        }
        let mut sums: Vec<i128> = data.integers().collect();
        for (update, target) in updates.integers().zip(targets) {
            sums[target] += update;
        }
        let means = sums
            .into_iter()
            .zip(counts)
            .map(|(sum, count)| sum.div_euclid(count.into()));
        Value::from_integers(data.dtype(), data.dims(), means)
    }
}
