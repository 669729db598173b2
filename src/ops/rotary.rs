//! Rotary embeddings, as one element-wise pass: each half of the features meets the other in a view that has them exchanged.

use super::*;

/// `x · cos + exchanged · (sin · signs)`
const ROTATE: Program<'static> = &[
    Step::Load(0),
    Step::Load(1),
    Step::Load(2),
    Step::Load(3),
    Step::Load(4),
    Step::Binary(Binary::Mul, 0, 1),
    Step::Binary(Binary::Mul, 3, 4),
    Step::Binary(Binary::Mul, 2, 6),
    Step::Binary(Binary::Add, 5, 7),
];

impl Run for call::Rotate {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Rotate { x, cos, sin, signs } = inputs;
        let pairs = self.pairs;
        let by_half = |tensor: &Value| match *tensor.dims() {
            [ref outer @ .., last] if last == pairs || last == 2 * pairs => {
                reshaped(cx, tensor, &[outer, &[last / pairs, pairs]].concat())
            }
            ref dims => bail!(ShapeMismatch, "{dims:?} does not end in {pairs} pairs."),
        };
        let halves = by_half(&x)?;
        let exchanged = halves.with_layout(halves.layout().slice(x.rank() - 1, 1, 2, -1));
        let operands = vec![halves, by_half(&cos)?, exchanged, by_half(&sin)?, signs];
        let rotated = map(cx, operands, ROTATE, Dtype::F32)?;
        let outer = &rotated.dims()[..rotated.rank() - 2];
        let dims = [outer, &[2 * pairs]].concat();
        ensure!(
            self.may_broadcast || dims == x.dims(),
            ShapeMismatch,
            "angles of shape {:?} do not go with heads of shape {:?}.",
            cos.dims(),
            x.dims()
        );
        reshaped(cx, &rotated, &dims)
    }
}
