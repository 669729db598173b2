//! The calls that a GPU is offered, though they are declared for the host.
//!
//! Integers stay on the GPU as floats, each tensor with the bounds of its elements. Those show, before any work, that a
//! result will be exact and an index inside its axis. Where they do not, or where anything else is amiss, the GPU
//! declines: the inputs are read back, and the call runs as on any other engine, with the same errors.

mod arithmetic;
mod indexing;
mod order;

use onnx_kiln_plan::{Call, NamedInputs, Residence, offers};

use super::*;
use crate::backend::Backend as _;
use crate::backend::gpu::Gpu;
use crate::value::Bounds;

/// Runs a call in its ordinary way.
pub type Ordinary<'a> = &'a dyn Fn(Vec<Value>) -> Result<Value>;

/// `None` where the GPU declines.
type Answer = Option<Result<Value>>;

#[derive(Clone, Copy)]
struct Device<'a, 'cx> {
    cx: &'a Context<'cx>,
    gpu: &'a Gpu,
}

fn is_on_gpu(value: &Value) -> bool {
    value.device_view().is_some()
}

/// Whether it is on the GPU only for as long as its bounds are known.
fn is_carried(value: &Value) -> bool {
    is_on_gpu(value) && !value.dtype().fits_device()
}

/// The bounds that go with a tensor's elements, which floats do without. `None` if the GPU cannot hold them.
fn carried_bounds(value: &Value) -> Option<Option<Bounds>> {
    match value.dtype() {
        dtype if !offers::can_carry(dtype) => None,
        dtype if dtype.is_float() => Some(None),
        _ => value.bounds().map(Some),
    }
}

/// A float16 table gives float32, as which the GPU holds it.
fn result(dtype: Dtype, view: View, bounds: Option<Bounds>) -> Value {
    let dtype = if dtype.is_float() { Dtype::F32 } else { dtype };
    Value::from_view(dtype, view).bounded_by(bounds)
}

/// Brings these tensors to the host, in one wait.
async fn read_together(Device { cx, gpu }: Device<'_, '_>, values: &[&Value]) -> Result<()> {
    let mut missing = values.to_vec();
    missing.retain(|value| is_on_gpu(value) && value.notes().on_host.get().is_none());
    let views: Vec<View> = missing.iter().filter_map(|it| it.device_view()).collect();
    // A trial may have computed nothing, which only a download of its own notices.
    if views.len() > 1 && !cx.is_trial {
        gpu.prefetch(&views)?;
        gpu.settle().await?;
    }
    for value in missing {
        let on_host = super::read(cx, value.clone()).await?;
        value.notes().on_host.get_or_init(|| on_host);
    }
    Ok(())
}

/// The copy on the host of a tensor that has been read. Any other stays as it is.
fn as_read(value: Value) -> Value {
    value.notes().on_host.get().cloned().unwrap_or(value)
}

pub(super) async fn read(
    cx: &Context<'_>,
    gpu: &Gpu,
    call: &call::Read,
    inputs: inputs::Read<Value>,
) -> Result<Value> {
    let inputs::Read { data, others } = inputs;
    if call.is_optional {
        return Ok(data);
    }
    let all: Vec<&Value> = others.iter().chain([&data]).collect();
    read_together(Device { cx, gpu }, &all).await?;
    Ok(as_read(data))
}

fn named<C: NamedInputs<Value>>(inputs: &[Value]) -> C {
    C::from_list(inputs.iter().cloned())
}

impl Device<'_, '_> {
    fn answer(self, call: &Call, inputs: &[Value]) -> Answer {
        match call {
            Call::Accumulate(call) => self.accumulate(call, named(inputs)),
            Call::Cast(call) => arithmetic::cast(&inputs[0], call.to),
            Call::Cumulate(call) => self.cumulate(call, named(inputs)),
            Call::DecodePositions(_) => order::decode_positions(&inputs[0]),
            Call::ExactMap(call) => self.map(&call.program, inputs),
            Call::ExactReduce(call) => self.reduce_exactly(call.how, named(inputs)),
            Call::Gather(call) => self.gather(call, named(inputs)),
            Call::GatherElements(call) => self.gather_elements(call, named(inputs)),
            Call::GatherNd(call) => self.gather_tuples(call, named(inputs)),
            Call::OneHot(call) => self.one_hot(call, named(inputs)),
            Call::Reduce(call) => self.reduce(call.how, named(inputs)),
            Call::Scatter(call) => self.scatter(call, named(inputs)),
            Call::TopIndices(call) => self.top_indices(call, named(inputs)),
            _ => None,
        }
    }
}

/// The bounds of the result of a call that only moves integers, if some are on the GPU and all can be.
fn moved_bounds(call: &Call, inputs: &[Value]) -> Option<Bounds> {
    let sources: Vec<&Value> = match call {
        Call::Concat(_) => inputs.iter().collect(),
        Call::Scatter(_) => vec![&inputs[0], &inputs[2]],
        _ if call.declaration().residence(0) == Residence::Any => vec![&inputs[0]],
        _ => return None,
    };
    if !sources.iter().any(|source| is_carried(source)) {
        return None;
    }
    let first = sources[0].bounds()?;
    sources
        .iter()
        .try_fold(first, |all, next| Some(all.union(next.bounds()?)))
}

/// The bounds of each part of the tuples that a Concat along the last axis makes.
fn joined_columns(call: &Call, parts: &[Value]) -> Option<Vec<Bounds>> {
    let Call::Concat(call::Concat { axis }) = *call else {
        return None;
    };
    let is_column = |part: &Value| {
        part.dims().last() == Some(&1) && (axis == -1 || axis == part.rank() as i64 - 1)
    };
    let bounds = |part: &Value| part.bounds().filter(|_| is_column(part));
    parts.iter().map(bounds).collect()
}

/// Gives the result of a call whose instruction `is_offered`.
pub async fn offer(
    cx: &Context<'_>,
    call: &Call,
    inputs: Vec<Value>,
    ordinary: Ordinary<'_>,
) -> Result<Value> {
    let Some(gpu) = cx.engine.as_gpu() else {
        return ordinary(inputs);
    };
    let device = Device { cx, gpu };
    if let Some(result) = device.answer(call, &inputs) {
        return result;
    }

    let bounds = moved_bounds(call, &inputs);
    let columns = bounds.and_then(|_| joined_columns(call, &inputs));
    let is_needed = |position: usize, input: &Value| {
        call.declaration().residence(position) == Residence::Host
            || is_carried(input) && bounds.is_none()
    };
    let needed = inputs
        .iter()
        .enumerate()
        .filter(|&(at, it)| is_needed(at, it));
    let needed: Vec<&Value> = needed.map(|(_, input)| input).collect();
    read_together(device, &needed).await?;

    let place = |(position, input): (usize, Value)| match is_needed(position, &input) {
        true => as_read(input),
        false => input,
    };
    let result = ordinary(inputs.into_iter().enumerate().map(place).collect())?;
    if let Some(columns) = columns {
        result.notes().columns.get_or_init(|| columns);
    }
    Ok(result.bounded_by(bounds))
}

/// `offer`, for generated code. The call is named where it runs, so that the linker sees its settings.
#[macro_export]
macro_rules! offer {
    ($call:expr, $cx:expr, $inputs:expr) => {{
        use $crate::plan::{Call, NamedInputs};
        let cx = $cx;
        let ordinary = |inputs: Vec<$crate::Value>| {
            $crate::ops::Run::run(&$call, cx, NamedInputs::from_list(inputs.into_iter()))
        };
        let inputs = NamedInputs::into_list($inputs);
        $crate::ops::offered::offer(cx, &Call::from($call), inputs, &ordinary).await
    }};
}

/// `offer`, for the interpreter.
#[cfg(feature = "any")]
pub(crate) async fn offer_any(cx: &Context<'_>, call: &Call, inputs: Vec<Value>) -> Result<Value> {
    macro_rules! ordinary {
        ($($name:ident)+) => {
            |inputs: Vec<Value>| match call {
                $(Call::$name(call) => call.run(cx, NamedInputs::from_list(inputs.into_iter())),)+
                _ => unreachable!("the compiler offers no other call"),
            }
        };
    }
    let ordinary = ordinary! {
        Accumulate Align Cast Compress Concat Cumulate DecodePositions ExactMap ExactReduce Expand Flatten Gather
        GatherElements GatherNd OneHot Reduce Reshape Scatter Slice Split Squeeze Tile TopIndices Transpose Unsqueeze
    };
    offer(cx, call, inputs, &ordinary).await
}
