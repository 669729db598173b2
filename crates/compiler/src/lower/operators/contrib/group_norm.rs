//! The group normalisations of diffusion models, whose images have their channels last by default.

use crate::ir::Value;
use crate::lower::operators::activations::swish;
use crate::lower::operators::normalization::{normalize_channels, scale_channels};
use crate::lower::{Outcome, Site, Table, operator};

pub const TABLE: Table = &[
    operator("com.microsoft.GroupNorm", &["X", "gamma", "beta"], |site| {
        let x = channels_first(site, site.float_input("X")?);
        Ok(vec![as_given(site, normalize_groups(site, x)?)])
    }),
    operator(
        "com.microsoft.SkipGroupNorm",
        &["X", "gamma", "beta", "skip", "bias"],
        skip_group_norm,
    ),
];

fn reordered<'g>(site: &Site<'_, 'g>, x: Value<'g>, perm: &[i64]) -> Value<'g> {
    if site.flag("channels_last", true) {
        x.transpose(perm)
    } else {
        x
    }
}

fn channels_first<'g>(site: &Site<'_, 'g>, x: Value<'g>) -> Value<'g> {
    reordered(site, x, &[0, 3, 1, 2])
}

fn as_given<'g>(site: &Site<'_, 'g>, x: Value<'g>) -> Value<'g> {
    reordered(site, x, &[0, 2, 3, 1])
}

fn normalize_groups<'g>(site: &Site<'_, 'g>, x: Value<'g>) -> Result<Value<'g>, String> {
    let group_shape = site.graph.ints(&[site.count("groups")?, -1]);
    let groups = x.reshape_to_sizes(&[x.size_of(0), group_shape, x.shape_between(2, 4)]);
    let normalized = normalize_channels(site, groups).reshape_like(x);
    let y = scale_channels(
        normalized,
        site.float_input("gamma")?,
        site.float_input("beta")?,
    );
    match site.int("activation").unwrap_or(0) {
        0 => Ok(y),
        1 => Ok(swish(y, 1.0)),
        _ => Err("its activation must be 0 or 1".into()),
    }
}

fn skip_group_norm<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = channels_first(site, site.float_input("X")?);
    let skip = site.float_input("skip")?;
    let skip = match skip.rank() {
        Some(2) => skip.unsqueeze(&[2, 3]),
        _ => channels_first(site, skip),
    };
    let mut sum = x + skip;
    if let Some(bias) = site.optional_float_input("bias") {
        sum = sum + bias.along(x, 1);
    }
    let y = normalize_groups(site, sum)?;
    Ok(vec![as_given(site, y), as_given(site, sum)])
}
