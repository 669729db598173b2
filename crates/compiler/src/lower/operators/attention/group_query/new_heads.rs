//! The queries, keys and values of a run's tokens.

use onnx_kiln_plan::call;

use super::tokens::NewTokens;
use crate::ir::Value;
use crate::lower::Site;
use crate::lower::operators::attention::heads::{HEADS, split_heads};
use crate::lower::operators::attention::rotary::Angles;

pub struct NewHeads<'g> {
    pub query: Value<'g>,
    pub key: Value<'g>,
    pub value: Value<'g>,
    /// The heads of the query and then those of the key, where one tensor holds them as they are.
    query_and_key: Option<Value<'g>>,
}

impl<'g> NewHeads<'g> {
    /// Without a `key`, the input `query` holds all three.
    pub fn of(site: &Site<'_, 'g>) -> Result<Self, String> {
        let query = site.float_input("query")?;
        let num_heads = site.count("num_heads")?;
        let kv_num_heads = site.count("kv_num_heads")?;
        let first_value = num_heads + kv_num_heads;
        let all_heads = first_value + kv_num_heads;
        let given = if site.optional_input("key").is_some() {
            Self {
                query: split_heads(query, num_heads),
                key: split_heads(site.float_input("key")?, kv_num_heads),
                value: split_heads(site.float_input("value")?, kv_num_heads),
                query_and_key: None,
            }
        } else {
            let packed = split_heads(query, all_heads);
            Self {
                query: packed.slice(HEADS, 0, num_heads),
                key: packed.slice(HEADS, num_heads, first_value),
                value: packed.slice(HEADS, first_value, all_heads),
                query_and_key: Some(packed.slice(HEADS, 0, first_value)),
            }
        };
        let query = normalized(site, given.query, "q_norm_weight", "q_norm_epsilon");
        let key = normalized(site, given.key, "k_norm_weight", "k_norm_epsilon");
        let are_unchanged = [query, key] == [given.query, given.key];
        Ok(Self {
            query,
            key,
            value: given.value,
            query_and_key: given.query_and_key.filter(|_| are_unchanged),
        })
    }

    /// The query and the key, after any rotary embedding.
    pub fn rotated(
        &self,
        site: &Site<'_, 'g>,
        tokens: &NewTokens<'g>,
    ) -> Result<[Value<'g>; 2], String> {
        let interleaved = site.flag("rotary_interleaved", false);
        let Some(angles) = rotary_angles(site, tokens)? else {
            return Ok([self.query, self.key]);
        };
        let Some(query_and_key) = self.query_and_key else {
            let key = angles
                .for_tokens(tokens.key_count)
                .rotate(self.key, interleaved);
            return Ok([angles.rotate(self.query, interleaved), key]);
        };
        let both = angles.rotate(query_and_key, interleaved);
        let num_heads = site.count("num_heads")?;
        Ok([
            both.slice(HEADS, 0, num_heads),
            both.slice(HEADS, num_heads, i64::MAX),
        ])
    }
}

/// Each head's RMS normalisation, if the node has weights for one.
fn normalized<'g>(site: &Site<'_, 'g>, x: Value<'g>, weight: &str, epsilon: &str) -> Value<'g> {
    let shared_epsilon = site.float("qk_norm_epsilon").unwrap_or(1e-6);
    let how = call::Normalize {
        axis: -1,
        epsilon: site.float(epsilon).unwrap_or(shared_epsilon),
        centered: false,
    };
    match site.optional_float_input(weight) {
        Some(weight) => x.normalize(weight, site.graph.absent(), how),
        None => x,
    }
}

/// For each new token, if the node rotates.
fn rotary_angles<'g>(
    site: &Site<'_, 'g>,
    tokens: &NewTokens<'g>,
) -> Result<Option<Angles<'g>>, String> {
    let cos_cache = site.optional_float_input("cos_cache");
    let sin_cache = site.optional_float_input("sin_cache");
    let position_ids = site.optional_input("position_ids");
    if !site.flag("do_rotary", false) {
        return Ok(None);
    }
    let (Some(cos), Some(sin)) = (cos_cache, sin_cache) else {
        return Err("it has no tables to rotate by".into());
    };
    Ok(Some(Angles { cos, sin }.at(tokens.positions(position_ids))))
}
