//! Losses, which language models use to score a text.

use onnx_kiln_onnx::Dtype;

use super::reduction::log_softmax;
use super::{Outcome, Site, Table};
use crate::ir::Value;

pub const TABLE: Table = &[("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", loss)];

fn loss<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let (x, labels) = (s.input(0)?, s.input(1)?.cast(Dtype::I64));
    let logs = if s.op() == "SoftmaxCrossEntropyLoss" {
        log_softmax(x, 1)
    } else {
        x
    };
    let counts = s
        .int("ignore_index")
        .map_or(labels.equal(labels), |ignored| {
            labels.equal(ignored as f64).is_zero()
        });
    let labels = counts.select(labels, 0.0);
    let weights = s
        .optional(2)
        .present()
        .map_or(s.graph.scalar(x.dtype(), 1.0), |weights| {
            weights.gather(labels, 0)
        });
    let losses = counts.select(
        logs.gather_elements(labels.unsqueeze(&[1]), 1)
            .squeeze(&[1])
            .unary("Neg")
            * weights,
        0.0,
    );
    let total = |each: Value<'g>| each.reduce_over("Sum", s.graph.absent(), false, false);
    let choices = [
        ("mean", total(losses) / total(counts.select(weights, 0.0))),
        ("sum", total(losses)),
        ("none", losses),
    ];
    Ok(vec![s.choice("reduction", &choices)?, logs])
}
