//! Losses, which language models use to score a text.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::Reduction;

use super::softmax::log_softmax;
use crate::ir::Value;
use crate::lower::{Outcome, Site, Table, operator};

pub const TABLE: Table = &[
    operator(
        "NegativeLogLikelihoodLoss",
        &["input", "target", "weight"],
        negative_log_likelihood,
    ),
    operator(
        "SoftmaxCrossEntropyLoss",
        &["scores", "labels", "weights"],
        softmax_cross_entropy,
    ),
];

fn negative_log_likelihood<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let log_prob = site.input("input")?;
    loss(
        site,
        log_prob,
        site.input("target")?,
        site.optional_input("weight"),
    )
}

fn softmax_cross_entropy<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let log_prob = log_softmax(site.input("scores")?, 1);
    loss(
        site,
        log_prob,
        site.input("labels")?,
        site.optional_input("weights"),
    )
}

fn loss<'g>(
    site: &Site<'_, 'g>,
    log_prob: Value<'g>,
    labels: Value<'g>,
    class_weights: Option<Value<'g>>,
) -> Outcome<'g> {
    let labels = labels.cast(Dtype::I64);
    let is_counted = match site.int("ignore_index") {
        Some(ignored) => labels.equal(ignored as f64).is_zero(),
        None => labels.equal(labels),
    };
    // An ignored label need not be a valid index.
    let labels = is_counted.select(labels, 0.0);
    let weights = match class_weights {
        Some(class_weights) => class_weights.gather(labels, 0),
        None => site.graph.scalar(log_prob.dtype(), 1.0),
    };
    let of_labels = log_prob
        .gather_elements(labels.unsqueeze(&[1]), 1)
        .squeeze(&[1]);
    let losses = is_counted.select(-of_labels * weights, 0.0);

    let sum = losses.reduce_all(Reduction::Sum);
    let total_weight = is_counted.select(weights, 0.0).reduce_all(Reduction::Sum);
    let reductions = [("mean", sum / total_weight), ("sum", sum), ("none", losses)];
    Ok(vec![site.choice("reduction", &reductions)?, log_prob])
}
