//! One linear layer of all the experts, with float or few-bit weights.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Binary, Blocks, Precision, call, inputs};

use crate::ir::{Dim, Fact, Value};
use crate::lower::operators::elementwise::with_bias;
use crate::lower::operators::padding::padded;
use crate::lower::{Site, require};

/// The block that stands in where a whole row of weights has one scale.
const DEFAULT_BLOCK: usize = 32;

pub struct Layer<'g> {
    packed: Value<'g>,
    is_quantized: bool,
    /// How many features each expert gives.
    width: Dim,
    bias: Option<Value<'g>>,
}

impl<'g> Layer<'g> {
    /// `name` begins the names of the layer's inputs.
    pub fn float(site: &Site<'_, 'g>, name: &str, weights: Value<'g>) -> Self {
        let precision = if weights.fact().is_half {
            Precision::Half
        } else {
            Precision::Single
        };
        let packed = site.graph.call(
            call::PackExperts { precision },
            inputs::PackExperts { weights },
            Fact::new(Dtype::F32, None),
        );
        Self {
            packed,
            is_quantized: false,
            width: weights.dim(1),
            bias: site.optional_float_input(&format!("{name}_experts_bias")),
        }
    }

    /// Each expert's weights lie as those of MatMulNBits do.
    pub fn quantized(site: &Site<'_, 'g>, name: &str) -> Result<Self, String> {
        let graph = site.graph;
        let mut weights = site.input(&format!("{name}_experts_weights"))?;
        let mut scales = site.float_input(&format!("{name}_scales"))?;
        let mut zero_points = site.input_or_absent(&format!("{name}_zero_points"));
        let blocks = blocks_of(site, name, weights, scales)?;
        if scales.rank() == Some(2) {
            let for_each_block = |x: Value<'g>| {
                x.unsqueeze(&[2])
                    .expand(graph.ints(&[blocks.per_column() as i64]))
            };
            scales = for_each_block(scales);
            if let Some(packed) = zero_points.present() {
                zero_points =
                    for_each_block(unpacked(packed, blocks).slice(1, 0, blocks.columns as i64));
            }
            weights = weights.reshape(&[0, blocks.columns as i64, -1]);
            let padding = blocks.depth.next_multiple_of(blocks.block) - blocks.depth;
            let padding_bytes = graph.ints(&[(padding * blocks.bits / 8) as i64]);
            weights = padded(weights, graph.ints(&[0]), padding_bytes, &[2], 0.0);
        }
        let packed = graph.call(
            call::PackQuantizedExperts { blocks },
            inputs::PackQuantizedExperts {
                weights,
                scales,
                zero_points,
            },
            Fact::new(Dtype::F32, None),
        );
        Ok(Self {
            packed,
            is_quantized: true,
            width: scales.dim(1),
            bias: site.optional_float_input(&format!("{name}_experts_bias")),
        })
    }

    /// `x` is `[tokens, 1 or k, features]`.
    pub fn apply(&self, x: Value<'g>, choices: Value<'g>) -> Value<'g> {
        let (graph, experts) = (x.graph, self.packed);
        let fact = Fact::new(
            Dtype::F32,
            Some(vec![choices.dim(0), choices.dim(1), self.width]),
        );
        let product = if self.is_quantized {
            let inputs = inputs::ExpertBlockLinear {
                x,
                experts,
                choices,
            };
            graph.call(call::ExpertBlockLinear {}, inputs, fact)
        } else {
            let inputs = inputs::ExpertLinear {
                x,
                experts,
                choices,
            };
            graph.call(call::ExpertLinear {}, inputs, fact)
        };
        with_bias(product, self.bias.map(|bias| bias.gather(choices, 0)))
    }
}

/// A float for each of the few-bit numbers in a matrix of bytes. The first lies in the lowest bits.
fn unpacked(bytes: Value<'_>, blocks: Blocks) -> Value<'_> {
    let place_values: Vec<i64> = (0..8)
        .step_by(blocks.bits)
        .map(|shift| 1 << shift)
        .collect();
    let shifted = bytes.cast(Dtype::I64).unsqueeze(&[2]) / bytes.graph.ints(&place_values);
    let numbers = shifted.binary(Binary::Fmod, f64::from(1 << blocks.bits));
    numbers.flatten(1).cast(Dtype::F32)
}

fn blocks_of(
    site: &Site<'_, '_>,
    name: &str,
    weights: Value<'_>,
    scales: Value<'_>,
) -> Result<Blocks, String> {
    /// So that counts of bits fit 32 bits.
    const SIZE_LIMIT: usize = 1 << 24;
    let shared_bits = site.int("expert_weight_bits").unwrap_or(4);
    site.ignore(&["fc3_expert_weight_bits"]);
    let bits @ (2 | 4 | 8) = site
        .int(&format!("{name}_expert_weight_bits"))
        .unwrap_or(shared_bits)
    else {
        return Err("its weights must have 2, 4 or 8 bits".into());
    };
    let bits = bits as usize;
    require(weights.dtype() == Dtype::U8, "its weights must be uint8")?;
    // Older files have the last two dimensions of the weights the other way round, with the same bytes.
    let size = |dim: Dim| {
        usize::try_from(dim.known()?)
            .ok()
            .filter(|size| (1..=SIZE_LIMIT).contains(size))
    };
    let [Some(rows), Some(row_len), Some(columns)] =
        [weights.dim(1), weights.dim(2), scales.dim(1)].map(size)
    else {
        return Err("its weights and scales must have known sizes, from 1 to 16,777,216".into());
    };
    let bytes = usize::try_from(rows as u64 * row_len as u64 / columns as u64)
        .ok()
        .filter(|bytes| (1..=SIZE_LIMIT).contains(bytes));
    let bytes = bytes.ok_or("its scales do not go with its weights")?;
    let depth = bytes * 8 / bits;

    // The scales say as much as the attribute, which older files lack.
    site.ignore(&["block_size"]);
    let block = match scales.fact().known_dims().as_deref() {
        Some([_, _]) => DEFAULT_BLOCK,
        Some(&[_, _, count]) if count > 0 && depth.is_multiple_of(count) => depth / count,
        _ => {
            return Err(
                "its scales must be for each row of weights, or for equal blocks of it".into(),
            );
        }
    };
    require(
        block >= 16 && block.is_power_of_two(),
        "its block_size must be a power of two, at least 16",
    )?;
    Ok(Blocks {
        depth,
        columns,
        bits,
        block,
        may_round_input: false,
    })
}
