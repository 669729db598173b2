//! The general engine: plans a graph at load, and walks the plan at each run.

use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;

use onnx_kiln_compiler::Options;
use onnx_kiln_onnx::Graph;
use onnx_kiln_plan::{Argument, Call, Header, Instruction, NamedInputs, Plan, for_each_call};
use web_time::Instant;

use crate::model::Code;
use crate::ops::{self, Run, RunAsync};
use crate::{Context, Error, ErrorKind, General, Pause, Pending, Result, SLICE, Value};

pub const GENERAL: General = General {
    plan: |graph, fuse, pause| Box::pin(plan(graph, fuse, pause)),
    fuse: true,
};

async fn plan(graph: &Graph, fuse: bool, pause: Pause<'_>) -> Result<Rc<dyn Code>> {
    let options = Options {
        fuse,
        ..Options::default()
    };
    match in_slices(onnx_kiln_compiler::plan(graph, &options), pause).await? {
        Ok(plan) => Ok(Rc::new(plan)),
        Err(refusal) => Err(Error::new(
            ErrorKind::ModelUnsupported,
            format!("{refusal:#}"),
        )),
    }
}

/// Drives a future of the compiler, which is pending only to make way for others.
pub(crate) async fn in_slices<T>(work: impl Future<Output = T>, pause: Pause<'_>) -> Result<T> {
    let mut work = pin!(work);
    let mut slice_started = Instant::now();
    loop {
        match poll_fn(|task| Poll::Ready(work.as_mut().poll(task))).await {
            Poll::Ready(result) => return Ok(result),
            Poll::Pending if slice_started.elapsed() < SLICE => {}
            Poll::Pending => {
                pause().await?;
                slice_started = Instant::now();
            }
        }
    }
}

impl Code for Plan {
    fn header(&self) -> &Header {
        &self.header
    }

    fn is_compiled(&self) -> bool {
        false
    }

    fn prepare<'a>(&'a self, cx: &'a Context<'a>) -> Pending<'a> {
        Box::pin(interpret(cx, &self.prepare))
    }

    fn body<'a>(&'a self, number: usize, cx: &'a Context<'a>) -> Pending<'a> {
        Box::pin(interpret(cx, &self.bodies[number]))
    }
}

async fn interpret<'a>(cx: &'a Context<'a>, function: &[Instruction]) -> Result<()> {
    let mut results = Vec::new();
    for instruction in function {
        if let Some(node) = instruction.node {
            cx.at(node);
        }
        execute(cx, instruction, &mut results).await?;
        if instruction.ends_in_checkpoint {
            cx.checkpoint(&results[0]).await;
        }
        for (result, place) in results.drain(..).zip(&instruction.results) {
            if let Some(place) = *place {
                cx.put(place, result);
            }
        }
    }
    Ok(())
}

fn fetch(cx: &Context<'_>, argument: &Argument) -> Value {
    match argument {
        Argument::Absent => Value::absent(),
        Argument::Literal(literal) => ops::literal(literal),
        Argument::Clone(place) => cx.get(*place),
        Argument::Move(place) => cx.take(*place),
    }
}

/// What a call gives.
trait Results {
    fn add_to(self, list: &mut Vec<Value>);
}

impl Results for Value {
    fn add_to(self, list: &mut Vec<Value>) {
        list.push(self);
    }
}

impl<List: IntoIterator<Item = Value>> Results for List {
    fn add_to(self, list: &mut Vec<Value>) {
        list.extend(self);
    }
}

macro_rules! finish {
    (Wait, $started:expr) => {
        $started.await
    };
    ($effort:ident, $finished:expr) => {
        $finished
    };
}

macro_rules! define_execute {
    ($($(#[$doc:meta])* $name:ident $inputs:tt $settings:tt: $effort:ident;)+) => {
        /// Makes the instruction's call, and adds what it gives to `results`.
        async fn execute<'a>(cx: &'a Context<'a>, instruction: &Instruction, results: &mut Vec<Value>) -> Result<()> {
            let arguments = instruction.arguments.iter().map(|argument| fetch(cx, argument));
            #[cfg(feature = "webgpu")]
            if instruction.is_offered {
                results.push(ops::offered::offer_any(cx, &instruction.call, arguments.collect()).await?);
                return Ok(());
            }
            match &instruction.call {$(
                Call::$name(call) => finish!($effort, call.run(cx, NamedInputs::from_list(arguments)))?.add_to(results),
            )+}
            Ok(())
        }
    };
}

for_each_call!(define_execute);
