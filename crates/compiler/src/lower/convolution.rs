//! Operators that slide a window.

use onnx_kiln_onnx::Dtype;

use super::elementwise::swish;
use super::shape::padded;
use super::site::require;
use super::{Outcome, Site, Table};
use crate::ir::{Dim, Fact, Factors, Geometry, Product, ProductShape, Value, Weights};

pub const TABLE: Table = &[
    ("Conv ConvTranspose", conv),
    ("MaxPool AveragePool LpPool", pool),
    ("CausalConvWithState", causal_conv),
];

pub fn spatial_rank(s: &Site<'_, '_>, inputs: &[Value<'_>]) -> Result<usize, String> {
    let of_inputs = inputs.iter().find_map(|input| input.rank()?.checked_sub(2));
    s.ints("kernel_shape")
        .map(<[i64]>::len)
        .or(of_inputs)
        .ok_or("its input's rank is not known".into())
}

/// The two spatial axes, of a node that has `rank`, that become the runtime's height and width. `None` is a unit axis.
#[derive(Clone, Copy)]
pub struct Plane {
    rank: usize,
    axes: [Option<usize>; 2],
}

impl Plane {
    pub fn whole(rank: usize) -> Result<Self, String> {
        require(
            matches!(rank, 1 | 2),
            &format!("{rank} spatial dimensions are not supported"),
        )?;
        Ok(Self {
            rank,
            axes: [rank.checked_sub(2), Some(rank - 1)],
        })
    }

    fn pick(self, values: &[i64], unit: i64) -> [i64; 2] {
        self.axes.map(|axis| axis.map_or(unit, |axis| values[axis]))
    }

    /// An attribute with one value for each axis, or with `sides` of them. `least` is also the default.
    pub fn attribute(
        self,
        s: &Site<'_, '_>,
        name: &str,
        sides: usize,
        least: i64,
    ) -> Result<Vec<i64>, String> {
        let given = s.ints(name).filter(|given| !given.is_empty());
        let given = given.map_or(vec![least; self.rank * sides], <[i64]>::to_vec);
        let is_valid = given.len() == self.rank * sides
            && given.iter().all(|size| (least..1 << 15).contains(size));
        require(is_valid, &format!("{given:?} is not valid for its {name}"))?;
        Ok(given
            .chunks(self.rank)
            .flat_map(|side| self.pick(side, least))
            .collect())
    }

    fn geometry(self, s: &Site<'_, '_>) -> Result<Geometry, String> {
        let explicit = format!("Explicit({:?})", self.attribute(s, "pads", 2, 0)?);
        let modes = [
            ("NOTSET", &*explicit),
            ("VALID", "Explicit([0; 4])"),
            ("SAME_UPPER", "SameUpper"),
            ("SAME_LOWER", "SameLower"),
        ];
        let groups = groups(s)?;
        let output_shape = s
            .ints("output_shape")
            .and_then(|shape| shape.get(shape.len().checked_sub(self.rank)?..));
        let output_shape = output_shape.map(|sizes| {
            self.pick(sizes, 1)
                .map(|size| size.clamp(0, i32::MAX.into()))
        });
        let spatial_rank = self.rank.min(2);
        let code = format!(
            "&ops::Geometry {{ spatial_rank: {spatial_rank}, groups: {groups}, strides: {:?}, dilations: {:?}, \
             pads: ops::Pads::{}, ceil: {}, output_padding: {:?}, output_shape: {output_shape:?} }}",
            self.attribute(s, "strides", 1, 1)?,
            self.attribute(s, "dilations", 1, 1)?,
            s.choice("auto_pad", &modes)?,
            s.flag("ceil_mode", false),
            self.attribute(s, "output_padding", 1, 0)?,
        );
        Ok(Geometry {
            spatial_rank,
            groups,
            code,
        })
    }

    fn pool<'g>(self, s: &Site<'_, 'g>, x: Value<'g>, pooling: &str) -> Result<Value<'g>, String> {
        let (geometry, kernel) = (self.geometry(s)?, self.attribute(s, "kernel_shape", 1, 1)?);
        let dims = [
            vec![x.dim(0), x.dim(1)],
            vec![Dim::Unknown; geometry.spatial_rank],
        ]
        .concat();
        let settings = format!("ops::Pooling::{pooling}, {kernel:?}, {}", geometry.code);
        Ok(x.apply("pool", &[], &settings, Fact::new(x.dtype(), Some(dims))))
    }
}

pub fn geometry(s: &Site<'_, '_>, rank: usize) -> Result<Geometry, String> {
    Plane::whole(rank)?.geometry(s)
}

fn groups(s: &Site<'_, '_>) -> Result<usize, String> {
    usize::try_from(s.int("group").unwrap_or(1))
        .ok()
        .filter(|&groups| groups > 0)
        .ok_or("it has no groups".into())
}

/// That of a 1×1 convolution with the node's groups.
pub fn pointwise(s: &Site<'_, '_>) -> Result<Geometry, String> {
    let groups = groups(s)?;
    Ok(Geometry {
        spatial_rank: 2,
        groups,
        code: format!("&ops::Geometry::pointwise({groups})"),
    })
}

fn conv<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let [x, weights] = s.floats()?;
    Ok(vec![match spatial_rank(s, &[weights, x])? {
        3 => convolve_volume(s, x, weights)?,
        rank => convolve(s, x, weights, geometry(s, rank)?),
    }])
}

fn convolve<'g>(
    s: &Site<'_, 'g>,
    x: Value<'g>,
    weights: Value<'g>,
    geometry: Geometry,
) -> Value<'g> {
    let shape = if s.op() == "Conv" {
        ProductShape::Conv(geometry)
    } else {
        ProductShape::ConvTranspose(geometry)
    };
    let factors = Factors {
        bias: s.optional_float(2),
        ..Factors::new(x, weights)
    };
    factors.build(Product::new(shape, Weights::Float))
}

/// Each depth of the output is an image of a 2-D convolution, whose channels are the slices under the filter there.
fn convolve_volume<'g>(
    s: &Site<'_, 'g>,
    x: Value<'g>,
    weights: Value<'g>,
) -> Result<Value<'g>, String> {
    let in_depth = Plane {
        rank: 3,
        axes: [None, Some(0)],
    }
    .geometry(s)?;
    let in_plane = Plane {
        rank: 3,
        axes: [Some(1), Some(2)],
    }
    .geometry(s)?;
    let is_transposed = s.op() == "ConvTranspose";
    let rest = s.graph.ints(&[-1]);

    let settings = format!("{is_transposed}, {}", in_depth.code);
    let slices = x.apply(
        "unfold_depth",
        &[weights.size_of(2)],
        &settings,
        Fact::of_rank(Dtype::F32, Some(5)),
    );
    let images = slices.reshape_to_sizes(&[rest, slices.shape_between(2, 5)]);
    let kernel = weights.shape_between(3, i64::MAX);
    let filter = match is_transposed {
        true => weights.transpose(&[0, 2, 1, 3, 4]).reshape_to_sizes(&[
            rest,
            weights.size_of(1),
            kernel,
        ]),
        false => weights.reshape_to_sizes(&[weights.size_of(0), rest, kernel]),
    };

    let convolved = convolve(s, images, filter, in_plane);
    let by_depth =
        convolved.reshape_to_sizes(&[slices.shape_between(0, 2), convolved.shape_between(1, 4)]);
    Ok(by_depth.transpose(&[0, 2, 1, 3, 4]))
}

/// A depthwise filter this short is a sum of shifted products, which fuses into one pass.
fn causal_conv<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let ([x, weights], dilation) = (s.floats()?, s.int("dilation").unwrap_or(1).max(1));
    let taps = weights
        .dim(2)
        .known()
        .filter(|taps| (1..=64).contains(taps))
        .ok_or("its filter must have 1 to 64 taps")?;
    let (reach, length) = (s.graph.ints(&[(taps - 1) * dilation]), x.size_of(2));
    let history = match s.optional_float(3).present() {
        Some(past) => Value::concat(&[past, x], 2),
        None => padded(x, reach, s.graph.ints(&[0]), &[2], 0.0),
    };
    let term = |tap: i64| {
        let start = s.graph.ints(&[tap * dilation]);
        history.slice_between(2, start, start + length)
            * weights.slice(2, tap, tap + 1).reshape(&[-1, 1])
    };
    let sum = (1..taps).fold(term(0), |sum, tap| sum + term(tap));
    let sum = s
        .optional_float(2)
        .present()
        .map_or(sum, |bias| sum + bias.unsqueeze(&[1]));
    let y = s.choice(
        "activation",
        &[
            ("none", sum),
            ("silu", swish(sum, 1.0)),
            ("swish", swish(sum, 1.0)),
        ],
    )?;
    Ok(vec![y, history.slice_between(2, length, length + reach)])
}

/// A volume is pooled slice by slice, and then in depth.
fn pooled<'g>(
    s: &Site<'_, 'g>,
    x: Value<'g>,
    rank: usize,
    pooling: &str,
) -> Result<Value<'g>, String> {
    if rank != 3 {
        return Plane::whole(rank)?.pool(s, x, pooling);
    }
    let (rest, join) = (s.graph.ints(&[-1]), |sizes: [Value<'g>; 2]| {
        Value::concat(&sizes, 0)
    });
    let slices = x.reshape_to(
        join([join([x.size_of(0), rest]), x.shape_between(3, 5)]),
        false,
    );
    let slices = Plane {
        rank,
        axes: [Some(1), Some(2)],
    }
    .pool(s, slices, pooling)?;
    let columns = slices.reshape_to(join([x.shape_between(0, 3), rest]), false);
    let columns = Plane {
        rank,
        axes: [Some(0), None],
    }
    .pool(s, columns, pooling)?;
    Ok(columns.reshape_to(
        join([columns.shape_between(0, 3), slices.shape_between(2, 4)]),
        false,
    ))
}

fn pool<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let (x, kernel) = (
        s.input(0)?,
        s.ints("kernel_shape").ok_or("it has no kernel_shape")?,
    );
    require(
        x.dtype() == Dtype::F32 || x.dtype().fits_device() && s.op() == "MaxPool",
        "it takes float32 or float16",
    )?;
    // It concerns the indices alone, which are refused if they are used.
    s.ignore(&["storage_order"]);
    let average = |x, count_padding: bool| {
        pooled(
            s,
            x,
            kernel.len(),
            &format!("Average {{ count_padding: {count_padding} }}"),
        )
    };
    Ok(vec![match s.op() {
        "MaxPool" => pooled(s, x, kernel.len(), "Max")?,
        "AveragePool" => {
            // ONNX's own tests count the overhang of a last, dilated window, but not that of a plain one.
            let is_dilated = s
                .ints("dilations")
                .is_some_and(|steps| steps.iter().any(|&step| step > 1));
            let count_padding = s.flag("count_include_pad", false);
            let is_ambiguous = count_padding && is_dilated && s.flag("ceil_mode", false);
            require(
                !is_ambiguous,
                "count_include_pad with both ceil_mode and dilations is ambiguous",
            )?;
            average(x, count_padding)?
        }
        _ => {
            require(!s.flag("ceil_mode", false), "ceil_mode is not supported")?;
            let (p, count) = (
                s.int("p").unwrap_or(2) as f64,
                kernel.iter().map(|&size| size as f64).product::<f64>(),
            );
            (average(x.unary("Abs").binary("Pow", p), true)? * count).binary("Pow", 1.0 / p)
        }
    }])
}
