//! Builds the primitives that move elements, and follows the elements of shapes through them.

use onnx_kiln_onnx::{Dtype, Positions, resolve_axis};

use super::{Call, Dim, Fact, NONE, Op, REST, Value, placeholders};

impl<'g> Value<'g> {
    /// A result that holds some of this value's elements, and so lies where they do.
    pub fn moved(self, dims: Option<Vec<Dim>>) -> Fact {
        let Fact {
            dtype,
            on_host,
            is_half,
            ..
        } = self.fact();
        Fact {
            on_host,
            is_half,
            ..Fact::new(dtype, dims)
        }
    }

    /// A result that holds all of them, in the same order.
    fn relabelled(self, dims: Option<Vec<Dim>>) -> Fact {
        self.moved(dims).with_elements(self.fact().elements)
    }

    /// Calls a function of the runtime on this value, with further inputs that are on the host.
    pub fn apply(self, function: &str, others: &[Self], settings: &str, fact: Fact) -> Self {
        self.graph
            .call(function, &[&[self], others].concat(), settings, REST, fact)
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
        self.apply("shape", &[], &format!("{start}, {end}"), fact)
    }

    pub fn shape(self) -> Self {
        self.shape_between(0, i64::MAX)
    }

    /// The size of one axis, as a vector of one element.
    pub fn size_of(self, axis: i64) -> Self {
        self.shape_between(axis, if axis == -1 { i64::MAX } else { axis + 1 })
    }

    pub fn size(self) -> Self {
        let count = self.dims().map(|dims| vec![Dim::product(&dims)]);
        self.apply(
            "size",
            &[],
            "",
            Fact::fixed(Dtype::I64, &[]).with_elements(count),
        )
    }

    pub fn reshape_to(self, shape: Self, allow_zero: bool) -> Self {
        let dims = shape.elements().map(|wanted| {
            let copy = |(axis, dim)| {
                if dim == Dim::Known(0) && !allow_zero {
                    self.dim(axis as i64)
                } else {
                    dim
                }
            };
            let mut dims: Vec<Dim> = wanted.into_iter().enumerate().map(copy).collect();
            if let (Some(free), Some(mut own)) = (
                dims.iter().position(|dim| *dim == Dim::Known(-1)),
                self.dims(),
            ) {
                let mut others = [&dims[..free], &dims[free + 1..]].concat();
                others.retain(|dim| {
                    own.iter()
                        .position(|it| it.is(*dim))
                        .map(|at| own.remove(at))
                        .is_none()
                });
                dims[free] = match (Dim::product(&own), Dim::product(&others)) {
                    (whole, Dim::ONE) => whole,
                    (whole, part) => whole.map(|whole| whole.checked_div(part.known()?)),
                };
            }
            dims
        });
        self.graph.add_node(
            Op::Reshape { allow_zero },
            &[self, shape],
            self.relabelled(dims),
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
        let at = self
            .axis(axis)
            .or(self.rank().filter(|&rank| rank as i64 == axis));
        let dims = at
            .zip(self.dims())
            .map(|(at, dims)| vec![Dim::product(&dims[..at]), Dim::product(&dims[at..])]);
        self.apply(
            "flatten",
            &[],
            &axis.to_string(),
            self.relabelled(dims.or(Some(vec![Dim::Unknown; 2]))),
        )
    }

    pub fn squeeze_axes(self, axes: Self) -> Self {
        let dims = self
            .dims()
            .and_then(|dims| match axes.present().map(Self::ints) {
                None => self
                    .fact()
                    .known_dims()
                    .map(|_| dims.into_iter().filter(|dim| *dim != Dim::ONE).collect()),
                Some(Some(axes)) => {
                    let is_kept =
                        |axis: &usize| axes.iter().all(|&gone| self.axis(gone) != Some(*axis));
                    Some(
                        (0..dims.len())
                            .filter(is_kept)
                            .map(|axis| dims[axis])
                            .collect(),
                    )
                }
                Some(None) => Some(vec![
                    Dim::Unknown;
                    dims.len().checked_sub(axes.fact().len()?)?
                ]),
            });
        self.apply("squeeze", &[axes], "", self.relabelled(dims))
    }

    pub fn squeeze(self, axes: &[i64]) -> Self {
        self.squeeze_axes(self.graph.ints(axes))
    }

    pub fn unsqueeze_axes(self, axes: Self) -> Self {
        let dims = self.dims().zip(axes.elements()).map(|(dims, added)| {
            let (rank, mut old) = (dims.len() + added.len(), dims.into_iter());
            let Some(axes) = axes.ints() else {
                return vec![Dim::Unknown; rank];
            };
            let is_new = |axis| {
                axes.iter()
                    .any(|&new| resolve_axis(new, rank) == Some(axis))
            };
            (0..rank)
                .map(|axis| {
                    if is_new(axis) {
                        Dim::ONE
                    } else {
                        old.next().unwrap_or(Dim::Unknown)
                    }
                })
                .collect()
        });
        self.apply("unsqueeze", &[axes], "", self.relabelled(dims))
    }

    pub fn unsqueeze(self, axes: &[i64]) -> Self {
        self.unsqueeze_axes(self.graph.ints(axes))
    }

    /// Makes a vector lie along an axis of `like`, when they are broadcast together.
    pub fn along(self, like: Self, axis: i64) -> Self {
        match (self.rank(), like.rank().zip(like.axis(axis))) {
            (Some(0), _) => self,
            _ if self.fact().len() == Some(1) => self.reshape(&[]),
            (Some(1), Some((rank, axis))) if axis + 1 == rank => self,
            (Some(1), Some((rank, axis))) => {
                self.unsqueeze(&(1..(rank - axis) as i64).collect::<Vec<_>>())
            }
            _ => self.graph.call(
                "align",
                &[self, like],
                &axis.to_string(),
                NONE,
                self.moved(None),
            ),
        }
    }

    /// No `axes` reverses them.
    pub fn transpose(self, axes: &[i64]) -> Self {
        let dims = match axes {
            [] => self.dims().map(|dims| dims.into_iter().rev().collect()),
            _ => Some(axes.iter().map(|&axis| self.dim(axis)).collect()),
        };
        self.graph
            .add_node(Op::Transpose(axes.into()), &[self], self.moved(dims))
    }

    pub fn slice_by(self, bounds: [Self; 4]) -> Self {
        let [starts, ends, axes, steps] = bounds;
        let count = starts.elements().map(|starts| starts.len());
        let axes = axes
            .present()
            .map_or(count.map(|count| (0..count as i64).collect()), Self::ints);
        let steps = steps
            .present()
            .map_or(count.map(|count| vec![Dim::ONE; count]), Self::elements);
        let mut elements = None;
        let dims = self.dims().map(|mut dims| {
            let Some(axes) = axes else {
                return vec![Dim::Unknown; dims.len()];
            };
            for (at, axis) in axes
                .iter()
                .enumerate()
                .filter_map(|(at, &axis)| Some((at, self.axis(axis)?)))
            {
                let bound = |list: &Option<Vec<Dim>>| list.as_ref()?.get(at)?.known();
                dims[axis] = match (
                    dims[axis],
                    bound(&starts.elements()),
                    bound(&ends.elements()),
                    bound(&steps),
                ) {
                    (Dim::Known(size), Some(start), Some(end), Some(step)) if step != 0 => {
                        let Positions { start, count, step } =
                            Positions::of_slice(size as usize, [start, end, step]);
                        let own = self
                            .fact()
                            .elements
                            .filter(|_| dims.len() == 1 && axes.len() == 1);
                        elements = own.map(|own| {
                            (0..count as isize)
                                .map(|at| own[start.wrapping_add_signed(at * step)])
                                .collect()
                        });
                        Dim::Known(count as i64)
                    }
                    (whole, Some(0), Some(0x7fff_ffff..), Some(1)) => whole,
                    _ => Dim::Unknown,
                };
            }
            dims
        });
        self.apply(
            "slice",
            &bounds,
            "",
            self.moved(dims).with_elements(elements),
        )
    }

    pub fn slice(self, axis: i64, start: i64, end: i64) -> Self {
        self.slice_between(axis, self.graph.ints(&[start]), self.graph.ints(&[end]))
    }

    pub fn slice_between(self, axis: i64, start: Self, end: Self) -> Self {
        self.slice_by([start, end, self.graph.ints(&[axis]), self.graph.absent()])
    }

    /// This value's dimensions, but for one.
    pub fn with_dim(self, axis: i64, size: Dim) -> Option<Vec<Dim>> {
        let mut dims = self.dims()?;
        dims[self.axis(axis)?] = size;
        Some(dims)
    }

    pub fn concat(parts: &[Self], axis: i64) -> Self {
        // A part of shape [0] joins any other.
        let first = parts
            .iter()
            .copied()
            .filter(|part| part.rank().is_some())
            .max_by_key(|part| part.rank());
        let first = first.filter(|first| {
            first.rank() > Some(1) || parts.iter().all(|part| part.rank().is_some())
        });
        let size = parts.iter().fold(Dim::Known(0), |sum, part| {
            sum.map(|sum| sum.checked_add(part.dim(axis).known()?))
        });
        let elements = parts
            .iter()
            .map(|part| part.elements().filter(|_| part.rank() == Some(1)))
            .collect::<Option<Vec<_>>>();
        let fact = Fact::new(
            parts[0].dtype(),
            first.and_then(|first| first.with_dim(axis, size)),
        );
        let fact = fact
            .with_elements(elements.map(|it| it.concat()))
            .on_host(parts.iter().all(|part| part.is_on_host()));
        let fact = Fact {
            is_half: parts.iter().all(|part| part.fact().is_half),
            ..fact
        };
        let code = format!(
            "ops::concat(cx, vec![{}], {axis})?",
            placeholders(0..parts.len())
        );
        parts[0]
            .graph
            .add_node(Op::Call(Call::new(code, NONE)), parts, fact)
    }

    pub fn gather(self, indices: Self, axis: i64) -> Self {
        let dims = self.dims().zip(self.axis(axis)).zip(indices.dims());
        let dims = dims
            .map(|((dims, axis), indices)| [&dims[..axis], &indices, &dims[axis + 1..]].concat());
        let own = self
            .fact()
            .elements
            .filter(|_| self.rank() == Some(1) && self.axis(axis).is_some());
        let pick = |(own, indices): (Vec<Dim>, Vec<i64>)| {
            indices
                .into_iter()
                .map(|index| Some(own[resolve_axis(index, own.len())?]))
                .collect()
        };
        let fact = self
            .moved(dims)
            .with_elements(own.zip(indices.ints()).and_then(pick));
        self.graph
            .add_node(Op::Gather { axis }, &[self, indices], fact)
    }

    pub fn gather_elements(self, indices: Self, axis: i64) -> Self {
        self.apply(
            "gather_elements",
            &[indices],
            &axis.to_string(),
            self.moved(indices.dims()),
        )
    }

    pub fn expand(self, shape: Self) -> Self {
        let fact = self.moved(
            self.dims()
                .zip(shape.elements())
                .map(|(own, wanted)| Dim::broadcast(&own, &wanted)),
        );
        let len = fact.len().filter(|&len| len <= Fact::MAX_ELEMENTS);
        let elements = self
            .fact()
            .elements
            .filter(|own| own.len() == 1)
            .zip(len)
            .map(|(own, len)| own.repeat(len));
        self.apply("expand", &[shape], "", fact.with_elements(elements))
    }

    /// The integers from zero up to this one.
    pub fn count_up(self) -> Self {
        let (count, len) = (
            self.reshape(&[]),
            self.elements().and_then(|it| it.first().copied()),
        );
        let [start, step] = [0.0, 1.0].map(|number| self.graph.scalar(self.dtype(), number));
        start.apply(
            "range",
            &[count, step],
            "",
            Fact::new(self.dtype(), Some(vec![len.unwrap_or(Dim::Unknown)])),
        )
    }
}
