//! Gathers and scatters. Indices are on the host, where each is checked, so every engine gives the same error.

mod gather;
mod one_hot;
mod positions;
mod scatter;

pub(super) use self::gather::gather;
#[cfg(feature = "webgpu")]
pub(super) use self::positions::Rows;
pub(super) use self::positions::checked_positions;
