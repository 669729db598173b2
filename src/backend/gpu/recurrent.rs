//! Recurrent layers, with a thread for each element of the state. A *pass* is a step, or half of one in a GRU whose
//! candidate needs all of its reset gates first.

use super::Gpu;
use super::kernel::{Kernel, wgsl};
use super::weights::{Matrix, unpack};
use crate::backend::{Cell, Recurrence, View};
use crate::{Layout, Result};

/// A state up to this size fits one workgroup, whose barriers let it take many passes in one dispatch.
const MOST_THREADS: usize = 256;
/// A larger state is shared among workgroups of this size, and each pass is a dispatch.
const SHARED_THREADS: usize = 64;
/// The rows of weights that a thread reads in one dispatch. Drivers stop a shader that runs or loops for too long.
const ROWS_PER_DISPATCH: usize = 1 << 14;

/// The cell's own part of the kernel, and its passes in a step.
fn cell_kernel<'a>(recurrence: &'a Recurrence) -> (Kernel<'a>, usize) {
    let kernel = Kernel::new(wgsl!("recurrent"), "f32").source(wgsl!("math"));
    match recurrence.cell {
        Cell::Rnn { f } => (
            kernel.source(wgsl!("cell_rnn")).function("activate_f", f),
            1,
        ),
        Cell::Gru {
            f,
            g,
            linear_before_reset,
        } => {
            let kernel = kernel
                .source(wgsl!("cell_gru"))
                .function("activate_f", f)
                .function("activate_g", g);
            let passes = if *linear_before_reset { 1 } else { 2 };
            (
                kernel.optional("reset_bias", recurrence.reset_bias.as_ref(), "0.0"),
                passes,
            )
        }
        Cell::Lstm {
            f,
            g,
            h,
            input_forget,
        } => {
            let kernel = kernel
                .source(wgsl!("cell_lstm"))
                .function("activate_f", f)
                .function("activate_g", g)
                .function("activate_h", h)
                .constant("INPUT_FORGET", (*input_forget).into())
                .constant("PEEPHOLES", recurrence.peepholes.is_some().into())
                .optional("peepholes", recurrence.peepholes.as_ref(), "0.0")
                .optional("initial_c", recurrence.initial_c.as_ref(), "0.0");
            (kernel, 1)
        }
    }
}

pub fn recur(gpu: &Gpu, recurrence: &Recurrence) -> Result<View> {
    let dims @ [_, steps, batch, size] = recurrence.result_dims();
    let threads = if size <= MOST_THREADS {
        size.next_multiple_of(32)
    } else {
        SHARED_THREADS
    };
    let parts = size.div_ceil(threads);

    let (kernel, passes_per_step) = cell_kernel(recurrence);
    let (projected, candidate) = (
        &recurrence.projected,
        unpack::<Matrix>(recurrence.candidate_weights),
    );
    let mut kernel = kernel
        .constant("THREADS", threads)
        .constant("PASSES", passes_per_step)
        .int("steps", steps)
        .int("batch", batch)
        .int("size", size)
        .int("parts", parts)
        .view("projected", &projected.buffer, &projected.layout)
        .int("width", projected.dims()[2])
        .optional("initial_h", recurrence.initial_h.as_ref(), "0.0")
        .input("candidate_weights", "f32", &candidate.buffer)
        .int("candidate_pitch", candidate.shape.width);
    if let Some(gates) = recurrence.gate_weights.map(unpack::<Matrix>) {
        kernel = kernel
            .input("gate_weights", "f32", &gates.buffer)
            .int("gate_pitch", gates.shape.width);
    }

    // Behind the states, the first of two passes leaves a GRU's gates for the second.
    let layout = Layout::contiguous(&dims);
    let buffer = gpu
        .stream()
        .scratch(layout.len() + (passes_per_step - 1) * 2 * batch * size)?;
    gpu.stream()
        .count_multiplications(&[projected.layout.len(), size]);
    let passes = steps * passes_per_step;
    let per_dispatch = if parts == 1 {
        ROWS_PER_DISPATCH / threads
    } else {
        1
    };
    for first in (0..passes).step_by(per_dispatch) {
        let kernel = kernel
            .clone()
            .int("first_pass", first)
            .int("end_pass", passes.min(first + per_dispatch));
        gpu.stream().dispatch(kernel, &buffer, batch * parts)?;
    }
    Ok(View { buffer, layout })
}
