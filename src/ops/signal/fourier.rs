//! DFT and STFT, on the host. Each makes a view whose last two axes are one signal, and transforms all of those.

use onnx_kiln_kernels::Fourier;

use super::{count_input, scalar_input};
use crate::Layout;
use crate::memory::zeroed;
use crate::ops::*;

impl Run for call::Dft {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Dft {
            input,
            dft_length,
            axis,
        } = inputs;
        let Self { inverse, onesided } = *self;
        let has_complex_input = is_complex(&input)?;
        let axis = resolve_axis(scalar_input("axis", &axis)? as i64, input.rank())?;
        let last_signal_axis = input.rank() - 2;
        ensure!(
            axis <= last_signal_axis,
            InvalidValue,
            "axis {axis} holds the real and imaginary parts, and cannot be transformed."
        );
        let size = input.dims()[axis];
        let len = match dft_length.present() {
            Some(given) => count_input("dft_length", given, 1)?,
            None if inverse && onesided => 2 * size.saturating_sub(1),
            None => size,
        };
        let form = Fourier {
            len,
            has_complex_input,
            inverse,
            onesided,
        };

        let mut swapped: Vec<usize> = (0..input.rank()).collect();
        swapped.swap(axis, last_signal_axis);
        let transformed = transform(&permuted(&input, &swapped), form, None)?;
        Ok(permuted(&transformed, &swapped))
    }
}

impl Run for call::Stft {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let signal = match *inputs.signal.dims() {
            // PyTorch exports a real signal without the last axis.
            [batch, samples] => reshaped(cx, &inputs.signal, &[batch, samples, 1])?,
            [_, _, _] => inputs.signal,
            ref dims => bail!(
                ShapeMismatch,
                "the signal must have 2 or 3 dimensions, not the shape {dims:?}."
            ),
        };
        let samples = signal.dims()[1];
        let step = count_input("frame_step", &inputs.frame_step, 1)?;
        let window = inputs.window.present();
        let len = match inputs.frame_length.present() {
            Some(given) => count_input("frame_length", given, 1)?,
            None => window.map_or(samples, Value::len),
        };
        if let Some(window) = window {
            ensure!(
                window.dims() == [len],
                ShapeMismatch,
                "a window of shape {:?} does not fit frames of {len} samples.",
                window.dims()
            );
        }
        ensure!(
            len <= samples,
            ShapeMismatch,
            "a signal of {samples} samples is shorter than one frame of {len}."
        );
        let form = Fourier {
            len,
            has_complex_input: is_complex(&signal)?,
            inverse: false,
            onesided: self.onesided,
        };
        transform(&frames(&signal, len, step)?, form, window)
    }
}

/// Whether the last axis has an imaginary part beside the real one.
fn is_complex(x: &Value) -> Result<bool> {
    match *x.dims() {
        [.., _, parts @ (1 | 2)] => Ok(parts == 2),
        ref dims => bail!(
            ShapeMismatch,
            "the shape {dims:?} is no signal's, which ends in 1 for real numbers or 2 for complex ones."
        ),
    }
}

/// Views `[batch, samples, parts]` as `[batch, frames, len, parts]`.
fn frames(signal: &Value, len: usize, step: usize) -> Result<Value> {
    let samples = signal.dims()[1];
    let count = (samples - len) / step + 1;
    let mut layout = signal
        .layout()
        .slice(1, 0, count, step.min(samples) as isize);
    layout.dims.insert(2, len);
    layout.strides.insert(2, signal.layout().strides[1]);
    element_count(&layout.dims)?;
    Ok(signal.with_layout(layout))
}

/// Transforms each `[numbers, parts]` at the end of `signals`, cut or padded with zeros to fit.
fn transform(signals: &Value, form: Fourier, window: Option<&Value>) -> Result<Value> {
    ensure!(form.len > 0, ShapeMismatch, "the transform has no length.");
    ensure!(
        form.len <= Fourier::MAX_LEN,
        LimitExceeded,
        "the transform's length is past the limit of {}.",
        Fourier::MAX_LEN
    );
    let (dtype, batch_rank) = (signals.dtype(), signals.rank() - 2);
    let Layout {
        dims,
        strides,
        offset,
    } = signals.layout();
    let result_dims = [&dims[..batch_rank], &form.output_dims()].concat();
    let mut result: Vec<u8> = zeroed(byte_count(dtype, &result_dims)?)?;
    if result.is_empty() || signals.is_empty() {
        return Ok(Value::from_bytes(dtype, &result_dims, result));
    }

    let starts = Layout {
        dims: dims[..batch_rank].into(),
        strides: strides[..batch_rank].into(),
        offset: *offset,
    };
    let [count, parts] = form.input_dims();
    let reader = Reader {
        signals,
        count: count.min(dims[batch_rank]),
        parts,
        strides: [strides[batch_rank], strides[batch_rank + 1]],
    };
    let weights: Option<Vec<f64>> = window.map(|window| window.floats().collect());
    let mut fourier = form.prepare()?;
    let mut input: Vec<f64> = zeroed(count * parts)?;
    let mut output: Vec<f64> = zeroed(form.output_dims().iter().product())?;
    let places = result.chunks_exact_mut(output.len() * signals.width());
    for (start, place) in starts.positions().zip(places) {
        reader.read(start, weights.as_deref(), &mut input);
        fourier.apply(&input, &mut output);
        if !form.inverse && !form.len.is_power_of_two() {
            lift_off_branch_cut(&mut output);
        }
        store(&output, dtype, place);
    }
    Ok(Value::from_bytes(dtype, &result_dims, result))
}

/// Reads the first `count` numbers of a signal. `Value::floats` would take longer than their transform.
struct Reader<'a> {
    signals: &'a Value,
    count: usize,
    parts: usize,
    /// Between numbers, and between the parts of one.
    strides: [isize; 2],
}

impl Reader<'_> {
    fn read(&self, start: usize, weights: Option<&[f64]>, into: &mut [f64]) {
        let (bytes, is_double) = (self.signals.buffer(), self.signals.dtype() == Dtype::F64);
        let (singles, doubles) = (bytes.as_chunks().0, bytes.as_chunks().0);
        let [between_numbers, between_parts] = self.strides;
        for part in 0..self.parts {
            let mut position = start.wrapping_add_signed(part as isize * between_parts);
            for number in 0..self.count {
                let sample = if is_double {
                    f64::from_le_bytes(doubles[position])
                } else {
                    f32::from_le_bytes(singles[position]).into()
                };
                let weight = weights.map_or(1.0, |weights| weights[number]);
                into[number * self.parts + part] = sample * weight;
                position = position.wrapping_add_signed(between_numbers);
            }
        }
    }
}

/// Gives the first bin the phase π rather than -π where it is real and negative, by less than float64 rounds.
///
/// PyTorch exports a phase as a formula that takes -π for an imaginary part of zero, though its own is π. ONNX Runtime
/// hides that: unless the length is a power of two, its rounding always leaves this bin just above the axis. Vocoders
/// that take phases as features sound different without it.
fn lift_off_branch_cut(spectrum: &mut [f64]) {
    if let [re, im, ..] = spectrum
        && *re < 0.0
        && *im == 0.0
    {
        *im = -*re * (f64::EPSILON / 16.0);
    }
}

fn store(floats: &[f64], dtype: Dtype, place: &mut [u8]) {
    if dtype == Dtype::F64 {
        return place.copy_from_slice(bytemuck::cast_slice(floats));
    }
    for (bytes, &float) in place.as_chunks_mut().0.iter_mut().zip(floats) {
        *bytes = (float as f32).to_le_bytes();
    }
}
