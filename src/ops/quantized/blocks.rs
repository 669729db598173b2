//! Products of floats with few-bit integers that have a scale and a zero point for each block.

use onnx_kiln_plan::Blocks;

use super::*;
use crate::backend::{BlockWeights, Remap};
use crate::memory::zeroed;

/// How many bytes hold the weights, if that is within the limit of a tensor.
fn byte_len(blocks: Blocks) -> Result<usize> {
    let per_block = blocks.block * blocks.bits / 8;
    element_count(&[blocks.columns, blocks.per_column(), per_block])
}

fn pack(cx: &Context<'_>, weights: BlockWeights<'_>) -> Result<Value> {
    let Blocks { depth, columns, .. } = weights.blocks;
    let packed = call!(cx.engine, pack_block_matrix(weights))?;
    Ok(Value::from_packed(&[depth, columns], packed))
}

/// The inputs of MatMulNBits, once they are known to fit each other.
struct NBits<'a> {
    values: Cow<'a, [u8]>,
    scales: Vec<f32>,
    zero_points: Vec<f32>,
}

impl<'a> NBits<'a> {
    fn new(
        cx: &Context<'_>,
        blocks: Blocks,
        [weights, scales, zero_points]: [&'a Value; 3],
    ) -> Result<Self> {
        let expect = |name: &str, tensor: &Value, len: usize| {
            ensure!(
                tensor.len() == len,
                ShapeMismatch,
                "K, N, bits and block_size call for {len} elements of {name}, not the shape {:?}.",
                tensor.dims()
            );
            Ok(())
        };
        let Blocks { columns, bits, .. } = blocks;
        expect("weights", weights, byte_len(blocks)?)?;
        let per_column = blocks.per_column();
        let count = columns * per_column;
        expect("scales", scales, count)?;

        let zero_points = if zero_points.dtype() == Dtype::U8 {
            // Those of each column begin a new byte.
            let column_len = per_column.div_ceil(8 / bits);
            expect("zero points", zero_points, columns * column_len)?;
            let bytes = bytes_of(zero_points)?;
            let of_block = |at: usize| {
                code_at(
                    &bytes[at / per_column * column_len..],
                    bits,
                    at % per_column,
                )
            };
            (0..count).map(|at| of_block(at).into()).collect()
        } else {
            spread(cx, zero_points, count, f64::from(1 << (bits - 1)))?
        };
        Ok(Self {
            values: bytes_of(weights)?,
            scales: spread(cx, scales, count, 1.0)?,
            zero_points,
        })
    }

    fn pack(&self, cx: &Context<'_>, blocks: Blocks) -> Result<Value> {
        let weights = BlockWeights {
            blocks,
            values: &self.values,
            scales: &self.scales,
            zero_points: &self.zero_points,
        };
        pack(cx, weights)
    }
}

impl Run for call::PackNBits {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let tensors = [&inputs.weights, &inputs.scales, &inputs.zero_points];
        NBits::new(cx, self.blocks, tensors)?.pack(cx, self.blocks)
    }
}

/// The rows of a matrix in the order of their groups. Each group is padded to whole blocks, so there are at most twice
/// as many blocks as groups. GPTQ's groups are one block each.
struct Grouping {
    /// `Remap::FILL` stands for padding.
    rows: Vec<u32>,
    group_of_block: Vec<usize>,
}

impl Grouping {
    fn new(g_idx: &Value, blocks: Blocks) -> Result<Self> {
        let Blocks { depth, block, .. } = blocks;
        ensure!(
            g_idx.len() == depth || g_idx.len() == depth.next_multiple_of(block),
            ShapeMismatch,
            "g_idx has the shape {:?}, but K is {depth}.",
            g_idx.dims()
        );
        let groups = blocks.per_column();
        let mut members = vec![Vec::new(); groups];
        for (row, group) in g_idx.integers().take(depth).enumerate() {
            ensure!(
                (0..groups as i128).contains(&group),
                IndexOutOfRange,
                "g_idx holds {group} at [{row}], but a column has {groups} blocks."
            );
            members[group as usize].push(row as u32);
        }

        let (mut rows, mut group_of_block) = (Vec::new(), Vec::new());
        for (group, own_rows) in members.iter().enumerate() {
            rows.resize(group_of_block.len() * block, Remap::FILL);
            rows.extend(own_rows);
            group_of_block.resize(rows.len().div_ceil(block), group);
        }
        Ok(Self {
            rows,
            group_of_block,
        })
    }
}

impl Run for call::PackGroupedNBits {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let blocks @ Blocks { bits, .. } = self.blocks;
        let tensors = [&inputs.weights, &inputs.scales, &inputs.zero_points];
        let given = NBits::new(cx, blocks, tensors)?;
        let Grouping {
            rows,
            group_of_block,
        } = Grouping::new(&inputs.g_idx, blocks)?;
        let sorted_blocks = Blocks {
            depth: rows.len(),
            ..blocks
        };

        let mut values: Vec<u8> = zeroed(byte_len(sorted_blocks)?)?;
        let sorted_columns = values.chunks_exact_mut(byte_len(sorted_blocks)? / blocks.columns);
        let given_columns = given
            .values
            .chunks_exact(given.values.len() / blocks.columns);
        for (to, from) in sorted_columns.zip(given_columns) {
            for (position, &row) in rows.iter().enumerate() {
                if row != Remap::FILL {
                    set_code(to, bits, position, code_at(from, bits, row as usize));
                }
            }
        }
        let by_block = |by_group: &[f32]| {
            let columns = by_group.chunks_exact(blocks.per_column());
            columns
                .flat_map(|column| group_of_block.iter().map(|&group| column[group]))
                .collect()
        };
        let sorted = NBits {
            values: values.into(),
            scales: by_block(&given.scales),
            zero_points: by_block(&given.zero_points),
        };
        sorted.pack(cx, sorted_blocks)
    }
}

impl Run for call::SortByGroup {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::SortByGroup { x, g_idx } = inputs;
        let Blocks { depth, columns, .. } = self.blocks;
        ensure!(
            x.dims().last() == Some(&depth),
            ShapeMismatch,
            "the shapes {:?} and {:?} cannot be multiplied.",
            x.dims(),
            [depth, columns]
        );
        select(
            cx,
            &x,
            x.rank() - 1,
            Grouping::new(&g_idx, self.blocks)?.rows,
        )
    }
}

impl Run for call::PackDequantized {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::PackDequantized {
            weights,
            scales,
            zero_points,
        } = inputs;
        let blocks @ Blocks {
            depth,
            columns,
            bits,
            block,
            ..
        } = self.blocks;
        let shift = if weights.dtype() == Dtype::I8 {
            1_u8 << (bits - 1)
        } else {
            0
        };
        let mut values: Vec<u8> = zeroed(byte_len(blocks)?)?;
        for (at, value) in bytes_of(&weights)?.iter().enumerate() {
            let position = at % columns * depth.next_multiple_of(block) + at / columns;
            set_code(&mut values, bits, position, value.wrapping_add(shift));
        }
        let by_block = |x: &Value, shift: u8| -> Result<Vec<f32>> {
            let x = x
                .present()
                .cloned()
                .map_or_else(|| filled(Dtype::F32, &[], 0.0), Ok)?;
            let by_column = permuted(&broadcast(&x, &[blocks.per_column(), columns])?, &[1, 0]);
            Ok(by_column
                .floats()
                .map(|value| value as f32 + f32::from(shift))
                .collect())
        };
        let weights = BlockWeights {
            blocks,
            values: &values,
            scales: &by_block(&scales, 0)?,
            zero_points: &by_block(&zero_points, shift)?,
        };
        pack(cx, weights)
    }
}

impl Run for call::BlockLinear {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let tail = Tail::new(inputs.bias, inputs.operands, &self.program);
        by_matrix(cx, &inputs.x, &inputs.weights, tail, &|x, epilogue| {
            call!(
                cx.engine,
                block_linear(x, inputs.weights.packed()?, epilogue)
            )
        })
    }
}
