//! The values that make sense for an input.

use onnx_kiln_onnx::{self as onnx, Data, Dtype, Port, strings};
use serde::Serialize;

use super::names::{Role, has_word};
use super::uses::InputUses;

const SAMPLE_RATE: f64 = 16_000.0;
const OTHER_SAMPLE_RATE: f64 = 8_000.0;
/// Of the constants that an input is compared with.
const MOST_CHOICES: usize = 4;
const MOST_WORDS: usize = 64;
const MOST_WORDS_OF_A_LIST: usize = 16;
/// The longest row that is spelt out. Positions start again after it, and masks have no padding.
const LONGEST_ROW: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Values {
    /// Drawn evenly. For integers, `high` is included.
    Uniform { low: f64, high: f64 },
    /// Repeated in row-major order. There is at least one.
    Cycle(Vec<f64>),
    /// Drawn evenly, for a tensor of strings.
    Words(Vec<String>),
}

/// How much is ventured on the inputs whose values are drawn.
#[derive(Clone, Copy, PartialEq)]
pub enum Caution {
    None,
    /// 0 and 1 are valid for nearly any integer.
    Small,
    /// For counts, divisors and logarithms.
    Positive,
}

/// The lengths of one run.
#[derive(Clone, Copy)]
pub struct Lengths {
    /// `None` for a model without a cache.
    pub past: Option<usize>,
    /// Of the sequence that the run is given.
    pub new: usize,
}

/// The strings that the graph's operators know, and one that they do not.
pub fn words_of(model: &onnx::Graph) -> Vec<String> {
    let lists = model.slots.iter().filter_map(|slot| match &slot.data {
        Data::Bytes(packed) if slot.dtype == Dtype::STRING => Some(strings::unpack(packed)),
        _ => None,
    });
    let words = lists.flat_map(|list| list.take(MOST_WORDS_OF_A_LIST));
    let known = words
        .take(MOST_WORDS)
        .map(|word| String::from_utf8_lossy(word).into_owned());
    known.chain(["unknown word".into()]).collect()
}

/// The values of an input that selects what the model does, the usual one first. It is empty for other inputs.
pub fn choices(port: &Port, uses: &InputUses) -> Vec<f64> {
    let is_one = |dim: &onnx::Dim| *dim == onnx::Dim::Fixed(1);
    let is_single = port.shape.iter().flatten().all(is_one);
    if !is_single || uses.rows.is_some() {
        return Vec::new();
    }
    if port.dtype == Dtype::BOOL || uses.branches.is_some() {
        return vec![1.0, 0.0];
    }
    let compared = uses.compared_with.iter().rev().take(MOST_CHOICES);
    let mut choices: Vec<f64> = compared.map(|&constant| constant as f64).collect();
    let others = match Role::of(port) {
        _ if choices.is_empty() => return choices,
        Role::SampleRate => [SAMPLE_RATE, OTHER_SAMPLE_RATE],
        Role::Data => [0.0, 1.0],
        _ => return Vec::new(),
    };
    let other = others.into_iter().find(|other| !choices.contains(other));
    choices.extend(other);
    choices
}

pub fn values(
    port: &Port,
    uses: &InputUses,
    dims: &[usize],
    lengths: Lengths,
    caution: Caution,
) -> Values {
    let row = dims.last().copied().unwrap_or(1).clamp(1, LONGEST_ROW);
    let along_row = |value: &dyn Fn(usize) -> f64| Values::Cycle((0..row).map(value).collect());
    let past = lengths.past.unwrap_or(0);
    match Role::of(port) {
        _ if !uses.noise_scales.is_empty() => {
            // Two runtimes draw different numbers, so their results can be compared only without them.
            along_row(&|at| f64::from(!uses.noise_scales.contains(&at)))
        }
        _ if uses.is_shape && dims.len() == 1 && caution == Caution::None => {
            along_row(&|at| if at + 1 == row { -1.0 } else { 1.0 })
        }
        Role::Mask => {
            // Attention operators take the length of a cache from its mask.
            let is_padded = lengths.past.is_none() && caution == Caution::None && row < LONGEST_ROW;
            let attended = if is_padded { row - row / 4 } else { row };
            along_row(&|at| f64::from(at < attended))
        }
        Role::SampleRate => Values::Cycle(vec![SAMPLE_RATE]),
        Role::Positions if caution == Caution::None => along_row(&|at| (past + at) as f64),
        Role::Length if caution != Caution::Positive => {
            Values::Cycle(vec![length(port, lengths) as f64])
        }
        Role::Factor => Values::Cycle(vec![1.0]),
        _ => drawn(port.dtype, uses, caution),
    }
}

fn length(port: &Port, Lengths { past, new }: Lengths) -> usize {
    let past = past.unwrap_or(0);
    if has_word(&port.name, &["past"]) {
        past
    } else if port.name == "seqlens_k" {
        // GroupQueryAttention defines its input of this name as the last position.
        (past + new).saturating_sub(1)
    } else {
        past + new
    }
}

fn drawn(dtype: Dtype, uses: &InputUses, caution: Caution) -> Values {
    let (low, high) = match (caution, uses.rows) {
        (Caution::Positive, _) if dtype.is_float() => (0.5, 1.0),
        (Caution::Positive, _) => (1.0, 1.0),
        (Caution::None, Some(rows)) if dtype.is_float() => (0.0, rows.saturating_sub(1) as f64),
        _ if dtype.is_float() => (-1.0, 1.0),
        (Caution::None, Some(rows)) => {
            let last = rows.saturating_sub(1) as i128;
            (0.0, last.min(dtype.range().1) as f64)
        }
        // Pixels.
        (Caution::None, None) if dtype == Dtype::U8 => (0.0, 255.0),
        _ => (0.0, 1.0),
    };
    Values::Uniform { low, high }
}
