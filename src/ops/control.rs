//! If, Loop and Scan. Their bodies are generated functions, which take and give values through the frame.

use super::*;
use crate::Pending;

const MAX_ITERATIONS: u64 = 1_000_000;
/// Made-up inputs may keep a loop going for ever.
const TRIAL_ITERATIONS: u64 = 4;

pub struct Body {
    pub run: for<'a> fn(&'a Context<'a>) -> Pending<'a>,
    /// Positions in the frame.
    pub inputs: &'static [usize],
    pub outputs: &'static [usize],
}

impl Body {
    async fn call<'a>(&self, cx: &'a Context<'a>, inputs: Vec<Value>) -> Result<Vec<Value>> {
        self.inputs
            .iter()
            .zip(inputs)
            .for_each(|(&position, value)| cx.put(position, value));
        (self.run)(cx).await?;
        Ok(self
            .outputs
            .iter()
            .map(|&position| cx.take(position))
            .collect())
    }

    /// Like `call`, counted against the limit on iterations.
    async fn iterate<'a>(&self, cx: &'a Context<'a>, inputs: Vec<Value>) -> Result<Vec<Value>> {
        check_iterations(cx, 1)?;
        cx.iterations.update(|done| done + 1);
        cx.checkpoint_after(inputs.iter().map(Value::len).max().unwrap_or(0))
            .await;
        let node = cx.node();
        let outputs = self.call(cx, inputs).await?;
        // What fails between iterations is the loop's fault, and not that of its body's last node.
        cx.at(node);
        Ok(outputs)
    }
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

fn into_array<const N: usize>(values: Vec<Value>) -> [Value; N] {
    values
        .try_into()
        .unwrap_or_else(|_| unreachable!("the compiler checks a body's outputs against its node's"))
}

async fn is_true(cx: &Context<'_>, condition: Value) -> Result<bool> {
    Ok(read(cx, condition).await?.scalar()? != 0.0)
}

pub async fn branch<'a, const N: usize>(
    cx: &'a Context<'a>,
    condition: Value,
    then: &Body,
    otherwise: &Body,
) -> Result<[Value; N]> {
    (if is_true(cx, condition).await? {
        then
    } else {
        otherwise
    })
    .call(cx, Vec::new())
    .await
    .map(into_array)
}

/// An output that collects one slice in each iteration.
pub struct Collected {
    pub axis: i64,
    pub reverse: bool,
    /// For when there are no iterations: the type, and what is known of a slice's shape.
    pub dtype: Dtype,
    pub dims: &'static [usize],
}

impl Collected {
    fn stack(&self, cx: &Context<'_>, mut slices: Vec<Value>) -> Result<Value> {
        let rank = slices.first().map_or(self.dims.len(), Value::rank);
        let axis = resolve_axis(self.axis, rank + 1)?;
        let widened = |dims: &[usize], size| {
            [
                &dims[..axis.min(dims.len())],
                &[size],
                &dims[axis.min(dims.len())..],
            ]
            .concat()
        };
        if slices.is_empty() {
            return Ok(Value::empty(self.dtype, &widened(self.dims, 0)));
        }
        if self.reverse {
            slices.reverse();
        }
        concat(
            cx,
            slices
                .iter()
                .map(|x| reshaped(cx, x, &widened(x.dims(), 1)))
                .collect::<Result<_>>()?,
            axis as i64,
        )
    }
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
            .map(|(output, slices)| output.stack(cx, slices));
        self.state.into_iter().map(Ok).chain(stacks).collect()
    }
}

/// Takes Loop's inputs: the trip count, the condition, and the state. `is_steady` says that the body gives the same
/// condition in every iteration.
pub async fn repeat<'a, const N: usize>(
    cx: &'a Context<'a>,
    mut inputs: Vec<Value>,
    body: &Body,
    is_steady: bool,
    collected: &[Collected],
) -> Result<[Value; N]> {
    let mut carried = Carried::new(inputs.split_off(2), collected);
    let trips = inputs[0].present().map_or(Ok(i64::MAX), Value::int)?;
    let mut condition = inputs[1]
        .present()
        .cloned()
        .map_or_else(|| filled(Dtype::BOOL, &[], 1.0), Ok)?;
    for trip in 0..trips {
        if !is_true(cx, condition.clone()).await? {
            break;
        }
        if is_steady && trip == 1 {
            carried.check_ahead(cx, (trips - trip) as u64)?;
        }
        let head = vec![Value::from_indices(&[], &[trip as usize])?, condition];
        let mut outputs = body
            .iterate(cx, [head, std::mem::take(&mut carried.state)].concat())
            .await?;
        condition = outputs.remove(0);
        carried.absorb(outputs);
    }
    carried.finish(cx).map(into_array)
}

/// Takes Scan's inputs: the state, then one tensor for each of `scanned`, which gives its axis and whether it is
/// read backwards.
pub async fn scan<'a, const N: usize>(
    cx: &'a Context<'a>,
    mut inputs: Vec<Value>,
    body: &Body,
    scanned: &[(i64, bool)],
    collected: &[Collected],
) -> Result<[Value; N]> {
    let sources = inputs.split_off(inputs.len() - scanned.len());
    let length = |(x, (axis, _)): (&Value, &(i64, bool))| {
        resolve_axis(*axis, x.rank()).map(|axis| x.dims()[axis])
    };
    let lengths = sources
        .iter()
        .zip(scanned)
        .map(length)
        .collect::<Result<Vec<_>>>()?;
    ensure!(
        lengths.iter().all(|&it| it == lengths[0]),
        ShapeMismatch,
        "the scanned lengths {lengths:?} differ."
    );
    let mut carried = Carried::new(inputs, collected);
    for step in 0..lengths[0] {
        if step == 1 {
            carried.check_ahead(cx, (lengths[0] - step) as u64)?;
        }
        let mut inputs = std::mem::take(&mut carried.state);
        for (source, &(axis, reverse)) in sources.iter().zip(scanned) {
            let index =
                Value::from_indices(&[], &[if reverse { lengths[0] - 1 - step } else { step }])?;
            inputs.push(gather(cx, source.clone(), index, axis)?);
        }
        carried.absorb(body.iterate(cx, inputs).await?);
    }
    carried.finish(cx).map(into_array)
}
