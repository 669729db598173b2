//! Checks indices, and finds the elements that they mean.

use onnx_kiln_plan::Addressing;

use crate::Layout;
use crate::ops::*;

/// The `at`th of `indices`, as a position along an axis of `data`.
fn checked(index: i64, at: usize, indices: &Value, data: &Value, axis: usize) -> Result<usize> {
    let size = data.dims()[axis] as i64;
    if (-size..size).contains(&index) {
        return Ok(index.rem_euclid(size) as usize);
    }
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
    bail!(
        IndexOutOfRange,
        "{holder} holds {index} at {place:?}, but {table} has {size} {unit}."
    )
}

/// The indices as positions along an axis of `data`.
pub fn checked_positions(data: &Value, indices: &Value, axis: usize) -> Result<Vec<u32>> {
    let position = |(at, index)| Ok(checked(index, at, indices, data, axis)? as u32);
    indices
        .ints()
        .into_iter()
        .enumerate()
        .map(position)
        .collect()
}

/// Some rows of a tensor that is seen as a matrix, and the shape that they make together.
pub struct Rows {
    positions: Vec<u32>,
    matrix: [usize; 2],
    dims: Vec<usize>,
}

impl Rows {
    /// Those that GatherElements and ScatterElements mean.
    pub fn of_elements(data: &Value, indices: &Value, axis: i64) -> Result<Self> {
        let axis = resolve_axis(axis, data.rank())?;
        let within = |other: usize| other == axis || indices.dims()[other] <= data.dims()[other];
        let fits = indices.rank() == data.rank() && (0..data.rank()).all(within);
        ensure!(
            fits,
            ShapeMismatch,
            "indices of shape {:?} do not fit the shape {:?}.",
            indices.dims(),
            data.dims()
        );
        let mut starts = Layout {
            dims: indices.dims().into(),
            ..Layout::contiguous(data.dims())
        };
        let step = std::mem::take(&mut starts.strides[axis]) as usize;
        let position = |(at, (index, start))| {
            Ok((start + step * checked(index, at, indices, data, axis)?) as u32)
        };
        let positions = indices
            .ints()
            .into_iter()
            .zip(starts.positions())
            .enumerate()
            .map(position);
        Ok(Self {
            positions: positions.collect::<Result<_>>()?,
            matrix: [data.len(), 1],
            dims: starts.dims.to_vec(),
        })
    }

    /// Those that GatherND and ScatterND mean.
    pub fn of_tuples(data: &Value, indices: &Value, batch_axes: usize) -> Result<Self> {
        let split = indices.dims().split_last().filter(|&(&depth, outer)| {
            (1..=data.rank().saturating_sub(batch_axes)).contains(&depth)
                && outer.starts_with(&data.dims()[..batch_axes])
        });
        let Some((&depth, outer)) = split else {
            bail!(
                ShapeMismatch,
                "indices of shape {:?} do not fit the shape {:?}.",
                indices.dims(),
                data.dims()
            )
        };
        let (indexed, row) = data.dims().split_at(batch_axes + depth);
        let per_batch: usize = outer[batch_axes..].iter().product();
        let position = |(number, tuple): (usize, &[i64])| {
            let step = |position: usize, (part, &index): (usize, &i64)| {
                let axis = batch_axes + part;
                Ok(position * indexed[axis]
                    + checked(index, number * depth + part, indices, data, axis)?)
            };
            tuple
                .iter()
                .enumerate()
                .try_fold(number / per_batch, step)
                .map(|position| position as u32)
        };
        let positions = indices
            .ints()
            .chunks(depth)
            .enumerate()
            .map(position)
            .collect::<Result<_>>()?;
        Ok(Self {
            positions,
            matrix: [indexed.iter().product(), row.iter().product()],
            dims: [outer, row].concat(),
        })
    }

    pub fn gather(self, cx: &Context<'_>, data: &Value) -> Result<Value> {
        reshaped(
            cx,
            &select(cx, &reshaped(cx, data, &self.matrix)?, 0, self.positions)?,
            &self.dims,
        )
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

    /// The position of each of their elements in the whole tensor.
    pub fn elements(&self) -> Vec<usize> {
        let [_, width] = self.matrix;
        let elements_of_row = |&row: &u32| row as usize * width..(row as usize + 1) * width;
        self.positions.iter().flat_map(elements_of_row).collect()
    }

    pub fn scatter(self, cx: &Context<'_>, data: &Value, updates: &Value) -> Result<Value> {
        let [rows, width] = self.matrix;
        // With the updates behind the data, a scatter is a gather.
        let parts = vec![
            reshaped(cx, data, &self.matrix)?,
            reshaped(cx, updates, &[self.positions.len(), width])?,
        ];
        let mut sources: Vec<u32> = (0..rows as u32).collect();
        self.positions
            .iter()
            .enumerate()
            .for_each(|(update, &row)| sources[row as usize] = (rows + update) as u32);
        reshaped(
            cx,
            &select(cx, &concat(cx, parts, 0)?, 0, sources)?,
            data.dims(),
        )
    }
}
