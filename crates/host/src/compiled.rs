//! The `burn` provider: the models that were compiled into this program.

use onnx_kiln::{LoadOptions, Loader, Model, Pending, Signature, input};
use onnx_kiln_wire::Load;
use pollster::block_on;

use crate::devices::Opened;
use crate::fault::Result;
use crate::files::{Files, stream};
use crate::session::{Input, Output, Runner, Session};

pub fn load(models: &[&'static Model], device: Opened, load: &Load, mut files: Files) -> Result<Session> {
    let mut loader = Loader::new(&device.engine, models, &load.name, load.sha256.as_deref());
    stream(&load.name, files.model()?, |chunk| Ok(loader.push(chunk)?))?;
    while let Some(location) = loader.end_file()?.map(String::from) {
        let file = files.external(&location)?;
        loader.begin_file(&location)?;
        stream(&location, file, |chunk| Ok(loader.push(chunk)?))?;
    }
    let options = LoadOptions { dims: load.free_dimension_overrides.clone().into_iter().collect(), capture: false };
    let never_pause = || -> Pending<'static> { Box::pin(async { Ok(()) }) };
    let runner = Box::new(block_on(loader.finish(options, &never_pause))?);
    Ok(Session { runner, rung: device.rung, device: device.name })
}

impl Runner for onnx_kiln::Session {
    fn signature(&self) -> &Signature {
        self.signature()
    }

    fn run(&mut self, inputs: &[Input], positions: &[usize]) -> Result<Vec<Output>> {
        let import = |Input { dtype, dims, bytes }: &Input| {
            input::import(self.engine(), *dtype, dims, &|place| place.copy_from_slice(bytes))
        };
        let inputs = inputs.iter().map(import).collect::<onnx_kiln::Result<_>>()?;
        let computed = block_on(self.run_to_read(inputs, false, positions))?;
        let read = |&position: &usize| {
            let output = &computed.outputs[position];
            Ok(Output { dims: output.dims().to_vec(), elements: block_on(self.read(position, output))? })
        };
        positions.iter().map(read).collect()
    }
}
