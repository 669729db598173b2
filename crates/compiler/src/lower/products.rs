//! Matrix products.

use super::indexing::gather_tuples;
use super::site::require;
use super::{Outcome, Site, Table};
use crate::ir::Value;

pub const TABLE: Table = &[
    ("MatMul com.microsoft.FusedMatMul", matmul),
    ("Gemm", gemm),
    ("GroupedMatMul", grouped),
];

/// FusedMatMul's and Gemm's ways of rearranging a factor.
pub fn arranged<'g>(s: &Site<'_, 'g>, x: Value<'g>, side: &str) -> Result<Value<'g>, String> {
    let (swaps, moves_batch) = (
        s.flag(&format!("trans{side}"), false),
        s.flag(&format!("transBatch{side}"), false),
    );
    if !swaps && !moves_batch || x.rank() == Some(1) {
        return Ok(x);
    }
    let rank = x
        .rank()
        .or((s.op() == "Gemm").then_some(2))
        .filter(|&rank| rank >= 2);
    let rank = rank.ok_or("its input's rank is not known")?;
    let mut axes: Vec<i64> = (0..rank as i64).collect();
    axes[..rank - 1].rotate_left(moves_batch.into());
    axes[rank - 2..].rotate_left(swaps.into());
    Ok(x.transpose(&axes))
}

fn scaled(x: Value<'_>, factor: f64) -> Result<Value<'_>, String> {
    require(
        x.dtype().is_float() || factor.fract() == 0.0,
        "integers cannot be scaled by a fraction",
    )?;
    Ok(if factor == 1.0 { x } else { x * factor })
}

fn matmul<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let [a, b] = s.inputs()?;
    require(a.dtype() == b.dtype(), "its inputs have different types")?;
    Ok(vec![scaled(
        arranged(s, a, "A")?.matmul(arranged(s, b, "B")?),
        s.float("alpha", 1.0),
    )?])
}

fn gemm<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    s.ignore(&["broadcast"]);
    let (product, beta) = (matmul(s)?[0], s.float("beta", 1.0));
    Ok(vec![match s.optional(2).present() {
        Some(addend) if beta != 0.0 => product + scaled(addend, beta)?,
        _ => product,
    }])
}

/// Multiplies by every group's matrix, and then picks.
fn grouped<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let [x, weights, groups] = s.inputs()?;
    let all = x.matmul(if s.flag("transB", false) {
        weights.transpose(&[0, 2, 1])
    } else {
        weights
    });
    let picked = gather_tuples(all.transpose(&[1, 0, 2]), groups.unsqueeze(&[2]), 1);
    Ok(vec![
        s.optional(3)
            .present()
            .map_or(picked, |bias| picked + bias.gather(groups, 0)),
    ])
}
