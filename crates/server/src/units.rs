//! The units in which flags give limits.

use std::num::NonZeroU32;
use std::time::Duration;

pub fn mebibytes(flag: NonZeroU32) -> u64 {
    u64::from(flag.get()) << 20
}

pub fn seconds(flag: NonZeroU32) -> Duration {
    Duration::from_secs(flag.get().into())
}
