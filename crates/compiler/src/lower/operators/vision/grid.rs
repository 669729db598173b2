//! GridSample, and AffineGrid, which makes grids for it.
//!
//! `Sample` interpolates a plane linearly. Every other mode and rank is a weighted sum of such samples, taken at whole
//! positions along the axes that `Sample` cannot interpolate.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Binary, MAIN_BODY, Unary, call, inputs};

use crate::ir::{Dim, Fact, Value};
use crate::lower::operators::sampling::sample;
use crate::lower::operators::shape::equal_part;
use crate::lower::{Outcome, Site, Table, operator};

pub const TABLE: Table = &[
    operator("AffineGrid", &["theta", "size"], affine_grid),
    operator("GridSample", &["X", "grid"], grid_sample),
    operator("com.microsoft.GridSample", &["X", "grid"], grid_sample),
];

fn affine_grid<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let theta = site.float_input("theta")?;
    let size = site.input("size")?;
    let dims = size.elements().and_then(|size| {
        let spatial = size.get(2..)?;
        Some(
            [
                &[theta.dim(0)],
                spatial,
                &[Dim::Known(spatial.len() as i64)],
            ]
            .concat(),
        )
    });
    let align_corners = site.flag("align_corners", false);
    Ok(vec![site.graph.call(
        call::AffineGrid { align_corners },
        inputs::AffineGrid { theta, size },
        Fact::new(Dtype::F32, dims),
    )])
}

#[derive(Clone, Copy)]
enum Mode {
    Linear,
    Nearest,
    Cubic,
}

const MODES: &[(&str, Mode)] = &[
    ("linear", Mode::Linear),
    ("bilinear", Mode::Linear),
    ("nearest", Mode::Nearest),
    ("cubic", Mode::Cubic),
    ("bicubic", Mode::Cubic),
];

#[derive(Clone, Copy)]
enum PaddingMode {
    Zeros,
    Border,
    Reflection,
}

const PADDING_MODES: &[(&str, PaddingMode)] = &[
    ("zeros", PaddingMode::Zeros),
    ("border", PaddingMode::Border),
    ("reflection", PaddingMode::Reflection),
];

/// The coefficient of the cubic filter.
const A: f64 = -0.75;

/// A position that the result draws on. Both tensors have an element for each point of the grid.
#[derive(Clone, Copy)]
struct Tap<'g> {
    position: Value<'g>,
    /// `None` for one.
    weight: Option<Value<'g>>,
}

impl<'g> Tap<'g> {
    fn alone(position: Value<'g>) -> Vec<Self> {
        vec![Self {
            position,
            weight: None,
        }]
    }

    fn weight_with(self, other: Self) -> Option<Value<'g>> {
        self.weight
            .into_iter()
            .chain(other.weight)
            .reduce(|a, b| a * b)
    }
}

/// One spatial axis of the input.
struct Axis<'g> {
    size: Value<'g>,
    /// The coordinates -1 and 1 lie at `start` and `span` pixels behind it.
    start: f64,
    span: Value<'g>,
    padding_mode: PaddingMode,
}

impl<'g> Axis<'g> {
    fn new(size: Value<'g>, align_corners: bool, padding_mode: PaddingMode) -> Self {
        let size = size.cast(Dtype::F32);
        let (start, span) = if align_corners {
            (0.0, size - 1.0)
        } else {
            (-0.5, size)
        };
        Self {
            size,
            start,
            span,
            padding_mode,
        }
    }

    /// Moves a position outside the input to the place that stands in for it.
    fn padded(&self, position: Value<'g>) -> Value<'g> {
        let last = self.size - 1.0;
        match self.padding_mode {
            PaddingMode::Zeros => position,
            PaddingMode::Border => position.clamp(0.0, last),
            PaddingMode::Reflection => {
                let period = self.span.max(1.0) * 2.0;
                let in_period = (position - self.start).abs().binary(Binary::Fmod, period);
                (in_period.min(period - in_period) + self.start).clamp(0.0, last)
            }
        }
    }

    /// The whole position at or below this one, and the distance from it.
    fn split(&self, position: Value<'g>) -> (Value<'g>, Value<'g>) {
        let bounded = match self.padding_mode {
            PaddingMode::Reflection => position,
            // Further out nothing changes, and an infinite position would leave no distance.
            _ => position.clamp(-2.0, self.size + 1.0),
        };
        let below = bounded.unary(Unary::Floor);
        (below, bounded - below)
    }

    /// Positions are whole numbers, unless `Sample` interpolates along this axis.
    fn taps(&self, normalized: Value<'g>, mode: Mode, is_interpolated: bool) -> Vec<Tap<'g>> {
        let position = (normalized + 1.0) * self.span * 0.5 + self.start;
        let tap = |position, weight| Tap {
            position,
            weight: Some(weight),
        };
        match mode {
            Mode::Nearest => Tap::alone(self.padded(position.round())),
            Mode::Linear if is_interpolated => Tap::alone(self.padded(position)),
            Mode::Linear => {
                let (below, fraction) = self.split(self.padded(position));
                vec![tap(below, -fraction + 1.0), tap(below + 1.0, fraction)]
            }
            Mode::Cubic => {
                let near = |d: Value<'g>| (d * (A + 2.0) - (A + 3.0)) * d * d + 1.0;
                let far = |d: Value<'g>| (((d - 5.0) * d + 8.0) * d - 4.0) * A;
                let (below, fraction) = self.split(position);
                vec![
                    tap(self.padded(below - 1.0), far(fraction + 1.0)),
                    tap(self.padded(below), near(fraction)),
                    tap(self.padded(below + 1.0), near(-fraction + 1.0)),
                    tap(self.padded(below + 2.0), far(-fraction + 2.0)),
                ]
            }
        }
    }
}

/// The rows of the plane in which a volume's slices lie one below the other.
fn stacked_rows<'g>(slices: &[Tap<'g>], rows: &[Tap<'g>], height: Value<'g>) -> Vec<Tap<'g>> {
    let mut stacked = Vec::new();
    for row in rows {
        // A row outside its slice must miss the neighbouring slices too.
        let is_outside = row
            .position
            .less(0.0)
            .max(height.less_or_equal(row.position));
        let nowhere = height.graph.scalar(Dtype::F32, -1.0);
        stacked.extend(slices.iter().map(|slice| Tap {
            position: is_outside.select(nowhere, slice.position * height + row.position),
            weight: row.weight_with(*slice),
        }));
    }
    stacked
}

/// Without shape information, the input is taken for an image.
fn spatial_rank(x: Value<'_>, grid: Value<'_>) -> Result<usize, String> {
    // Inside a branch, a wrong rank is an error only if the branch is taken.
    let may_be_skipped = x.graph.cursor.get().body != MAIN_BODY;
    match x.rank().or(grid.rank()).unwrap_or(4) {
        rank @ 3..=5 => Ok(rank - 2),
        _ if may_be_skipped => Ok(2),
        _ => Err("it takes a tensor of rank 3 to 5".into()),
    }
}

fn grid_sample<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = site.float_input("X")?;
    let grid = site.float_input("grid")?;
    let mode = site.choice("mode", MODES)?;
    let padding_mode = site.choice("padding_mode", PADDING_MODES)?;
    let align_corners = site.flag("align_corners", false);
    let rank = spatial_rank(x, grid)?;

    let size = |axis: usize| x.size_of(2 + axis as i64);
    let taps = |axis: usize, is_interpolated: bool| {
        // A grid lists the last axis first.
        let normalized = equal_part(grid, -1, rank - 1 - axis, rank).squeeze(&[-1]);
        Axis::new(size(axis), align_corners, padding_mode).taps(normalized, mode, is_interpolated)
    };
    let columns = taps(rank - 1, true);
    let (plane, rows) = match rank {
        1 => {
            let zero = site.graph.scalar(Dtype::F32, 0.0);
            (
                x.unsqueeze(&[2]),
                Tap::alone(zero.expand(columns[0].position.shape())),
            )
        }
        2 => (x, taps(0, true)),
        _ => {
            let sizes = [x.shape_between(0, 2), size(0) * size(1), size(2)];
            let height = size(1).cast(Dtype::F32);
            (
                x.reshape_to_sizes(&sizes),
                stacked_rows(&taps(0, false), &taps(1, false), height),
            )
        }
    };

    let term = |(row, column): (&Tap<'g>, &Tap<'g>)| {
        let samples = sample(plane, row.position, column.position);
        row.weight_with(*column)
            .map_or(samples, |weight| samples * weight.unsqueeze(&[1]))
    };
    let pairs = rows
        .iter()
        .flat_map(|row| columns.iter().map(move |column| (row, column)));
    let sum = pairs.map(term).reduce(|sum, term| sum + term);
    Ok(vec![sum.expect("each axis has a tap")])
}
