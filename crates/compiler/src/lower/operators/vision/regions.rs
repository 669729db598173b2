//! Operators that bring regions of images to one size.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{RoiSampling, call, inputs};

use crate::ir::{Dim, Fact, Value};
use crate::lower::operators::window::checked_sizes;
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator("RoiAlign", &["X", "rois", "batch_indices"], roi_align),
    operator("MaxRoiPool", &["X", "rois"], max_roi_pool),
    operator(
        "com.microsoft.CropAndResize",
        &["X", "rois", "batch_indices", "crop_size"],
        crop_and_resize,
    ),
];

/// `bins` is the height and the width of each region's result, if they are known.
fn regions_fact(x: Value<'_>, rois: Value<'_>, bins: Option<[usize; 2]>) -> Fact {
    let size = |axis: usize| bins.map_or(Dim::Unknown, |bins| Dim::Known(bins[axis] as i64));
    Fact::new(
        Dtype::F32,
        Some(vec![rois.dim(0), x.dim(1), size(0), size(1)]),
    )
}

/// An attribute that is `least` by default, and never less.
fn size_from(site: &Site<'_, '_>, name: &str, least: i64) -> Result<usize, String> {
    match site.int(name).unwrap_or(least) {
        size if size >= least => Ok(size as usize),
        size => Err(format!("{size} is not valid for its {name}")),
    }
}

fn roi_align<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = site.float_input("X")?;
    let rois = site.float_input("rois")?;
    let batch_indices = site.input("batch_indices")?;
    let bins = [
        size_from(site, "output_height", 1)?,
        size_from(site, "output_width", 1)?,
    ];
    let half_pixel = site.opset() >= 16
        && site.choice(
            "coordinate_transformation_mode",
            &[("half_pixel", true), ("output_half_pixel", false)],
        )?;
    let how = RoiSampling {
        spatial_scale: site.float("spatial_scale").unwrap_or(1.0),
        sampling_ratio: size_from(site, "sampling_ratio", 0)?,
        half_pixel,
        takes_max: site.choice("mode", &[("avg", false), ("max", true)])?,
    };
    let fact = regions_fact(x, rois, Some(bins));
    let inputs = inputs::RoiAlign {
        x,
        rois,
        batch_indices,
    };
    Ok(vec![site.graph.call(
        call::RoiAlign { bins, how },
        inputs,
        fact,
    )])
}

fn max_roi_pool<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = site.float_input("X")?;
    let rois = site.float_input("rois")?;
    let has_shape = site
        .ints("pooled_shape")
        .is_some_and(|shape| !shape.is_empty());
    require(has_shape, "it has no pooled_shape")?;
    let shape = checked_sizes(site, "pooled_shape", 2, 1)?;
    let bins = [shape[0] as usize, shape[1] as usize];
    let call = call::MaxRoiPool {
        bins,
        spatial_scale: site.float("spatial_scale").unwrap_or(1.0),
    };
    let fact = regions_fact(x, rois, Some(bins));
    Ok(vec![site.graph.call(
        call,
        inputs::MaxRoiPool { x, rois },
        fact,
    )])
}

fn crop_and_resize<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let inputs = inputs::CropAndResize {
        x: site.float_input("X")?,
        rois: site.float_input("rois")?,
        batch_indices: site.input("batch_indices")?,
        crop_size: site.input("crop_size")?,
    };
    let call = call::CropAndResize {
        nearest: site.choice("mode", &[("bilinear", false), ("nearest", true)])?,
        extrapolation: site.float("extrapolation_value").unwrap_or(0.0),
    };
    let fact = regions_fact(inputs.x, inputs.rois, None);
    Ok(vec![site.graph.call(call, inputs, fact)])
}
