//! Builds the calls that read or change a shape, and follows the elements of shapes through them.

use onnx_kiln_onnx::{Dtype, Positions, resolve_axis};
use onnx_kiln_plan::{call, inputs};

use super::{Dim, Fact, Value};

/// The size that -1 stands for, among the `others` of a tensor that has these dimensions now.
fn remaining_size(mut own: Vec<Dim>, others: impl Iterator<Item = Dim>) -> Dim {
    let mut divisors = Vec::new();
    for dim in others {
        match own.iter().position(|found| found.is(dim)) {
            Some(position) => _ = own.remove(position),
            None => divisors.push(dim),
        }
    }
    match (Dim::product(&own), Dim::product(&divisors)) {
        (whole, Dim::ONE) => whole,
        (whole, part) => whole.map(|whole| whole.checked_div(part.known()?)),
    }
}

fn reshaped_dims(data: Value<'_>, shape: Value<'_>, allow_zero: bool) -> Option<Vec<Dim>> {
    let mut dims = shape.elements()?;
    for (axis, dim) in dims.iter_mut().enumerate() {
        if *dim == Dim::Known(0) && !allow_zero {
            *dim = data.dim(axis as i64);
        }
    }
    let free = dims.iter().position(|dim| *dim == Dim::Known(-1));
    if let (Some(free), Some(own)) = (free, data.dims()) {
        let others = dims[..free].iter().chain(&dims[free + 1..]);
        dims[free] = remaining_size(own, others.copied());
    }
    Some(dims)
}

fn flattened_dims(data: Value<'_>, axis: i64) -> Option<Vec<Dim>> {
    let dims = data.dims()?;
    let split = if axis == dims.len() as i64 {
        dims.len()
    } else {
        data.axis(axis)?
    };
    let (outer, inner) = dims.split_at(split);
    Some(vec![Dim::product(outer), Dim::product(inner)])
}

fn squeezed_dims(data: Value<'_>, axes: Value<'_>) -> Option<Vec<Dim>> {
    let mut dims = data.dims()?;
    if axes.is_absent() {
        // A dimension that is not known may turn out to be 1.
        data.fact().known_dims()?;
        dims.retain(|dim| *dim != Dim::ONE);
        return Some(dims);
    }
    let Some(named) = axes.ints() else {
        return Some(vec![Dim::Unknown; dims.len().checked_sub(axes.len()?)?]);
    };
    let is_kept = |axis: &usize| named.iter().all(|&name| data.axis(name) != Some(*axis));
    Some(
        (0..dims.len())
            .filter(is_kept)
            .map(|axis| dims[axis])
            .collect(),
    )
}

fn unsqueezed_dims(data: Value<'_>, axes: Value<'_>) -> Option<Vec<Dim>> {
    let mut old = data.dims()?.into_iter();
    let rank = old.len() + axes.elements()?.len();
    let Some(named) = axes.ints() else {
        return Some(vec![Dim::Unknown; rank]);
    };
    let dim = |axis: usize| {
        let is_new = named
            .iter()
            .any(|&name| resolve_axis(name, rank) == Some(axis));
        if is_new {
            Dim::ONE
        } else {
            old.next().unwrap_or(Dim::Unknown)
        }
    };
    Some((0..rank).map(dim).collect())
}

impl<'g> Value<'g> {
    /// A result that holds all of this value's elements, in the same order.
    fn relabelled(self, dims: Option<Vec<Dim>>) -> Fact {
        self.moved(dims).with_elements(self.fact().elements)
    }

    pub fn shape_between(self, start: i64, end: i64) -> Self {
        let elements = self.dims().map(|dims| {
            let Positions { start, count, .. } = Positions::of_slice(dims.len(), [start, end, 1]);
            dims[start..][..count].to_vec()
        });
        let len = elements
            .as_ref()
            .map_or(Dim::Unknown, |elements| Dim::Known(elements.len() as i64));
        let fact = Fact::new(Dtype::I64, Some(vec![len])).with_elements(elements);
        self.graph.call(
            call::Shape { start, end },
            inputs::Shape { data: self },
            fact,
        )
    }

    pub fn shape(self) -> Self {
        self.shape_between(0, i64::MAX)
    }

    /// The size of one axis, as a vector of one element.
    pub fn size_of(self, axis: i64) -> Self {
        let end = if axis == -1 { i64::MAX } else { axis + 1 };
        self.shape_between(axis, end)
    }

    pub fn size(self) -> Self {
        let count = self.dims().map(|dims| vec![Dim::product(&dims)]);
        let fact = Fact::fixed(Dtype::I64, &[]).with_elements(count);
        self.graph
            .call(call::Size {}, inputs::Size { data: self }, fact)
    }

    pub fn reshape_to(self, shape: Self, allow_zero: bool) -> Self {
        let fact = self.relabelled(reshaped_dims(self, shape, allow_zero));
        self.graph.call(
            call::Reshape { allow_zero },
            inputs::Reshape { data: self, shape },
            fact,
        )
    }

    /// Zero keeps a dimension, and -1 takes the rest.
    pub fn reshape(self, shape: &[i64]) -> Self {
        self.reshape_to(self.graph.ints(shape), false)
    }

    /// The shape is the lists in `sizes`, joined. Zero is a size like any other, and -1 takes the rest.
    pub fn reshape_to_sizes(self, sizes: &[Self]) -> Self {
        self.reshape_to(Self::concat(sizes, 0), true)
    }

    pub fn reshape_like(self, other: Self) -> Self {
        self.reshape_to(other.shape(), true)
    }

    pub fn flatten(self, axis: i64) -> Self {
        let dims = flattened_dims(self, axis).unwrap_or(vec![Dim::Unknown; 2]);
        let fact = self.relabelled(Some(dims));
        self.graph
            .call(call::Flatten { axis }, inputs::Flatten { data: self }, fact)
    }

    /// `axes` may be absent.
    pub fn squeeze_axes(self, axes: Self) -> Self {
        let fact = self.relabelled(squeezed_dims(self, axes));
        self.graph
            .call(call::Squeeze {}, inputs::Squeeze { data: self, axes }, fact)
    }

    pub fn squeeze(self, axes: &[i64]) -> Self {
        self.squeeze_axes(self.graph.ints(axes))
    }

    pub fn unsqueeze_axes(self, axes: Self) -> Self {
        let fact = self.relabelled(unsqueezed_dims(self, axes));
        self.graph.call(
            call::Unsqueeze {},
            inputs::Unsqueeze { data: self, axes },
            fact,
        )
    }

    pub fn unsqueeze(self, axes: &[i64]) -> Self {
        self.unsqueeze_axes(self.graph.ints(axes))
    }

    /// Makes a vector lie along an axis of `like`, when they are broadcast together.
    pub fn along(self, like: Self, axis: i64) -> Self {
        if self.rank() == Some(0) {
            return self;
        }
        if self.len() == Some(1) {
            return self.reshape(&[]);
        }
        let (Some(1), Some(rank), Some(resolved)) = (self.rank(), like.rank(), like.axis(axis))
        else {
            let inputs = inputs::Align { data: self, like };
            return self
                .graph
                .call(call::Align { axis }, inputs, self.moved(None));
        };
        let added: Vec<i64> = (1..(rank - resolved) as i64).collect();
        if added.is_empty() {
            self
        } else {
            self.unsqueeze(&added)
        }
    }

    /// An empty `perm` reverses the axes.
    pub fn transpose(self, perm: &[i64]) -> Self {
        let dims = match perm {
            [] => self.dims().map(|dims| dims.into_iter().rev().collect()),
            _ => Some(perm.iter().map(|&axis| self.dim(axis)).collect()),
        };
        let perm = perm.to_vec().into();
        self.graph.call(
            call::Transpose { perm },
            inputs::Transpose { data: self },
            self.moved(dims),
        )
    }

    pub fn expand(self, shape: Self) -> Self {
        let dims = self.dims().zip(shape.elements());
        let fact = self.moved(dims.map(|(own, wanted)| Dim::broadcast(&own, &wanted)));
        let elements = match (self.fact().elements.as_deref(), fact.len()) {
            (Some(&[only]), Some(len @ ..=Fact::MAX_ELEMENTS)) => Some(vec![only; len]),
            _ => None,
        };
        self.graph.call(
            call::Expand {},
            inputs::Expand { data: self, shape },
            fact.with_elements(elements),
        )
    }

    /// The integers from zero up to this one.
    pub fn count_up(self) -> Self {
        let len = self
            .elements()
            .and_then(|elements| elements.first().copied());
        let fact = Fact::new(self.dtype(), Some(vec![len.unwrap_or(Dim::Unknown)]));
        let inputs = inputs::Range {
            start: self.graph.scalar(self.dtype(), 0.0),
            limit: self.reshape(&[]),
            delta: self.graph.scalar(self.dtype(), 1.0),
        };
        self.graph.call(call::Range {}, inputs, fact)
    }
}
