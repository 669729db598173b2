//! Operators that lay the same bits out in another way.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Packing, call, inputs};

use crate::ir::Fact;
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator("Pack", &["X"], pack),
    operator("Unpack", &["X", "count"], unpack),
    operator("BitCast", &["input"], bit_cast),
];

fn packing(site: &Site<'_, '_>) -> Result<Packing, String> {
    match (site.int("bits"), site.int("radix"), site.int("group_size")) {
        (Some(bits @ 1..=8), None, None) => Ok(Packing::of_bits(bits as usize)),
        (None, Some(radix @ 2..=256), Some(group_size @ 1..)) => {
            let numbers = radix.checked_pow(group_size as u32);
            let numbers =
                numbers.ok_or("its radix to the power of its group_size must fit int64")?;
            Ok(Packing {
                radix: radix as u64,
                group_size: group_size as usize,
                width: (numbers - 1).ilog2() as usize + 1,
            })
        }
        _ => Err("it needs either 1 to 8 bits, or a radix of 2 to 256 and a group_size".into()),
    }
}

fn is_word(dtype: Dtype) -> bool {
    matches!(dtype, Dtype::U8 | Dtype::U32)
}

fn pack<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let codes = site.input("X")?;
    let to = site.dtype("output_type")?.unwrap_or(Dtype::U8);
    require(
        codes.dtype() == Dtype::U8 && is_word(to),
        "it packs uint8 into uint8 or uint32",
    )?;
    let (packing, axis) = (packing(site)?, site.int("axis").unwrap_or(-1));
    let words = codes
        .dim(axis)
        .map(|count| packing.words(count as u64, to.bits()).try_into().ok());
    let fact = Fact::new(to, codes.with_dim(axis, words)).on_host(true);
    let pack = call::PackCodes { packing, axis, to };
    Ok(vec![site.graph.call(
        pack,
        inputs::PackCodes { codes },
        fact,
    )])
}

fn unpack<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let (words, count) = (site.input("X")?, site.input("count")?);
    require(is_word(words.dtype()), "it unpacks uint8 or uint32")?;
    Ok(vec![words.unpack(
        packing(site)?,
        site.int("axis").unwrap_or(-1),
        count,
    )])
}

fn bit_cast<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let data = site.input("input")?;
    let to = site.dtype("to")?.ok_or("it names no type")?;
    // float16 is computed as float32, so only the width of the result tells them apart.
    let from = match data.onnx_dtype() {
        Dtype::F32 if to.bits() == 16 => Dtype::F16,
        other => other,
    };
    if from.bits() != to.bits() || [from, to].contains(&Dtype::STRING) {
        return Err(format!("the bits of {from} do not make one {to}"));
    }
    if to == Dtype::BOOL {
        // Kernels count on a truth value being 0 or 1.
        return Ok(vec![data.cast(to)]);
    }
    let fact = Fact::new(to, data.dims()).on_host(true);
    Ok(vec![site.graph.call(
        call::BitCast { from, to },
        inputs::BitCast { data },
        fact,
    )])
}
