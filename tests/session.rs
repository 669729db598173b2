//! Loading and running, with a model whose code is written as the compiler would write it.
#![cfg(feature = "cpu")]

#[path = "support/native_or_worker.rs"]
mod native_or_worker;
#[path = "support/sketch.rs"]
mod sketch;

use onnx_kiln::backend::Engine;
use onnx_kiln::backend::cpu::Cpu;
use onnx_kiln::ops::{self, Dtype, Step, Tail};
use onnx_kiln::{
    Context, Error, ErrorKind, LoadOptions, Loader, Model, Pending, Result, Run, SLICE, Session,
    Value,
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
        cx.put(
            5,
            ops::pack_matrix(cx.at(1), cx.take(1), ops::Precision::Single)?,
        );
        take_long(cx).await
    })
}

fn forward<'a>(cx: &'a Context<'a>) -> Pending<'a> {
    Box::pin(async move {
        let rows = ops::gather(cx.at(0), cx.get(0), cx.take(2), 0)?;
        take_long(cx).await?;
        let tail = Tail {
            bias: Value::absent(),
            operands: Vec::new(),
            program: &[Step::Load(0)],
        };
        cx.put(4, ops::linear(cx.at(1), rows, cx.get(5), tail)?);
        Ok(())
    })
}

fn loader(pinned: &'static [(usize, &'static [u8])], sha256: Option<&str>) -> Loader {
    let fingerprint = Reader::read(&sketch(LOOKUP)).unwrap().fingerprint();
    let (fixed_dims, exposed, output_types) = (&[], &[], &[Dtype::F32]);
    let model = Model {
        fingerprint,
        pinned,
        fixed_dims,
        exposed,
        output_types,
        frame_len: 6,
        kept: &[0, 5],
        prepare,
        forward,
    };
    Loader::new(
        &Engine::Cpu(Cpu::new()),
        &[Box::leak(Box::new(model))],
        "/models/a.onnx?v=2",
        sha256,
    )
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
