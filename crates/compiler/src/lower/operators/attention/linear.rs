//! LinearAttention, which keeps a matrix for each head in the place of a cache.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{call, inputs};

use crate::ir::{Dim, Fact, Value};
use crate::lower::{Outcome, Site, require};

pub const INPUTS: &[&str] = &["query", "key", "value", "past_state", "decay", "beta"];

/// Its position among the outputs.
const STATES: usize = 2;

/// Which of the optional inputs an update rule takes.
#[derive(Clone, Copy)]
struct UpdateRule {
    has_decay: bool,
    has_beta: bool,
}

const fn rule(has_decay: bool, has_beta: bool) -> UpdateRule {
    UpdateRule {
        has_decay,
        has_beta,
    }
}

const UPDATE_RULES: &[(&str, UpdateRule)] = &[
    ("gated_delta", rule(true, true)),
    ("gated", rule(true, false)),
    ("delta", rule(false, true)),
    ("linear", rule(false, false)),
];

struct HeadCounts {
    query: usize,
    /// `None` where the width of the keys decides.
    key: Option<usize>,
    state: usize,
}

pub fn standard<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let query = site.size("q_num_heads")?;
    let key = site.size("kv_num_heads")?;
    let state = match site.int("v_num_heads") {
        None | Some(0) => key,
        Some(_) => {
            require(
                query == key,
                "with v_num_heads, q_num_heads must equal kv_num_heads",
            )?;
            site.size("v_num_heads")?
        }
    };
    require(
        query.is_multiple_of(key) && state.is_multiple_of(key),
        "its numbers of heads must be multiples of kv_num_heads",
    )?;
    let key = Some(key);
    lower(site, HeadCounts { query, key, state })
}

pub fn microsoft<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    require(
        !site.flag("state_window", false),
        "a window of states is not supported",
    )?;
    let query = site.size("q_num_heads")?;
    let state = site.size("kv_num_heads")?;
    require(
        query.is_multiple_of(state) || state.is_multiple_of(query),
        "one of its numbers of heads must be a multiple of the other",
    )?;
    lower(
        site,
        HeadCounts {
            query,
            key: None,
            state,
        },
    )
}

fn lower<'g>(site: &Site<'_, 'g>, heads: HeadCounts) -> Outcome<'g> {
    site.ignore(&["chunk_size"]);
    let query = site.float_input("query")?;
    let value = site.float_input("value")?;
    let rule = site.choice("update_rule", UPDATE_RULES)?;
    let mut inputs = inputs::LinearAttention {
        query,
        key: site.float_input("key")?,
        value,
        past_state: site.float_input_or_absent("past_state"),
        decay: site.graph.absent(),
        beta: site.graph.absent(),
    };
    if rule.has_decay {
        inputs.decay = site.float_input("decay")?.exp();
    }
    if rule.has_beta {
        inputs.beta = site.float_input("beta")?;
    }
    let call = call::LinearAttention {
        query_heads: heads.query,
        key_heads: heads.key,
        state_heads: heads.state,
        scale: site.float("scale").filter(|&scale| scale != 0.0),
        gives_states: site.is_output_used(STATES),
    };
    Ok(site
        .graph
        .call_with_results(call, inputs, facts(query, value, &heads)))
}

fn facts(query: Value<'_>, value: Value<'_>, heads: &HeadCounts) -> Vec<Fact> {
    let (batch, length) = (query.dim(0), query.dim(1));
    let depth = |x: Value<'_>, heads: usize| x.dim(2).map(|width| Some(width / heads as i64));
    let key_depth = depth(query, heads.query);
    let value_depth = depth(value, heads.state);
    let width = value_depth.map(|depth| depth.checked_mul(heads.query.max(heads.state) as i64));
    let state_heads = Dim::Known(heads.state as i64);
    let output = vec![batch, length, width];
    let present_state = vec![batch, state_heads, key_depth, value_depth];
    let states = vec![batch, length, state_heads, key_depth, value_depth];
    let floats = |dims| Fact::new(Dtype::F32, Some(dims));
    [output, present_state, states].map(floats).into()
}
