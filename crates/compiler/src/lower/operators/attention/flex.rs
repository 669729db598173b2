//! FlexAttention, whose subgraphs change the scores and the probabilities.

use super::heads::{Heads, softmax_dtype, standard_inputs};
use crate::ir::Value;
use crate::lower::operators::softmax::softmax;
use crate::lower::{Outcome, Site, require};

pub const INPUTS: &[&str] = &["Q", "K", "V"];

/// The subgraphs' nodes join the formula, so the passes fuse those that only mask or scale the scores.
pub fn lower<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let [query, key, value] = standard_inputs(site)?;
    let dtype = query.dtype();
    let may_be_heads = |x: &Value<'g>| x.rank().is_none_or(|rank| rank == 4);
    require(
        [query, key, value].iter().all(may_be_heads),
        "its inputs must have 4 dimensions",
    )?;
    let heads = Heads::new(query, key, value);

    let scores = heads.scores(site).cast(softmax_dtype(site, dtype)?);
    let Some(scores) = modified(site, "score_mod", scores)? else {
        return Ok(Vec::new());
    };
    let Some(probabilities) = modified(site, "prob_mod", softmax(scores, -1))? else {
        return Ok(Vec::new());
    };
    Ok(vec![heads.weigh_values(probabilities).cast(dtype)])
}

/// `None` if a node of the subgraph is refused, which has been reported.
fn modified<'g>(
    site: &Site<'_, 'g>,
    modifier: &str,
    x: Value<'g>,
) -> Result<Option<Value<'g>>, String> {
    let Ok(body) = site.body(modifier) else {
        return Ok(Some(x));
    };
    let misfit = format!("its {modifier} must take one tensor and give one of the same type");
    let declared = &site.graph.model.bodies[body];
    require(declared.inputs.len() == 1, &misfit)?;
    match site.lowerer.apply_body(body, &[x]).as_deref() {
        None => Ok(None),
        Some(&[result]) if result.dtype() == x.dtype() => Ok(Some(result)),
        Some(_) => Err(misfit),
    }
}
