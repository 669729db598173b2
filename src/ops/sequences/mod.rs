//! Sequences and optionals. Only the lists are on the host: the tensors stay where they are.

mod optional;
mod split;

use super::control::{iterate, with_new_axis};
use super::*;
use crate::value::Sequence;

/// As many as a run's loops can append, one in each iteration.
const MAX_LENGTH: usize = 1_000_000;

fn check_length(length: usize) -> Result<()> {
    ensure!(
        length <= MAX_LENGTH,
        LimitExceeded,
        "a sequence of {length} tensors is past the limit of {MAX_LENGTH}."
    );
    Ok(())
}

/// A position among `count`. Negative ones count back from the sequence's end.
fn resolve_position(position: i64, sequence: &Sequence, count: usize) -> Result<usize> {
    let length = sequence.len() as i64;
    ensure!(
        (-length..count as i64).contains(&position),
        IndexOutOfRange,
        "the position {position} is out of range for a sequence of {length} tensors."
    );
    let from_start = if position < 0 {
        position + length
    } else {
        position
    };
    Ok(from_start as usize)
}

impl Run for call::SequenceConstruct {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        check_length(inputs.tensors.len())?;
        Ok(Sequence::new(inputs.tensors).into())
    }
}

impl Run for call::SequenceLength {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        Value::from_indices(&[], &[inputs.sequence.into_sequence().len()])
    }
}

impl Run for call::SequenceAt {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let sequence = inputs.sequence.into_sequence();
        let position = resolve_position(inputs.position.int()?, &sequence, sequence.len())?;
        Ok(sequence.get(position))
    }
}

impl Run for call::SequenceInsert {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let sequence = inputs.sequence.into_sequence();
        let new_length = sequence.len() + 1;
        check_length(new_length)?;
        let position = match inputs.position.present() {
            Some(position) => resolve_position(position.int()?, &sequence, new_length)?,
            None => sequence.len(),
        };
        Ok(sequence.insert(position, inputs.tensor).into())
    }
}

impl Run for call::SequenceErase {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let sequence = inputs.sequence.into_sequence();
        let position = inputs.position.present().map_or(Ok(-1), Value::int)?;
        let position = resolve_position(position, &sequence, sequence.len())?;
        Ok(sequence.erase(position).into())
    }
}

impl Run for call::ConcatFromSequence {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let mut parts = inputs.sequence.into_sequence().into_tensors();
        ensure!(
            !parts.is_empty(),
            InvalidValue,
            "an empty sequence has no tensors to join."
        );
        if self.new_axis {
            for part in &mut parts {
                *part = with_new_axis(cx, part, self.axis)?;
            }
        }
        concat(cx, parts, self.axis)
    }
}

impl RunAsync for call::SequenceMap {
    async fn run<'a>(&self, cx: &'a Context<'a>, inputs: Inputs<Self>) -> Result<Vec<Value>> {
        let arguments = || inputs.arguments.iter().cloned().zip(&*self.is_sequence);
        let lengths: Vec<usize> = arguments()
            .filter(|(_, is_sequence)| **is_sequence)
            .map(|(sequence, _)| sequence.into_sequence().len())
            .collect();
        ensure!(
            lengths.iter().all(|&length| length == lengths[0]),
            ShapeMismatch,
            "the sequences' lengths {lengths:?} differ."
        );

        let mut lists = vec![Vec::new(); self.result_count];
        for position in 0..lengths[0] {
            let tensors = arguments().map(|(argument, is_sequence)| match is_sequence {
                true => argument.into_sequence().get(position),
                false => argument,
            });
            let mut values = tensors.collect();
            iterate(cx, self.body, &mut values).await?;
            for (list, result) in lists.iter_mut().zip(values) {
                list.push(result);
            }
        }
        Ok(lists
            .into_iter()
            .map(|list| Sequence::new(list).into())
            .collect())
    }
}
