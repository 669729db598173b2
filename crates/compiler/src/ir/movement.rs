//! Builds the calls that pick or join elements, and follows the elements of shapes through them.

use onnx_kiln_onnx::{Positions, resolve_axis};
use onnx_kiln_plan::{call, inputs};

use super::{Dim, Fact, Value};

/// Exporters write an end from here on for "to the end".
const OPEN_END: i64 = i32::MAX as i64;

/// What is known of a slice along one axis.
struct Cut {
    axis: usize,
    /// The start, the end and the step.
    bounds: Option<[i64; 3]>,
}

impl Cut {
    /// `None` when the axes are not known.
    fn all_of(slice: &inputs::Slice<Value<'_>>) -> Option<Vec<Self>> {
        let (starts, ends) = (slice.starts.elements(), slice.ends.elements());
        let axes = match slice.axes.present() {
            Some(axes) => axes.ints()?,
            None => (0..starts.as_ref()?.len() as i64).collect(),
        };
        let steps = match slice.steps.present() {
            Some(steps) => steps.elements(),
            None => Some(vec![Dim::ONE; axes.len()]),
        };
        let bounds = |position: usize| {
            let bound = |list: &Option<Vec<Dim>>| list.as_ref()?.get(position)?.known();
            let step = bound(&steps).filter(|&step| step != 0)?;
            Some([bound(&starts)?, bound(&ends)?, step])
        };
        let cut = |(position, &axis): (usize, &i64)| {
            let axis = slice.data.axis(axis)?;
            Some(Self {
                axis,
                bounds: bounds(position),
            })
        };
        Some(axes.iter().enumerate().filter_map(cut).collect())
    }

    fn positions(&self, whole: Dim) -> Option<Positions> {
        let size = usize::try_from(whole.known()?).ok()?;
        Some(Positions::of_slice(size, self.bounds?))
    }

    fn size(&self, whole: Dim) -> Dim {
        match (self.positions(whole), self.bounds) {
            (Some(positions), _) => Dim::Known(positions.count as i64),
            (None, Some([0, end, 1])) if end >= OPEN_END => whole,
            _ => Dim::Unknown,
        }
    }

    fn elements(&self, vector: Value<'_>) -> Option<Vec<Dim>> {
        let own = vector
            .fact()
            .elements
            .filter(|_| vector.rank() == Some(1))?;
        let Positions { start, count, step } = self.positions(vector.dim(0))?;
        let element = |number: isize| own[start.wrapping_add_signed(number * step)];
        Some((0..count as isize).map(element).collect())
    }
}

fn sliced(slice: &inputs::Slice<Value<'_>>) -> Fact {
    let data = slice.data;
    let Some(mut dims) = data.dims() else {
        return data.moved(None);
    };
    let Some(cuts) = Cut::all_of(slice) else {
        return data.moved(Some(vec![Dim::Unknown; dims.len()]));
    };
    for cut in &cuts {
        dims[cut.axis] = cut.size(dims[cut.axis]);
    }
    let elements = match &cuts[..] {
        [only] if slice.starts.len() == Some(1) => only.elements(data),
        _ => None,
    };
    data.moved(Some(dims)).with_elements(elements)
}

fn joined_dims(parts: &[Value<'_>], axis: i64) -> Option<Vec<Dim>> {
    // A part of shape [0] joins any other, so a vector says nothing of the rank while another part's is not known.
    let widest = parts.iter().max_by_key(|part| part.rank())?;
    if widest.rank()? <= 1 && parts.iter().any(|part| part.rank().is_none()) {
        return None;
    }
    let mut size = Dim::Known(0);
    for part in parts {
        size = size.map(|size| size.checked_add(part.dim(axis).known()?));
    }
    widest.with_dim(axis, size)
}

fn joined_elements(parts: &[Value<'_>]) -> Option<Vec<Dim>> {
    let mut elements = Vec::new();
    for part in parts {
        elements.extend(part.elements().filter(|_| part.rank() == Some(1))?);
    }
    Some(elements)
}

fn gathered_dims(data: Value<'_>, indices: Value<'_>, axis: i64) -> Option<Vec<Dim>> {
    let (dims, axis) = (data.dims()?, data.axis(axis)?);
    Some([&dims[..axis], &indices.dims()?, &dims[axis + 1..]].concat())
}

fn gathered_elements(data: Value<'_>, indices: Value<'_>, axis: i64) -> Option<Vec<Dim>> {
    let is_vector = data.rank() == Some(1) && data.axis(axis).is_some();
    let own = data.fact().elements.filter(|_| is_vector)?;
    let element = |index| Some(own[resolve_axis(index, own.len())?]);
    indices.ints()?.into_iter().map(element).collect()
}

impl<'g> Value<'g> {
    /// As Slice. `axes` and `steps` may be absent.
    pub fn slice_by(self, starts: Self, ends: Self, axes: Self, steps: Self) -> Self {
        let inputs = inputs::Slice {
            data: self,
            starts,
            ends,
            axes,
            steps,
        };
        let fact = sliced(&inputs);
        self.graph.call(call::Slice {}, inputs, fact)
    }

    /// `start` and `end` are vectors of one element.
    pub fn slice_between(self, axis: i64, start: Self, end: Self) -> Self {
        self.slice_by(start, end, self.graph.ints(&[axis]), self.graph.absent())
    }

    pub fn slice(self, axis: i64, start: i64, end: i64) -> Self {
        self.slice_between(axis, self.graph.ints(&[start]), self.graph.ints(&[end]))
    }

    /// There must be at least one part.
    pub fn concat(parts: &[Self], axis: i64) -> Self {
        let first = parts[0];
        let fact = Fact {
            on_host: parts.iter().all(|part| part.is_on_host()),
            is_half: parts.iter().all(|part| part.fact().is_half),
            ..Fact::new(first.dtype(), joined_dims(parts, axis))
        };
        let fact = fact.with_elements(joined_elements(parts));
        let inputs = inputs::Concat {
            parts: parts.to_vec(),
        };
        first.graph.call(call::Concat { axis }, inputs, fact)
    }

    pub fn gather(self, indices: Self, axis: i64) -> Self {
        let fact = self.moved(gathered_dims(self, indices, axis));
        let fact = fact.with_elements(gathered_elements(self, indices, axis));
        self.graph.call(
            call::Gather { axis },
            inputs::Gather {
                data: self,
                indices,
            },
            fact,
        )
    }

    pub fn gather_elements(self, indices: Self, axis: i64) -> Self {
        let inputs = inputs::GatherElements {
            data: self,
            indices,
        };
        self.graph.call(
            call::GatherElements { axis },
            inputs,
            self.moved(indices.dims()),
        )
    }
}
