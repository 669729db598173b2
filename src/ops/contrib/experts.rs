//! Products in which each token meets only the matrices that were chosen for it.

use onnx_kiln_plan::program::IDENTITY;

use crate::ops::*;

/// Each expert costs a buffer and a product of its own.
const MAX_EXPERTS: usize = 1 << 14;

/// The packed matrix of each expert. There is at least one.
struct Experts(Vec<Value>);

impl Experts {
    fn pack(weights: &Value, pack_one: &dyn Fn(usize) -> Result<Value>) -> Result<Value> {
        let &[count @ 1..=MAX_EXPERTS, _, _] = weights.dims() else {
            bail!(
                ShapeMismatch,
                "{:?} is not the shape of the matrices of 1 to {MAX_EXPERTS} experts.",
                weights.dims()
            )
        };
        let matrices = (0..count).map(pack_one).collect::<Result<_>>()?;
        Ok(Value::from_object(Dtype::F32, &[count], Self(matrices)))
    }
}

/// One expert's part of a tensor that may be absent.
fn part(cx: &Context<'_>, all: &Value, expert: usize, count: usize) -> Result<Value> {
    if all.present().is_none() {
        return Ok(Value::absent());
    }
    ensure!(
        all.dims().first() == Some(&count),
        ShapeMismatch,
        "a tensor of shape {:?} does not have a part for each of {count} experts.",
        all.dims()
    );
    let one = all.with_layout(all.layout().slice(0, expert, 1, 1));
    reshaped(cx, &one, &all.dims()[1..])
}

impl Run for call::PackExperts {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let all = inputs.weights;
        let pack = call::PackMatrix {
            precision: self.precision,
        };
        Experts::pack(&all, &|expert| {
            let weights = permuted(&part(cx, &all, expert, all.dims()[0])?, &[1, 0]);
            pack.run(cx, inputs::PackMatrix { weights })
        })
    }
}

impl Run for call::PackQuantizedExperts {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let pack = call::PackNBits {
            blocks: self.blocks,
        };
        Experts::pack(&inputs.weights, &|expert| {
            let own = |all: &Value| part(cx, all, expert, inputs.weights.dims()[0]);
            let own_inputs = inputs::PackNBits {
                weights: own(&inputs.weights)?,
                scales: own(&inputs.scales)?,
                zero_points: own(&inputs.zero_points)?,
            };
            pack.run(cx, own_inputs)
        })
    }
}

impl Run for call::ExpertLinear {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let linear = call::Linear {
            program: IDENTITY.into(),
        };
        by_expert(
            cx,
            [&inputs.x, &inputs.experts, &inputs.choices],
            &|x, weights| {
                let (bias, operands) = (Value::absent(), Vec::new());
                linear.run(
                    cx,
                    inputs::Linear {
                        x,
                        weights,
                        bias,
                        operands,
                    },
                )
            },
        )
    }
}

impl Run for call::ExpertBlockLinear {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let linear = call::BlockLinear {
            program: IDENTITY.into(),
        };
        by_expert(
            cx,
            [&inputs.x, &inputs.experts, &inputs.choices],
            &|x, weights| {
                let (bias, operands) = (Value::absent(), Vec::new());
                linear.run(
                    cx,
                    inputs::BlockLinear {
                        x,
                        weights,
                        bias,
                        operands,
                    },
                )
            },
        )
    }
}

/// Sorts the rows by their experts, gives each expert's rows and matrix to `multiply`, and puts the results in order.
fn by_expert(
    cx: &Context<'_>,
    [x, experts, choices]: [&Value; 3],
    multiply: &dyn Fn(Value, Value) -> Result<Value>,
) -> Result<Value> {
    let Some(Experts(matrices)) = experts.object() else {
        unreachable!("the compiler packs the experts first")
    };
    let (tokens, rows_per_token, depth, k) = match (x.dims(), choices.dims()) {
        (&[tokens, rows, depth], &[routed, k]) if tokens == routed && (rows == 1 || rows == k) => {
            (tokens, rows, depth, k)
        }
        (found, routed) => bail!(
            ShapeMismatch,
            "the router has chosen experts of shape {routed:?}, which do not go with tokens of shape {found:?}."
        ),
    };
    let (_, [_, columns]) = split_matrix(&matrices[0])?;
    let dims = [tokens, k, columns];
    if byte_count(Dtype::F32, &dims)? == 0 {
        return Ok(Value::empty(Dtype::F32, &dims));
    }

    let mut routes_of = vec![Vec::new(); matrices.len()];
    for (route, expert) in choices.ints().into_iter().enumerate() {
        let Some(routes) = usize::try_from(expert)
            .ok()
            .and_then(|expert| routes_of.get_mut(expert))
        else {
            bail!(
                IndexOutOfRange,
                "the router has chosen expert {expert}, but there are {}.",
                matrices.len()
            )
        };
        routes.push(route);
    }

    let rows = reshaped(cx, &float(cx.view(x)?), &[tokens * rows_per_token, depth])?;
    let row_of = |route: &usize| (route / (k / rows_per_token)) as u32;
    let mut products = Vec::new();
    for (routes, matrix) in routes_of.iter().zip(matrices) {
        if !routes.is_empty() {
            let own_rows = select(cx, &rows, 0, routes.iter().map(row_of).collect())?;
            products.push(multiply(own_rows, matrix.clone())?);
        }
    }

    let mut places = vec![0; tokens * k];
    for (place, &route) in routes_of.iter().flatten().enumerate() {
        places[route] = place as u32;
    }
    let in_order = select(cx, &concat(cx, products, 0)?, 0, places)?;
    reshaped(cx, &in_order, &dims)
}
