//! A model's inputs and outputs, and the checks that come before any compute.

use onnx_kiln_onnx::{Dim, Dtype, Port};
use onnx_kiln_plan::{FixedDim, Header};

use crate::error::{bail, ensure};
use crate::{Result, Value};

pub struct Signature {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

fn quoted(ports: &[Port]) -> String {
    ports
        .iter()
        .map(|port| format!("'{}'", port.name))
        .collect::<Vec<_>>()
        .join(", ")
}

fn describe(shape: &[Dim]) -> String {
    let dim = |dim: &Dim| match dim {
        Dim::Fixed(size) => size.to_string(),
        Dim::Free(name) => if name.is_empty() { "?" } else { name }.into(),
    };
    format!("[{}]", shape.iter().map(dim).collect::<Vec<_>>().join(", "))
}

/// As in ONNX Runtime, dimensions that share a name may differ, and a scalar may come with axes of one element.
fn fits(declared: &[Dim], dims: &[usize]) -> bool {
    if declared.is_empty() {
        return dims.iter().all(|&size| size == 1);
    }
    let allows =
        |(dim, &size): (&Dim, &usize)| !matches!(dim, Dim::Fixed(fixed) if *fixed != size as u64);
    declared.len() == dims.len() && declared.iter().zip(dims).all(allows)
}

impl Signature {
    /// The file's inputs and outputs, with what the plan adds to them.
    pub(super) fn planned(mut inputs: Vec<Port>, mut outputs: Vec<Port>, header: &Header) -> Self {
        for &FixedDim { input, axis, size } in &*header.fixed_dims {
            if let Some(shape) = &mut inputs[input].shape {
                shape[axis] = Dim::Fixed(size);
            }
        }
        for name in &*header.exposed {
            outputs.push(Port {
                name: name.to_string(),
                dtype: Dtype::UNDEFINED,
                shape: None,
            });
        }
        for (port, &dtype) in outputs.iter_mut().zip(&*header.output_types) {
            port.dtype = dtype;
        }
        Self { inputs, outputs }
    }

    /// Fixes every dimension with this name.
    pub fn fix(&mut self, name: &str, size: u64) {
        let shapes = self
            .inputs
            .iter_mut()
            .chain(&mut self.outputs)
            .filter_map(|port| port.shape.as_mut());
        for dim in shapes
            .flatten()
            .filter(|dim| matches!(dim, Dim::Free(free) if free == name))
        {
            *dim = Dim::Fixed(size);
        }
    }

    /// Checks that these are exactly the model's inputs.
    pub fn check_names(&self, names: &[String]) -> Result<()> {
        if let Some(name) = names
            .iter()
            .find(|name| self.inputs.iter().all(|port| port.name != **name))
        {
            bail!(
                InputUnknown,
                "The model has no input '{name}'. Its inputs are {}.",
                quoted(&self.inputs)
            );
        }
        if let Some(Port { name, .. }) = self.inputs.iter().find(|port| !names.contains(&port.name))
        {
            bail!(
                InputMissing,
                "Input '{name}' is missing. The model's inputs are {}.",
                quoted(&self.inputs)
            );
        }
        Ok(())
    }

    pub fn output_position(&self, name: &str) -> Result<usize> {
        match self.outputs.iter().position(|port| port.name == name) {
            Some(position) => Ok(position),
            None => {
                bail!(
                    OutputUnknown,
                    "The model has no output '{name}'. Its outputs are {}.",
                    quoted(&self.outputs)
                )
            }
        }
    }

    pub fn check_type(port: &Port, given: &str) -> Result<()> {
        let Port { name, dtype, .. } = port;
        ensure!(
            given == dtype.name(),
            InputType,
            "Input '{name}' has the type {given}, but the model takes {dtype}."
        );
        Ok(())
    }

    pub(super) fn check(&self, inputs: &[Value]) -> Result<()> {
        ensure!(
            inputs.len() == self.inputs.len(),
            InputMissing,
            "The model's inputs are {}.",
            quoted(&self.inputs)
        );
        self.inputs
            .iter()
            .zip(inputs)
            // One that is traced was checked before it was widened.
            .filter(|(_, value)| !value.is_traced())
            .try_for_each(|(port, value)| Self::check_type(port, value.dtype().name()))?;
        self.check_shapes(inputs.iter().map(Value::dims))
    }

    /// Takes the dimensions of each input, in the model's order.
    pub fn check_shapes<'a>(&self, inputs: impl Iterator<Item = &'a [usize]>) -> Result<()> {
        for (port, dims) in self.inputs.iter().zip(inputs) {
            if let Some(declared) = port.shape.as_ref().filter(|declared| !fits(declared, dims)) {
                let (name, declared) = (&port.name, describe(declared));
                bail!(
                    InputShape,
                    "Input '{name}' has the shape {dims:?}, but the model takes {declared}."
                );
            }
        }
        Ok(())
    }

    /// Inputs of zeros, with a batch of one and `size` for the other free dimensions.
    pub(super) fn zeros(&self, size: usize) -> Result<Vec<Value>> {
        let dim = |(axis, dim): (usize, &Dim)| match dim {
            Dim::Fixed(fixed) => usize::try_from(*fixed).unwrap_or(usize::MAX),
            Dim::Free(_) if axis == 0 => 1,
            Dim::Free(_) => size,
        };
        let zeros = |port: &Port| {
            let dims: Vec<usize> = port.shape.iter().flatten().enumerate().map(dim).collect();
            Value::from_integers(port.dtype, &dims, std::iter::empty())
        };
        self.inputs.iter().map(zeros).collect()
    }
}
