//! Which calls a GPU is offered, and where it still waits. tests/gpu/heads.test.mjs counts the waits of real runs.

#[path = "../../../tests/support/sketch.rs"]
mod sketch;

use onnx_kiln_compiler::{Options, compile_graph};
use onnx_kiln_onnx::Reader;
use onnx_kiln_plan::{Call, Instruction, MAIN_BODY};

const SCORES: &str =
    "input x f32 n 100; weight table f32 100 8; const k i64 1 = 5; const ten i64 = 10; output y
                      s = Sigmoid x;";

/// An offered call has a `?`, and a read that a GPU waits for has the number of its tensors.
fn describe(instruction: &Instruction) -> Option<String> {
    let name = instruction.call.declaration().name;
    match &instruction.call {
        Call::Read(read) if !read.is_optional => {
            Some(format!("Read{}", instruction.arguments.len()))
        }
        _ => instruction.is_offered.then(|| format!("{name}?")),
    }
}

/// The offers and the reads of a run, and the operators that `check` names.
fn placed(text: &str) -> [String; 2] {
    let graph = Reader::read(&sketch::sketch(&format!("{SCORES}{text}"))).unwrap();
    let compiled = compile_graph(&graph, &Options::default()).unwrap();
    let run = compiled.plan.bodies[MAIN_BODY].iter();
    let calls: Vec<String> = run.filter_map(describe).collect();
    let reported = compiled.report.gpu_reads.iter();
    let waiting: Vec<&str> = reported.map(|problem| &*problem.op).collect();
    [calls.join(" "), waiting.join(" ")]
}

#[test]
fn positions_and_their_arithmetic_feed_a_gather_without_a_read() {
    assert_eq!(
        placed("i = ArgMax s axis=1; j = Div i ten; y = Gather table j"),
        ["Reduce? DecodePositions? ExactMap? Gather?", ""]
    );
}

#[test]
fn positions_that_the_host_needs_are_read_at_once() {
    assert_eq!(
        placed("i = ArgMax s axis=1; j = Div i ten; y = NonZero j"),
        ["Read1", "ArgMax"]
    );
}

#[test]
fn the_best_positions_are_read_rather_than_all_elements() {
    assert_eq!(
        placed("v i = TopK s k; y = NonZero i"),
        ["TopIndices? Read1", "NonZero"]
    );
}

#[test]
fn integers_that_nothing_bounds_are_read() {
    assert_eq!(
        placed("i = Cast s to=7; y = Gather table i"),
        ["Read1", "Cast"]
    );
}

#[test]
fn reads_share_a_wait_unless_one_depends_on_the_other() {
    let apart = "t = Tanh x; y = NonZero s; z = NonZero t; output z";
    assert_eq!(placed(apart), ["Read2 Read1", "NonZero NonZero"]);
    let in_turn = "i = NonZero s; t = Gather table i; y = NonZero t";
    assert_eq!(placed(in_turn), ["Read1 Read1", "NonZero NonZero"]);
}

#[test]
fn a_mask_of_two_vectors_is_offered_unless_the_host_needs_it() {
    let mask = "input rows i64 n 1; input columns i64 1 100; mask = Less rows columns;";
    assert_eq!(
        placed(&format!("{mask} y = Where mask s x")),
        ["ExactMap?", ""]
    );
    assert_eq!(placed(&format!("{mask} y = NonZero mask")), ["", ""]);
}
