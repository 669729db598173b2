//! One ONNX node, as a lowering sees it.

use std::cell::RefCell;

use onnx_kiln_onnx::{Attribute, Dtype, Node};

use super::Lowerer;
use crate::ir::{Graph, Value};

/// A node's results, or why it is refused.
pub type Outcome<'g> = Result<Vec<Value<'g>>, String>;
pub type Lowering = for<'g> fn(&Site<'_, 'g>) -> Outcome<'g>;
/// Each entry names its operators, with spaces between them.
pub type Table = &'static [(&'static str, Lowering)];

pub struct Site<'a, 'g> {
    pub lowerer: &'a Lowerer<'g>,
    pub graph: &'g Graph<'g>,
    pub node: &'g Node,
    inputs: Vec<Value<'g>>,
    /// What the lowering asked for. An input or attribute that it did not ask for has it refused.
    seen_inputs: RefCell<Vec<usize>>,
    seen_attributes: RefCell<Vec<&'g str>>,
}

pub fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

impl<'a, 'g> Site<'a, 'g> {
    pub fn new(lowerer: &'a Lowerer<'g>, node: &'g Node, inputs: Vec<Value<'g>>) -> Self {
        let (seen_inputs, seen_attributes) = Default::default();
        Self {
            lowerer,
            graph: lowerer.graph,
            node,
            inputs,
            seen_inputs,
            seen_attributes,
        }
    }

    pub fn lower(self, lowering: Lowering) -> Outcome<'g> {
        let results = lowering(&self)?;
        let is_unseen = |at: &usize| {
            self.inputs[*at].present().is_some() && !self.seen_inputs.borrow().contains(at)
        };
        if results.is_empty() {
            return Ok(results);
        }
        if let Some(at) = (0..self.inputs.len()).find(is_unseen) {
            return Err(format!("its input number {at} is not supported"));
        }
        if let Some((name, _)) = self
            .node
            .attributes
            .iter()
            .find(|(name, _)| !self.seen_attributes.borrow().contains(&&**name))
        {
            return Err(format!(
                "its attribute '{}' is not supported",
                name.escape_debug()
            ));
        }
        match (0..self.node.outputs.len())
            .find(|&at| self.wants(at) && results.get(at).and_then(|it| it.present()).is_none())
        {
            Some(at) => Err(format!("its output number {at} is not supported")),
            None => Ok(results),
        }
    }

    /// Without its domain.
    pub fn op(&self) -> &'g str {
        self.node.op.rsplit('.').next().unwrap_or_default()
    }

    /// Whether anything uses this output.
    pub fn wants(&self, output: usize) -> bool {
        self.node
            .outputs
            .get(output)
            .is_some_and(|&id| self.lowerer.is_used[id])
    }

    /// Absent if the node leaves it out.
    pub fn optional(&self, at: usize) -> Value<'g> {
        self.seen_inputs.borrow_mut().push(at);
        self.inputs.get(at).copied().unwrap_or(self.graph.absent())
    }

    pub fn input(&self, at: usize) -> Result<Value<'g>, String> {
        self.optional(at)
            .present()
            .ok_or(format!("its input number {at} is missing"))
    }

    /// The first few inputs.
    pub fn inputs<const N: usize>(&self) -> Result<[Value<'g>; N], String> {
        (0..N).try_for_each(|at| self.input(at).map(drop))?;
        Ok(std::array::from_fn(|at| self.inputs[at]))
    }

    /// The inputs from this one on.
    pub fn rest(&self, from: usize) -> Result<Vec<Value<'g>>, String> {
        (from..self.inputs.len()).map(|at| self.input(at)).collect()
    }

    /// Like `inputs`, for kernels that exist for float32 and float16 alone.
    pub fn floats<const N: usize>(&self) -> Result<[Value<'g>; N], String> {
        let inputs = self.inputs()?;
        match inputs.iter().find(|input| input.dtype() != Dtype::F32) {
            Some(other) => Err(format!("the type {} is not supported", other.dtype())),
            None => Ok(inputs),
        }
    }

    /// Like `optional`, for such kernels.
    pub fn optional_float(&self, at: usize) -> Value<'g> {
        self.optional(at)
            .present()
            .map_or(self.graph.absent(), |value| value.cast(Dtype::F32))
    }

    /// An attribute of the wrong kind stays unseen.
    fn attribute<T>(&self, name: &str, read: impl Fn(&'g Attribute) -> Option<T>) -> Option<T> {
        let (name, attribute) = self.node.attributes.iter().find(|(key, _)| key == name)?;
        read(attribute).inspect(|_| self.seen_attributes.borrow_mut().push(name))
    }

    /// For attributes that make no difference here.
    pub fn ignore(&self, names: &[&str]) {
        names.iter().for_each(|name| _ = self.attribute(name, Some));
    }

    /// Axes, sizes and counts. All fit 32 bits, so that arithmetic on them cannot overflow.
    pub fn int(&self, name: &str) -> Option<i64> {
        self.attribute(name, |it| {
            if let Attribute::Int(x) = it {
                i32::try_from(*x).ok().map(i64::from)
            } else {
                None
            }
        })
    }

    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.int(name).map_or(default, |value| value != 0)
    }

    /// A count of at least one, which the node must have.
    pub fn count(&self, name: &str) -> Result<i64, String> {
        self.int(name)
            .filter(|&count| count > 0)
            .ok_or(format!("it needs a positive '{name}'"))
    }

    pub fn float(&self, name: &str, default: f32) -> f64 {
        self.optional_number(name).unwrap_or(default).into()
    }

    /// A float attribute that has no default.
    pub fn optional_number(&self, name: &str) -> Option<f32> {
        self.attribute(name, |it| {
            if let Attribute::Float(x) = it {
                Some(*x)
            } else {
                None
            }
        })
    }

    pub fn ints(&self, name: &str) -> Option<&'g [i64]> {
        self.attribute(name, |it| {
            if let Attribute::Ints(xs) = it {
                Some(xs.as_slice())
            } else {
                None
            }
        })
    }

    pub fn float_list(&self, name: &str) -> Option<&'g [f32]> {
        self.attribute(name, |it| {
            if let Attribute::Floats(xs) = it {
                Some(xs.as_slice())
            } else {
                None
            }
        })
    }

    pub fn text(&self, name: &str) -> Option<&'g str> {
        self.attribute(name, |it| {
            if let Attribute::Text(text) = it {
                Some(text.as_str())
            } else {
                None
            }
        })
    }

    pub fn texts(&self, name: &str) -> Option<&'g [String]> {
        self.attribute(name, |it| {
            if let Attribute::Texts(texts) = it {
                Some(texts.as_slice())
            } else {
                None
            }
        })
    }

    /// What goes with the attribute's text. The first choice is the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T, String> {
        let text = self
            .text(name)
            .filter(|text| !text.is_empty())
            .unwrap_or(choices[0].0);
        let chosen = choices
            .iter()
            .find(|(choice, _)| *choice == text)
            .map(|(_, meaning)| *meaning);
        chosen.ok_or(format!(
            "the {name} '{}' is not supported",
            text.escape_debug()
        ))
    }

    pub fn dtype(&self, name: &str) -> Result<Option<Dtype>, String> {
        match self
            .int(name)
            .filter(|&number| number != 0)
            .map(Dtype::from_number)
        {
            Some(dtype) if !dtype.is_wire() => Err(format!("the type {dtype} is not supported")),
            dtype => Ok(dtype),
        }
    }

    pub fn tensor(&self, name: &str) -> Option<Value<'g>> {
        self.attribute(name, |it| {
            if let Attribute::Tensor(id) = it {
                self.lowerer.value(*id)
            } else {
                None
            }
        })
    }

    pub fn body(&self, name: &str) -> Result<usize, String> {
        let body = self.attribute(name, |it| {
            if let Attribute::Body(body) = it {
                Some(*body)
            } else {
                None
            }
        });
        body.ok_or(format!("it has no '{name}'"))
    }

    /// Integers that older opsets have in an attribute, and newer ones in an input.
    pub fn ints_or_input(&self, name: &str, at: usize) -> Value<'g> {
        self.ints(name)
            .map_or_else(|| self.optional(at), |ints| self.graph.ints(ints))
    }
}
