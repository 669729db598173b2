//! A loaded model, and its runs.

mod candidates;
pub mod input;
mod loader;
mod signature;
mod store;

use std::cell::RefCell;
use std::rc::Rc;

use onnx_kiln_onnx::Port;
use onnx_kiln_plan::{Dtype, MAIN_BODY};
use web_time::Instant;

pub use self::loader::{LoadOptions, Loader};
pub use self::signature::Signature;
use crate::backend::{Engine, RunOptions, call};
use crate::context::{Generators, NodeName};
use crate::error::ensure;
use crate::model::Code;
use crate::value::Strings;
use crate::{Context, ErrorKind, Layout, Pause, Result, Value};

/// Tells the backend when a session, or a load that failed, is gone.
struct Lease {
    engine: Engine,
    number: u32,
}

impl Drop for Lease {
    fn drop(&mut self) {
        call!(self.engine, release(self.number));
    }
}

pub struct Session {
    code: Rc<dyn Code>,
    signature: Signature,
    nodes: Rc<[NodeName]>,
    /// Holds the prepared weights.
    frame: Vec<Option<Value>>,
    capture: bool,
    generators: Generators,
    strings: Strings,
    // Last, so that it drops after the weights.
    lease: Lease,
}

/// How a run goes.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub profile: bool,
    /// The positions of the outputs that will be read. A GPU sends them along with the end of the run.
    pub reads: &'a [usize],
    /// Inputs whose elements the caller has. Of an output that begins with one, only the rest will be read.
    pub known: &'a [Value],
    pub pause: Pause<'a>,
}

/// The time that one operator took. A fused operator goes by the name of its main node.
pub struct Timing<'a> {
    pub node: &'a NodeName,
    pub start_ms: f64,
    pub duration_ms: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Results,
    /// Compiles the shaders of a run side by side, and runs none. A download ends it, as an invalid value.
    Rehearsal,
    /// A whole run, for the shaders that a rehearsal could not reach.
    Trial,
}

pub struct Computed<'a> {
    /// In the model's order. They may still be on the device.
    pub outputs: Vec<Value>,
    pub profile: Option<Vec<Timing<'a>>>,
}

/// An output on the host, as its declared type.
pub enum Elements {
    /// Its elements lie in row-major order.
    Tensor(Value),
    /// Little-endian, or packed strings.
    Bytes(Vec<u8>),
}

impl Elements {
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Tensor(tensor) => tensor.dense_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }
}

impl Session {
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    pub fn engine(&self) -> &Engine {
        &self.lease.engine
    }

    /// Whether its code was compiled ahead of time, or the general engine runs it.
    pub fn is_compiled(&self) -> bool {
        self.code.is_compiled()
    }

    /// Its number, if it asked for graph capture.
    #[cfg(all(target_family = "wasm", feature = "webgpu"))]
    pub(crate) fn capture(&self) -> Option<u32> {
        self.capture.then_some(self.lease.number)
    }

    /// Takes one value for each input, in the model's order.
    pub async fn run(&self, inputs: Vec<Value>, run: Run<'_>) -> Result<Computed<'_>> {
        self.signature.check(&inputs)?;
        self.compute(inputs, run, Purpose::Results).await
    }

    async fn compute(
        &self,
        inputs: Vec<Value>,
        run: Run<'_>,
        purpose: Purpose,
    ) -> Result<Computed<'_>> {
        let Run {
            profile,
            reads,
            known,
            pause,
        } = run;
        let engine = self.engine();
        let mut cx = Context::new(engine, &*self.code, &self.nodes, self.frame.clone());
        cx.marks = profile.then(RefCell::default);
        cx.is_trial = purpose != Purpose::Results;
        cx.strings.replace(self.strings.clone());
        if !cx.is_trial {
            cx.generators = self.generators.clone();
        }
        let places = &self.code.header().bodies[MAIN_BODY];
        for (at, (mut value, port)) in inputs.into_iter().zip(&self.signature.inputs).enumerate() {
            if port.shape.as_ref().is_some_and(Vec::is_empty) {
                value = value.with_layout(Layout {
                    offset: value.layout().offset,
                    ..Layout::contiguous(&[])
                });
            }
            let value = cx.strings.get_mut().adopt(value)?;
            cx.put(places.inputs[at], value.widened()?.named(&port.name));
        }

        call!(
            engine,
            begin(RunOptions {
                profile,
                session: Some(self.lease.number),
                capture: self.capture,
                rehearsal: purpose == Purpose::Rehearsal,
            })
        )?;
        let computed = cx.drive(self.code.body(MAIN_BODY, &cx), pause).await;
        let finished = Instant::now();
        let computed = computed.and_then(|()| {
            let unknown_part = |&position: &usize| {
                let output = cx.get(places.outputs[position]);
                let added = known.iter().find_map(|input| output.added_to(input));
                added.unwrap_or(output).device_view()
            };
            let views: Vec<_> = reads.iter().filter_map(unknown_part).collect();
            call!(engine, prefetch(&views))
        });
        let measured = call!(engine, end().await)?;
        computed?;

        let mut outputs = Vec::new();
        for &place in &*places.outputs {
            outputs.push(cx.strings.borrow().pack(cx.take(place))?);
        }
        Ok(Computed {
            outputs,
            profile: cx
                .marks
                .take()
                .map(|marks| self.timings(&marks.into_inner(), finished, measured)),
        })
    }

    fn timings(
        &self,
        marks: &[(usize, Instant)],
        finished: Instant,
        measured: Option<Vec<f64>>,
    ) -> Vec<Timing<'_>> {
        let mut timings: Vec<Timing<'_>> = Vec::new();
        let mut start_ms = 0.0;
        for (at, &(node, started)) in marks.iter().enumerate() {
            let on_host =
                (marks.get(at + 1).map_or(finished, |next| next.1) - started).as_secs_f64() * 1e3;
            let duration_ms = measured
                .as_ref()
                .and_then(|measured| measured.get(at).copied())
                .unwrap_or(on_host);
            match (timings.last_mut(), self.nodes.get(node)) {
                (Some(last), Some(node)) if std::ptr::eq(last.node, node) => {
                    last.duration_ms += duration_ms
                }
                (_, node) => timings.extend(node.map(|node| Timing {
                    node,
                    start_ms,
                    duration_ms,
                })),
            }
            start_ms += duration_ms;
        }
        timings
    }

    /// Reads the `position`th output of a run.
    pub async fn read(&self, position: usize, output: &Value) -> Result<Elements> {
        let Port {
            ref name, dtype, ..
        } = self.signature.outputs[position];
        ensure!(
            (dtype == Dtype::STRING) == (output.dtype() == Dtype::STRING),
            ModelMalformed,
            "Output '{name}' is declared as {dtype}, but holds {}.",
            output.dtype()
        );
        if let Some(packed) = output.packed_strings() {
            return Ok(Elements::Bytes(packed.to_vec()));
        }
        let on_host = output.read_as(self.engine(), dtype).await?;
        on_host.row_major().map(Elements::Tensor)
    }

    /// Runs on zeros, so that shaders compile, and fail, during the load. Only a fault of the device or a cancelled load
    /// is an error: any other means that these inputs do not suit the model.
    async fn warm_up(&self, pause: Pause<'_>) -> Result<()> {
        // Networks that halve an image five times need the second size.
        for size in [1, 32] {
            let mut refusal = self.run_on_zeros(size, Purpose::Rehearsal, pause).await?;
            if refusal == Some(ErrorKind::InvalidValue) {
                refusal = self.run_on_zeros(size, Purpose::Trial, pause).await?;
            }
            if refusal != Some(ErrorKind::ShapeMismatch) {
                break;
            }
        }
        Ok(())
    }

    /// Says why the model refused them, if it did.
    async fn run_on_zeros(
        &self,
        size: usize,
        purpose: Purpose,
        pause: Pause<'_>,
    ) -> Result<Option<ErrorKind>> {
        use ErrorKind::{Aborted, GpuError, GpuLost};
        let Ok(inputs) = self.signature.zeros(size) else {
            return Ok(None);
        };
        let run = Run {
            profile: false,
            reads: &[],
            known: &[],
            pause,
        };
        match self.compute(inputs, run, purpose).await {
            Ok(_) => Ok(None),
            Err(error) if matches!(error.kind(), GpuError | GpuLost | Aborted) => Err(error),
            Err(error) => Ok(Some(error.kind())),
        }
    }
}
