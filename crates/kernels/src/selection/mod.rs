//! Kernels that find elements by comparing them.

mod arg_max;
mod non_zero;
mod order;
mod scan;
mod suppression;
mod top_k;

pub(crate) use arg_max::arg_max;
pub use arg_max::decode_positions;
pub use non_zero::{coordinates, true_positions};
pub use order::{Wide, WideType, group_slices};
pub use suppression::Suppression;
pub use top_k::top_k;
