//! Changes the last bit of floats, as another order of summing would.

use std::fs;
use std::path::Path;

use anyhow::Result;
use fastrand::Rng;
use half::f16;
use onnx_kiln_onnx::{Data, Dtype, Graph, SMALL_BYTES};

use super::subject::Files;
use super::tensor::Tensors;

/// Whole numbers stay, since they are exact in any runtime and may be masks, indices or sizes. So do NaNs and infinities.
fn nudge(bytes: &mut [u8], dtype: Dtype, random: &mut Rng) {
    if !dtype.is_float() {
        return;
    }
    for element in bytes.chunks_exact_mut(dtype.bits() / 8) {
        let number = match *element {
            [a, b] => f16::from_le_bytes([a, b]).into(),
            [a, b, c, d] => f32::from_le_bytes([a, b, c, d]).into(),
            _ => f64::from_bits(Dtype::U64.integer_at(element, 0) as u64),
        };
        if number.is_finite() && number.fract() != 0.0 {
            element[0] ^= u8::from(random.bool());
        }
    }
}

pub fn inputs(inputs: &Tensors, random: &mut Rng) -> Tensors {
    let mut nudged = inputs.clone();
    for (_, tensor) in &mut nudged {
        nudge(&mut tensor.bytes, tensor.dtype, random);
    }
    nudged
}

/// Copies the model into `folder`. Small tensors stay as they are, since they hold exponents, scales and bounds.
pub fn weights(files: &Files, graph: &Graph, folder: &Path, random: &mut Rng) -> Result<Files> {
    let copy = Files {
        graph: folder.join("model"),
        folder: folder.join("data"),
        external: files.external.clone(),
    };
    let mut model = fs::read(&files.graph)?;
    nudge_message(&mut model, Message::Model, random);
    fs::write(&copy.graph, model)?;

    for file in &files.external {
        let mut bytes = fs::read(files.folder.join(file))?;
        for slot in graph
            .slots
            .iter()
            .filter(|slot| slot.byte_len() > SMALL_BYTES)
        {
            if let Data::External { path, offset } = &slot.data
                && path == file
                && let Some(rest) = bytes.get_mut(*offset as usize..)
                && let Some(data) = rest.get_mut(..slot.byte_len())
            {
                nudge(data, slot.dtype, random);
            }
        }
        let target = copy.folder.join(file);
        fs::create_dir_all(target.parent().unwrap_or(folder))?;
        fs::write(target, bytes)?;
    }
    Ok(copy)
}

/// The messages of onnx.proto on the way to a tensor.
#[derive(Clone, Copy, PartialEq)]
enum Message {
    Model,
    Graph,
    Node,
    Attribute,
    Tensor,
}

const DATA_TYPE: u64 = 2;
const FLOAT_DATA: u64 = 4;
const RAW_DATA: u64 = 9;

impl Message {
    fn child(self, field: u64) -> Option<Self> {
        match (self, field) {
            (Self::Model, 7) | (Self::Attribute, 6) => Some(Self::Graph),
            (Self::Graph, 1) => Some(Self::Node),
            (Self::Node, 5) => Some(Self::Attribute),
            (Self::Graph | Self::Attribute, 5) => Some(Self::Tensor),
            _ => None,
        }
    }
}

fn take_varint(bytes: &mut &mut [u8]) -> Option<u64> {
    let len = bytes.iter().take(10).position(|&byte| byte < 0x80)? + 1;
    let groups = bytes.split_off_mut(..len)?.iter().rev();
    Some(groups.fold(0, |value, &byte| value << 7 | u64::from(byte & 0x7f)))
}

/// Works in place, which the reader cannot. That has taken the file already, so it is sound and its nesting is bounded.
fn nudge_message(mut bytes: &mut [u8], message: Message, random: &mut Rng) -> Option<()> {
    let (mut dtype, mut data) = (Dtype::UNDEFINED, None);
    while let Some(key) = take_varint(&mut bytes) {
        let (field, wire_type) = (key >> 3, key & 7);
        let len = match wire_type {
            0 => {
                let value = take_varint(&mut bytes)?;
                if message == Message::Tensor && field == DATA_TYPE {
                    dtype = Dtype::from_number(value as i64);
                }
                continue;
            }
            1 => 8,
            2 => take_varint(&mut bytes)? as usize,
            _ => 4,
        };
        let content = bytes.split_off_mut(..len)?;
        if let Some(child) = message.child(field) {
            nudge_message(content, child, random);
        } else if matches!(field, FLOAT_DATA | RAW_DATA) && len > SMALL_BYTES {
            data = Some(content);
        }
    }
    nudge(data?, dtype, random);
    Some(())
}

#[cfg(test)]
mod tests {
    use onnx_kiln_onnx::write::{self, Proto};

    use super::*;

    /// How many bits of a model with this one weight change.
    fn changed_bits(dtype: Dtype, number: f32, count: usize) -> u32 {
        let data = number.to_le_bytes().repeat(count);
        let graph = Proto::default().bytes(5, write::tensor("w", dtype, &[count], &data));
        let before = write::model(graph, &[("", 17)]).0;
        let mut after = before.clone();
        nudge_message(&mut after, Message::Model, &mut Rng::with_seed(1));
        before
            .iter()
            .zip(&after)
            .map(|(a, b)| (a ^ b).count_ones())
            .sum()
    }

    #[test]
    fn only_the_fractions_of_large_float_weights_change() {
        assert!((30..70).contains(&changed_bits(Dtype::F32, 0.3, 100)));
        assert_eq!(changed_bits(Dtype::F32, 0.3, 8), 0);
        assert_eq!(changed_bits(Dtype::F32, 1.0, 100), 0);
        assert_eq!(changed_bits(Dtype::F32, f32::NEG_INFINITY, 100), 0);
        assert_eq!(changed_bits(Dtype::I32, 0.3, 100), 0);
    }
}
