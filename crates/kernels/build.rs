//! Names the conditions that the kernels are compiled under.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(simd128, avx2, neon, portable, relaxed, byte_products)");
    let features = var("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
    let has = |wanted: &str| features.split(',').any(|feature| feature == wanted);
    let vectors = match var("CARGO_CFG_TARGET_ARCH").unwrap_or_default().as_str() {
        "wasm32" if has("simd128") || var("CARGO_FEATURE_SIMD128").is_ok() => "simd128",
        "x86_64" if has("avx2") && has("fma") => "avx2",
        "aarch64" if has("neon") => "neon",
        _ => "portable",
    };
    println!("cargo::rustc-cfg={vectors}");
    let relaxed = vectors == "simd128" && var("CARGO_FEATURE_RELAXED_SIMD").is_ok();
    if relaxed {
        println!("cargo::rustc-cfg=relaxed");
    }
    // Whether multiplying bytes is faster than widening them first.
    if relaxed || vectors == "avx2" || (vectors == "neon" && has("dotprod")) {
        println!("cargo::rustc-cfg=byte_products");
    }
}
