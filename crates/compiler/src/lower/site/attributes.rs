//! A node's attributes. One of the wrong kind reads as missing and stays unseen, so it has the node refused.

use onnx_kiln_onnx::{Attribute, Dtype};

use super::{Site, unsupported_type};
use crate::ir::Value;

impl<'g> Site<'_, 'g> {
    pub fn attribute<T>(&self, name: &str, read: impl Fn(&'g Attribute) -> Option<T>) -> Option<T> {
        let attributes = &self.node.attributes;
        let position = attributes.iter().position(|(key, _)| key == name)?;
        let content = read(&attributes[position].1)?;
        self.seen_attributes[position].set(true);
        Some(content)
    }

    pub(super) fn refuse_unseen_attributes(&self) -> Result<(), String> {
        for ((name, _), is_seen) in self.node.attributes.iter().zip(&self.seen_attributes) {
            if !is_seen.get() {
                return Err(format!(
                    "its attribute '{}' is not supported",
                    name.escape_debug()
                ));
            }
        }
        Ok(())
    }

    /// For attributes that make no difference here.
    pub fn ignore(&self, names: &[&str]) {
        for name in names {
            self.attribute(name, Some);
        }
    }

    /// Axes, sizes and counts. All fit 32 bits, so that arithmetic on them cannot overflow.
    pub fn int(&self, name: &str) -> Option<i64> {
        self.attribute(name, |attribute| match *attribute {
            Attribute::Int(number) if i32::try_from(number).is_ok() => Some(number),
            _ => None,
        })
    }

    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.int(name).map_or(default, |number| number != 0)
    }

    /// A count of at least one, which the node must have.
    pub fn count(&self, name: &str) -> Result<i64, String> {
        let count = self.int(name).filter(|&count| count > 0);
        count.ok_or_else(|| format!("it needs a positive '{name}'"))
    }

    /// Like `count`, for settings. It fits 32 bits, so nothing is lost.
    pub fn size(&self, name: &str) -> Result<usize, String> {
        Ok(self.count(name)? as usize)
    }

    pub fn float(&self, name: &str) -> Option<f32> {
        self.attribute(name, |attribute| match *attribute {
            Attribute::Float(number) => Some(number),
            _ => None,
        })
    }

    /// A float, as formulas take it.
    pub fn number(&self, name: &str, default: f32) -> f64 {
        self.float(name).unwrap_or(default).into()
    }

    pub fn ints(&self, name: &str) -> Option<&'g [i64]> {
        self.attribute(name, |attribute| match attribute {
            Attribute::Ints(numbers) => Some(numbers.as_slice()),
            _ => None,
        })
    }

    pub fn floats(&self, name: &str) -> Option<&'g [f32]> {
        self.attribute(name, |attribute| match attribute {
            Attribute::Floats(numbers) => Some(numbers.as_slice()),
            _ => None,
        })
    }

    pub fn text(&self, name: &str) -> Option<&'g str> {
        self.attribute(name, |attribute| match attribute {
            Attribute::Text(text) => Some(text.as_str()),
            _ => None,
        })
    }

    pub fn texts(&self, name: &str) -> Option<&'g [String]> {
        self.attribute(name, |attribute| match attribute {
            Attribute::Texts(texts) => Some(texts.as_slice()),
            _ => None,
        })
    }

    /// What goes with the attribute's text. The first choice is the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T, String> {
        let position = self.chosen(name, &mut choices.iter().map(|(text, _)| *text))?;
        Ok(choices[position].1)
    }

    fn chosen(&self, name: &str, choices: &mut dyn Iterator<Item = &str>) -> Result<usize, String> {
        let Some(text) = self.text(name).filter(|text| !text.is_empty()) else {
            return Ok(0);
        };
        let position = choices.enumerate().find(|(_, choice)| *choice == text);
        let (position, _) = position
            .ok_or_else(|| format!("the {name} '{}' is not supported", text.escape_debug()))?;
        Ok(position)
    }

    /// A type of numbers.
    pub fn dtype(&self, name: &str) -> Result<Option<Dtype>, String> {
        match self.any_dtype(name)? {
            Some(Dtype::STRING) => Err(unsupported_type(Dtype::STRING)),
            dtype => Ok(dtype),
        }
    }

    /// Like `dtype`, where it may be string.
    pub fn any_dtype(&self, name: &str) -> Result<Option<Dtype>, String> {
        let number = self.int(name).filter(|&number| number != 0);
        match number.map(Dtype::from_number) {
            Some(dtype) if !dtype.is_wire() => Err(unsupported_type(dtype)),
            dtype => Ok(dtype),
        }
    }

    pub fn tensor(&self, name: &str) -> Option<Value<'g>> {
        self.attribute(name, |attribute| match *attribute {
            Attribute::Tensor(id) => self.lowerer.value(id),
            _ => None,
        })
    }

    /// The number of a subgraph.
    pub fn body(&self, name: &str) -> Result<usize, String> {
        let body = self.attribute(name, |attribute| match *attribute {
            Attribute::Body(body) => Some(body),
            _ => None,
        });
        body.ok_or_else(|| format!("it has no '{name}'"))
    }
}
