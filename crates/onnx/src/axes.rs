//! ONNX's rules for axes and slices. The compiler folds shapes by them, and the runtime must come to the same.

/// An axis that may count from the end, if it is in range.
pub fn resolve_axis(axis: i64, rank: usize) -> Option<usize> {
    usize::try_from(if axis < 0 { axis + rank as i64 } else { axis })
        .ok()
        .filter(|&axis| axis < rank)
}

/// The positions that a slice takes from an axis.
pub struct Positions {
    pub start: usize,
    pub count: usize,
    pub step: isize,
}

impl Positions {
    /// Bounds may count from the end, and lie past it.
    pub fn of_slice(size: usize, [start, end, step]: [i64; 3]) -> Self {
        let size = size as i64;
        let step = step.clamp(-size - 1, size + 1);
        let [start, end] = [start, end].map(|bound| if bound < 0 { bound + size } else { bound });
        let last = if step > 0 { size } else { size - 1 };
        let (start, end) = (
            start.max(0).min(last),
            end.max(if step > 0 { 0 } else { -1 }).min(last),
        );
        let count =
            (((end - start) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs().max(1));
        Self {
            start: start.max(0) as usize,
            count: count as usize,
            step: step as isize,
        }
    }
}
