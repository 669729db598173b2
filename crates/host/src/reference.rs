//! The `ort` provider: an installed ONNX Runtime on the CPU, as a reference for results and speed.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fmt::Display;

use half::f16;
use onnx_kiln::{Elements, Signature};
use onnx_kiln_onnx::{Dim, Dtype, Port, Reader, strings};
use onnx_kiln_wire::{Code, Device, ErrorKind, Load, Source};
use ort::environment::Environment;
use ort::value::{DynValue, Outlet, Tensor, TensorElementType, ValueType};

use crate::devices::describe_cpu;
use crate::fault::{Fault, Result};
use crate::files::{Files, stream};
use crate::session::{Input, IsCancelled, Output, Runner, Session};

fn blame<E: Display>(code: impl Into<Code> + Copy) -> impl Fn(E) -> Fault {
    move |cause| Fault::new(code, format!("ONNX Runtime says: {cause}"))
}

pub fn start() -> Result<Environment> {
    let named = std::env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty());
    let library = named.unwrap_or_else(|| format!("{DLL_PREFIX}onnxruntime{DLL_SUFFIX}").into());
    let builder = ort::init_from(library).map_err(|cause| {
        let reason =
            format!("No ONNX Runtime is installed ({cause}). Name its library in ORT_DYLIB_PATH.");
        Fault::new(Code::ProviderUnavailable, reason)
    })?;
    builder
        .with_telemetry(false)
        .build()
        .map_err(blame(Code::ProviderUnavailable))
}

pub fn load(
    environment: &Environment,
    threads: usize,
    load: &Load,
    mut files: Files,
) -> Result<Session> {
    if load.device != Device::Cpu {
        return Err(Fault::new(
            ErrorKind::GpuUnavailable,
            "The ort provider runs on the CPU alone.",
        ));
    }
    if !load.external_data.is_empty() || load.sha256.is_some() {
        return Err(Fault::new(
            ErrorKind::InvalidArgument,
            "The ort provider takes neither externalData nor sha256.",
        ));
    }
    let builder =
        ort::session::Session::builder(environment).map_err(blame(Code::ProviderUnavailable))?;
    let mut builder = builder
        .with_intra_threads(threads)
        .map_err(blame(Code::ProviderUnavailable))?;
    let committed = match &load.model {
        Source::File(path) => builder.commit_from_file(path),
        Source::Bytes(_) => {
            let mut bytes = Vec::new();
            stream(&load.name, files.model()?, |chunk| {
                bytes.extend_from_slice(chunk);
                Ok(())
            })?;
            let graph = Reader::read(&bytes).map_err(|error| {
                Fault::new(
                    ErrorKind::from(error.fault),
                    format!("{} {error}", load.name),
                )
            })?;
            graph
                .missing_file()
                .map(|location| files.external(location))
                .transpose()?;
            // For a tensor that nothing uses, ONNX Runtime would still look in the working directory.
            let nowhere = std::env::current_exe().map_err(blame(Code::ProviderUnavailable))?;
            let key = "session.model_external_initializers_file_folder_path";
            let builder = builder.with_config_entry(key, nowhere.to_string_lossy());
            builder
                .map_err(blame(Code::ProviderUnavailable))?
                .commit_from_memory(&bytes)
        }
    };
    let session = committed.map_err(blame(ErrorKind::ModelMalformed))?;
    let ports = |outlets: &[Outlet]| outlets.iter().map(port).collect::<Result<_>>();
    let mut signature = Signature {
        inputs: ports(session.inputs())?,
        outputs: ports(session.outputs())?,
    };
    load.free_dimension_overrides
        .iter()
        .for_each(|(name, size)| signature.fix(name, *size));
    Ok(Session {
        runner: Box::new(Reference { session, signature }),
        rung: "cpu",
        device: describe_cpu(threads),
    })
}

fn import_strings(dims: Vec<usize>, packed: &[u8]) -> ort::Result<DynValue> {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let texts: Vec<String> = strings::unpack(packed).map(text).collect();
    Ok(Tensor::from_string_array((dims, &texts[..]))?.into_dyn())
}

/// Pairs each type of the wire with ONNX Runtime's name for it and with Rust's.
macro_rules! conversions {
    ($($dtype:ident $element:ident $rust:ty),+) => {
        fn dtype(element: TensorElementType) -> Option<Dtype> {
            match element {
                TensorElementType::Bool => Some(Dtype::BOOL),
                TensorElementType::String => Some(Dtype::STRING),
                $(TensorElementType::$element => Some(Dtype::$dtype),)+
                _ => None,
            }
        }

        fn import(Input { dtype, dims, bytes }: &Input) -> ort::Result<DynValue> {
            let dims = dims.clone();
            Ok(match *dtype {
                $(Dtype::$dtype => Tensor::<$rust>::from_array((dims, bytemuck::pod_collect_to_vec(bytes)))?.into_dyn(),)+
                Dtype::STRING => import_strings(dims, bytes)?,
                _ => Tensor::from_array((dims, bytes.iter().map(|&byte| byte != 0).collect::<Vec<_>>()))?.into_dyn(),
            })
        }

        fn export(dtype: Dtype, value: &DynValue) -> ort::Result<Output> {
            let bytes = match dtype {
                $(Dtype::$dtype => bytemuck::cast_slice(value.try_extract_tensor::<$rust>()?.1).to_vec(),)+
                Dtype::STRING => strings::pack(value.try_extract_strings()?.1),
                _ => bytemuck::cast_slice(value.try_extract_tensor::<bool>()?.1).to_vec(),
            };
            let dims = value.shape().iter().map(|&size| size as usize).collect();
            Ok(Output { dims, elements: Elements::Bytes(bytes) })
        }
    };
}

conversions!(
    F16 Float16 f16, F32 Float32 f32, F64 Float64 f64,
    I8 Int8 i8, I16 Int16 i16, I32 Int32 i32, I64 Int64 i64,
    U8 Uint8 u8, U16 Uint16 u16, U32 Uint32 u32, U64 Uint64 u64
);

fn port(outlet: &Outlet) -> Result<Port> {
    let name = outlet.name().to_owned();
    if let ValueType::Tensor {
        ty,
        shape,
        dimension_symbols,
    } = outlet.dtype()
        && let Some(dtype) = dtype(*ty)
    {
        let dim = |(&size, symbol): (&i64, &String)| {
            u64::try_from(size).map_or_else(|_| Dim::Free(symbol.clone()), Dim::Fixed)
        };
        // ONNX Runtime describes a scalar and a tensor of unknown rank alike.
        let shape = (!shape.is_empty()).then(|| {
            shape
                .iter()
                .zip(dimension_symbols.iter())
                .map(dim)
                .collect()
        });
        return Ok(Port { name, dtype, shape });
    }
    Err(Fault::new(
        ErrorKind::ModelMalformed,
        format!(
            "'{name}' is {}, not a tensor of numbers or strings.",
            outlet.dtype()
        ),
    ))
}

struct Reference {
    session: ort::session::Session,
    signature: Signature,
}

impl Runner for Reference {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn is_compiled(&self) -> Option<bool> {
        None
    }

    fn run(
        &mut self,
        inputs: &[Input],
        positions: &[usize],
        _: IsCancelled,
    ) -> Result<Vec<Output>> {
        let Self { session, signature } = self;
        let mut run = || -> ort::Result<_> {
            let feeds = std::iter::zip(&signature.inputs, inputs)
                .map(|(port, input)| Ok((&*port.name, import(input)?)));
            let outputs = session.run(feeds.collect::<ort::Result<Vec<_>>>()?)?;
            let ports = positions
                .iter()
                .map(|&position| &signature.outputs[position]);
            ports
                .map(|port| export(port.dtype, &outputs[&*port.name]))
                .collect()
        };
        run().map_err(blame(ErrorKind::InvalidValue))
    }
}
