//! Operators on the bits of integers.

use onnx_kiln_plan::BitOp;

use crate::ir::Value;
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator("BitwiseAnd", &["A", "B"], |site| {
        bitwise(BitOp::And, site.operands()?)
    }),
    operator("BitwiseOr", &["A", "B"], |site| {
        bitwise(BitOp::Or, site.operands()?)
    }),
    operator("BitwiseXor", &["A", "B"], |site| {
        bitwise(BitOp::Xor, site.operands()?)
    }),
    operator("BitwiseNot", &["X"], |site| {
        bitwise(BitOp::Not, [site.input("X")?; 2])
    }),
    operator("BitShift", &["X", "Y"], shift),
];

fn bitwise(op: BitOp, [a, b]: [Value<'_>; 2]) -> Outcome<'_> {
    require(!a.dtype().is_float(), "it takes integers")?;
    Ok(vec![a.bitwise(op, b)])
}

fn shift<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let directions = [("LEFT", BitOp::ShiftLeft), ("RIGHT", BitOp::ShiftRight)];
    bitwise(site.choice("direction", &directions)?, site.operands()?)
}
