//! Checks indices, and finds the elements that they mean.

use onnx_kiln_kernels::{self as kernels, Indices};
use onnx_kiln_plan::Addressing;

use crate::ops::*;
use crate::{Error, ErrorKind, Layout};

/// Describes the first index that is outside its axis. Indices take turns at `axes`.
#[cold]
fn out_of_range(data: &Value, indices: &Value, axes: std::ops::Range<usize>) -> Error {
    let is_outside = |&(_, (index, axis)): &(usize, (i128, usize))| {
        let size = data.dims()[axis] as i128;
        !(-size..size).contains(&index)
    };
    let mut entries = indices.integers().zip(axes.cycle()).enumerate();
    let (at, (index, axis)) = entries.find(is_outside).expect("an index was refused");
    let index = index.min(i64::MAX.into()) as i64;
    let size = data.dims()[axis];
    let strides = Layout::contiguous(indices.dims()).strides;
    let place: Vec<usize> = strides
        .iter()
        .zip(indices.dims())
        .map(|(&step, size)| at / step as usize % size)
        .collect();
    let holder = indices
        .name()
        .map_or("the tensor of indices".into(), |name| format!("'{name}'"));
    let table = data
        .name()
        .map_or("the data".into(), |name| format!("'{name}'"));
    let unit = if axis == 0 {
        "rows".into()
    } else {
        format!("elements on axis {axis}")
    };
    let message = format!("{holder} holds {index} at {place:?}, but {table} has {size} {unit}.");
    Error::new(ErrorKind::IndexOutOfRange, message)
}

/// The indices as int64. A uint64 past that range must not wrap around to an index from the end.
fn as_int64(indices: &Value) -> Result<Value> {
    match indices.dtype() {
        Dtype::U64 => Ok(Value::from_vec(Dtype::I64, indices.dims(), indices.ints())),
        _ => convert(indices, Dtype::I64),
    }
}

/// `None` if an index is outside an axis of this size.
fn resolve(indices: &Value, size: usize) -> Result<Option<Vec<u32>>> {
    Ok(match indices.dtype() {
        Dtype::I32 => Indices::I32(&indices.elements()?).resolve(size)?,
        _ => Indices::I64(&as_int64(indices)?.elements()?).resolve(size)?,
    })
}

/// The indices as positions along an axis of `data`.
pub fn checked_positions(data: &Value, indices: &Value, axis: usize) -> Result<Vec<u32>> {
    resolve(indices, data.dims()[axis])?.ok_or_else(|| out_of_range(data, indices, axis..axis + 1))
}

fn misfit(data: &Value, indices: &Value) -> Error {
    let (indices, data) = (indices.dims(), data.dims());
    let message = format!("indices of shape {indices:?} do not fit the shape {data:?}.");
    Error::new(ErrorKind::ShapeMismatch, message)
}

/// Some rows of a tensor that is seen as a matrix, and the shape that they make together.
pub struct Rows {
    pub positions: Vec<u32>,
    pub matrix: [usize; 2],
    pub dims: Vec<usize>,
}

impl Rows {
    /// Those that GatherElements and ScatterElements mean.
    pub fn of_elements(data: &Value, indices: &Value, axis: i64) -> Result<Self> {
        let axis = resolve_axis(axis, data.rank())?;
        let within = |other: usize| other == axis || indices.dims()[other] <= data.dims()[other];
        if indices.rank() != data.rank() || !(0..data.rank()).all(within) {
            return Err(misfit(data, indices));
        }
        // Where one index is repeated over all of the last axes, as an Expand leaves it, it means a whole row.
        let layout = indices.layout();
        let repeats = |&other: &usize| {
            let size = layout.dims[other];
            size == data.dims()[other] && (size == 1 || layout.strides[other] == 0 && size > 0)
        };
        let rank = data.rank() - (axis + 1..data.rank()).rev().take_while(repeats).count();
        let (indexed, row) = data.dims().split_at(rank);
        let distinct = indices.with_layout(Layout {
            dims: layout.dims[..rank].into(),
            strides: layout.strides[..rank].into(),
            offset: layout.offset,
        });

        let mut positions = resolve(&distinct, data.dims()[axis])?
            .ok_or_else(|| out_of_range(data, indices, axis..axis + 1))?;
        let mut starts = Layout {
            dims: distinct.dims().into(),
            ..Layout::contiguous(indexed)
        };
        let step = std::mem::take(&mut starts.strides[axis]) as usize;
        let [starts] = Layout::coalesce([&starts]);
        kernels::spread_positions(&mut positions, step, &starts.dims, &starts.strides);
        Ok(Self {
            positions,
            matrix: [indexed.iter().product(), row.iter().product()],
            dims: indices.dims().to_vec(),
        })
    }

    /// Those that GatherND and ScatterND mean.
    pub fn of_tuples(data: &Value, indices: &Value, batch_axes: usize) -> Result<Self> {
        let split = indices.dims().split_last().filter(|&(&depth, outer)| {
            (1..=data.rank().saturating_sub(batch_axes)).contains(&depth)
                && outer.starts_with(&data.dims()[..batch_axes])
        });
        let (&depth, outer) = split.ok_or_else(|| misfit(data, indices))?;
        let axes = batch_axes..batch_axes + depth;
        let (indexed, row) = data.dims().split_at(axes.end);
        let per_batch = outer[batch_axes..].iter().product();
        let tuples = as_int64(indices)?;
        let positions =
            kernels::locate_tuples(&tuples.elements()?, &indexed[batch_axes..], per_batch)?;
        Ok(Self {
            positions: positions.ok_or_else(|| out_of_range(data, indices, axes))?,
            matrix: [indexed.iter().product(), row.iter().product()],
            dims: [outer, row].concat(),
        })
    }

    /// Those that a scatter writes these updates to.
    pub fn of_updates(
        data: &Value,
        indices: &Value,
        updates: &Value,
        addressing: Addressing,
    ) -> Result<Self> {
        let rows = match addressing {
            Addressing::Elements { axis } => Self::of_elements(data, indices, axis)?,
            Addressing::Tuples => Self::of_tuples(data, indices, 0)?,
        };
        let fits = updates.dims() == rows.dims;
        ensure!(
            fits,
            ShapeMismatch,
            "the updates have the shape {:?}, not {:?}.",
            updates.dims(),
            rows.dims
        );
        Ok(rows)
    }

    pub fn gather(self, cx: &Context<'_>, data: &Value) -> Result<Value> {
        let matrix = reshaped(cx, data, &self.matrix)?;
        reshaped(cx, &select(cx, &matrix, 0, self.positions)?, &self.dims)
    }

    /// The position of each of their elements in the whole tensor.
    pub fn elements(&self) -> impl Iterator<Item = usize> {
        let [_, width] = self.matrix;
        let elements_of_row = move |&row: &u32| row as usize * width..(row as usize + 1) * width;
        self.positions.iter().flat_map(elements_of_row)
    }
}
