//! The manual and the published types list the codes that `ErrorKind` declares.

use onnx_kiln_plan::ErrorKind;

fn missing_from(text: &str, quote: char) -> Vec<&'static str> {
    let codes = ErrorKind::ALL.iter().map(|kind| kind.code());
    codes
        .filter(|code| !text.contains(&format!("{quote}{code}{quote}")))
        .collect()
}

#[test]
fn each_code_is_explained_and_typed() {
    let manual = include_str!("../../../docs/errors.md");
    let types = include_str!("../../../js/protocol.ts");
    assert_eq!(missing_from(manual, '`'), [""; 0]);
    assert_eq!(missing_from(types, '\''), [""; 0]);
}
