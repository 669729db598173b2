//! What the WebGPU engine learns about a value, and need not find out twice.

use std::cell::OnceCell;

use onnx_kiln_onnx::Dtype;

use super::Value;
use crate::{Layout, PerAxis};

/// The least and the greatest that some integers may be. float32 holds all between them exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Bounds {
    pub low: i64,
    pub high: i64,
}

impl Bounds {
    pub const TRUTH: Self = Self { low: 0, high: 1 };

    pub fn new(low: i64, high: i64) -> Option<Self> {
        const LIMIT: i64 = 1 << f32::MANTISSA_DIGITS;
        (-LIMIT <= low && high <= LIMIT).then_some(Self { low, high })
    }

    /// Of the positions along an axis.
    pub fn below(size: usize) -> Option<Self> {
        Self::new(0, size as i64 - 1)
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
        }
    }

    /// `None` if some would wrap around in this type.
    pub fn within(self, dtype: Dtype) -> Option<Self> {
        let (low, high) = dtype.range();
        (low <= self.low.into() && i128::from(self.high) <= high).then_some(self)
    }

    /// Whether all are indices of an axis, counted from either end.
    pub fn index(self, size: usize) -> bool {
        -(size as i64) <= self.low && self.high < size as i64
    }
}

#[derive(Clone, Default)]
pub(crate) struct Notes {
    pub bounds: OnceCell<Option<Bounds>>,
    /// The bounds at each position of the last axis, where they differ: the parts of tuples of indices.
    pub columns: OnceCell<Vec<Bounds>>,
    /// The same tensor on the host, once it has been read.
    pub on_host: OnceCell<Value>,
}

impl Value {
    pub(crate) fn notes(&self) -> &Notes {
        &self.0.notes
    }

    /// The same elements, without the repeats of a broadcast.
    pub(crate) fn distinct(&self) -> Self {
        let layout = self.layout();
        let axes = layout.dims.iter().zip(&layout.strides);
        let size =
            |(&size, &stride): (&usize, &isize)| if stride == 0 { size.min(1) } else { size };
        let dims: PerAxis<usize> = axes.map(size).collect();
        self.with_layout(Layout {
            dims,
            ..layout.clone()
        })
    }

    /// Of a tensor of integers or truth values. `None` if float32 may round them.
    pub(crate) fn bounds(&self) -> Option<Bounds> {
        *self.notes().bounds.get_or_init(|| {
            let of_range = |(low, high): (i128, i128)| {
                Bounds::new(low.try_into().ok()?, high.try_into().ok()?)
            };
            if self.is_empty() || self.dtype() == Dtype::BOOL {
                return Some(Bounds::TRUTH);
            }
            if !self.is_on_host() {
                return of_range(self.dtype().range());
            }
            let widen = |(low, high): (i128, i128), next: i128| (low.min(next), high.max(next));
            of_range(
                self.distinct()
                    .integers()
                    .fold((i128::MAX, i128::MIN), widen),
            )
        })
    }

    /// Takes note of the bounds of a result. A float has none.
    pub(crate) fn bounded_by(self, bounds: Option<Bounds>) -> Self {
        if bounds.is_some() {
            self.notes().bounds.get_or_init(|| bounds);
        }
        self
    }

    /// Of the elements at one position of the last axis.
    pub(crate) fn column_bounds(&self, column: usize) -> Option<Bounds> {
        match self.notes().columns.get() {
            Some(columns) => Some(columns[column]),
            None if self.is_on_host() => {
                let layout = self.layout().slice(self.rank() - 1, column, 1, 1);
                self.with_layout(layout).bounds()
            }
            None => self.bounds(),
        }
    }
}
