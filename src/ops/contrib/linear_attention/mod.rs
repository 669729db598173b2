//! Linear attention, token by token, with all sequences and heads in each kernel.

mod in_memory;

use crate::ops::*;

/// The axes of `[batch, length, state heads, rows, columns]`. Every tensor here has that shape, so that one token's
/// slices fit together as they are, and the results join along the length.
const LENGTH: usize = 1;
const HEADS: usize = 2;

const PRODUCT: Program<'static> = &[
    Step::Load(0),
    Step::Load(1),
    Step::Binary(Binary::Mul, 0, 1),
];
/// `(value - retrieved) · beta`
const CORRECTION: Program<'static> = &[
    Step::Load(0),
    Step::Load(1),
    Step::Load(2),
    Step::Binary(Binary::Sub, 0, 1),
    Step::Binary(Binary::Mul, 3, 2),
];
/// `state + key · update`
const WRITE: Program<'static> = &[
    Step::Load(0),
    Step::Load(1),
    Step::Load(2),
    Step::Binary(Binary::Mul, 1, 2),
    Step::Binary(Binary::Add, 0, 3),
];

#[derive(Clone, Copy)]
struct Sizes {
    batch: usize,
    length: usize,
    query_heads: usize,
    key_heads: usize,
    state_heads: usize,
    key_depth: usize,
    value_depth: usize,
}

impl Sizes {
    fn of(call: &call::LinearAttention, inputs: &Inputs<call::LinearAttention>) -> Result<Self> {
        let [batch, length, _] = *inputs.query.dims() else {
            bail!(
                ShapeMismatch,
                "query must have 3 dimensions, not {}.",
                inputs.query.rank()
            )
        };
        let width = |name: &str, x: &Value| {
            let &[.., width] = x.dims() else { return Ok(0) };
            let found = x.dims();
            ensure!(
                found == [batch, length, width],
                ShapeMismatch,
                "{name} has the shape {found:?}, which does not begin as query's does, with [{batch}, {length}]."
            );
            Ok(width)
        };
        let divided = |name: &str, x: &Value, by: usize| {
            let width = width(name, x)?;
            ensure!(
                width > 0 && width.is_multiple_of(by),
                ShapeMismatch,
                "{name} has a width of {width}, which is not a positive multiple of {by}."
            );
            Ok(width / by)
        };
        let state_heads = call.state_heads;
        let key_depth = divided("query", &inputs.query, call.query_heads)?;
        let key_heads = divided("key", &inputs.key, key_depth)?;
        ensure!(
            call.key_heads.is_none_or(|stated| stated == key_heads)
                && state_heads.is_multiple_of(key_heads),
            ShapeMismatch,
            "key has {key_heads} heads of query's depth {key_depth}, which does not go with kv_num_heads."
        );
        let value_depth = divided("value", &inputs.value, state_heads)?;

        let by_feature = element_count(&[state_heads, key_depth])?;
        for (name, x, other) in [
            ("decay", &inputs.decay, by_feature),
            ("beta", &inputs.beta, 1),
        ] {
            let Some(x) = x.present() else { continue };
            let width = width(name, x)?;
            ensure!(
                width == state_heads || width == other,
                ShapeMismatch,
                "{name} has a width of {width}, not {state_heads} or {other}."
            );
        }
        Ok(Self {
            batch,
            length,
            query_heads: call.query_heads,
            key_heads,
            state_heads,
            key_depth,
            value_depth,
        })
    }

    fn state(self) -> [usize; 4] {
        [
            self.batch,
            self.state_heads,
            self.key_depth,
            self.value_depth,
        ]
    }

    fn states(self, length: usize) -> [usize; 5] {
        [
            self.batch,
            length,
            self.state_heads,
            self.key_depth,
            self.value_depth,
        ]
    }

    fn output(self) -> Result<[usize; 3]> {
        let width = element_count(&[self.query_heads.max(self.state_heads), self.value_depth])?;
        Ok([self.batch, self.length, width])
    }
}

/// The inputs for some tokens.
struct Tokens {
    /// A row for each query head that reads the state.
    query: Value,
    /// A row each.
    key: Value,
    value: Value,
    /// A column, or one element.
    decay: Option<Value>,
    beta: Option<Value>,
}

impl Tokens {
    fn new(cx: &Context<'_>, inputs: &Inputs<call::LinearAttention>, sizes: Sizes) -> Result<Self> {
        let Sizes {
            batch,
            length,
            state_heads,
            ..
        } = sizes;
        let by_state_head = |x: &Value, heads: usize, rows: usize| {
            let columns = x.dims()[2] / heads / rows;
            let on_device = float(cx.view(x)?);
            let split = reshaped(cx, &on_device, &[batch, length, heads, rows, columns])?;
            if heads == state_heads || heads == 1 {
                return Ok(split);
            }
            let sources = (0..state_heads).map(|head| (head / (state_heads / heads)) as u32);
            select(cx, &split, HEADS, sources.collect())
        };
        let query_groups = sizes.query_heads.min(state_heads);
        let decay = |x: &Value| by_state_head(x, state_heads, x.dims()[2] / state_heads);
        let beta = |x: &Value| by_state_head(x, x.dims()[2], 1);
        Ok(Self {
            query: by_state_head(
                &inputs.query,
                query_groups,
                sizes.query_heads / query_groups,
            )?,
            key: by_state_head(&inputs.key, sizes.key_heads, 1)?,
            value: by_state_head(&inputs.value, state_heads, 1)?,
            decay: inputs.decay.present().map(decay).transpose()?,
            beta: inputs.beta.present().map(beta).transpose()?,
        })
    }

    fn try_map(&self, change: &dyn Fn(&Value) -> Result<Value>) -> Result<Self> {
        Ok(Self {
            query: change(&self.query)?,
            key: change(&self.key)?,
            value: change(&self.value)?,
            decay: self.decay.as_ref().map(change).transpose()?,
            beta: self.beta.as_ref().map(change).transpose()?,
        })
    }

    /// The state after this one token.
    fn update(&self, cx: &Context<'_>, mut state: Value) -> Result<Value> {
        if let Some(decay) = self.decay.clone() {
            state = map(cx, vec![state, decay], PRODUCT, Dtype::F32)?;
        }
        let mut update = self.value.clone();
        if let Some(beta) = self.beta.clone() {
            let retrieved = matmul(cx, &self.key, &state)?;
            update = map(cx, vec![update, retrieved, beta], CORRECTION, Dtype::F32)?;
        }
        let key_column = swap_with_last(&self.key, HEADS + 1);
        map(cx, vec![state, key_column, update], WRITE, Dtype::F32)
    }
}

fn matmul(cx: &Context<'_>, a: &Value, b: &Value) -> Result<Value> {
    call::MatMul {}.run(
        cx,
        inputs::MatMul {
            a: a.clone(),
            b: b.clone(),
        },
    )
}

/// What comes of all tokens. The outputs are not scaled yet.
struct Steps {
    outputs: Value,
    state: Value,
    /// After each token, if the node gives those.
    states: Value,
}

async fn with_kernels(
    cx: &Context<'_>,
    tokens: &Tokens,
    past_state: &Value,
    sizes: Sizes,
    gives_states: bool,
) -> Result<Steps> {
    let mut state = reshaped(cx, past_state, &sizes.states(1))?;
    let mut outputs = Vec::new();
    let mut states = vec![Value::empty(Dtype::F32, &sizes.states(0))];
    for position in 0..sizes.length {
        let one = |x: &Value| Ok(x.with_layout(x.layout().slice(LENGTH, position, 1, 1)));
        let token = tokens.try_map(&one)?;
        state = token.update(cx, state)?;
        outputs.push(matmul(cx, &token.query, &state)?);
        if gives_states {
            states.push(state.clone());
        }
        cx.checkpoint(&state).await;
    }
    Ok(Steps {
        outputs: reshaped(cx, &concat(cx, outputs, LENGTH as i64)?, &sizes.output()?)?,
        state: reshaped(cx, &state, &sizes.state())?,
        states: concat(cx, states, LENGTH as i64)?,
    })
}

impl RunAsync for call::LinearAttention {
    async fn run<'a>(&self, cx: &'a Context<'a>, inputs: Inputs<Self>) -> Result<Vec<Value>> {
        let sizes = Sizes::of(self, &inputs)?;
        let past_state = match inputs.past_state.present() {
            Some(given) => given.clone(),
            None => filled(Dtype::F32, &sizes.state(), 0.0)?,
        };
        ensure!(
            past_state.dims() == sizes.state(),
            ShapeMismatch,
            "past_state has the shape {:?}, not {:?}.",
            past_state.dims(),
            sizes.state()
        );
        let output_dims = sizes.output()?;
        let states_dims = sizes.states(if self.gives_states { sizes.length } else { 0 });
        byte_count(Dtype::F32, &states_dims)?;
        if byte_count(Dtype::F32, &output_dims)? == 0 {
            let output = Value::empty(Dtype::F32, &output_dims);
            return Ok(vec![
                output,
                past_state,
                Value::empty(Dtype::F32, &states_dims),
            ]);
        }

        let tokens = Tokens::new(cx, &inputs, sizes)?;
        let steps = if call!(cx.engine, computes_on_host()) && !self.gives_states {
            in_memory::run(cx, &tokens, &past_state, sizes).await?
        } else {
            with_kernels(cx, &tokens, &past_state, sizes, self.gives_states).await?
        };
        let scale = self
            .scale
            .unwrap_or((sizes.key_depth as f32).sqrt().recip());
        let factor = filled(Dtype::F32, &[], scale.into())?;
        let outputs = map(cx, vec![steps.outputs, factor], PRODUCT, Dtype::F32)?;
        Ok(vec![outputs, steps.state, steps.states])
    }
}
