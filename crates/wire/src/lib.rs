//! What passes between a native host and the program that starts it: flags, and frames over its standard streams.
//!
//! A host answers each request with one reply, in order, and exits when its input ends.

mod flags;
pub mod frame;
mod messages;
mod serve_options;

pub use flags::{Pipe, Provider, Serve, ServedModel};
pub use messages::*;
pub use serve_options::{ServeOptions, TOKEN_VARIABLE};

/// The place of the host in a package, under Node's names for this system and processor.
pub fn host_path() -> String {
    use std::env::consts::{ARCH, EXE_SUFFIX, OS};
    let node_name = |name| match name {
        "macos" => "darwin",
        "windows" => "win32",
        "x86_64" => "x64",
        "aarch64" => "arm64",
        other => other,
    };
    format!("native/{}-{}/onnx-kiln-host{EXE_SUFFIX}", node_name(OS), node_name(ARCH))
}
