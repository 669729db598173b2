//! Matrix products.

use onnx_kiln_plan::{call, inputs};

use super::indexing::gather_tuples;
use crate::ir::Value;
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator("MatMul", &["A", "B"], matmul),
    operator("com.microsoft.FusedMatMul", &["A", "B"], matmul),
    operator("com.microsoft.TransposeMatMul", &["A", "B"], matmul),
    operator("Gemm", &["A", "B", "C"], |site| Ok(vec![gemm(site)?])),
    operator(
        "GroupedMatMul",
        &["input", "weights", "group_indices", "bias"],
        grouped_matmul,
    ),
];

/// FusedMatMul's and Gemm's ways of rearranging a factor.
pub struct Arrangement(call::ArrangeFactor);

impl Arrangement {
    pub fn of_a(site: &Site<'_, '_>) -> Self {
        Self(call::ArrangeFactor {
            swaps_matrix_axes: site.flag("transA", false),
            rotates_batch: site.flag("transBatchA", false),
        })
    }

    pub fn of_b(site: &Site<'_, '_>) -> Self {
        Self(call::ArrangeFactor {
            swaps_matrix_axes: site.flag("transB", false),
            rotates_batch: site.flag("transBatchB", false),
        })
    }

    /// `assumed_rank` holds where the factor's own is not known.
    pub fn apply(
        self,
        factor: Value<'_>,
        assumed_rank: Option<usize>,
    ) -> Result<Value<'_>, String> {
        let Self(call) = self;
        let is_plain = !call.swaps_matrix_axes && !call.rotates_batch;
        if is_plain || factor.rank() == Some(1) {
            return Ok(factor);
        }
        match factor.rank().or(assumed_rank) {
            Some(0) => Err("it takes no scalars".into()),
            Some(rank) => {
                let perm: Vec<i64> = call
                    .axes(rank)
                    .into_iter()
                    .map(|axis| axis as i64)
                    .collect();
                Ok(factor.transpose(&perm))
            }
            None => {
                Ok(factor
                    .graph
                    .call(call, inputs::ArrangeFactor { factor }, factor.moved(None)))
            }
        }
    }
}

fn scaled(x: Value<'_>, factor: f64) -> Result<Value<'_>, String> {
    require(
        x.dtype().is_float() || factor.fract() == 0.0,
        "integers cannot be scaled by a fraction",
    )?;
    Ok(if factor == 1.0 { x } else { x * factor })
}

/// `alpha · A · B`, of the rearranged factors.
fn scaled_product<'g>(
    site: &Site<'_, 'g>,
    assumed_rank: Option<usize>,
) -> Result<Value<'g>, String> {
    let a = site.input("A")?;
    let b = site.input("B")?;
    require(a.dtype() == b.dtype(), "its inputs have different types")?;
    let a = Arrangement::of_a(site).apply(a, assumed_rank)?;
    let b = Arrangement::of_b(site).apply(b, assumed_rank)?;
    scaled(a.matmul(b), site.number("alpha", 1.0))
}

fn matmul<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    Ok(vec![scaled_product(site, None)?])
}

pub fn gemm<'g>(site: &Site<'_, 'g>) -> Result<Value<'g>, String> {
    site.ignore(&["broadcast"]);
    let product = scaled_product(site, Some(2))?;
    let beta = site.number("beta", 1.0);
    Ok(match site.optional_input("C") {
        Some(c) if beta != 0.0 => product + scaled(c, beta)?,
        _ => product,
    })
}

/// Multiplies by every group's matrix, and then picks.
fn grouped_matmul<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let input = site.input("input")?;
    let mut weights = site.input("weights")?;
    let group_indices = site.input("group_indices")?;
    if site.flag("transB", false) {
        weights = weights.transpose(&[0, 2, 1]);
    }
    let by_row = input.matmul(weights).transpose(&[1, 0, 2]);
    let mut output = gather_tuples(by_row, group_indices.unsqueeze(&[2]), 1);
    if let Some(bias) = site.optional_input("bias") {
        output = output + bias.gather(group_indices, 0);
    }
    Ok(vec![output])
}
