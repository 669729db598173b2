//! Operators whose results depend on comparing elements. All their inputs are on the host.

mod non_zero;
mod suppression;
mod top_k;
mod unique;

use crate::Value;

/// Integers that are in the order of the elements. NaN is the largest.
fn sort_keys(x: &Value) -> Vec<i128> {
    let key = |value: f64| {
        if value.is_nan() {
            i128::MAX
        } else {
            i128::from(value.abs().to_bits()) * value.signum() as i128
        }
    };
    if x.dtype().is_float() {
        x.floats().map(key).collect()
    } else {
        x.integers().collect()
    }
}
