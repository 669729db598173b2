//! Biases of attention that depend on the distance between a query and a key.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Reduction, Unary};

use crate::ir::Value;
use crate::lower::operators::reduction::sum_along;
use crate::lower::operators::shape::halves;
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator(
        "com.microsoft.RelativePositionBias",
        &["bias_table", "query_length", "key_length"],
        relative,
    ),
    operator(
        "com.microsoft.GatedRelativePositionBias",
        &[
            "query_layer",
            "query_bias",
            "rel_pos",
            "weight",
            "bias",
            "eco_a",
            "token_offset",
        ],
        gated,
    ),
];

/// The work of compiling and the size of the plan grow with the number of buckets.
const MAX_BUCKETS: i64 = 4096;

/// T5's: each distance falls into a bucket, which has a bias for each head.
fn relative<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let table = site.float_input("bias_table")?;
    let Some(buckets @ 4..=MAX_BUCKETS) = table.dim(0).known() else {
        return Err(format!("its table must have 4 to {MAX_BUCKETS} buckets"));
    };
    let max_distance = site.count("max_distance")?;
    let length = |name| {
        site.input(name)
            .map(|length| length.cast(Dtype::I64).reshape(&[1]))
    };
    let (queries, keys) = (length("query_length")?, length("key_length")?);

    // Each offset of a key from a query is looked up once, from the most negative on.
    let offsets = (queries + keys).count_up() - queries;
    let bucket_of_offset = if site.flag("is_bidirectional", false) {
        let each_way = buckets / 2;
        let buckets = bucket_of(offsets.abs(), each_way, max_distance)?;
        offsets
            .greater(0.0)
            .select(buckets + each_way as f64, buckets)
    } else {
        bucket_of((-offsets).max(0.0), buckets, max_distance)?
    };
    // The table's shape says `[buckets, heads]`, but its elements lie head by head.
    let bias_of_offset = table.reshape(&[-1, buckets]).gather(bucket_of_offset, 1);
    let pairs = keys.count_up() - queries.count_up().unsqueeze(&[1]) + queries;
    Ok(vec![bias_of_offset.gather(pairs, 1).unsqueeze(&[0])])
}

/// Short distances have a bucket each. The other half of the buckets grow in width up to `max_distance`.
fn bucket_of(distances: Value<'_>, buckets: i64, max_distance: i64) -> Result<Value<'_>, String> {
    let exact = buckets / 2;
    require(
        max_distance > exact,
        "its max_distance lies among the exact buckets",
    )?;
    // Where a bucket begins is settled here, as an engine's logarithm could round a distance into its neighbour.
    let growth = (max_distance as f32 / exact as f32).ln();
    let bucket = |distance: i64| {
        let share = (distance as f32 / exact as f32).ln() / growth;
        exact + (share * (buckets - exact) as f32) as i64
    };
    let start_of = |wanted: i64| {
        let (mut low, mut high) = (exact, max_distance);
        while low < high {
            let middle = low.midpoint(high);
            if bucket(middle) < wanted {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    };
    let starts: Vec<i64> = (1..=exact)
        .chain((exact + 1..buckets).map(start_of))
        .collect();
    let is_reached = distances
        .graph
        .ints(&starts)
        .less_or_equal(distances.unsqueeze(&[1]));
    Ok(sum_along(is_reached.cast(Dtype::I64), 1))
}

/// WavLM's: each query scales its row of the bias.
fn gated<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let biased = site.float_input("query_layer")? + site.float_input("query_bias")?;
    let query = biased
        .reshape(&[0, 0, site.count("num_heads")?, -1])
        .transpose(&[0, 2, 1, 3]);
    let projected = query.matmul(site.float_input("weight")?) + site.float_input("bias")?;
    let gate = |half: Value<'g>| half.reduce(Reduction::Sum, &[-1]).unary(Unary::Sigmoid);
    let [update, reset] = halves(projected, -1).map(gate);
    let factor = update * (reset * site.float_input("eco_a")? - 1.0) + 2.0;
    Ok(vec![factor * site.float_input("rel_pos")?])
}
