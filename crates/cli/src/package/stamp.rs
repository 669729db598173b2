//! Marks an engine's two files with their build, so that the worker can refuse a stale one before running it.

/// Read by js/worker/engine-files.ts.
const SECTION: &[u8] = b"onnx-kiln";

/// Wraps wasm-bindgen's script in a function: it holds one instance, and a panic calls for a fresh one.
///
/// The parameters shadow globals. The worker passes a `queueMicrotask` that catches traps, and no `document`.
pub fn glue(script: &str, stamp: &str) -> String {
    let stamp = serde_json::Value::from(stamp);
    // Each comment has its lines to itself, and no string spans two.
    let is_code = |line: &&str| !["/**", "*", "//"].iter().any(|mark| line.starts_with(mark));
    let lines: Vec<&str> = script.lines().map(str::trim).filter(is_code).collect();
    let script = lines.join("\n");
    format!(
        "export const stamp = {stamp};\n\
         export default function (queueMicrotask, document) {{\n{script}\nreturn wasm_bindgen;\n}}\n"
    )
}

/// Appends a custom section that holds the stamp.
pub fn wasm(mut module: Vec<u8>, stamp: &str) -> Vec<u8> {
    let section = [&leb128(SECTION.len()), SECTION, stamp.as_bytes()].concat();
    module.push(0);
    module.extend(leb128(section.len()));
    module.extend(section);
    module
}

fn leb128(mut value: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_stamp_gets_a_two_byte_length() {
        let stamped = wasm(vec![9], &"x".repeat(200));
        assert_eq!(stamped[..5], [9, 0, 0xd2, 0x01, 9]);
        assert_eq!(stamped.len(), 4 + 210);
    }
}
