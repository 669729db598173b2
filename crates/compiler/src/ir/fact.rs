//! What is known of a value before any run.

use onnx_kiln_onnx::Dtype;

/// A dimension, or an element of a small integer tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dim {
    Known(i64),
    /// Equal wherever it occurs.
    Symbol(u32),
    /// Among a value's dimensions, this becomes a new symbol.
    Unknown,
}

impl Dim {
    pub const ONE: Self = Self::Known(1);

    pub fn known(self) -> Option<i64> {
        if let Self::Known(size) = self {
            Some(size)
        } else {
            None
        }
    }

    pub fn is(self, other: Self) -> bool {
        self == other && self != Self::Unknown
    }

    pub fn map(self, change: impl FnOnce(i64) -> Option<i64>) -> Self {
        self.known()
            .and_then(change)
            .map_or(Self::Unknown, Self::Known)
    }

    pub fn product(dims: &[Self]) -> Self {
        let times = |a: Self, b: &Self| match (a, *b) {
            (Self::ONE, only) | (only, Self::ONE) => only,
            (a, b) => a.map(|a| a.checked_mul(b.known()?)),
        };
        dims.iter().fold(Self::ONE, times)
    }

    pub fn broadcast(a: &[Self], b: &[Self]) -> Vec<Self> {
        let rank = a.len().max(b.len());
        let at = |dims: &[Self], axis: usize| {
            (axis + dims.len())
                .checked_sub(rank)
                .map_or(Self::ONE, |axis| dims[axis])
        };
        let merge = |axis| match (at(a, axis), at(b, axis)) {
            (Self::ONE, other) | (other, Self::ONE) => other,
            (known @ Self::Known(_), _) | (_, known @ Self::Known(_)) => known,
            (a, b) => {
                if a == b {
                    a
                } else {
                    Self::Unknown
                }
            }
        };
        (0..rank).map(merge).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Fact {
    /// Never float16, which is computed as float32.
    pub dtype: Dtype,
    /// `None` when the rank is not known.
    pub dims: Option<Vec<Dim>>,
    /// Of a small integer tensor, in row-major order.
    pub elements: Option<Vec<Dim>>,
    /// Whether it is the same in every run, and so can be computed at load.
    pub constant: bool,
    /// Whether it is sure not to be on the device.
    pub on_host: bool,
    /// Whether each element comes unchanged from float16 weights.
    pub is_half: bool,
}

impl Fact {
    /// The most elements that are followed one by one: enough for the pads of rank 8.
    pub const MAX_ELEMENTS: usize = 16;

    pub fn new(dtype: Dtype, dims: Option<Vec<Dim>>) -> Self {
        let dtype = match dtype {
            Dtype::F16 => Dtype::F32,
            Dtype::I4 => Dtype::I8,
            Dtype::U4 => Dtype::U8,
            other => other,
        };
        Self {
            dtype,
            dims,
            elements: None,
            constant: false,
            on_host: false,
            is_half: false,
        }
    }

    pub fn of_rank(dtype: Dtype, rank: Option<usize>) -> Self {
        Self::new(dtype, rank.map(|rank| vec![Dim::Unknown; rank]))
    }

    pub fn fixed(dtype: Dtype, dims: &[usize]) -> Self {
        Self::new(
            dtype,
            Some(dims.iter().map(|&size| Dim::Known(size as i64)).collect()),
        )
    }

    pub(super) fn absent() -> Self {
        Self {
            constant: true,
            on_host: true,
            ..Self::new(Dtype::UNDEFINED, None)
        }
    }

    pub fn on_host(self, on_host: bool) -> Self {
        Self { on_host, ..self }
    }

    /// Keeps the elements only if they go with the type and the shape.
    pub fn with_elements(self, elements: Option<Vec<Dim>>) -> Self {
        let fits = |elements: &Vec<Dim>| {
            self.len() == Some(elements.len()) && elements.len() <= Self::MAX_ELEMENTS
        };
        let is_followed = matches!(self.dtype, Dtype::I64 | Dtype::I32 | Dtype::BOOL);
        let (low, high) = self.dtype.range();
        let in_range = |dim: Dim| {
            if dim
                .known()
                .is_some_and(|x| !(low..=high).contains(&x.into()))
            {
                Dim::Unknown
            } else {
                dim
            }
        };
        let elements = elements
            .filter(|it| is_followed && fits(it))
            .map(|it| it.into_iter().map(in_range).collect());
        Self { elements, ..self }
    }

    pub fn known_dims(&self) -> Option<Vec<usize>> {
        self.dims
            .as_ref()?
            .iter()
            .map(|dim| usize::try_from(dim.known()?).ok())
            .collect()
    }

    pub fn known_elements(&self) -> Option<Vec<i64>> {
        self.elements
            .as_ref()?
            .iter()
            .map(|element| element.known())
            .collect()
    }

    pub fn len(&self) -> Option<usize> {
        self.known_dims()?
            .into_iter()
            .try_fold(1, usize::checked_mul)
    }

    /// What holds for both of two values, such as the results of two branches.
    pub fn either(&self, other: &Self) -> Self {
        let merge = |(a, b): (&Dim, &Dim)| {
            if a == b && a.known().is_some() {
                *a
            } else {
                Dim::Unknown
            }
        };
        let dims = self
            .dims
            .as_ref()
            .zip(other.dims.as_ref())
            .filter(|(a, b)| a.len() == b.len());
        Self::new(
            self.dtype,
            dims.map(|(a, b)| a.iter().zip(b).map(merge).collect()),
        )
    }
}
