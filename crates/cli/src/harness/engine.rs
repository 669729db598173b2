//! The places where a model can run.

use onnx_kiln_wire::{Device, Provider};

use crate::build::NATIVE;

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Browser,
    Native(Device),
    /// With this provider.
    Remote(Provider),
}

/// One engine build, and the settings that select it.
#[derive(Clone)]
pub struct Engine {
    pub name: String,
    pub threads: u32,
    pub place: Place,
    /// Whether it is skipped on a machine without its device.
    pub is_optional: bool,
}

impl Engine {
    pub fn remote(provider: Provider) -> Self {
        Self {
            name: format!("remote-{}", provider.name()),
            threads: 1,
            place: Place::Remote(provider),
            is_optional: false,
        }
    }

    pub fn is_gpu(&self) -> bool {
        self.name == "webgpu" || self.place == Place::Native(Device::Gpu)
    }

    /// The name of the build that holds it.
    pub fn build(&self) -> &str {
        if self.place == Place::Browser {
            &self.name
        } else {
            NATIVE
        }
    }
}
