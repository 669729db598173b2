//! Attention operators. They differ in how they pass heads, masks and caches, and share `Heads`.

mod flex;
mod group_query;
mod heads;
mod linear;
mod multi_head;
mod rotary;
mod shared_buffer;
mod standard;
mod tensor_scatter;

pub use self::multi_head::attend_projected;
use crate::lower::{Table, operator};

pub const TABLE: Table = &[
    operator("Attention", standard::INPUTS, standard::lower),
    operator("ai.onnx.preview.FlexAttention", flex::INPUTS, flex::lower),
    operator("LinearAttention", linear::INPUTS, linear::standard),
    operator(
        "com.microsoft.LinearAttention",
        linear::INPUTS,
        linear::microsoft,
    ),
    operator(
        "TensorScatter",
        tensor_scatter::INPUTS,
        tensor_scatter::lower,
    ),
    operator("RotaryEmbedding", rotary::STANDARD_INPUTS, rotary::standard),
    operator(
        "com.microsoft.RotaryEmbedding",
        rotary::MICROSOFT_INPUTS,
        rotary::microsoft,
    ),
    operator(
        "com.microsoft.MRotaryEmbedding",
        rotary::MICROSOFT_INPUTS,
        rotary::multimodal,
    ),
    operator(
        "com.microsoft.Attention",
        multi_head::PROJECTING_INPUTS,
        multi_head::projecting,
    ),
    operator(
        "com.microsoft.MultiHeadAttention",
        multi_head::SEPARATE_INPUTS,
        multi_head::separate,
    ),
    operator(
        "com.microsoft.GroupQueryAttention",
        group_query::INPUTS,
        group_query::lower,
    ),
];
