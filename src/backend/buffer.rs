//! Where a backend keeps a tensor's elements.

use std::fmt;
#[cfg(feature = "cpu")]
use std::{ops::DerefMut, sync::Arc};

#[cfg(feature = "burn")]
use burn_tensor::Tensor;

/// Float32 elements, which clones share. Only the backend that made a buffer can read it.
#[derive(Clone)]
#[allow(
    clippy::large_enum_variant,
    reason = "only the native host has both variants"
)]
pub enum Buffer {
    #[cfg(feature = "cpu")]
    Memory(Arc<dyn DerefMut<Target = [f32]> + Send + Sync>),
    /// What a cache holds so far.
    #[cfg(feature = "cpu")]
    Prefix(onnx_kiln_kernels::Prefix),
    #[cfg(feature = "burn")]
    Burn(Tensor<1>),
}

impl Buffer {
    /// The elements, if they lie in plain memory.
    pub(crate) fn on_host(&self) -> Option<&[f32]> {
        match self {
            #[cfg(feature = "cpu")]
            Self::Memory(_) | Self::Prefix(_) => Some(self.floats()),
            #[cfg(feature = "burn")]
            Self::Burn(_) => None,
        }
    }

    /// Like `on_host`, if no clone shares them either.
    pub(crate) fn on_host_mut(&mut self) -> Option<&mut [f32]> {
        match self {
            #[cfg(feature = "cpu")]
            Self::Memory(floats) => Some(Arc::get_mut(floats)?),
            #[cfg(feature = "cpu")]
            Self::Prefix(_) => None,
            #[cfg(feature = "burn")]
            Self::Burn(_) => None,
        }
    }

    #[cfg(feature = "cpu")]
    pub(super) fn floats(&self) -> &[f32] {
        match self {
            Self::Memory(floats) => floats,
            Self::Prefix(floats) => floats,
            #[cfg(feature = "burn")]
            Self::Burn(_) => panic!("a buffer goes to the backend that made it"),
        }
    }

    #[cfg(feature = "burn")]
    pub(super) fn tensor(&self) -> Tensor<1> {
        match self {
            Self::Burn(tensor) => tensor.clone(),
            #[cfg(feature = "cpu")]
            Self::Memory(_) | Self::Prefix(_) => {
                panic!("a buffer goes to the backend that made it")
            }
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Buffer")
    }
}
