//! Loading and running, with a model whose code is written as the compiler would write it.
#![cfg(feature = "cpu")]

#[path = "support/native_or_worker.rs"]
mod native_or_worker;
#[path = "support/sketch.rs"]
mod sketch;

use onnx_kiln::backend::Engine;
use onnx_kiln::backend::cpu::Cpu;
use onnx_kiln::ops::Run as _;
use onnx_kiln::plan::program::IDENTITY;
use onnx_kiln::plan::{Dtype, Header, Interface, Pinned, Precision, call, inputs};
use onnx_kiln::{
    Catalog, Context, Error, ErrorKind, LoadOptions, Loader, Model, Pending, Result, Run, SLICE,
    Session, Value,
};
use onnx_kiln_onnx::Reader;
use pollster::block_on;
use sketch::sketch;
use web_time::Instant;

const LOOKUP: &str =
    "input ids i64 n; input unused f32 n 2; weight table f32 50 2; const sum f32 2 1 = 1 1
                      rows = Gather table ids; y = MatMul rows sum; output y";

/// Stands for a slow call with a large result.
async fn take_long(cx: &Context<'_>) -> Result<()> {
    let started = Instant::now();
    while started.elapsed() <= SLICE {}
    cx.checkpoint(&Value::from_integers(
        Dtype::U8,
        &[1 << 18],
        std::iter::repeat(0),
    )?)
    .await;
    Ok(())
}

fn prepare<'a>(cx: &'a Context<'a>) -> Pending<'a> {
    Box::pin(async move {
        let pack = call::PackMatrix {
            precision: Precision::Single,
        };
        cx.put(
            5,
            pack.run(
                cx.at(1),
                inputs::PackMatrix {
                    weights: cx.take(1),
                },
            )?,
        );
        take_long(cx).await
    })
}

fn forward<'a>(cx: &'a Context<'a>) -> Pending<'a> {
    Box::pin(async move {
        let rows = call::Gather { axis: 0 }.run(
            cx.at(0),
            inputs::Gather {
                data: cx.get(0),
                indices: cx.take(2),
            },
        )?;
        take_long(cx).await?;
        let inputs = inputs::Linear {
            x: rows,
            weights: cx.get(5),
            bias: Value::absent(),
            operands: Vec::new(),
        };
        cx.put(
            4,
            call::Linear {
                program: IDENTITY.into(),
            }
            .run(cx.at(1), inputs)?,
        );
        Ok(())
    })
}

fn catalog(pinned: &[(usize, &'static [u8])]) -> Catalog {
    let fingerprint = Reader::read(&sketch(LOOKUP)).unwrap().fingerprint();
    let main = Interface {
        inputs: vec![2, 3].into(),
        outputs: vec![4].into(),
    };
    let header = Header {
        pinned: pinned
            .iter()
            .map(|&(slot, bytes)| Pinned {
                slot,
                bytes: bytes.into(),
            })
            .collect(),
        output_types: vec![Dtype::F32].into(),
        frame_len: 6,
        kept: vec![0, 5].into(),
        bodies: vec![main].into(),
        ..Header::default()
    };
    let model = Box::leak(Box::new(Model {
        fingerprint,
        header,
        prepare,
        bodies: &[forward],
    }));
    Catalog {
        compiled: vec![&*model].leak(),
        general: None,
    }
}

fn loader_of(catalog: Catalog, sha256: Option<&str>) -> Loader {
    Loader::new(
        &Engine::Cpu(Cpu::new()),
        catalog,
        "/models/a.onnx?v=2",
        sha256,
    )
}

fn loader(pinned: &[(usize, &'static [u8])], sha256: Option<&str>) -> Loader {
    loader_of(catalog(pinned), sha256)
}

fn finish(
    mut loader: Loader,
    bytes: &[u8],
    options: LoadOptions,
    pause: fn() -> Result<()>,
) -> Result<Session> {
    bytes.chunks(7).try_for_each(|piece| loader.push(piece))?;
    assert_eq!(loader.end_file()?, None);
    block_on(loader.finish(options, &|| Box::pin(async move { pause() })))
}

fn load(text: &str) -> Result<Session> {
    finish(
        loader(&[], None),
        &sketch(text),
        LoadOptions::default(),
        || Ok(()),
    )
}

fn run(session: &Session, ids: &[i128], unused: (Dtype, &[usize])) -> Result<Vec<f32>> {
    run_pausing(session, ids, unused, &|| Ok(()))
}

fn run_pausing(
    session: &Session,
    ids: &[i128],
    unused: (Dtype, &[usize]),
    pause: &dyn Fn() -> Result<()>,
) -> Result<Vec<f32>> {
    let ids = Value::from_integers(Dtype::I64, &[ids.len()], ids.iter().copied())?;
    let how = Run {
        profile: true,
        reads: &[],
        known: &[],
        pause: &|| Box::pin(std::future::ready(pause())),
    };
    let computed = block_on(session.run(
        vec![ids, Value::from_integers(unused.0, unused.1, 0..)?],
        how,
    ))?;
    let nodes: Vec<_> = computed
        .profile
        .iter()
        .flatten()
        .map(|timing| timing.node.op.as_str())
        .collect();
    assert_eq!(nodes, ["Gather", "MatMul"]);
    Ok(bytemuck::pod_collect_to_vec(
        block_on(session.read(0, &computed.outputs[0]))?.as_bytes(),
    ))
}

fn assert_fails<T>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error = outcome.err().expect("it succeeded");
    assert!(
        error.kind() == kind && error.to_string().contains(words),
        "{error:?}"
    );
}

#[native_or_worker::test]
fn the_weights_come_from_the_file() {
    let result = |text: &str| run(&load(text).unwrap(), &[0, -1], (Dtype::F32, &[2, 2])).unwrap();
    assert_eq!(result(LOOKUP), [3.0 / 8.0, 199.0 / 8.0]);
    assert_eq!(result(&LOOKUP.replace("= 1 1", "= 8 0")), [1.0, 99.0]);
    assert_eq!(
        run(&load(LOOKUP).unwrap(), &[], (Dtype::F32, &[0, 2])).unwrap(),
        [0.0_f32; 0]
    );
}

#[native_or_worker::test]
fn files_that_do_not_fit_are_refused_with_their_url() {
    let (bytes, plain, go_on) = (sketch(LOOKUP), LoadOptions::default, || Ok(()));
    assert_fails(
        load(&LOOKUP.replace("50 2", "51 2")),
        ErrorKind::ModelNotCompiled,
        "`onnx-kiln build a.onnx --out DIR`",
    );
    assert_fails(
        finish(loader(&[(1, &[0; 8])], None), &bytes, plain(), go_on),
        ErrorKind::ModelNotCompiled,
        "constant 'sum'",
    );
    assert_fails(
        finish(loader(&[], Some("AB")), &bytes, plain(), go_on),
        ErrorKind::ChecksumMismatch,
        ", not ab.",
    );
    assert_fails(
        finish(loader(&[], None), &bytes[..300], plain(), go_on),
        ErrorKind::ModelTruncated,
        "a.onnx?v=2 is truncated",
    );
}

#[native_or_worker::test]
fn a_pause_can_cancel_the_load() {
    let cancel = || Err(Error::new(ErrorKind::Aborted, "stop"));
    assert_fails(
        finish(
            loader(&[], None),
            &sketch(LOOKUP),
            LoadOptions::default(),
            cancel,
        ),
        ErrorKind::Aborted,
        "stop",
    );
}

#[native_or_worker::test]
fn a_pause_can_run_another_session_or_stop_the_run() {
    let (session, other) = (
        load(LOOKUP).unwrap(),
        load(&LOOKUP.replace("= 1 1", "= 8 0")).unwrap(),
    );
    let (unused, in_between) = (
        (Dtype::F32, &[1, 2][..]),
        std::cell::RefCell::new(Vec::new()),
    );
    let run_other =
        || run(&other, &[1], unused).map(|result| in_between.borrow_mut().extend(result));
    assert_eq!(
        run_pausing(&session, &[0], unused, &run_other).unwrap(),
        [0.375]
    );
    assert_eq!(in_between.take(), [3.0]);

    let stop = || Err(Error::new(ErrorKind::Aborted, "stop"));
    assert_fails(
        run_pausing(&session, &[0], unused, &stop),
        ErrorKind::Aborted,
        "stop",
    );
    assert_eq!(run(&session, &[0], unused).unwrap(), [0.375]);
}

#[native_or_worker::test]
fn bad_inputs_are_named_and_leave_the_session_whole() {
    let (session, f32) = (load(LOOKUP).unwrap(), Dtype::F32);
    let past_the_table = "Node 'rows' (Gather): 'ids' holds 50 at [1], but 'table' has 50 rows.";
    assert_fails(
        run(&session, &[3, 50], (f32, &[2, 2])),
        ErrorKind::IndexOutOfRange,
        past_the_table,
    );
    assert_fails(
        run(&session, &[1 << 32], (f32, &[1, 2])),
        ErrorKind::IndexOutOfRange,
        "4294967296",
    );
    assert_fails(
        run(&session, &[1], (Dtype::I32, &[1, 2])),
        ErrorKind::InputType,
        "'unused' has the type int32",
    );
    assert_fails(
        run(&session, &[1], (f32, &[1, 3])),
        ErrorKind::InputShape,
        "[1, 3], but the model takes [n, 2]",
    );
    // Both inputs call their first dimension `n`, which does not bind them.
    assert_eq!(run(&session, &[0], (f32, &[4, 2])).unwrap(), [0.375]);
    assert_eq!(run(&session, &[0], (f32, &[1, 2])).unwrap(), [0.375]);
}

#[native_or_worker::test]
fn a_fixed_dimension_is_enforced() {
    let options = LoadOptions {
        dims: vec![("n".into(), 2)],
        capture: false,
    };
    let session = finish(loader(&[], None), &sketch(LOOKUP), options, || Ok(())).unwrap();
    assert_fails(
        run(&session, &[1], (Dtype::F32, &[1, 2])),
        ErrorKind::InputShape,
        "the model takes [2]",
    );
}

#[cfg(feature = "any")]
mod general {
    use super::*;

    fn load(
        text: &str,
        pinned: &[(usize, &'static [u8])],
        pause: fn() -> Result<()>,
    ) -> Result<Session> {
        let catalog = Catalog {
            general: Some(onnx_kiln::GENERAL),
            ..catalog(pinned)
        };
        finish(
            loader_of(catalog, None),
            &sketch(text),
            LoadOptions::default(),
            pause,
        )
    }

    #[native_or_worker::test]
    fn it_takes_the_files_that_no_compiled_model_fits() {
        let outcome = |text: &str, pinned| {
            let session = load(text, pinned, || Ok(())).unwrap();
            (
                session.is_compiled(),
                run(&session, &[0], (Dtype::F32, &[1, 2])).unwrap(),
            )
        };
        assert_eq!(outcome(LOOKUP, &[]), (true, vec![0.375]));
        assert_eq!(
            outcome(&LOOKUP.replace("50 2", "51 2"), &[]),
            (false, vec![0.375])
        );
        assert_eq!(outcome(LOOKUP, &[(1, &[0; 8])]), (false, vec![0.375]));
    }

    #[native_or_worker::test]
    fn it_names_every_node_that_it_cannot_run() {
        let nodes: String = (0..5)
            .map(|at| format!("v{} = Frobnicate v{at};", at + 1))
            .collect();
        let text = format!(
            "input v0 f32 2; output y; {nodes} y = Relu v5 mood=1; z = Relu v0 mood=1; output z"
        );
        let error = load(&text, &[], || Ok(())).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::ModelUnsupported);
        for words in [
            "a.onnx",
            "Frobnicate at 'v1', 'v2', 'v3', 'v4', 'v5':",
            "Relu at 'z': its attribute 'mood'",
        ] {
            assert!(error.to_string().contains(words), "{error}");
        }
    }

    #[native_or_worker::test]
    fn a_pause_can_cancel_the_planning() {
        // The last node would be refused, so only a pause ahead of it gives another error.
        const DEPTH: usize = 30_000;
        let nodes: String = (0..DEPTH)
            .map(|at| format!("v{} = Mish v{at};", at + 1))
            .collect();
        let text = format!("input v0 f32 2; output y; {nodes} y = Frobnicate v{DEPTH}");
        let cancel = || Err(Error::new(ErrorKind::Aborted, "stop"));
        assert_fails(load(&text, &[], cancel), ErrorKind::Aborted, "stop");
    }
}
