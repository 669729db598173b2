//! Matrix products.

use super::*;
use crate::backend::Epilogue;

/// The batch axes and the matrix.
pub(super) fn split_matrix(x: &Value) -> Result<(&[usize], [usize; 2])> {
    match *x.dims() {
        [ref batch @ .., rows, columns] => Ok((batch, [rows, columns])),
        _ => bail!(
            ShapeMismatch,
            "a matrix is expected, not a tensor of shape {:?}.",
            x.dims()
        ),
    }
}

pub(super) fn with_batch(x: &Value, batch: &[usize], matrix: [usize; 2]) -> Result<Value> {
    broadcast(x, &[batch, &matrix].concat())
}

type Kernel<'a> = &'a dyn Fn(&Value, &Value, &[usize]) -> Result<Value>;

/// MatMul's rules. `kernel` gets matrices that are not empty, with equal batch axes, and the dimensions of its result.
pub(super) fn multiply(
    cx: &Context<'_>,
    a: &Value,
    b: &Value,
    kernel: Kernel<'_>,
) -> Result<Value> {
    let left = if a.rank() == 1 {
        reshaped(cx, a, &[1, a.len()])?
    } else {
        a.clone()
    };
    let right = if b.rank() == 1 {
        reshaped(cx, b, &[b.len(), 1])?
    } else {
        b.clone()
    };
    let ((left_batch, [rows, depth]), (right_batch, [inner, columns])) =
        (split_matrix(&left)?, split_matrix(&right)?);
    ensure!(
        depth == inner,
        ShapeMismatch,
        "the shapes {:?} and {:?} cannot be multiplied.",
        a.dims(),
        b.dims()
    );
    let batch = broadcast_dims(left_batch, right_batch)?;
    let dims = [&batch[..], &[rows, columns]].concat();
    let product = match byte_count(a.dtype(), &dims)?.min(depth) {
        0 => filled(a.dtype(), &dims, 0.0)?,
        _ => kernel(
            &with_batch(&left, &batch, [rows, depth])?,
            &with_batch(&right, &batch, [depth, columns])?,
            &dims,
        )?,
    };
    let matrix = [(a, rows), (b, columns)]
        .into_iter()
        .filter(|(x, _)| x.rank() > 1)
        .map(|(_, size)| size);
    reshaped(
        cx,
        &product,
        &batch.into_iter().chain(matrix).collect::<Vec<_>>(),
    )
}

impl Run for call::MatMul {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::MatMul { a, b } = inputs;
        multiply(cx, &a, &b, &|a, b, _| {
            call!(cx.engine, matmul(&cx.view(a)?, &cx.view(b)?)).map(float)
        })
    }
}

impl Run for call::PackMatrix {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::PackMatrix { weights } = inputs;
        let Self { precision } = *self;
        let fits = weights.rank() == 2 && !weights.is_empty();
        ensure!(
            fits,
            ShapeMismatch,
            "{:?} is not the shape of a matrix of weights.",
            weights.dims()
        );
        let view = cx.view(&weights)?;
        let dims = weights.dims().to_vec();
        // The backend may pack in place, if it holds the only reference.
        drop(weights);
        Ok(Value::from_packed(
            &dims,
            call!(cx.engine, pack_matrix(view, precision))?,
        ))
    }
}

/// The rules that all products with a packed `[depth, columns]` matrix share.
pub(super) fn by_matrix(
    cx: &Context<'_>,
    x: &Value,
    weights: &Value,
    tail: Tail<'_>,
    kernel: &dyn Fn(&View, &Epilogue) -> Result<View>,
) -> Result<Value> {
    let (_, [depth, columns]) = split_matrix(weights)?;
    let fits = x.dims().last() == Some(&depth);
    ensure!(
        fits,
        ShapeMismatch,
        "the shapes {:?} and {:?} cannot be multiplied.",
        x.dims(),
        weights.dims()
    );
    let axis = x.rank() - 1;
    let dims = with_size(x.dims(), axis, columns);
    element_count(&dims)?;
    tail.after(cx, (&dims, axis, false), &|epilogue| {
        kernel(&cx.view(x)?, epilogue)
    })
}

impl Run for call::Linear {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let tail = Tail::new(inputs.bias, inputs.operands, &self.program);
        by_matrix(cx, &inputs.x, &inputs.weights, tail, &|x, epilogue| {
            call!(cx.engine, linear(x, inputs.weights.packed()?, epilogue))
        })
    }
}
