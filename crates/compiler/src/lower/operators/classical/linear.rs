//! Linear models. Their product runs on the device, like any other.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{PostTransform, call, inputs};

use super::attributes::{FLOATS, List, class_labels, post_transform};
use super::{features, for_each_row, scores_for};
use crate::ir::Value;
use crate::lower::operators::elementwise::with_bias;
use crate::lower::{Outcome, Site, Table, operator};

pub const TABLE: Table = &[
    operator("ai.onnx.ml.LinearClassifier", &["X"], classifier).with_integer_weights(),
    operator("ai.onnx.ml.LinearRegressor", &["X"], regressor),
];

fn scores<'g>(
    site: &Site<'_, 'g>,
    count: usize,
    intercepts: List<'g>,
) -> Result<Value<'g>, String> {
    let x = features(site, Dtype::F32)?;
    let coefficients = List::read(site, "coefficients", FLOATS)?;
    let expected = coefficients.row_len(count)? as i64;
    if let Some(given) = x.dim(-1).known().filter(|&given| given != expected) {
        return Err(format!(
            "its input has {given} features, but it has coefficients for {expected}"
        ));
    }
    let weights = coefficients
        .value
        .reshape(&[count as i64, expected])
        .transpose(&[1, 0]);
    let bias = intercepts.absent_or_of_len(count)?;
    Ok(with_bias(x.matmul(weights), bias.present()))
}

fn transformed(scores: Value<'_>, width: usize, how: call::TransformScores) -> Value<'_> {
    if how.transform == PostTransform::None && !how.adds_complement && scores.rank() == Some(2) {
        return scores;
    }
    let fact = scores_for(scores, Dtype::F32, width);
    scores
        .graph
        .call(how, inputs::TransformScores { scores }, fact)
}

fn regressor<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let targets = match site.int("targets") {
        Some(_) => site.size("targets")?,
        None => 1,
    };
    let scores = scores(site, targets, List::read(site, "intercepts", FLOATS)?)?;
    let how = call::TransformScores {
        transform: post_transform(site)?,
        adds_complement: false,
    };
    Ok(vec![transformed(scores, targets, how)])
}

fn classifier<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    // It says how the model was trained. The post_transform has what follows from that.
    site.ignore(&["multi_class"]);
    let graph = site.graph;
    let labels = class_labels(site, "classlabels_ints")?;
    let intercepts = List::read(site, "intercepts", FLOATS)?;
    let count = if intercepts.len > 0 {
        intercepts.len
    } else {
        labels.len
    };
    let scores = scores(site, count, intercepts)?;

    let names = match (count, labels.len, labels.value.dtype()) {
        (1, 2, _) => labels.value,
        (1, _, Dtype::STRING) => graph.strings(&["0", "1"]),
        (1, _, _) => graph.ints(&[0, 1]),
        _ => labels.of_len(count)?,
    };
    let best = graph.call(
        call::BestClass {},
        inputs::BestClass { scores },
        for_each_row(scores, Dtype::I64),
    );
    let adds_complement = count == 1 && labels.len == 2;
    let how = call::TransformScores {
        transform: post_transform(site)?,
        adds_complement,
    };
    let width = count + usize::from(adds_complement);
    Ok(vec![names.gather(best, 0), transformed(scores, width, how)])
}
