//! Gathers and scatters whose indices are on the GPU, and scatters that combine tensors which are.

use std::ops::Range;

use onnx_kiln_plan::Addressing;

use super::*;
use crate::backend::gpu::Addresses;
use crate::ops::indexing::Rows;
use crate::{Layout, PerAxis};

/// How the elements that indices name are found in some data.
struct Walk<'a> {
    data: &'a Layout,
    indices: &'a Value,
    /// These three have an entry for each axis of what is gathered.
    dims: PerAxis<usize>,
    data_strides: PerAxis<isize>,
    index_strides: PerAxis<isize>,
}

impl<'a> Walk<'a> {
    fn new(data: &'a Layout, indices: &'a Value) -> Self {
        Self {
            data,
            indices,
            dims: PerAxis::new(),
            data_strides: PerAxis::new(),
            index_strides: PerAxis::new(),
        }
    }

    /// Adds axes of the data, which are taken whole.
    fn over_data(mut self, axes: Range<usize>) -> Self {
        for axis in axes {
            self.dims.push(self.data.dims[axis]);
            self.data_strides.push(self.data.strides[axis]);
            self.index_strides.push(0);
        }
        self
    }

    /// Adds the first axes of the indices. Along those that are `shared`, the data's axis of that number goes too.
    fn over_indices(mut self, rank: usize, shared: &dyn Fn(usize) -> bool) -> Self {
        for axis in 0..rank {
            let data_stride = if shared(axis) {
                self.data.strides[axis]
            } else {
                0
            };
            self.dims.push(self.indices.dims()[axis]);
            self.data_strides.push(data_stride);
            self.index_strides.push(self.indices.layout().strides[axis]);
        }
        self
    }

    /// Indices take turns at the data's `axes`. `None` unless they are on the GPU, and sure to be inside those.
    fn into_addresses(self, axes: Range<usize>) -> Option<Addresses> {
        let indices = self.indices.device_view()?;
        if self.indices.dtype().is_float() {
            return None;
        }
        let mut indexed = Vec::new();
        for (part, axis) in axes.clone().enumerate() {
            let bounds = match axes.len() {
                1 => self.indices.bounds(),
                _ => self.indices.column_bounds(part),
            };
            let size = self.data.dims[axis];
            bounds.filter(|bounds| bounds.index(size))?;
            indexed.push((size, self.data.strides[axis]));
        }
        Some(Addresses {
            part_step: indices.layout.strides.last().copied().unwrap_or(0),
            indices: indices.with_layout(Layout {
                dims: self.dims.clone(),
                strides: self.index_strides,
                offset: indices.layout.offset,
            }),
            starts: Layout {
                dims: self.dims,
                strides: self.data_strides,
                offset: self.data.offset,
            },
            axes: indexed,
        })
    }
}

/// Those that Gather means.
fn of_slices(data: &Layout, indices: &Value, axis: i64) -> Option<Addresses> {
    let axis = resolve_axis(axis, data.rank()).ok()?;
    Walk::new(data, indices)
        .over_data(0..axis)
        .over_indices(indices.rank(), &|_| false)
        .over_data(axis + 1..data.rank())
        .into_addresses(axis..axis + 1)
}

/// Those that GatherElements and ScatterElements mean.
fn of_elements(data: &Layout, indices: &Value, axis: i64) -> Option<Addresses> {
    let axis = resolve_axis(axis, data.rank()).ok()?;
    let within = |other: usize| other == axis || indices.dims()[other] <= data.dims[other];
    if indices.rank() != data.rank() || !(0..data.rank()).all(within) {
        return None;
    }
    Walk::new(data, indices)
        .over_indices(indices.rank(), &|other| other != axis)
        .into_addresses(axis..axis + 1)
}

/// Those that GatherND and ScatterND mean.
fn of_tuples(data: &Layout, indices: &Value, batch_axes: usize) -> Option<Addresses> {
    let (&depth, outer) = indices.dims().split_last()?;
    let axes = batch_axes..batch_axes.checked_add(depth)?;
    if axes.end > data.rank() || !outer.starts_with(&data.dims[..batch_axes]) {
        return None;
    }
    Walk::new(data, indices)
        .over_indices(outer.len(), &|axis| axis < batch_axes)
        .over_data(axes.end..data.rank())
        .into_addresses(axes)
}

impl Device<'_, '_> {
    pub(super) fn gather(self, call: &call::Gather, inputs: inputs::Gather<Value>) -> Answer {
        let inputs::Gather { data, indices } = inputs;
        self.take(&data, &of_slices(data.layout(), &indices, call.axis)?)
    }

    pub(super) fn gather_elements(
        self,
        call: &call::GatherElements,
        inputs: inputs::GatherElements<Value>,
    ) -> Answer {
        let inputs::GatherElements { data, indices } = inputs;
        self.take(&data, &of_elements(data.layout(), &indices, call.axis)?)
    }

    pub(super) fn gather_tuples(
        self,
        call: &call::GatherNd,
        inputs: inputs::GatherNd<Value>,
    ) -> Answer {
        let inputs::GatherNd { data, indices } = inputs;
        self.take(&data, &of_tuples(data.layout(), &indices, call.batch_axes)?)
    }

    fn take(self, data: &Value, addresses: &Addresses) -> Answer {
        let is_large_table = data.is_on_host() && data.len() > offers::MOST_TABLE;
        let fits = self.gpu.can_hold(data.dims()) && self.gpu.can_hold(&addresses.starts.dims);
        if is_large_table || !fits {
            return None;
        }
        let bounds = carried_bounds(data)?;
        let taken = self
            .cx
            .view(data)
            .and_then(|x| self.gpu.gather(&x, addresses));
        Some(taken.map(|taken| result(data.dtype(), taken, bounds)))
    }

    pub(super) fn scatter(self, call: &call::Scatter, inputs: inputs::Scatter<Value>) -> Answer {
        let inputs::Scatter {
            data,
            indices,
            updates,
        } = inputs;
        let target = Layout::contiguous(data.dims());
        let addresses = match call.addressing {
            Addressing::Elements { axis } => of_elements(&target, &indices, axis),
            Addressing::Tuples => of_tuples(&target, &indices, 0),
        }?;
        let fits = self.gpu.can_hold(data.dims()) && self.gpu.can_hold(updates.dims());
        if !fits || addresses.starts.dims != *updates.dims() {
            return None;
        }
        let both = carried_bounds(&data)?.zip(carried_bounds(&updates)?);
        let bounds = both.map(|(own, added)| own.union(added));
        let scattered = || {
            let (x, updates) = (self.cx.view(&data)?, self.cx.view(&updates)?);
            let scattered = self.gpu.scatter_to(&x, &addresses, &updates)?;
            Ok(result(data.dtype(), scattered, bounds))
        };
        Some(scattered())
    }

    /// The indices are on the host, which puts the updates of each row in order.
    pub(super) fn accumulate(
        self,
        call: &call::Accumulate,
        inputs: inputs::Accumulate<Value>,
    ) -> Answer {
        let inputs::Accumulate {
            data,
            indices,
            updates,
        } = inputs;
        let fits = self.gpu.can_hold(data.dims()) && self.gpu.can_hold(updates.dims());
        if !fits || !is_on_gpu(&data) && !is_on_gpu(&updates) {
            return None;
        }
        let Self { cx, gpu } = self;
        let combined = || {
            let rows = Rows::of_updates(&data, &indices, &updates, call.addressing)?;
            let [_, width] = rows.matrix;
            let x = cx.view(&reshaped(cx, &data, &rows.matrix)?)?;
            let updates = cx.view(&reshaped(cx, &updates, &[rows.positions.len(), width])?)?;
            let combined = gpu.combine_rows(&x, &rows.positions, &updates, call.op)?;
            combined
                .map(|matrix| reshaped(cx, &float(matrix), data.dims()))
                .transpose()
        };
        combined().transpose()
    }
}
