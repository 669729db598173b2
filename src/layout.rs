//! Where a tensor's elements lie in a flat buffer. Transposing, slicing and broadcasting only change this.

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub dims: Vec<usize>,
    /// In elements. Zero repeats an axis, and a negative stride runs it backwards.
    pub strides: Vec<isize>,
    pub offset: usize,
}

impl Layout {
    /// Row-major, from the start of the buffer.
    pub fn contiguous(dims: &[usize]) -> Self {
        let mut strides = vec![1_isize; dims.len()];
        for axis in (1..dims.len()).rev() {
            strides[axis - 1] = strides[axis].wrapping_mul(dims[axis] as isize);
        }
        Self {
            dims: dims.to_vec(),
            strides,
            offset: 0,
        }
    }

    /// A dense layout whose axes lie in memory in the given order, outermost first: `[0, 2, 3, 1]` is channels-last.
    pub fn in_order(dims: &[usize], order: &[usize]) -> Self {
        let stored = Self::contiguous(&order.iter().map(|&axis| dims[axis]).collect::<Vec<_>>());
        let mut strides = vec![0; dims.len()];
        for (&axis, stride) in order.iter().zip(stored.strides) {
            strides[axis] = stride;
        }
        Self {
            dims: dims.to_vec(),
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
    pub fn order(&self) -> Vec<usize> {
        let real: Vec<usize> = (0..self.rank())
            .filter(|&axis| self.dims[axis] > 1 && self.strides[axis] != 0)
            .collect();
        let mut order: Vec<usize> = (0..self.rank()).collect();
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

    /// `None` if `dims` is not a broadcast of this shape.
    pub fn broadcast(&self, dims: &[usize]) -> Option<Self> {
        let added = dims.len().checked_sub(self.rank())?;
        let mut strides = vec![0; dims.len()];
        for (axis, &size) in self.dims.iter().enumerate() {
            match size {
                1 => {}
                _ if size == dims[added + axis] => strides[added + axis] = self.strides[axis],
                _ => return None,
            }
        }
        Some(Self {
            dims: dims.to_vec(),
            strides,
            offset: self.offset,
        })
    }

    /// The same elements under other dimensions, or `None` if that takes a copy.
    pub fn reshape(&self, dims: &[usize]) -> Option<Self> {
        if self.is_empty() {
            return Some(Self::contiguous(dims));
        }
        let [runs] = Self::coalesce([self]);
        let mut runs = runs.dims.into_iter().zip(runs.strides);
        let (mut left, mut stride) = (1, 1);
        let mut strides = vec![0; dims.len()];
        for (axis, &size) in dims.iter().enumerate().rev() {
            if left == 1 && size != 1 {
                (left, stride) = runs.next_back()?;
            }
            if left % size != 0 {
                return None;
            }
            strides[axis] = stride;
            (left, stride) = (left / size, stride * size as isize);
        }
        Some(Self {
            dims: dims.to_vec(),
            strides,
            offset: self.offset,
        })
    }

    /// Drops single-element axes and merges the neighbours that every one of these same-shaped layouts allows.
    pub fn coalesce<const N: usize>(layouts: [&Self; N]) -> [Self; N] {
        let mut merged = Self::coalesce_all(&layouts).into_iter();
        std::array::from_fn(|_| merged.next().expect("one layout for each"))
    }

    /// Like `coalesce`, for any number of layouts.
    pub fn coalesce_all(layouts: &[&Self]) -> Vec<Self> {
        let start = |layout: &&Self| Self {
            dims: Vec::new(),
            strides: Vec::new(),
            offset: layout.offset,
        };
        let mut merged: Vec<Self> = layouts.iter().map(start).collect();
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
        merged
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
        let mut index = vec![0; dims.len()];
        (0..self.len()).map(move |_| {
            let position = offset;
            for axis in (0..dims.len()).rev() {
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
