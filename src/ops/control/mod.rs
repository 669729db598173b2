//! If, Loop and Scan.

mod pile;

use onnx_kiln_plan::{Collected, Scanned};

use self::pile::Pile;
use super::*;
use crate::PerAxis;

const MAX_ITERATIONS: u64 = 1_000_000;
/// Made-up inputs may keep a loop going for ever.
const TRIAL_ITERATIONS: u64 = 4;

/// Like `Context::call_body`, counted against the limit on iterations.
pub(super) async fn iterate<'a>(
    cx: &'a Context<'a>,
    body: usize,
    values: &mut Vec<Value>,
) -> Result<()> {
    check_iterations(cx, 1)?;
    cx.iterations.update(|done| done + 1);
    cx.checkpoint_after(values.iter().map(Value::len).max().unwrap_or(0))
        .await;
    let node = cx.node();
    cx.call_body(body, values).await?;
    // What fails between iterations is the loop's fault, and not that of its body's last node.
    cx.at(node);
    Ok(())
}

/// Fails unless the run has room for this many more.
fn check_iterations(cx: &Context<'_>, count: u64) -> Result<()> {
    let most = if cx.is_trial {
        TRIAL_ITERATIONS
    } else {
        MAX_ITERATIONS
    };
    let fits = count <= most - cx.iterations.get();
    ensure!(
        fits,
        LimitExceeded,
        "the loops of one run are limited to {most} iterations."
    );
    Ok(())
}

async fn is_true(cx: &Context<'_>, condition: Value) -> Result<bool> {
    Ok(read(cx, condition).await?.scalar()? != 0.0)
}

impl RunAsync for call::If {
    async fn run<'a>(&self, cx: &'a Context<'a>, inputs: Inputs<Self>) -> Result<Vec<Value>> {
        let taken = if is_true(cx, inputs.condition).await? {
            self.then_branch
        } else {
            self.else_branch
        };
        let mut results = Vec::new();
        cx.call_body(taken, &mut results).await?;
        Ok(results)
    }
}

/// Adds an axis of one element.
pub(super) fn with_new_axis(cx: &Context<'_>, x: &Value, axis: i64) -> Result<Value> {
    let mut dims = PerAxis::from(x.dims());
    dims.insert(resolve_axis(axis, x.rank() + 1)?, 1);
    reshaped(cx, x, &dims)
}

/// There must be at least one slice.
fn stack(cx: &Context<'_>, slices: &[Value], axis: i64) -> Result<Value> {
    let parts = slices.iter().map(|slice| with_new_axis(cx, slice, axis));
    concat(cx, parts.collect::<Result<_>>()?, axis)
}

/// The values that pass from one iteration to the next, and those that pile up.
struct Carried<'a> {
    /// Around a call of the body, it holds the body's other inputs and outputs too.
    state: Vec<Value>,
    piles: Vec<Pile<'a>>,
}

impl<'a> Carried<'a> {
    fn new(state: Vec<Value>, collected: &'a [Collected]) -> Self {
        let piles = collected.iter().map(Pile::new).collect();
        Self { state, piles }
    }

    /// Takes the slices that a body gave behind the state.
    fn pile_up(&mut self, cx: &Context<'_>) -> Result<()> {
        for pile in self.piles.iter_mut().rev() {
            let slice = self.state.pop().expect("a slice for each pile");
            pile.push(cx, slice)?;
        }
        Ok(())
    }

    /// For a loop that is sure to go on for `left` more iterations: fails now if it would pass a limit later.
    fn check_ahead(&mut self, cx: &Context<'_>, left: u64) -> Result<()> {
        check_iterations(cx, left)?;
        for pile in &mut self.piles {
            pile.expect(left as usize)?;
        }
        Ok(())
    }

    fn finish(mut self, cx: &Context<'_>) -> Result<Vec<Value>> {
        for pile in self.piles {
            self.state.push(pile.finish(cx)?);
        }
        Ok(self.state)
    }
}

impl RunAsync for call::Loop {
    async fn run<'a>(&self, cx: &'a Context<'a>, inputs: Inputs<Self>) -> Result<Vec<Value>> {
        let inputs::Loop {
            trip_count,
            mut condition,
            state,
        } = inputs;
        let trips = trip_count.present().map_or(Ok(i64::MAX), Value::int)?;
        if condition.present().is_none() {
            condition = filled(Dtype::BOOL, &[], 1.0)?;
        }
        let mut carried = Carried::new(state, &self.collected);
        for trip in 0..trips {
            if !is_true(cx, condition.clone()).await? {
                break;
            }
            if self.is_steady && trip == 1 {
                carried.check_ahead(cx, (trips - trip) as u64)?;
            }
            let number = Value::from_vec(Dtype::I64, &[], vec![trip]);
            carried.state.insert(0, condition);
            carried.state.insert(0, number);
            iterate(cx, self.body, &mut carried.state).await?;
            condition = carried.state.remove(0);
            carried.pile_up(cx)?;
        }
        carried.finish(cx)
    }
}

/// The size that all these axes have. There is at least one.
fn common_size<'v>(what: &str, axes: impl Iterator<Item = (&'v Value, i64)>) -> Result<usize> {
    let mut sizes = Vec::new();
    for (tensor, axis) in axes {
        sizes.push(tensor.dims()[resolve_axis(axis, tensor.rank())?]);
    }
    ensure!(
        sizes.iter().all(|&size| size == sizes[0]),
        ShapeMismatch,
        "the {what} {sizes:?} differ."
    );
    Ok(sizes[0])
}

/// The slice at one position of an axis, which goes.
fn slice_at(x: &Value, axis: i64, position: usize) -> Result<Value> {
    let axis = resolve_axis(axis, x.rank())?;
    Ok(x.with_layout(x.layout().at(axis, position)))
}

/// Runs a body on the first `steps` slices of each source.
async fn scan<'a>(
    cx: &'a Context<'a>,
    body: usize,
    carried: &mut Carried<'_>,
    sources: &[Value],
    orders: &[Scanned],
    steps: usize,
) -> Result<()> {
    for step in 0..steps {
        if step == 1 {
            carried.check_ahead(cx, (steps - step) as u64)?;
        }
        for (source, &Scanned { axis, reverse }) in sources.iter().zip(orders) {
            let position = if reverse { steps - 1 - step } else { step };
            carried.state.push(slice_at(source, axis, position)?);
        }
        iterate(cx, body, &mut carried.state).await?;
        carried.pile_up(cx)?;
    }
    Ok(())
}

impl RunAsync for call::Scan {
    async fn run<'a>(&self, cx: &'a Context<'a>, inputs: Inputs<Self>) -> Result<Vec<Value>> {
        let mut state = inputs.state_and_sources;
        let sources = state.split_off(state.len() - self.scanned.len());
        let axes = self.scanned.iter().map(|scanned| scanned.axis);
        let steps = common_size("scanned lengths", sources.iter().zip(axes))?;

        let mut carried = Carried::new(state, &self.collected);
        scan(cx, self.body, &mut carried, &sources, &self.scanned, steps).await?;
        carried.finish(cx)
    }
}

/// How many steps each entry of a batch takes.
fn steps_by_entry(sequence_lens: &Value, batch: usize, longest: usize) -> Result<Vec<usize>> {
    let Some(sequence_lens) = sequence_lens.present() else {
        return Ok(vec![longest; batch]);
    };
    ensure!(
        sequence_lens.dims() == [batch],
        ShapeMismatch,
        "sequence_lens of shape {:?} does not fit a batch of {batch}.",
        sequence_lens.dims()
    );
    let steps = sequence_lens.sizes("list of lengths")?;
    ensure!(
        steps.iter().all(|steps| (1..=longest).contains(steps)),
        InvalidValue,
        "sequence_lens holds {steps:?}, but each must be from 1 to {longest}."
    );
    Ok(steps)
}

/// Adds rows of zeros behind those that it has.
fn padded(cx: &Context<'_>, x: Value, rows: usize) -> Result<Value> {
    let zeros = filled(x.dtype(), &with_size(x.dims(), 0, rows - x.dims()[0]), 0.0)?;
    concat(cx, vec![x, zeros], 0)
}

impl RunAsync for call::BatchedScan {
    async fn run<'a>(&self, cx: &'a Context<'a>, inputs: Inputs<Self>) -> Result<Vec<Value>> {
        let tensors = inputs.state_and_sources;
        let state_len = tensors.len() - self.scanned.len();
        let batch = common_size("batch sizes", tensors.iter().map(|tensor| (tensor, 0)))?;
        let time_axes = tensors[state_len..].iter().map(|source| (source, 1));
        let longest = common_size("scanned lengths", time_axes)?;
        ensure!(
            batch > 0 && longest > 0,
            ShapeMismatch,
            "a Scan of opset 8 cannot take {batch} sequences of length {longest}."
        );
        check_iterations(cx, batch as u64)?;

        let mut entries_by_output = vec![Vec::new(); state_len + self.collected.len()];
        let steps = steps_by_entry(&inputs.sequence_lens, batch, longest)?;
        for (entry, steps) in steps.into_iter().enumerate() {
            let of_entry = tensors.iter().map(|tensor| slice_at(tensor, 0, entry));
            let mut state = of_entry.collect::<Result<Vec<_>>>()?;
            let sources = state.split_off(state_len);
            let mut carried = Carried::new(state, &self.collected);
            scan(cx, self.body, &mut carried, &sources, &self.scanned, steps).await?;
            for (number, output) in carried.finish(cx)?.into_iter().enumerate() {
                let is_state = number < state_len;
                let output = if is_state {
                    output
                } else {
                    padded(cx, output, longest)?
                };
                entries_by_output[number].push(output);
            }
        }
        entries_by_output
            .iter()
            .map(|entries| stack(cx, entries, 0))
            .collect()
    }
}
