//! The CPU's form, which takes a token through each head's state while that is in the cache.

use onnx_kiln_kernels::linear_attention::Token;

use super::{Sizes, Steps, Tokens};
use crate::memory::zeroed;
use crate::ops::*;

/// The rows and columns that one head has for one token. A tensor with a single head has them for all.
fn of_head(x: &Value, token: usize, head: usize) -> &[f32] {
    let [_, _, heads, rows, columns] = *x.dims() else {
        unreachable!("every tensor here has five axes")
    };
    let floats = x.dense_floats().expect("the tokens were made dense");
    &floats[(token * heads + head % heads) * rows * columns..][..rows * columns]
}

fn floats_of(cx: &Context<'_>, x: &Value) -> Result<Vec<f32>> {
    let dense = float(cx.contiguous_view(x)?);
    Ok(dense.dense_floats().unwrap_or_default().to_vec())
}

pub async fn run(cx: &Context<'_>, tokens: &Tokens, state: &Value, sizes: Sizes) -> Result<Steps> {
    let tokens = tokens.try_map(&|x| cx.contiguous_view(x).map(float))?;
    let output_dims = sizes.output()?;
    let mut state = floats_of(cx, state)?;
    let mut outputs: Vec<f32> = zeroed(element_count(&output_dims)?)?;
    let mut update: Vec<f32> = zeroed(sizes.value_depth)?;
    let state_len = sizes.key_depth * sizes.value_depth;
    let output_len = output_dims[2] / sizes.state_heads;
    for (token, outputs) in outputs.chunks_mut(output_dims[2]).enumerate() {
        let sequence = token / sizes.length;
        let states = state[sequence * sizes.state_heads * state_len..].chunks_mut(state_len);
        for (head, (state, outputs)) in states.zip(outputs.chunks_mut(output_len)).enumerate() {
            let own = |x| of_head(x, token, head);
            let step = Token {
                queries: own(&tokens.query),
                key: own(&tokens.key),
                value: own(&tokens.value),
                decay: tokens.decay.as_ref().map_or(&[1.0], own),
                beta: tokens.beta.as_ref().map(|beta| own(beta)[0]),
            };
            step.apply(state, &mut update, outputs);
        }
        cx.checkpoint_after(sizes.state_heads * state_len).await;
    }
    Ok(Steps {
        outputs: Value::from_vec(Dtype::F32, &output_dims, outputs),
        state: Value::from_vec(Dtype::F32, &sizes.state(), state),
        states: Value::empty(Dtype::F32, &sizes.states(0)),
    })
}
