//! The attributes that classical models have in common.

use onnx_kiln_onnx::{Attribute, Dtype};
use onnx_kiln_plan::PostTransform;

use crate::ir::Value;
use crate::lower::Site;

const POST_TRANSFORMS: &[(&str, PostTransform)] = &[
    ("NONE", PostTransform::None),
    ("SOFTMAX", PostTransform::Softmax),
    ("LOGISTIC", PostTransform::Logistic),
    ("SOFTMAX_ZERO", PostTransform::SoftmaxZero),
    ("PROBIT", PostTransform::Probit),
];

pub const INTEGERS: &[Dtype] = &[Dtype::I64];
pub const FLOATS: &[Dtype] = &[Dtype::F32];
pub const STRINGS: &[Dtype] = &[Dtype::STRING];
/// Of an attribute that is a tensor.
pub const ANY_FLOATS: &[Dtype] = &[Dtype::F32, Dtype::F64];

/// A vector among a node's attributes. It is absent if the node has none, or an empty one.
#[derive(Clone, Copy)]
pub struct List<'g> {
    pub name: &'static str,
    pub value: Value<'g>,
    pub len: usize,
}

impl<'g> List<'g> {
    pub fn read(site: &Site<'_, 'g>, name: &'static str, dtypes: &[Dtype]) -> Result<Self, String> {
        let found = site.tensor(name).filter(|value| value.len() != Some(0));
        let Some(value) = found else {
            let value = site.graph.absent();
            return Ok(Self {
                name,
                value,
                len: 0,
            });
        };
        if !dtypes.contains(&value.dtype()) {
            return Err(format!("its '{name}' has the type {}", value.dtype()));
        }
        Ok(Self {
            name,
            value: if value.rank() == Some(1) {
                value
            } else {
                value.reshape(&[-1])
            },
            len: value.len().unwrap_or_default(),
        })
    }

    /// For a list that a node may give in several forms, each under its own name.
    pub fn one_of(site: &Site<'_, 'g>, forms: &[(&'static str, &[Dtype])]) -> Result<Self, String> {
        let mut chosen = Self::read(site, forms[0].0, forms[0].1)?;
        for &(name, dtypes) in &forms[1..] {
            let list = Self::read(site, name, dtypes)?;
            match (chosen.len, list.len) {
                (_, 0) => {}
                (0, _) => chosen = list,
                _ => return Err(format!("it has both '{}' and '{name}'", chosen.name)),
            }
        }
        Ok(chosen)
    }

    pub fn required(self) -> Result<Self, String> {
        match self.len {
            0 => Err(format!("it has no '{}'", self.name)),
            _ => Ok(self),
        }
    }

    pub fn of_len(self, len: usize) -> Result<Value<'g>, String> {
        if self.len != len {
            return Err(format!(
                "its '{}' has {} elements, not {len}",
                self.name, self.len
            ));
        }
        Ok(self.value)
    }

    pub fn absent_or_of_len(self, len: usize) -> Result<Value<'g>, String> {
        match self.len {
            0 => Ok(self.value),
            _ => self.of_len(len),
        }
    }

    /// The length of a row, when the list is a matrix with this many of them.
    pub fn row_len(self, rows: usize) -> Result<usize, String> {
        if !self.required()?.len.is_multiple_of(rows) {
            let Self { name, len, .. } = self;
            return Err(format!(
                "its '{name}' has {len} elements, which do not make {rows} rows"
            ));
        }
        Ok(self.len / rows)
    }
}

/// `integer_name` differs among the classifiers.
pub fn class_labels<'g>(
    site: &Site<'_, 'g>,
    integer_name: &'static str,
) -> Result<List<'g>, String> {
    List::one_of(
        site,
        &[(integer_name, INTEGERS), ("classlabels_strings", STRINGS)],
    )?
    .required()
}

pub fn post_transform(site: &Site<'_, '_>) -> Result<PostTransform, String> {
    site.choice("post_transform", POST_TRANSFORMS)
}

/// An integer that is data, and so may need all of its 64 bits.
pub fn long(site: &Site<'_, '_>, name: &str) -> Option<i64> {
    site.attribute(name, |attribute| match *attribute {
        Attribute::Int(number) => Some(number),
        _ => None,
    })
}
