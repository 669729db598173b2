//! Pools, over a window or over all spatial axes, and the inverse of MaxPool.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{DISPUTED_AVERAGE, Pooling, Reduction, Slide, call, inputs};

use super::reduction::Axes;
use super::window::{Plane, checked_sizes};
use crate::ir::{Dim, Fact, Value};
use crate::lower::site::unsupported_type;
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator("MaxPool", &["X"], max_pool),
    operator(
        "com.microsoft.MaxpoolWithMask",
        &["X", "M"],
        max_pool_with_mask,
    ),
    operator("MaxUnpool", &["X", "I", "output_shape"], max_unpool),
    operator("AveragePool", &["X"], average_pool),
    operator("LpPool", &["X"], lp_pool),
    operator("GlobalMaxPool", &["X"], |site| {
        global_pool(site, Reduction::Max)
    }),
    operator("GlobalAveragePool", &["X"], |site| {
        global_pool(site, Reduction::Mean)
    }),
    operator("GlobalLpPool", &["X"], global_lp_pool),
];

const TAKES_FLOATS: &str = "it takes float32 or float16";

/// How many axes the window slides along.
fn spatial_rank(site: &Site<'_, '_>) -> Result<usize, String> {
    match site.ints("kernel_shape").map_or(0, <[i64]>::len) {
        0 => Err("it has no kernel_shape".into()),
        rank @ 1..=3 => Ok(rank),
        rank => Err(format!("{rank} spatial dimensions are not supported")),
    }
}

fn slides(site: &Site<'_, '_>) -> Result<Vec<Slide>, String> {
    let rank = spatial_rank(site)?;
    let slide = |axis| {
        let line = Plane::line(axis, rank);
        let [_, kernel] = line.pair(site, "kernel_shape", 1)?;
        let geometry = line.geometry(site)?;
        Ok(Slide { kernel, geometry })
    };
    (0..rank).map(slide).collect()
}

/// The batch and the channels of `x`, and spatial axes whose sizes a run decides.
fn pooled_fact(x: Value<'_>, dtype: Dtype, spatial_rank: usize) -> Fact {
    let mut dims = vec![x.dim(0), x.dim(1)];
    dims.resize(2 + spatial_rank, Dim::Unknown);
    Fact::new(dtype, Some(dims))
}

fn max_pool<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = site.input("X")?;
    // Indices are int64, so they live on the host, as float64 does.
    if site.is_output_used(1) || x.dtype() == Dtype::F64 {
        return find_maxima(site, x, site.graph.absent());
    }
    Ok(vec![max_of_windows(site, x)?])
}

/// MaxPool's first result, with the node's attributes.
pub fn max_of_windows<'g>(site: &Site<'_, 'g>, x: Value<'g>) -> Result<Value<'g>, String> {
    // It concerns the indices alone.
    site.ignore(&["storage_order"]);
    require(x.dtype().fits_device(), &unsupported_type(x.dtype()))?;
    pool(site, x, Summary::Max)
}

fn max_pool_with_mask<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = site.float_input("X")?;
    let mut results = find_maxima(site, x, site.input("M")?)?;
    results.truncate(1);
    Ok(results)
}

fn find_maxima<'g>(site: &Site<'_, 'g>, x: Value<'g>, mask: Value<'g>) -> Outcome<'g> {
    let is_supported = x.dtype().fits_device() || x.dtype() == Dtype::F64;
    require(is_supported, &unsupported_type(x.dtype()))?;
    let slides = slides(site)?;
    let fact = |dtype| pooled_fact(x, dtype, slides.len()).on_host(true);
    let facts = vec![fact(x.dtype()), fact(Dtype::I64)];
    let call = call::FindMaxima {
        slides: slides.into(),
        column_major: site.flag("storage_order", false),
    };
    let inputs = inputs::FindMaxima { x, mask };
    Ok(site.graph.call_with_results(call, inputs, facts))
}

fn average_pool<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    Ok(vec![mean_of_windows(site, site.input("X")?)?])
}

/// AveragePool's result, with the node's attributes.
pub fn mean_of_windows<'g>(site: &Site<'_, 'g>, x: Value<'g>) -> Result<Value<'g>, String> {
    require(x.dtype() == Dtype::F32, TAKES_FLOATS)?;
    let count_padding = site.flag("count_include_pad", false);
    for (axis, Slide { kernel, geometry }) in (2..).zip(slides(site)?) {
        let size = x.dim(axis).known();
        let is_disputed =
            size.is_some_and(|size| geometry.has_dilated_overhang(1, size as u64, kernel));
        require(!(count_padding && is_disputed), DISPUTED_AVERAGE)?;
    }
    pool(site, x, Summary::Mean { count_padding })
}

/// The same, but what a last window overhangs counts as zeros too.
pub fn mean_of_whole_windows<'g>(site: &Site<'_, 'g>, x: Value<'g>) -> Result<Value<'g>, String> {
    pool(site, x, Summary::MeanOfWholeWindow)
}

fn lp_pool<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = site.input("X")?;
    require(x.dtype() == Dtype::F32, TAKES_FLOATS)?;
    let p = site.int("p").unwrap_or(2) as f64;
    let mean = pool(site, x.abs().pow(p), Summary::MeanOfWholeWindow)?;
    let sizes = slides(site)?.into_iter().map(|slide| slide.kernel as f64);
    let window_len: f64 = sizes.product();
    Ok(vec![(mean * window_len).pow(1.0 / p)])
}

/// What stands for a window in the result.
#[derive(Clone, Copy, PartialEq)]
enum Summary {
    Max,
    Mean {
        count_padding: bool,
    },
    /// Divides by the size of the kernel, wherever the window lies.
    MeanOfWholeWindow,
}

fn pool<'g>(site: &Site<'_, 'g>, x: Value<'g>, summary: Summary) -> Result<Value<'g>, String> {
    match spatial_rank(site)? {
        3 => pool_volume(site, x, summary),
        rank => pool_plane(site, x, Plane::whole(rank)?, summary),
    }
}

fn pool_plane<'g>(
    site: &Site<'_, 'g>,
    x: Value<'g>,
    plane: Plane,
    summary: Summary,
) -> Result<Value<'g>, String> {
    let geometry = plane.geometry(site)?;
    let pooling = match summary {
        Summary::Max => Pooling::Max,
        Summary::Mean { count_padding } => Pooling::Average { count_padding },
        Summary::MeanOfWholeWindow => Pooling::Average {
            count_padding: true,
        },
    };
    let call = call::Pool {
        pooling,
        kernel: plane.pair(site, "kernel_shape", 1)?,
        geometry,
        whole_windows: summary == Summary::MeanOfWholeWindow,
    };
    let fact = pooled_fact(x, x.dtype(), geometry.spatial_rank);
    Ok(site.graph.call(call, inputs::Pool { x }, fact))
}

/// A volume is pooled slice by slice, and then in depth.
fn pool_volume<'g>(
    site: &Site<'_, 'g>,
    x: Value<'g>,
    summary: Summary,
) -> Result<Value<'g>, String> {
    let slice_count = x.size_of(1) * x.size_of(2);
    let slices = x.reshape_to_sizes(&[x.size_of(0), slice_count, x.shape_between(3, i64::MAX)]);
    let slices = pool_plane(site, slices, Plane::SLICE_OF_VOLUME, summary)?;
    let column_count = slices.size_of(2) * slices.size_of(3);
    let columns = slices.reshape_to_sizes(&[x.shape_between(0, 3), column_count]);
    let columns = pool_plane(site, columns, Plane::DEPTH_AS_HEIGHT, summary)?;
    Ok(columns.reshape_to_sizes(&[columns.shape_between(0, 3), slices.shape_between(2, 4)]))
}

fn max_unpool<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = site.input("X")?;
    let indices = site.input("I")?;
    let shape = site.input_or_absent("output_shape");
    let rank = site.ints("kernel_shape").map(<[i64]>::len);
    let rank = rank.ok_or("it has no kernel_shape")?;
    let kernel = checked_sizes(site, "kernel_shape", rank, 1)?;
    let pads = checked_sizes(site, "pads", 2 * rank, 0)?;
    let margin = |axis: usize| kernel[axis] - pads[axis] - pads[rank + axis];
    let call = call::Unpool {
        strides: checked_sizes(site, "strides", rank, 1)?.into(),
        margins: (0..rank).map(margin).collect(),
    };
    let fact = Fact::of_rank(x.dtype(), Some(2 + rank));
    let inputs = inputs::Unpool { x, indices, shape };
    Ok(vec![site.graph.call(call, inputs, fact)])
}

fn global_pool<'g>(site: &Site<'_, 'g>, reduction: Reduction) -> Outcome<'g> {
    let x = site.input("X")?;
    Ok(vec![Axes::spatial(x).reduce(x, reduction)])
}

fn global_lp_pool<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = site.input("X")?;
    let p = site.int("p").unwrap_or(2) as f64;
    let sum = Axes::spatial(x).sum(x.abs().pow(p));
    Ok(vec![sum.pow(1.0 / p)])
}
