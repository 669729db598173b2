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

    fn either(self, other: Self) -> Self {
        match self {
            Self::Known(_) if self == other => self,
            _ => Self::Unknown,
        }
    }

    fn broadcast_with(self, other: Self) -> Self {
        match (self, other) {
            (Self::ONE, only) | (only, Self::ONE) => only,
            (known @ Self::Known(_), _) | (_, known @ Self::Known(_)) => known,
            _ if self == other => self,
            _ => Self::Unknown,
        }
    }

    pub fn broadcast(a: &[Self], b: &[Self]) -> Vec<Self> {
        let (longer, shorter) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        let mut dims = longer[..longer.len() - shorter.len()].to_vec();
        let a = &a[a.len() - shorter.len()..];
        let b = &b[b.len() - shorter.len()..];
        dims.extend(a.iter().zip(b).map(|(a, b)| a.broadcast_with(*b)));
        dims
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Tensor,
    Sequence { length: Dim },
}

impl Form {
    pub const EMPTY_SEQUENCE: Self = Self::Sequence {
        length: Dim::Known(0),
    };
}

/// An optional is the value that it holds, or in a run an absent value. So it is a matter of facts alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    Always,
    Sometimes,
    Never,
}

/// The type and the dimensions of a sequence are those of each of its tensors.
#[derive(Clone, Debug, PartialEq)]
pub struct Fact {
    pub form: Form,
    pub presence: Presence,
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
            form: Form::Tensor,
            presence: Presence::Always,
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
        let is_followed = matches!(self.dtype, Dtype::I64 | Dtype::I32 | Dtype::BOOL);
        let len = self
            .len()
            .filter(|&len| is_followed && len <= Self::MAX_ELEMENTS);
        let mut elements = elements.filter(|elements| Some(elements.len()) == len);

        // What is out of the type's range wraps around in a run.
        let (lowest, highest) = self.dtype.range();
        for element in elements.iter_mut().flatten() {
            if element
                .known()
                .is_some_and(|number| !(lowest..=highest).contains(&number.into()))
            {
                *element = Dim::Unknown;
            }
        }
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

    /// Whether it is sure to be a tensor: not a sequence, and not an optional that may be empty.
    pub fn is_tensor(&self) -> bool {
        self.form == Form::Tensor && self.presence == Presence::Always
    }

    /// Whether it is sure to be an empty sequence or an empty optional, of which any dimensions hold.
    fn has_no_tensor(&self) -> bool {
        self.presence == Presence::Never || self.form == Form::EMPTY_SEQUENCE
    }

    /// Whether one place can hold either value.
    pub fn has_type_of(&self, other: &Self) -> bool {
        self.dtype == other.dtype && (self.form == Form::Tensor) == (other.form == Form::Tensor)
    }

    /// What holds for both of two values of one type, such as the results of two branches. It has no symbols.
    pub fn either(&self, other: &Self) -> Self {
        let own = if self.has_no_tensor() { other } else { self };
        let others = if other.has_no_tensor() { self } else { other };
        let dims = match (&own.dims, &others.dims) {
            (Some(a), Some(b)) if a.len() == b.len() => {
                Some(a.iter().zip(b).map(|(a, b)| a.either(*b)).collect())
            }
            _ => None,
        };
        let form = match (self.form, other.form) {
            (Form::Sequence { length: a }, Form::Sequence { length: b }) => Form::Sequence {
                length: a.either(b),
            },
            _ => Form::Tensor,
        };
        let presence = if self.presence == other.presence {
            self.presence
        } else {
            Presence::Sometimes
        };
        Self {
            form,
            presence,
            ..Self::new(self.dtype, dims)
        }
    }

    /// For where its symbols may stand for other sizes, such as in another iteration.
    pub fn without_symbols(&self) -> Self {
        self.either(self)
    }

    /// A sequence of tensors of this type and shape.
    pub fn sequence_of(self, length: Dim) -> Self {
        Self {
            form: Form::Sequence { length },
            ..Self::new(self.dtype, self.dims)
        }
    }
}
