//! Pools, over a window or over all spatial axes.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Pooling, Reduction, call, inputs};

use super::reduction::Axes;
use super::window::Plane;
use crate::ir::{Dim, Fact, Value};
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator("MaxPool", &["X"], max_pool),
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

fn kernel_shape<'g>(site: &Site<'_, 'g>) -> Result<&'g [i64], String> {
    Ok(site.ints("kernel_shape").ok_or("it has no kernel_shape")?)
}

fn max_pool<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = site.input("X")?;
    let kernel = kernel_shape(site)?;
    require(x.dtype().fits_device(), TAKES_FLOATS)?;
    Ok(vec![pool(site, x, kernel.len(), Pooling::Max)?])
}

fn average_pool<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = site.input("X")?;
    let kernel = kernel_shape(site)?;
    require(x.dtype() == Dtype::F32, TAKES_FLOATS)?;
    let count_padding = site.flag("count_include_pad", false);
    // ONNX's own tests count the overhang of a last, dilated window, but not that of a plain one.
    let dilations = site.ints("dilations").unwrap_or_default();
    let is_dilated = dilations.iter().any(|&dilation| dilation > 1);
    let is_ambiguous = count_padding && is_dilated && site.flag("ceil_mode", false);
    require(
        !is_ambiguous,
        "count_include_pad with both ceil_mode and dilations is ambiguous",
    )?;
    Ok(vec![pool(
        site,
        x,
        kernel.len(),
        Pooling::Average { count_padding },
    )?])
}

fn lp_pool<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = site.input("X")?;
    let kernel = kernel_shape(site)?;
    require(x.dtype() == Dtype::F32, TAKES_FLOATS)?;
    require(!site.flag("ceil_mode", false), "ceil_mode is not supported")?;
    let p = site.int("p").unwrap_or(2) as f64;
    let mean = pool(
        site,
        x.abs().pow(p),
        kernel.len(),
        Pooling::Average {
            count_padding: true,
        },
    )?;
    let window_len: f64 = kernel.iter().map(|&size| size as f64).product();
    Ok(vec![(mean * window_len).pow(1.0 / p)])
}

fn pool<'g>(
    site: &Site<'_, 'g>,
    x: Value<'g>,
    spatial_rank: usize,
    pooling: Pooling,
) -> Result<Value<'g>, String> {
    // It concerns the indices alone, which are refused if they are used.
    site.ignore(&["storage_order"]);
    match spatial_rank {
        3 => pool_volume(site, x, pooling),
        _ => pool_plane(site, x, Plane::whole(spatial_rank)?, pooling),
    }
}

fn pool_plane<'g>(
    site: &Site<'_, 'g>,
    x: Value<'g>,
    plane: Plane,
    pooling: Pooling,
) -> Result<Value<'g>, String> {
    let geometry = plane.geometry(site)?;
    let kernel = plane.pair(site, "kernel_shape", 1)?;
    let mut dims = vec![x.dim(0), x.dim(1)];
    dims.resize(2 + geometry.spatial_rank, Dim::Unknown);
    let fact = Fact::new(x.dtype(), Some(dims));
    Ok(site.graph.call(
        call::Pool {
            pooling,
            kernel,
            geometry,
        },
        inputs::Pool { x },
        fact,
    ))
}

/// A volume is pooled slice by slice, and then in depth.
fn pool_volume<'g>(
    site: &Site<'_, 'g>,
    x: Value<'g>,
    pooling: Pooling,
) -> Result<Value<'g>, String> {
    let rest = site.graph.ints(&[-1]);
    let reshaped = |x: Value<'g>, sizes: &[Value<'g>]| x.reshape_to(Value::concat(sizes, 0), false);

    let slices = reshaped(x, &[x.size_of(0), rest, x.shape_between(3, 5)]);
    let slices = pool_plane(site, slices, Plane::SLICE_OF_VOLUME, pooling)?;
    let columns = reshaped(slices, &[x.shape_between(0, 3), rest]);
    let columns = pool_plane(site, columns, Plane::DEPTH_AS_HEIGHT, pooling)?;
    Ok(reshaped(
        columns,
        &[columns.shape_between(0, 3), slices.shape_between(2, 4)],
    ))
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
