//! The attributes of operators that slide a window.

use onnx_kiln_plan::{Geometry, Pads};

use super::UNKNOWN_RANK;
use crate::ir::Value;
use crate::lower::Site;

/// The bound on a window's strides, dilations, pads and size, so that the runtime's arithmetic cannot overflow.
const SIZE_LIMIT: i64 = 1 << 15;

/// How many axes a convolution slides along.
pub fn spatial_rank(
    site: &Site<'_, '_>,
    x: Value<'_>,
    weights: Value<'_>,
) -> Result<usize, String> {
    let of_tensor = |tensor: Value<'_>| tensor.rank()?.checked_sub(2);
    let stated = site.ints("kernel_shape").map(<[i64]>::len);
    let rank = stated.or(of_tensor(weights)).or(of_tensor(x));
    Ok(rank.ok_or(UNKNOWN_RANK)?)
}

/// That of a convolution along one or two axes.
pub fn conv_geometry(
    site: &Site<'_, '_>,
    x: Value<'_>,
    weights: Value<'_>,
) -> Result<Geometry, String> {
    Plane::whole(spatial_rank(site, x, weights)?)?.geometry(site)
}

pub fn groups(site: &Site<'_, '_>) -> Result<usize, String> {
    match usize::try_from(site.int("group").unwrap_or(1)) {
        Ok(groups @ 1..) => Ok(groups),
        _ => Err("it has no groups".into()),
    }
}

/// Which of a node's spatial axes become the runtime's height and width. `None` is an axis with one element.
#[derive(Clone, Copy)]
pub struct Plane {
    spatial_rank: usize,
    height: Option<usize>,
    width: Option<usize>,
}

impl Plane {
    pub const IMAGE: Self = Self {
        spatial_rank: 2,
        height: Some(0),
        width: Some(1),
    };
    pub const SLICE_OF_VOLUME: Self = Self {
        spatial_rank: 3,
        height: Some(1),
        width: Some(2),
    };
    pub const DEPTH_AS_HEIGHT: Self = Self {
        spatial_rank: 3,
        height: Some(0),
        width: None,
    };
    pub const DEPTH_AS_WIDTH: Self = Self {
        spatial_rank: 3,
        height: None,
        width: Some(0),
    };

    /// One of a node's spatial axes, as the width.
    pub fn line(axis: usize, spatial_rank: usize) -> Self {
        Self {
            spatial_rank,
            height: None,
            width: Some(axis),
        }
    }

    /// The one that has all of a node's spatial axes.
    pub fn whole(spatial_rank: usize) -> Result<Self, String> {
        match spatial_rank {
            1 => Ok(Self::line(0, 1)),
            2 => Ok(Self::IMAGE),
            _ => Err(format!(
                "{spatial_rank} spatial dimensions are not supported"
            )),
        }
    }

    /// Takes the height and the width from a size for each spatial axis.
    fn pick(self, sizes: &[i64], otherwise: i64) -> [usize; 2] {
        let size = |axis: Option<usize>| {
            let size = axis.map_or(otherwise, |axis| sizes[axis]);
            size.clamp(0, i32::MAX.into()) as usize
        };
        [size(self.height), size(self.width)]
    }

    /// An attribute with one size for each axis. `least` is also the default.
    pub fn pair(self, site: &Site<'_, '_>, name: &str, least: i64) -> Result<[usize; 2], String> {
        let sizes = checked_sizes(site, name, self.spatial_rank, least)?;
        Ok(self.pick(&sizes, least))
    }

    /// Ahead of height and width, then behind them.
    pub fn pads(self, site: &Site<'_, '_>) -> Result<[usize; 4], String> {
        let pads = checked_sizes(site, "pads", 2 * self.spatial_rank, 0)?;
        let (ahead, behind) = pads.split_at(self.spatial_rank);
        let [top, left] = self.pick(ahead, 0);
        let [bottom, right] = self.pick(behind, 0);
        Ok([top, left, bottom, right])
    }

    /// The attribute may have the batch and the channels in front.
    fn output_shape(self, site: &Site<'_, '_>) -> Option<[usize; 2]> {
        let shape = site.ints("output_shape")?;
        let first_spatial = shape.len().checked_sub(self.spatial_rank)?;
        Some(self.pick(&shape[first_spatial..], 1))
    }

    pub fn geometry(self, site: &Site<'_, '_>) -> Result<Geometry, String> {
        let auto_pads = [
            ("NOTSET", Pads::Explicit(self.pads(site)?)),
            ("VALID", Pads::Explicit([0; 4])),
            ("SAME_UPPER", Pads::SameUpper),
            ("SAME_LOWER", Pads::SameLower),
        ];
        Ok(Geometry {
            spatial_rank: self.spatial_rank.min(2),
            groups: groups(site)?,
            strides: self.pair(site, "strides", 1)?,
            dilations: self.pair(site, "dilations", 1)?,
            pads: site.choice("auto_pad", &auto_pads)?,
            ceil: site.flag("ceil_mode", false),
            output_padding: self.pair(site, "output_padding", 0)?,
            output_shape: self.output_shape(site),
        })
    }
}

/// An attribute with `count` sizes. `least` is also their default.
pub fn checked_sizes(
    site: &Site<'_, '_>,
    name: &str,
    count: usize,
    least: i64,
) -> Result<Vec<i64>, String> {
    let sizes = site.ints(name).unwrap_or_default();
    if sizes.is_empty() {
        return Ok(vec![least; count]);
    }
    let are_in_range = sizes.iter().all(|size| (least..SIZE_LIMIT).contains(size));
    if sizes.len() != count || !are_in_range {
        return Err(format!("{sizes:?} is not valid for its {name}"));
    }
    Ok(sizes.to_vec())
}
