//! The optional features that kernels use. Each has a plain form too, which is all that an adapter needs.

use super::Gpu;
use super::kernel::{Kernel, wgsl};
use crate::{Layout, Result};

/// Whether shaders read float16 weights as `f16`. WGSL lets a GPU flush subnormal numbers and lose infinities as it
/// widens them, so the first load with such weights tries that out.
#[derive(Clone, Copy, PartialEq)]
pub enum NativeHalves {
    Untried,
    Wanted,
    Exact,
    Unusable,
}

/// The least and the greatest subnormal number, -0, the greatest finite number, the infinities and two NaNs.
const AWKWARD_HALVES: [u16; 8] = [
    0x0001, 0x83ff, 0x8000, 0x7bff, 0x7c00, 0xfc00, 0x7e00, 0x7c01,
];

impl NativeHalves {
    pub fn of(device: &wgpu::Device) -> Self {
        if device.features().contains(wgpu::Features::SHADER_F16) {
            Self::Untried
        } else {
            Self::Unusable
        }
    }
}

impl Gpu {
    /// Defines `merge_team(team, share)`: see `wgsl/merge.wgsl`.
    pub(super) fn with_teams<'a>(&self, kernel: Kernel<'a>) -> Kernel<'a> {
        let kernel = kernel.source(wgsl!("merge"));
        if self.0.connection.has_subgroups {
            kernel.subgroups().source(wgsl!("merge_subgroups"))
        } else {
            kernel.source(wgsl!("merge_plain"))
        }
    }

    pub(super) fn has_exact_halves(&self) -> bool {
        self.0.halves.get() == NativeHalves::Exact
    }

    pub(super) fn expect_halves(&self) {
        if self.0.halves.get() == NativeHalves::Untried {
            self.0.halves.set(NativeHalves::Wanted);
        }
    }

    pub(super) async fn try_out_halves(&self) -> Result<()> {
        if self.0.halves.get() != NativeHalves::Wanted {
            return Ok(());
        }
        self.0.halves.set(NativeHalves::Unusable);
        let halves = self.send(&bytemuck::cast::<_, [u32; 4]>(AWKWARD_HALVES))?;
        let kernel = Kernel::new(wgsl!("widen"), "f32")
            .enable("f16")
            .input("halves", "f16", &halves);
        let widened = self.generate(kernel, Layout::contiguous(&[AWKWARD_HALVES.len()]))?;
        let is_right = |(found, bits): (f32, u16)| {
            let expected = half::f16::from_bits(bits).to_f32();
            found.to_bits() == expected.to_bits() || found.is_nan() && expected.is_nan()
        };
        let found = self.receive(&widened).await?;
        if found.into_iter().zip(AWKWARD_HALVES).all(is_right) {
            self.0.halves.set(NativeHalves::Exact);
        }
        Ok(())
    }
}
