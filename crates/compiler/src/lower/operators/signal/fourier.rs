//! DFT and STFT.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{call, inputs};

use super::{as_dim, integers, integers_or_absent, onesided_bins};
use crate::ir::{Dim, Fact, Value};
use crate::lower::site::unsupported_type;
use crate::lower::{Outcome, Site, Table, operator};

pub const TABLE: Table = &[
    operator("DFT", &["input", "dft_length"], |site| {
        let axis = site.int("axis").unwrap_or(1);
        dft(site, site.graph.ints(&[axis]))
    }),
    operator("DFT", &["input", "dft_length", "axis"], |site| {
        let axis = integers_or_absent(site, "axis")?.present();
        dft(site, axis.unwrap_or(site.graph.ints(&[-2])))
    })
    .since(20),
    operator(
        "STFT",
        &["signal", "frame_step", "window", "frame_length"],
        stft,
    ),
];

fn samples<'g>(site: &Site<'_, 'g>, name: &str) -> Result<Value<'g>, String> {
    let input = site.input(name)?;
    match input.dtype() {
        Dtype::F32 | Dtype::F64 => Ok(input),
        other => Err(unsupported_type(other)),
    }
}

fn dft<'g>(site: &Site<'_, 'g>, axis: Value<'g>) -> Outcome<'g> {
    let call = call::Dft {
        inverse: site.flag("inverse", false),
        onesided: site.flag("onesided", false),
    };
    let inputs = inputs::Dft {
        input: samples(site, "input")?,
        dft_length: integers_or_absent(site, "dft_length")?,
        axis,
    };
    let fact = Fact::new(inputs.input.dtype(), dft_dims(&call, &inputs));
    Ok(vec![site.graph.call(call, inputs, fact.on_host(true))])
}

fn dft_dims(call: &call::Dft, inputs: &inputs::Dft<Value<'_>>) -> Option<Vec<Dim>> {
    let input = inputs.input;
    let gives_real = call.inverse && call.onesided;
    let mut dims = match as_dim(inputs.axis).known() {
        Some(axis) => {
            let len = match inputs.dft_length.present() {
                Some(given) => as_dim(given),
                None if gives_real => input.dim(axis).map(|bins| (bins - 1).checked_mul(2)),
                None => input.dim(axis),
            };
            let gives_half = call.onesided && !call.inverse;
            input.with_dim(axis, if gives_half { onesided_bins(len) } else { len })?
        }
        None => vec![Dim::Unknown; input.rank()?],
    };
    *dims.last_mut()? = Dim::Known(if gives_real { 1 } else { 2 });
    Some(dims)
}

fn stft<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let onesided = site.flag("onesided", true);
    let signal = samples(site, "signal")?;
    let inputs = inputs::Stft {
        signal,
        frame_step: integers(site, "frame_step")?,
        window: match site.optional_input("window") {
            Some(_) => samples(site, "window")?,
            None => site.graph.absent(),
        },
        frame_length: integers_or_absent(site, "frame_length")?,
    };

    let len = match (inputs.window.present(), inputs.frame_length.present()) {
        (Some(window), _) => window.dim(0),
        (None, Some(given)) => as_dim(given),
        (None, None) => signal.dim(1),
    };
    let frames = signal.dim(1).map(|samples| {
        let step = as_dim(inputs.frame_step).known().filter(|&step| step > 0)?;
        let room = samples.checked_sub(len.known()?)?;
        (room / step).checked_add(1)
    });
    let bins = if onesided { onesided_bins(len) } else { len };
    let dims = vec![signal.dim(0), frames, bins, Dim::Known(2)];
    let fact = Fact::new(signal.dtype(), Some(dims)).on_host(true);
    Ok(vec![site.graph.call(call::Stft { onesided }, inputs, fact)])
}
