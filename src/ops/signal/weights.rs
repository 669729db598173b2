//! The weights that go with a spectrum: windows over time, and mel filters over frequency.

use std::f64::consts::TAU;

use super::{count_input, scalar_input};
use crate::ops::*;

impl Run for call::CosineWindow {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let size = count_input("size", &inputs.size, 0)?;
        let period = size as f64 - if self.periodic { 0.0 } else { 1.0 };
        let [mean, first, second] = self.coefficients.map(f64::from);
        let weight = |at: usize| {
            let cosine = (TAU * at as f64 / period).cos();
            let cosine_of_double = 2.0 * cosine * cosine - 1.0;
            mean - first * cosine + second * cosine_of_double
        };
        let mut weights: Vec<f64> = crate::memory::zeroed_tensor(Dtype::F64, &[size])?;
        for at in 0..size {
            // The second half mirrors the first.
            let mirrored = period as usize - at;
            weights[at] = if mirrored < at {
                weights[mirrored]
            } else {
                weight(at)
            };
        }
        Ok(Value::from_vec(Dtype::F64, &[size], weights))
    }
}

fn to_mels(hertz: f64) -> f64 {
    2595.0 * (1.0 + hertz / 700.0).log10()
}

fn to_hertz(mels: f64) -> f64 {
    700.0 * (10_f64.powf(mels / 2595.0) - 1.0)
}

/// The weight of a bin in a filter with these corners.
fn triangle(bin: f64, [left, peak, right]: [f64; 3]) -> f64 {
    if bin == peak {
        1.0
    } else if bin <= left || bin >= right {
        0.0
    } else if bin < peak {
        (bin - left) / (peak - left)
    } else {
        (right - bin) / (right - peak)
    }
}

impl Run for call::MelWeightMatrix {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let filters = count_input("num_mel_bins", &inputs.num_mel_bins, 0)?;
        let dft_length = count_input("dft_length", &inputs.dft_length, 1)?;
        let sample_rate = count_input("sample_rate", &inputs.sample_rate, 1)?;
        let lower = scalar_input("lower_edge_hertz", &inputs.lower_edge_hertz)?;
        let upper = scalar_input("upper_edge_hertz", &inputs.upper_edge_hertz)?;
        let bins = dft_length / 2 + 1;
        let len = byte_count(Dtype::F64, &[bins, filters])? / size_of::<f64>();
        ensure!(
            0.0 <= lower && lower <= upper,
            InvalidValue,
            "lower_edge_hertz must lie between zero and upper_edge_hertz."
        );

        // As in ONNX's reference and in ONNX Runtime, the last corner stops one step short of the upper edge.
        let mut corners: Vec<f64> = crate::memory::zeroed(filters + 2)?;
        let step = (to_mels(upper) - to_mels(lower)) / corners.len() as f64;
        for (number, corner) in corners.iter_mut().enumerate() {
            let hertz = to_hertz(to_mels(lower) + step * number as f64);
            *corner = ((dft_length + 1) as f64 * hertz / sample_rate as f64).floor();
        }
        ensure!(
            corners.iter().all(|&corner| corner < bins as f64),
            InvalidValue,
            "upper_edge_hertz is past half the sample rate of {sample_rate}."
        );

        let mut weights: Vec<f64> = crate::memory::zeroed(len)?;
        for (filter, &[left, peak, right]) in corners.array_windows().enumerate() {
            for bin in left as usize..=right as usize {
                weights[bin * filters + filter] = triangle(bin as f64, [left, peak, right]);
            }
        }
        Ok(Value::from_vec(Dtype::F64, &[bins, filters], weights))
    }
}
