//! The `burn` provider: the models that were compiled into this program, and the general engine.

use std::future::ready;

use onnx_kiln::{
    Catalog, Error, ErrorKind, LoadOptions, Loader, Pending, Run, Signature, Value, input,
};
use onnx_kiln_onnx::Dtype;
use onnx_kiln_wire::Load;
use pollster::block_on;

use crate::devices::Opened;
use crate::fault::Result;
use crate::files::{Files, stream};
use crate::session::{Input, IsCancelled, Output, Runner, Session};

/// A host has nothing else to do in a pause, so it goes on at once, or stops.
fn pause(is_cancelled: bool) -> Pending<'static> {
    Box::pin(ready(if is_cancelled {
        Err(Error::new(ErrorKind::Aborted, "The run was cancelled."))
    } else {
        Ok(())
    }))
}

pub fn load(catalog: Catalog, device: Opened, load: &Load, mut files: Files) -> Result<Session> {
    let mut loader = Loader::new(&device.engine, catalog, &load.name, load.sha256.as_deref());
    stream(&load.name, files.model()?, |chunk| Ok(loader.push(chunk)?))?;
    while let Some(location) = loader.end_file()?.map(String::from) {
        let file = files.external(&location)?;
        loader.begin_file(&location)?;
        stream(&location, file, |chunk| Ok(loader.push(chunk)?))?;
    }
    let options = LoadOptions {
        dims: load.free_dimension_overrides.clone().into_iter().collect(),
        capture: false,
    };
    let runner = Box::new(block_on(loader.finish(options, &|| pause(false)))?);
    Ok(Session {
        runner,
        rung: device.rung,
        device: device.name,
    })
}

impl Runner for onnx_kiln::Session {
    fn signature(&self) -> &Signature {
        self.signature()
    }

    fn is_compiled(&self) -> Option<bool> {
        Some(self.is_compiled())
    }

    fn run(
        &mut self,
        inputs: &[Input],
        positions: &[usize],
        is_cancelled: IsCancelled,
    ) -> Result<Vec<Output>> {
        let import = |Input { dtype, dims, bytes }: &Input| {
            if *dtype == Dtype::STRING {
                return Ok(Value::from_packed_strings(dims, bytes.to_vec()));
            }
            input::import(self.engine(), *dtype, dims, &|place| {
                place.write_copy_of_slice(bytes)
            })
        };
        let inputs = inputs
            .iter()
            .map(import)
            .collect::<onnx_kiln::Result<_>>()?;
        let run = Run {
            profile: false,
            reads: positions,
            known: &[],
            pause: &|| pause(is_cancelled()),
        };
        let computed = block_on(onnx_kiln::Session::run(self, inputs, run))?;
        let read = |&position: &usize| {
            let output = &computed.outputs[position];
            Ok(Output {
                dims: output.dims().to_vec(),
                elements: block_on(self.read(position, output))?,
            })
        };
        positions.iter().map(read).collect()
    }
}
