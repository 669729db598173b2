use axum::body::Bytes;
use onnx_kiln_onnx::strings;
use onnx_kiln_wire::{ErrorKind, Ran};
use serde_json::{Value, json};

use super::datatype::{DATATYPES, Datatype};
use super::request::{self, Inference};
use super::response::{self, Encoded, Mode};
use crate::error::Result;
use crate::hosts::Outcome;
use crate::quota::Quota;

fn read(json: &str, binary: &[u8]) -> Result<Inference> {
    let body = Bytes::from([json.as_bytes(), binary].concat());
    request::read(
        &body,
        Some(json.len() as u64),
        &Quota::new(1, 1 << 20).account(None),
    )
}

fn one(datatype: &str, shape: &str, data: &str) -> Result<Inference> {
    read(
        &format!(
            r#"{{"inputs":[{{"name":"x","datatype":"{datatype}","shape":{shape},"data":{data}}}]}}"#
        ),
        &[],
    )
}

/// The response of a model that returns its inputs.
fn echo(inference: Inference, mode: Mode, times_ms: Vec<f64>) -> Encoded {
    let Inference {
        inputs,
        elements,
        wanted,
    } = inference;
    let outcome = Outcome {
        ran: Ran {
            outputs: inputs,
            times_ms,
        },
        body: elements.concat().into(),
        device: "d".into(),
    };
    response::write(
        "m",
        &wanted,
        mode,
        outcome,
        &Quota::new(1, 1 << 20).account(None),
    )
    .unwrap()
}

const DATA: Mode = Mode {
    data: true,
    perf: false,
};

#[test]
fn every_element_survives_json_within_its_stated_length() {
    let mut random = fastrand::Rng::with_seed(1);
    for datatype in &DATATYPES {
        let Some(bytes) = datatype.bytes else {
            continue;
        };
        for _ in 0..20_000 {
            let most = if datatype.name == "BOOL" { 1 } else { 255 };
            let element: Vec<u8> = (0..bytes).map(|_| random.u8(..=most)).collect();
            let (mut text, mut again) = (Vec::new(), Vec::new());
            (datatype.print)(&element, &mut text);
            let text = String::from_utf8(text).unwrap();
            assert!(text.len() < datatype.text_bytes, "{} {text}", datatype.name);
            (datatype.parse)(&text, &mut again).unwrap();
            assert!(
                again == element || text == "\"NaN\"",
                "{} {text}",
                datatype.name
            );
        }
    }
}

#[test]
fn strings_cross_as_json_and_as_binary() {
    let data = r#"[["", "[é"], ["a\"\u0000", "1"]]"#;
    let packed = strings::pack(["", "[é", "a\"\0", "1"]);
    let from_json = one("BYTES", "[2,2]", data).unwrap();
    assert_eq!(from_json.elements[0], packed);
    assert_eq!(from_json.inputs[0].bytes, packed.len() as u64);

    let input = json!({ "name": "x", "datatype": "BYTES", "shape": [4], "parameters": { "binary_data_size": packed.len() } });
    let from_binary = read(&json!({ "inputs": [input] }).to_string(), &packed).unwrap();
    let response: Value = serde_json::from_slice(&echo(from_binary, DATA, vec![]).body).unwrap();
    assert_eq!(
        response["outputs"][0]["data"],
        json!(["", "[é", "a\"\0", "1"])
    );

    let error = one("BYTES", "[2]", r#"["a", 1]"#).err().unwrap();
    assert!(error.message.contains("holds 1 at 1"), "{error}");
}

#[test]
fn extremes_come_back_as_they_were_sent() {
    for (datatype, data) in [
        (
            "INT64",
            "[-9223372036854775808,9223372036854775807,9007199254740993]",
        ),
        ("UINT64", "[0,18446744073709551615,9007199254740993]"),
        ("FP16", "[65504.0,-0.0,0.099975586]"),
        ("FP32", r#"["NaN","Infinity","-Infinity"]"#),
        ("BOOL", "[true,false,true]"),
    ] {
        let body = String::from_utf8(echo(one(datatype, "[3]", data).unwrap(), DATA, vec![]).body)
            .unwrap();
        assert!(body.contains(&format!(r#""data":{data}"#)), "{body}");
        serde_json::from_str::<Value>(&body).unwrap();
    }
}

#[test]
fn a_value_that_its_type_cannot_hold_is_refused() {
    for (datatype, values) in [
        (
            "UINT8",
            &["256", "-1", "1.5", "\"1\"", "null", "true", "{}"][..],
        ),
        (
            "INT64",
            &[
                "9223372036854775808",
                "9007199254740993.0",
                "1e300",
                "\"NaN\"",
            ],
        ),
        ("FP16", &["65520"]),
        ("FP32", &["1e39", "null", "\"nan\"", "\"1\""]),
        ("BOOL", &["1", "\"true\""]),
    ] {
        for value in values {
            let error = one(datatype, "[1]", &format!("[{value}]"))
                .err()
                .expect(value);
            assert_eq!(
                (error.code, error.message.contains(value)),
                (ErrorKind::InputType.into(), true),
                "{error}"
            );
        }
    }
    assert_eq!(
        one("INT8", "[2]", "[3.0,-1e2]").unwrap().elements[0],
        [3, 156][..]
    );
    assert!(Datatype::named("BF16").is_none());
}

#[test]
fn data_is_flat_or_nested_as_its_shape() {
    for (shape, data, length) in [
        ("[2,3]", "[1,2,3,4,5,6]", 6),
        ("[2,3]", "[ [1,2,3] , [4,5,6] ]", 6),
        ("[]", "[1]", 1),
        ("[]", "1", 1),
        ("[2,0]", "[]", 0),
        ("[2,0]", "[[],[]]", 0),
    ] {
        assert_eq!(
            one("UINT8", shape, data).unwrap().elements[0],
            [1, 2, 3, 4, 5, 6][..length]
        );
    }
    let deep = format!("{}1{}", "[".repeat(100_000), "]".repeat(100_000));
    for data in [
        "[1,2,3,4,5]",
        "[1,2,3,4,5,6,7]",
        "[[1,2],[3,4],[5,6]]",
        "[[1,2,3],4]",
        "[1,2,3,4,5,[6]]",
        "123456",
        &deep,
    ] {
        assert_eq!(
            one("UINT8", "[2,3]", data).err().expect(data).code,
            ErrorKind::InputLength.into()
        );
    }
    assert_eq!(
        one("FP64", "[4294967296,4294967296]", "[]")
            .err()
            .unwrap()
            .code,
        ErrorKind::InputLength.into()
    );
}

#[test]
fn binary_and_json_tensors_mix_in_both_directions() {
    let binary = |name, size| json!({ "name": name, "datatype": "INT8", "shape": [size], "parameters": { "binary_data_size": size } });
    let request = json!({
        "id": "a\"b",
        "parameters": { "binary_data_output": true },
        "inputs": [binary("a", 2), { "name": "b", "datatype": "INT8", "shape": [1], "data": [9] }, binary("c", 1)],
        "outputs": [{ "name": "a", "parameters": { "binary_data": false } }, { "name": "b" }, { "name": "c" }],
    });
    let Encoded { body, json_bytes } = echo(
        read(&request.to_string(), &[1, 2, 3]).unwrap(),
        DATA,
        vec![],
    );
    let (json, rest) = body.split_at(json_bytes.unwrap());
    let outputs = json!([{ "name": "a", "datatype": "INT8", "shape": [2], "data": [1, 2] }, binary("b", 1), binary("c", 1)]);
    let expected =
        json!({ "model_name": "m", "model_version": "1", "id": "a\"b", "outputs": outputs });
    assert_eq!(
        (serde_json::from_slice::<Value>(json).unwrap(), rest),
        (expected, &[9, 3][..])
    );

    for (bytes, cause) in [
        (&[1, 2][..], "'c' needs 1 bytes"),
        (&[1, 2, 3, 4], "belong to no input"),
    ] {
        assert!(
            read(&request.to_string(), bytes)
                .err()
                .unwrap()
                .message
                .contains(cause)
        );
    }
}

#[test]
fn a_malformed_request_is_told_its_cause() {
    let x = r#"{"name":"x","datatype":"INT8","shape":[],"data":[1]}"#;
    for (json, cause) in [
        ("".into(), "EOF"),
        ("{}".into(), "missing field `inputs`"),
        (format!(r#"{{"inputs":[{x},{x}]}}"#), "'x' twice"),
        (
            format!(r#"{{"inputs":[{}]}}"#, [x; 4097].join(",")),
            "limit of 4096",
        ),
        (
            format!(
                r#"{{"inputs":[{}]}}"#,
                x.replace("[]", &format!("{:?}", [1; 33]))
            ),
            "limit of 32",
        ),
        (
            format!(r#"{{"inputs":[{}]}}"#, x.replace("[]", "[-1]")),
            "-1",
        ),
        (
            format!(r#"{{"inputs":[{}]}}"#, x.replace("data\"", "other\"")),
            "either `data`",
        ),
        (
            r#"{"inputs":[],"outputs":[{"name":"y","parameters":{"classification":3}}]}"#.into(),
            "classification",
        ),
        (
            r#"{"inputs":[],"outputs":[{"name":"y","parameters":{"shared_memory_region":"r"}}]}"#
                .into(),
            "shared_memory",
        ),
        (
            r#"{"inputs":[],"parameters":{"sequence_id":7}}"#.into(),
            "sequence_id",
        ),
    ] {
        let error = read(&json, &[]).err().expect(cause);
        assert!(
            error.status == 400 && error.message.contains(cause),
            "{error}"
        );
    }
}

#[test]
fn perf_alone_gives_timings_and_no_outputs() {
    let times = (1..=20).rev().map(f64::from).collect();
    let encoded = echo(
        one("INT8", "[]", "1").unwrap(),
        Mode {
            data: false,
            perf: true,
        },
        times,
    );
    let json: Value = serde_json::from_slice(&encoded.body).unwrap();
    assert_eq!(json["outputs"], json!([]));
    assert_eq!(
        json["parameters"],
        json!({ "perf_median_ms": 10.5, "perf_p95_ms": 19.05, "perf_runs": 20, "perf_device": "d" })
    );
}
