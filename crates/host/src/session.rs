//! A loaded model of either provider: what a run checks before it computes, and how it is timed.

use std::time::Instant;

use onnx_kiln::{Elements, Signature, input};
use onnx_kiln_onnx::{Dim, Dtype, Port, strings};
use onnx_kiln_wire::{self as wire, ErrorKind, Loaded, Ran, Run, Size, Tensor};

use crate::fault::{Fault, Result};

/// Its type is its port's, and its bytes fill its dimensions.
pub struct Input<'a> {
    pub dtype: Dtype,
    pub dims: Vec<usize>,
    pub bytes: &'a [u8],
}

pub struct Output {
    pub dims: Vec<usize>,
    pub elements: Elements,
}

/// A long run asks this now and then.
pub type IsCancelled<'a> = &'a dyn Fn() -> bool;

pub trait Runner {
    fn signature(&self) -> &Signature;

    /// As `Loaded::compiled`.
    fn is_compiled(&self) -> Option<bool>;

    /// Takes the inputs in the model's order, and gives the outputs at `positions`.
    fn run(
        &mut self,
        inputs: &[Input],
        positions: &[usize],
        is_cancelled: IsCancelled,
    ) -> Result<Vec<Output>>;
}

pub struct Session {
    pub runner: Box<dyn Runner>,
    pub rung: &'static str,
    pub device: String,
}

fn describe(Port { name, dtype, shape }: &Port) -> wire::Port {
    let size = |dim: &Dim| match dim {
        Dim::Fixed(size) => Size::Fixed(*size),
        Dim::Free(name) => Size::Free(name.clone()),
    };
    let shape = shape.as_ref().map(|shape| shape.iter().map(size).collect());
    wire::Port {
        name: name.clone(),
        r#type: dtype.name().into(),
        shape,
    }
}

/// `None` if the bytes end inside an element.
fn element_count(dtype: Dtype, bytes: &[u8]) -> Option<usize> {
    if dtype == Dtype::STRING {
        return strings::count(bytes);
    }
    let each = dtype.bits() / 8;
    bytes
        .len()
        .is_multiple_of(each)
        .then_some(bytes.len() / each)
}

fn inputs<'a>(
    signature: &Signature,
    given: &[Tensor],
    mut body: &'a [u8],
) -> Result<Vec<Input<'a>>> {
    let names: Vec<_> = given.iter().map(|tensor| tensor.name.clone()).collect();
    signature.check_names(&names)?;
    let mut inputs: Vec<Option<Input>> = signature.inputs.iter().map(|_| None).collect();
    for Tensor {
        name,
        r#type,
        dims,
        bytes,
    } in given
    {
        let at = signature
            .inputs
            .iter()
            .position(|port| port.name == *name)
            .expect("the names were checked");
        let port = &signature.inputs[at];
        Signature::check_type(port, r#type)?;
        let size = |size: &u64| usize::try_from(*size).unwrap_or(usize::MAX);
        let dims: Vec<usize> = dims.iter().map(size).collect();
        input::check_dims(name, &dims)?;
        let bytes = body.split_off(..size(bytes));
        let Some((bytes, count)) =
            bytes.zip(bytes.and_then(|bytes| element_count(port.dtype, bytes)))
        else {
            let reason = format!("Input '{name}' does not hold a whole number of {type} elements.");
            return Err(Fault::new(ErrorKind::InputLength, reason));
        };
        input::check_length(name, &dims, count)?;
        if inputs[at]
            .replace(Input {
                dtype: port.dtype,
                dims,
                bytes,
            })
            .is_some()
        {
            return Err(Fault::new(
                ErrorKind::InvalidArgument,
                format!("Input '{name}' is given twice."),
            ));
        }
    }
    let inputs: Vec<Input> = inputs.into_iter().flatten().collect();
    signature.check_shapes(inputs.iter().map(|input| &input.dims[..]))?;
    Ok(inputs)
}

fn positions(signature: &Signature, names: Option<&[String]>) -> Result<Vec<usize>> {
    let Some(names) = names else {
        return Ok((0..signature.outputs.len()).collect());
    };
    let mut positions = Vec::new();
    for name in names {
        let position = signature.output_position(name)?;
        if positions.contains(&position) {
            return Err(Fault::new(
                ErrorKind::InvalidArgument,
                format!("Output '{name}' is asked for twice."),
            ));
        }
        positions.push(position);
    }
    Ok(positions)
}

impl Session {
    pub fn is_on_gpu(&self) -> bool {
        self.rung != "cpu"
    }

    pub fn describe(&self) -> Loaded {
        let Signature { inputs, outputs } = self.runner.signature();
        let [inputs, outputs] = [inputs, outputs].map(|ports| ports.iter().map(describe).collect());
        Loaded {
            rung: self.rung.into(),
            device: self.device.clone(),
            compiled: self.runner.is_compiled(),
            inputs,
            outputs,
        }
    }

    pub fn run(
        &mut self,
        run: &Run,
        body: &[u8],
        is_cancelled: IsCancelled,
    ) -> Result<(Ran, Vec<Elements>)> {
        let inputs = inputs(self.runner.signature(), &run.inputs, body)?;
        let positions = positions(self.runner.signature(), run.outputs.as_deref())?;
        let mut timed = || {
            let started = Instant::now();
            let outputs = self.runner.run(&inputs, &positions, is_cancelled);
            outputs.map(|outputs| (outputs, started.elapsed().as_secs_f64() * 1e3))
        };
        let (outputs, first_ms) = timed()?;
        let (mut times_ms, mut total_ms) = (Vec::new(), 0.0);
        match run.measure {
            None => times_ms.push(first_ms),
            Some(measure) => {
                while times_ms.is_empty()
                    || (times_ms.len() < measure.runs && total_ms < measure.ms)
                {
                    let (_, ms) = timed()?;
                    total_ms += ms;
                    times_ms.push(ms);
                }
            }
        }

        let ports = positions
            .iter()
            .map(|&position| &self.runner.signature().outputs[position]);
        let (outputs, body) = std::iter::zip(ports, outputs)
            .map(|(port, Output { dims, elements })| {
                let (dims, bytes) = (
                    dims.iter().map(|&size| size as u64).collect(),
                    elements.as_bytes().len() as u64,
                );
                (
                    Tensor {
                        name: port.name.clone(),
                        r#type: port.dtype.name().into(),
                        dims,
                        bytes,
                    },
                    elements,
                )
            })
            .unzip();
        Ok((Ran { outputs, times_ms }, body))
    }
}
