//! If, Loop and Scan.

use onnx_kiln_plan::{Collected, Scanned};

use super::*;

const MAX_ITERATIONS: u64 = 1_000_000;
/// Made-up inputs may keep a loop going for ever.
const TRIAL_ITERATIONS: u64 = 4;

/// Runs a body, counted against the limit on iterations.
async fn iterate<'a>(cx: &'a Context<'a>, body: usize, inputs: Vec<Value>) -> Result<Vec<Value>> {
    check_iterations(cx, 1)?;
    cx.iterations.update(|done| done + 1);
    cx.checkpoint_after(inputs.iter().map(Value::len).max().unwrap_or(0))
        .await;
    let node = cx.node();
    let outputs = cx.call_body(body, inputs).await?;
    // What fails between iterations is the loop's fault, and not that of its body's last node.
    cx.at(node);
    Ok(outputs)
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
        cx.call_body(taken, Vec::new()).await
    }
}

fn stack(cx: &Context<'_>, output: &Collected, mut slices: Vec<Value>) -> Result<Value> {
    let rank = slices.first().map_or(output.dims.len(), Value::rank);
    let axis = resolve_axis(output.axis, rank + 1)?;
    let with_axis = |dims: &[usize], size: usize| {
        let (before, after) = dims.split_at(axis.min(dims.len()));
        [before, &[size], after].concat()
    };
    if slices.is_empty() {
        return Ok(Value::empty(output.dtype, &with_axis(&output.dims, 0)));
    }
    if output.reverse {
        slices.reverse();
    }
    let parts = slices
        .iter()
        .map(|slice| reshaped(cx, slice, &with_axis(slice.dims(), 1)));
    concat(cx, parts.collect::<Result<_>>()?, axis as i64)
}

/// The values that pass from one iteration to the next, and those that pile up.
struct Carried<'a> {
    state: Vec<Value>,
    collected: Vec<(&'a Collected, Vec<Value>)>,
}

impl<'a> Carried<'a> {
    fn new(state: Vec<Value>, collected: &'a [Collected]) -> Self {
        Self {
            state,
            collected: collected
                .iter()
                .map(|output| (output, Vec::new()))
                .collect(),
        }
    }

    fn absorb(&mut self, mut outputs: Vec<Value>) {
        let slices = outputs.split_off(outputs.len() - self.collected.len());
        self.collected
            .iter_mut()
            .zip(slices)
            .for_each(|((_, pile), slice)| pile.push(slice));
        self.state = outputs;
    }

    /// For a loop that is sure to go on for `left` more iterations: fails now if it would pass a limit later.
    fn check_ahead(&self, cx: &Context<'_>, left: u64) -> Result<()> {
        check_iterations(cx, left)?;
        for (_, slices) in &self.collected {
            let Some(slice) = slices.first() else {
                continue;
            };
            byte_count(
                slice.dtype(),
                &[&[slices.len() + left as usize], slice.dims()].concat(),
            )?;
        }
        Ok(())
    }

    fn finish(self, cx: &Context<'_>) -> Result<Vec<Value>> {
        let stacks = self
            .collected
            .into_iter()
            .map(|(output, slices)| stack(cx, output, slices));
        self.state.into_iter().map(Ok).chain(stacks).collect()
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
            let mut inputs = vec![Value::from_indices(&[], &[trip as usize])?, condition];
            inputs.append(&mut carried.state);
            let mut outputs = iterate(cx, self.body, inputs).await?;
            condition = outputs.remove(0);
            carried.absorb(outputs);
        }
        carried.finish(cx)
    }
}

impl RunAsync for call::Scan {
    async fn run<'a>(&self, cx: &'a Context<'a>, inputs: Inputs<Self>) -> Result<Vec<Value>> {
        let mut state = inputs.state_and_sources;
        let sources = state.split_off(state.len() - self.scanned.len());
        let mut lengths = Vec::new();
        for (source, scanned) in sources.iter().zip(&*self.scanned) {
            lengths.push(source.dims()[resolve_axis(scanned.axis, source.rank())?]);
        }
        let steps = lengths[0];
        ensure!(
            lengths.iter().all(|&length| length == steps),
            ShapeMismatch,
            "the scanned lengths {lengths:?} differ."
        );

        let mut carried = Carried::new(state, &self.collected);
        for step in 0..steps {
            if step == 1 {
                carried.check_ahead(cx, (steps - step) as u64)?;
            }
            let mut inputs = std::mem::take(&mut carried.state);
            for (source, &Scanned { axis, reverse }) in sources.iter().zip(&*self.scanned) {
                let position = if reverse { steps - 1 - step } else { step };
                inputs.push(gather(
                    cx,
                    source.clone(),
                    Value::from_indices(&[], &[position])?,
                    axis,
                )?);
            }
            carried.absorb(iterate(cx, self.body, inputs).await?);
        }
        carried.finish(cx)
    }
}
