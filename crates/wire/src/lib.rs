//! What passes between a native host and the program that starts it: flags, and frames over its standard streams.
//!
//! A host answers each request but `Cancel` with one reply, in order, and exits when its input ends.

mod code;
mod flags;
pub mod frame;
mod messages;
mod percentile;
mod serve_options;

pub use code::Code;
pub use flags::{Pipe, Provider, ServedModel};
pub use messages::*;
pub use onnx_kiln_plan::ErrorKind;
pub use percentile::percentile;
pub use serve_options::{ServeOptions, TOKEN_VARIABLE};

pub fn host_name() -> String {
    format!("onnx-kiln-host{}", std::env::consts::EXE_SUFFIX)
}

/// The place of the host in a package, under Node's names for this system and processor.
pub fn host_path() -> String {
    use std::env::consts::{ARCH, OS};
    let node_name = |name| match name {
        "macos" => "darwin",
        "windows" => "win32",
        "x86_64" => "x64",
        "aarch64" => "arm64",
        other => other,
    };
    format!(
        "native/{}-{}/{}",
        node_name(OS),
        node_name(ARCH),
        host_name()
    )
}
