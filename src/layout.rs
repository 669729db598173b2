//! Where a tensor's elements lie in a flat buffer. Transposing, slicing and broadcasting only change this.

use onnx_kiln_kernels::PerAxis;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub dims: PerAxis<usize>,
    /// In elements. Zero repeats an axis, and a negative stride runs it backwards.
    pub strides: PerAxis<isize>,
    pub offset: usize,
}

impl Layout {
    /// Row-major, from the start of the buffer.
    pub fn contiguous(dims: &[usize]) -> Self {
        let mut strides = PerAxis::filled(dims.len(), 0);
        let mut inner = 1_isize;
        for (stride, &size) in strides.iter_mut().zip(dims).rev() {
            *stride = inner;
            inner = inner.wrapping_mul(size as isize);
        }
        Self {
            dims: dims.into(),
            strides,
            offset: 0,
        }
    }

    /// A dense layout whose axes lie in memory in the given order, outermost first: `[0, 2, 3, 1]` is channels-last.
    pub fn in_order(dims: &[usize], order: &[usize]) -> Self {
        let mut strides = PerAxis::filled(dims.len(), 0);
        let mut inner = 1_isize;
        for &axis in order.iter().rev() {
            strides[axis] = inner;
            inner = inner.wrapping_mul(dims[axis] as isize);
        }
        Self {
            dims: dims.into(),
            strides,
            offset: 0,
        }
    }

    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    pub fn len(&self) -> usize {
        self.dims.iter().product()
    }

    pub fn is_empty(&self) -> bool {
        self.dims.contains(&0)
    }

    /// Whether the elements lie in row-major order with no gaps, starting at `offset`.
    pub fn is_contiguous(&self) -> bool {
        let mut expected = 1;
        self.dims
            .iter()
            .zip(&self.strides)
            .rev()
            .filter(|(size, _)| **size != 1)
            .all(|(&size, &stride)| {
                let fits = stride == expected;
                expected = expected.wrapping_mul(size as isize);
                fits
            })
    }

    /// The axes from outermost to innermost in memory. Repeated and single-element axes keep their places.
    pub fn order(&self) -> PerAxis<usize> {
        let mut order: PerAxis<usize> = (0..self.rank()).collect();
        if self.is_contiguous() {
            return order;
        }
        let real: PerAxis<usize> = (0..self.rank())
            .filter(|&axis| self.dims[axis] > 1 && self.strides[axis] != 0)
            .collect();
        for &axis in &real {
            let key = |axis: usize| (self.strides[axis].unsigned_abs(), usize::MAX - axis);
            order[real[real.iter().filter(|&&other| key(other) > key(axis)).count()]] = axis;
        }
        order
    }

    pub fn permute(&self, axes: &[usize]) -> Self {
        Self {
            dims: axes.iter().map(|&axis| self.dims[axis]).collect(),
            strides: axes.iter().map(|&axis| self.strides[axis]).collect(),
            offset: self.offset,
        }
    }

    /// `count` elements of one axis, from `start`, `step` apart.
    pub fn slice(&self, axis: usize, start: usize, count: usize, step: isize) -> Self {
        let mut layout = self.clone();
        layout.offset = self
            .offset
            .wrapping_add_signed(self.strides[axis].wrapping_mul(start as isize));
        layout.dims[axis] = count;
        layout.strides[axis] = self.strides[axis].wrapping_mul(step);
        layout
    }

    /// The elements at one position of an axis, which goes.
    pub fn at(&self, axis: usize, position: usize) -> Self {
        let mut layout = self.slice(axis, position, 1, 1);
        layout.dims.remove(axis);
        layout.strides.remove(axis);
        layout
    }

    /// `None` if `dims` is not a broadcast of this shape.
    pub fn broadcast(&self, dims: &[usize]) -> Option<Self> {
        let added = dims.len().checked_sub(self.rank())?;
        let mut strides = PerAxis::filled(dims.len(), 0);
        for (axis, &size) in self.dims.iter().enumerate() {
            match size {
                1 => {}
                _ if size == dims[added + axis] => strides[added + axis] = self.strides[axis],
                _ => return None,
            }
        }
        Some(Self {
            dims: dims.into(),
            strides,
            offset: self.offset,
        })
    }

    /// The same elements under other dimensions, or `None` if that takes a copy.
    pub fn reshape(&self, dims: &[usize]) -> Option<Self> {
        if self.is_empty() {
            return Some(Self::contiguous(dims));
        }
        if self.is_contiguous() {
            return Some(Self {
                offset: self.offset,
                ..Self::contiguous(dims)
            });
        }
        let [merged] = Self::coalesce([self]);
        let mut runs = merged.dims.iter().zip(&merged.strides);
        let (mut left, mut stride) = (1, 1);
        let mut strides = PerAxis::filled(dims.len(), 0);
        for (axis, &size) in dims.iter().enumerate().rev() {
            if left == 1 && size != 1 {
                let (&run, &step) = runs.next_back()?;
                (left, stride) = (run, step);
            }
            if left % size != 0 {
                return None;
            }
            strides[axis] = stride;
            (left, stride) = (left / size, stride * size as isize);
        }
        Some(Self {
            dims: dims.into(),
            strides,
            offset: self.offset,
        })
    }

    /// Drops single-element axes and merges the neighbours that every one of these same-shaped layouts allows.
    pub fn coalesce<const N: usize>(layouts: [&Self; N]) -> [Self; N] {
        let mut merged = layouts.map(Self::first_element);
        Self::merge_axes(&layouts, &mut merged);
        merged
    }

    /// Like `coalesce`, for any number of layouts.
    pub fn coalesce_all(layouts: &[&Self]) -> Vec<Self> {
        let mut merged: Vec<Self> = layouts.iter().copied().map(Self::first_element).collect();
        Self::merge_axes(layouts, &mut merged);
        merged
    }

    /// As a scalar.
    pub fn first_element(&self) -> Self {
        Self {
            dims: PerAxis::new(),
            strides: PerAxis::new(),
            offset: self.offset,
        }
    }

    /// Appends each layout's coalesced axes to its place in `merged`.
    fn merge_axes(layouts: &[&Self], merged: &mut [Self]) {
        for (axis, &size) in layouts[0]
            .dims
            .iter()
            .enumerate()
            .filter(|(_, size)| **size != 1)
        {
            let continues = |(to, from): (&Self, &&Self)| {
                to.strides.last() == Some(&from.strides[axis].wrapping_mul(size as isize))
            };
            let joins = merged.iter().zip(layouts).all(continues);
            for (to, from) in merged.iter_mut().zip(layouts) {
                let outer = if joins {
                    to.strides.pop().and(to.dims.pop())
                } else {
                    None
                };
                to.dims.push(outer.unwrap_or(1) * size);
                to.strides.push(from.strides[axis]);
            }
        }
    }

    /// Each element's position in the buffer, in row-major order.
    pub fn positions(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        let [
            Self {
                dims,
                strides,
                mut offset,
            },
        ] = Self::coalesce([self]);
        let mut index = PerAxis::filled(dims.len(), 0);
        // Along a single axis there is no index to keep.
        let (carried_axes, step) = match strides[..] {
            [stride] => (0, stride),
            _ => (dims.len(), 0),
        };
        (0..self.len()).map(move |_| {
            let position = offset;
            offset = offset.wrapping_add_signed(step);
            for axis in (0..carried_axes).rev() {
                index[axis] += 1;
                offset = offset.wrapping_add_signed(strides[axis]);
                if index[axis] < dims[axis] {
                    break;
                }
                index[axis] = 0;
                offset = offset.wrapping_add_signed(-strides[axis] * dims[axis] as isize);
            }
            position
        })
    }
}
