//! The tensors of QLinear operators: each with its scale and zero point, and images with their channels last.

use onnx_kiln_onnx::{Dtype, limits};

use crate::ir::{Granularity, Quantization, Value};
use crate::lower::operators::UNKNOWN_RANK;
use crate::lower::{Site, require};

pub const OUTPUT_QUANTIZER: [&str; 2] = ["y_scale", "y_zero_point"];

/// `data` with the inputs that hold its scales and zero points. Where those are several, they go along `axis`.
pub fn with_quantizer<'g>(
    site: &Site<'_, 'g>,
    data: Value<'g>,
    [scale, zero_point]: [&str; 2],
    axis: i64,
) -> Result<Quantization<'g>, String> {
    Ok(Quantization {
        data,
        scale: site.float_input(scale)?,
        zero_point: site.input_or_absent(zero_point),
        granularity: Granularity::per_axis(axis),
    })
}

pub fn require_bytes(data: Value<'_>) -> Result<(), String> {
    require(
        matches!(data.dtype(), Dtype::U8 | Dtype::I8),
        "it takes 8-bit integers",
    )
}

pub fn byte_input<'g>(site: &Site<'_, 'g>, name: &str) -> Result<Value<'g>, String> {
    let input = site.input(name)?;
    require_bytes(input)?;
    Ok(input)
}

/// The inputs that hold a tensor, its scales and its zero points.
pub fn quantized_input<'g>(
    site: &Site<'_, 'g>,
    [data, scale, zero_point]: [&str; 3],
    axis: i64,
) -> Result<Quantization<'g>, String> {
    with_quantizer(site, byte_input(site, data)?, [scale, zero_point], axis)
}

/// Where a node's images have their channels. Moving them is a view, which copies nothing.
#[derive(Clone, Copy)]
pub enum Channels {
    First,
    Last { rank: i64 },
}

impl Channels {
    /// As the attribute `channels_last` has it.
    pub fn of(site: &Site<'_, '_>, rank: Option<usize>) -> Result<Self, String> {
        if site.flag("channels_last", false) {
            Self::last(site, rank)
        } else {
            Ok(Self::First)
        }
    }

    pub fn last(site: &Site<'_, '_>, rank: Option<usize>) -> Result<Self, String> {
        let of_window = || Some(site.ints("kernel_shape")?.len() + 2);
        let rank = rank.or_else(of_window).ok_or(UNKNOWN_RANK)?;
        require(
            (3..=limits::RANK).contains(&rank),
            "its input has no spatial axes",
        )?;
        Ok(Self::Last { rank: rank as i64 })
    }

    pub fn to_front(self, image: Value<'_>) -> Value<'_> {
        let Self::Last { rank } = self else {
            return image;
        };
        let perm: Vec<i64> = [0, rank - 1].into_iter().chain(1..rank - 1).collect();
        image.transpose(&perm)
    }

    /// Undoes `to_front`.
    pub fn back(self, image: Value<'_>) -> Value<'_> {
        let Self::Last { rank } = self else {
            return image;
        };
        let perm: Vec<i64> = [0].into_iter().chain(2..rank).chain([1]).collect();
        image.transpose(&perm)
    }
}
