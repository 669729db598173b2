use std::time::Instant;

use onnx_kiln::plan::{Header, Interface};
use onnx_kiln::{Context, Model, Pending, SLICE};
use onnx_kiln_onnx::{Dim, Dtype, Port, Reader, write};

use super::*;

const PANICS: u8 = 1;
const NEVER_ENDS: u8 = 2;

/// One node, from the byte `x` to the byte `y`.
fn file() -> Vec<u8> {
    let port = |name: &str| Port {
        name: name.into(),
        dtype: Dtype::U8,
        shape: Some(vec![Dim::Fixed(1)]),
    };
    let node = write::node("Abs", &["x"], &["y"], Vec::new());
    write::model(
        write::graph(&[node], &[], &[port("x")], &[port("y")]),
        &[("", 17)],
    )
    .0
}

/// The input says how it misbehaves.
fn forward<'a>(cx: &'a Context<'a>) -> Pending<'a> {
    Box::pin(async move {
        let x = cx.at(0).take(0);
        let (fault, started) = (x.to_bytes()?[0], Instant::now());
        assert!(fault != PANICS, "as asked");
        while fault == NEVER_ENDS && started.elapsed() < 1000 * SLICE {
            cx.checkpoint(&x).await;
        }
        cx.put(1, x);
        Ok(())
    })
}

fn host_of(models: Vec<&'static Model>) -> Host {
    Host::new(
        Provider::Burn,
        1,
        Catalog {
            compiled: models.leak(),
            general: None,
        },
    )
}

fn loaded_host() -> Host {
    let fingerprint = Reader::read(&file()).unwrap().fingerprint();
    let main = Interface {
        inputs: vec![0].into(),
        outputs: vec![1].into(),
    };
    let header = Header {
        output_types: vec![Dtype::U8].into(),
        frame_len: 2,
        bodies: vec![main].into(),
        ..Header::default()
    };
    let model = Model {
        fingerprint,
        header,
        prepare: |_| Box::pin(async { Ok(()) }),
        bodies: &[forward],
    };
    let mut host = host_of(vec![Box::leak(Box::new(model))]);
    let loaded = replies(
        &mut host,
        &[(load(json!({ "bytes": file().len() })), &file())],
    );
    assert_eq!(loaded[0]["ok"]["rung"], "cpu", "{loaded:?}");
    host
}

fn load(model: Value) -> Value {
    json!({ "op": "load", "key": "k", "name": "m.onnx", "device": "cpu", "model": model })
}

fn run() -> Value {
    json!({ "op": "run", "key": "k", "inputs": [{ "name": "x", "type": "uint8", "dims": [1], "bytes": 1 }] })
}

fn replies(host: &mut Host, requests: &[(Value, &[u8])]) -> Vec<Value> {
    let (mut input, mut output) = (Vec::new(), Vec::new());
    requests
        .iter()
        .for_each(|(request, body)| frame::write(&mut input, request, &[body]).unwrap());
    let ended = host.answer_all(io::Cursor::new(input), &mut output);
    let mut output = &output[..];
    let next = || {
        let (reply, body_bytes) = frame::read_head::<Value>(&mut output).ok()?;
        output = &output[body_bytes as usize..];
        Some(reply.unwrap())
    };
    let replies: Vec<Value> = std::iter::from_fn(next).collect();
    assert_eq!(
        ended.is_err(),
        replies.iter().any(|reply| reply["error"]["fatal"] == true)
    );
    replies
}

fn codes(replies: &[Value]) -> Vec<&str> {
    replies
        .iter()
        .map(|reply| reply["error"]["code"].as_str().unwrap_or("ok"))
        .collect()
}

#[test]
fn a_refused_request_leaves_the_stream_in_step() {
    let page = [&b"<!DOCTYPE html><html>"[..], &[b' '; 1 << 20]].concat();
    let requests: [(Value, &[u8]); 6] = [
        (json!({ "op": "dance" }), b"steps"),
        (load(json!({ "bytes": page.len() })), &page),
        (load(json!({ "file": "no/such/file.onnx" })), b""),
        (run(), b"stray"),
        (json!({ "op": "release", "key": "k" }), b""),
        (json!({ "op": "hello" }), b""),
    ];
    let replies = replies(&mut host_of(Vec::new()), &requests);
    assert_eq!(
        codes(&replies[..4]),
        [
            "invalid-argument",
            "model-html",
            "file-unreadable",
            "session-unknown"
        ]
    );
    assert_eq!(
        replies[4..],
        [
            json!({ "ok": null }),
            json!({ "ok": { "version": 1, "threads": 1 } })
        ]
    );
}

#[test]
fn a_long_run_is_stopped_by_a_cancel_or_the_end_of_the_input() {
    let cancel = (json!({ "op": "cancel" }), &b""[..]);
    let (endless, short) = ((run(), &[NEVER_ENDS][..]), (run(), &[0][..]));
    let requests = [
        endless.clone(),
        cancel.clone(),
        short.clone(),
        cancel,
        short,
        endless,
    ];
    assert_eq!(
        codes(&replies(&mut loaded_host(), &requests)),
        ["aborted", "ok", "ok", "aborted"]
    );
}

#[test]
fn a_panic_names_its_node_and_costs_one_run_on_the_cpu_but_the_host_on_a_gpu() {
    panics::watch();
    let (mut host, requests) = (loaded_host(), [(run(), &[PANICS][..]), (run(), &[0][..])]);
    let on_cpu = replies(&mut host, &requests);
    assert_eq!(codes(&on_cpu), ["panic", "ok"]);
    assert_eq!(
        on_cpu[0]["error"]["message"],
        "Node 'y' (Abs): The engine panicked: as asked"
    );

    host.sessions
        .values_mut()
        .for_each(|session| session.rung = "vulkan");
    let on_gpu = replies(&mut host, &requests);
    assert_eq!(
        (codes(&on_gpu), &on_gpu[0]["error"]["fatal"]),
        (vec!["panic"], &json!(true))
    );
}
