//! Kernels that move elements. They know an element's width and not its type, so the host and the CPU backend share
//! them.

mod block;
mod channels;
mod copy;
mod elements;
mod positions;
mod remap;
mod scatter;
mod take;

pub(crate) use block::copy_elements;
pub use copy::concat;
pub use elements::Elements;
pub use positions::{Indices, locate_tuples, spread_positions};
pub use remap::{FILL, remap};
pub use scatter::{combine_rows, one_hot, put_rows};
pub use take::take_elements;
