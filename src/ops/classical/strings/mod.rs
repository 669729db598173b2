//! The calls that make strings or look at their text.

mod numbers;

use onnx_kiln_onnx::strings;
use onnx_kiln_plan::{Dtype, LetterCase, call, inputs};

use crate::error::ensure;
use crate::memory::element_count;
use crate::ops::movement::select;
use crate::ops::{Inputs, Run, broadcast, broadcast_dims};
use crate::value::NewStrings;
use crate::{Context, Result, Value};

impl Run for call::UnpackStrings {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let packed = inputs.packed.to_bytes()?;
        let count = strings::unpack(&packed).count();
        cx.strings.borrow_mut().add(&[count], &packed)
    }
}

fn broadcast_both(a: &Value, b: &Value) -> Result<[Value; 2]> {
    let dims = broadcast_dims(a.dims(), b.dims())?;
    Ok([broadcast(a, &dims)?, broadcast(b, &dims)?])
}

impl Run for call::EqualStrings {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let [a, b] = broadcast_both(&inputs.a, &inputs.b)?;
        let strings = cx.strings.borrow();
        let pairs = strings.texts(&a).zip(strings.texts(&b));
        Value::from_integers(
            Dtype::BOOL,
            a.dims(),
            pairs.map(|(a, b)| i128::from(a == b)),
        )
    }
}

impl Run for call::JoinStrings {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let [a, b] = broadcast_both(&inputs.a, &inputs.b)?;
        let mut strings = cx.strings.borrow_mut();
        let mut joined = NewStrings::default();
        for (a, b) in strings.texts(&a).zip(strings.texts(&b)) {
            joined.push(&[a, b].concat())?;
        }
        joined.add_to(&mut strings, a.dims())
    }
}

/// A letter whose other case has several letters, as ß has, stays as it is.
fn change_case(letter: char, to: LetterCase) -> char {
    fn only(mut letters: impl ExactSizeIterator<Item = char>) -> Option<char> {
        letters.next().filter(|_| letters.len() == 0)
    }
    let changed = match to {
        LetterCase::Lower => only(letter.to_lowercase()),
        LetterCase::Upper => only(letter.to_uppercase()),
    };
    changed.unwrap_or(letter)
}

impl Run for call::ChangeCase {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let mut strings = cx.strings.borrow_mut();
        let mut changed = NewStrings::default();
        for bytes in strings.texts(&inputs.data) {
            let text = String::from_utf8_lossy(bytes);
            let text: String = text
                .chars()
                .map(|letter| change_case(letter, self.to))
                .collect();
            changed.push(text.as_bytes())?;
        }
        changed.add_to(&mut strings, inputs.data.dims())
    }
}

impl Run for call::DropStrings {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::DropStrings { data, is_dropped } = inputs;
        ensure!(
            matches!(data.dims(), [_] | [1, _]),
            ShapeMismatch,
            "its strings have the shape {:?}, which is not that of one row.",
            data.dims()
        );
        let kept = (0..)
            .zip(is_dropped.integers())
            .filter(|&(_, is_dropped)| is_dropped == 0);
        let positions: Vec<u32> = kept.map(|(position, _)| position).collect();
        if positions.is_empty() {
            return Value::from_integers(Dtype::STRING, &vec![1; data.rank()], std::iter::empty());
        }
        select(cx, &data, data.rank() - 1, positions)
    }
}

/// The text up to the first delimiter, and what follows that.
fn split_once<'a>(text: &'a [u8], delimiter: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let start = text
        .windows(delimiter.len())
        .position(|window| window == delimiter)?;
    Some((&text[..start], &text[start + delimiter.len()..]))
}

fn without_leading_spaces(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|&&byte| byte == b' ').count()..]
}

fn without_trailing_spaces(text: &[u8]) -> &[u8] {
    &text[..text.len() - text.iter().rev().take_while(|&&byte| byte == b' ').count()]
}

/// An empty text has no parts.
fn split<'a>(text: &'a [u8], delimiter: Option<&[u8]>, max_splits: usize) -> Vec<&'a [u8]> {
    let trim_start = |text| {
        if delimiter.is_some() {
            text
        } else {
            without_leading_spaces(text)
        }
    };
    let mut rest = trim_start(if delimiter.is_some() {
        text
    } else {
        without_trailing_spaces(text)
    });
    let mut parts = Vec::new();
    if rest.is_empty() {
        return parts;
    }
    while parts.len() < max_splits
        && let Some((part, after)) = split_once(rest, delimiter.unwrap_or(b" "))
    {
        parts.push(part);
        rest = trim_start(after);
    }
    parts.push(rest);
    parts
}

impl Run<[Value; 2]> for call::SplitStrings {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<[Value; 2]> {
        let inputs::SplitStrings { data, delimiter } = inputs;
        let mut strings = cx.strings.borrow_mut();
        let delimiter = strings.texts(&delimiter).next();
        let parts_of = |text| split(text, delimiter, self.max_splits.unwrap_or(usize::MAX));
        let count = |text| parts_of(text).len() as i128;
        let counts =
            Value::from_integers(Dtype::I64, data.dims(), strings.texts(&data).map(count))?;
        let width = counts.integers().max().unwrap_or(0) as usize;
        let dims = [data.dims(), &[width]].concat();
        element_count(&dims)?;

        let mut parts = NewStrings::default();
        for text in strings.texts(&data) {
            let padded = parts_of(text).into_iter().chain(std::iter::repeat(&[][..]));
            padded.take(width).try_for_each(|part| parts.push(part))?;
        }
        Ok([parts.add_to(&mut strings, &dims)?, counts])
    }
}
