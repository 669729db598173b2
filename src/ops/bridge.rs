//! The way to and from the operators that burn-onnx writes in Burn's own tensor API.

use burn::tensor::Tensor;

use super::*;

/// `expected` holds the dimensions that the compiler knew, which burn-onnx may have built on, and zero for the others.
pub fn to_burn<const D: usize>(cx: &Context<'_>, x: Value, expected: [usize; D]) -> Result<Tensor<D>> {
    // Burn panics on shapes that do not suit an operator, as made-up ones may not.
    ensure!(!cx.is_trial, InvalidValue, "a warm-up ends here.");
    let fits = x.rank() == D && x.dims().iter().zip(expected).all(|(&size, known)| size == known || known == 0);
    ensure!(fits, ShapeMismatch, "a tensor of shape {:?} does not fit this operator.", x.dims());
    ensure!(!x.is_empty(), ShapeMismatch, "this operator takes no empty tensor, and got {:?}.", x.dims());
    let mut view = cx.view(&x)?;
    if !view.layout.is_contiguous() || view.buffer.dims() != [x.len()] {
        view = call!(cx.engine, copy(&view))?;
    }
    call!(cx.engine, flush())?;
    Ok(view.buffer.reshape(std::array::from_fn::<usize, D, _>(|axis| x.dims()[axis])))
}

pub fn from_burn<const D: usize>(_: &Context<'_>, x: Tensor<D>) -> Result<Value> {
    let dims = x.dims();
    let len = element_count(&dims)?;
    // Burn may answer with a strided view. The sum lies densely in a buffer of its own.
    Ok(float(View::contiguous(x.reshape([len]).add_scalar(0.0), &dims)))
}
