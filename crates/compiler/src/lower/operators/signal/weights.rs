//! Windows and mel filters. They are computed in float64, mostly at load.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{call, inputs};

use super::{as_dim, integers, onesided_bins};
use crate::ir::{Fact, Value};
use crate::lower::{Outcome, Site, Table, operator};

pub const TABLE: Table = &[
    operator("HannWindow", &["size"], |site| {
        cosine_window(site, [0.5, 0.5, 0.0])
    }),
    operator("HammingWindow", &["size"], |site| {
        cosine_window(site, [25.0 / 46.0, 21.0 / 46.0, 0.0])
    }),
    operator("HammingWindow", &["size"], |site| {
        let alpha = site.float("alpha").unwrap_or(0.54);
        let beta = site.float("beta").unwrap_or(0.46);
        cosine_window(site, [alpha, beta, 0.0])
    })
    .since(29),
    operator("BlackmanWindow", &["size"], |site| {
        cosine_window(site, [0.42, 0.5, 0.08])
    }),
    operator(
        "MelWeightMatrix",
        &[
            "num_mel_bins",
            "dft_length",
            "sample_rate",
            "lower_edge_hertz",
            "upper_edge_hertz",
        ],
        mel_weight_matrix,
    ),
];

fn as_output<'g>(site: &Site<'_, 'g>, weights: Value<'g>) -> Outcome<'g> {
    let dtype = site.dtype("output_datatype")?.unwrap_or(Dtype::F32);
    Ok(vec![weights.cast(dtype)])
}

fn cosine_window<'g>(site: &Site<'_, 'g>, coefficients: [f32; 3]) -> Outcome<'g> {
    let size = integers(site, "size")?;
    let call = call::CosineWindow {
        coefficients,
        periodic: site.flag("periodic", true),
    };
    let fact = Fact::new(Dtype::F64, Some(vec![as_dim(size)]));
    let window = site.graph.call(call, inputs::CosineWindow { size }, fact);
    as_output(site, window)
}

fn mel_weight_matrix<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let inputs = inputs::MelWeightMatrix {
        num_mel_bins: integers(site, "num_mel_bins")?,
        dft_length: integers(site, "dft_length")?,
        sample_rate: integers(site, "sample_rate")?,
        lower_edge_hertz: site.input("lower_edge_hertz")?.cast(Dtype::F64),
        upper_edge_hertz: site.input("upper_edge_hertz")?.cast(Dtype::F64),
    };
    let bins = onesided_bins(as_dim(inputs.dft_length));
    let fact = Fact::new(Dtype::F64, Some(vec![bins, as_dim(inputs.num_mel_bins)]));
    let matrix = site.graph.call(call::MelWeightMatrix {}, inputs, fact);
    as_output(site, matrix)
}
