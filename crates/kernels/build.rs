//! Names the two conditions that the kernels are compiled under.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(simd128, relaxed)");
    let features = var("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
    if features.split(',').any(|feature| feature == "simd128") {
        println!("cargo::rustc-cfg=simd128");
        if var("CARGO_FEATURE_RELAXED_SIMD").is_ok() {
            println!("cargo::rustc-cfg=relaxed");
        }
    }
}
