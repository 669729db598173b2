//! The host's memory, and its limit.

use std::num::NonZeroU32;

use anyhow::{Result, anyhow};
use cap::Cap;
use mimalloc::MiMalloc;
use onnx_kiln_wire::Provider;

/// glibc's allocator hands large buffers back to the system after each run, and the next one faults them in again.
/// `Cap` counts the peak, and refuses what would pass the limit.
#[global_allocator]
static HEAP: Cap<MiMalloc> = Cap::new(MiMalloc, usize::MAX);

pub fn peak_bytes() -> u64 {
    HEAP.max_allocated() as u64
}

pub fn limit(mebibytes: NonZeroU32, provider: Provider) -> Result<()> {
    let bytes = u64::from(mebibytes.get()) << 20;
    HEAP.set_limit(bytes as usize)
        .map_err(|()| anyhow!("The host already holds more than {mebibytes} MiB."))?;
    if provider == Provider::Ort {
        limit_other_allocators(bytes)?;
    }
    Ok(())
}

/// Only the system can limit ONNX Runtime. It counts what is reserved, so our heap's and the stacks' share is added.
#[cfg(target_os = "linux")]
fn limit_other_allocators(bytes: u64) -> Result<()> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    const RESERVED_BYTES: u64 = 1280 << 20;
    let Rlimit { current, maximum } = getrlimit(Resource::Data);
    let current = (bytes + RESERVED_BYTES).min(current.unwrap_or(u64::MAX));
    Ok(setrlimit(
        Resource::Data,
        Rlimit {
            current: Some(current),
            maximum,
        },
    )?)
}

#[cfg(not(target_os = "linux"))]
fn limit_other_allocators(_: u64) -> Result<()> {
    Ok(())
}
