//! If.

use onnx_kiln_plan::{call, inputs};

use super::{BODY_DOES_NOT_FIT, lower_body};
use crate::lower::{Outcome, Site, require};

pub async fn lower<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let condition = site.input("cond")?;
    let then_branch = site.body("then_branch")?;
    let else_branch = site.body("else_branch")?;
    if let Some(&[known]) = condition.ints().as_deref() {
        let taken = if known != 0 { then_branch } else { else_branch };
        require(
            site.graph.model.bodies[taken].inputs.is_empty(),
            BODY_DOES_NOT_FIT,
        )?;
        return Ok(site.lowerer.inline_body(taken).await.unwrap_or_default());
    }

    let then_results = lower_body(site, then_branch, Vec::new(), site.output_count()).await?;
    let else_results = lower_body(site, else_branch, Vec::new(), site.output_count()).await?;
    let (Some(then_results), Some(else_results)) = (then_results, else_results) else {
        return Ok(Vec::new());
    };
    let mut facts = Vec::new();
    for (one, other) in then_results.into_iter().zip(else_results) {
        let (one, other) = (one.fact(), other.fact());
        require(one.has_type_of(&other), "its branches give different types")?;
        facts.push(one.either(&other));
    }
    let call = call::If {
        then_branch,
        else_branch,
    };
    Ok(site
        .graph
        .call_with_results(call, inputs::If { condition }, facts))
}
