//! What becomes of sequences and optionals in a plan, and what is refused. tests/models holds their results to ONNX
//! Runtime's.

#[path = "../../../tests/support/sketch.rs"]
mod sketch;

use std::pin::pin;
use std::task::{Context, Waker};

use onnx_kiln_compiler::{Compiled, Error, Options, compile_graph, plan};
use onnx_kiln_onnx::write::{self, Proto};
use onnx_kiln_onnx::{Attribute, Dtype, Graph, Port, Reader};
use onnx_kiln_plan::MAIN_BODY;

const VALUES: &str = "input x f32 n 8; input at i64; input sizes i64 2; output y
                      const zero i64 = 0; const one i64 = 1; const four i64 = 4;";

fn compile(text: &str) -> Result<Compiled, Error> {
    let graph = Reader::read(&sketch::sketch(&format!("{VALUES} {text}"))).unwrap();
    compile_graph(&graph, &Options::default())
}

/// The names of a run's calls, but for handing over its outputs.
fn calls(text: &str) -> String {
    let main = compile(text).unwrap().plan.bodies.swap_remove(MAIN_BODY);
    let names = main
        .iter()
        .map(|instruction| instruction.call.declaration().name);
    names
        .filter(|&name| name != "Identity")
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn a_sequence_is_in_the_plan_only_if_a_run_decides_about_it() {
    let cases = [
        ("s = SplitToSequence x four axis=1; y = SequenceAt s one", "Slice"),
        ("s = SplitToSequence x sizes; y = SequenceAt s one", "Split"),
        ("s = SplitToSequence x four axis=1; y = SequenceLength s", ""),
        (
            "e = SequenceEmpty; a = Neg x; s = SequenceInsert e x; t = SequenceInsert s a zero; u = SequenceErase t
             b = SequenceAt u zero; y = Relu b",
            "Map",
        ),
        ("s = SequenceConstruct x x; y = ConcatFromSequence s axis=0", "Append"),
        ("o = Optional x; a = OptionalGetElement o; y = Neg a", "Map"),
        ("s = SplitToSequence x four; y = SequenceAt s one", "SplitToSequence SequenceAt"),
        ("s = SequenceConstruct x x; y = SequenceAt s at", "SequenceConstruct SequenceAt"),
        ("s = SequenceConstruct x x; y = SequenceAt s four", "SequenceConstruct SequenceAt"),
    ];
    assert_eq!(
        cases.map(|(text, _)| calls(text)),
        cases.map(|(_, calls)| calls)
    );
}

#[test]
fn a_sequence_of_weights_is_made_in_each_run() {
    let text =
        "weight w f32 4 8; s = SplitToSequence w; t = SequenceInsert s x; y = SequenceAt t at";
    assert!(calls(text).contains("Sequence"));
    let prepare = compile(text).unwrap().plan.prepare;
    let mut names = prepare
        .iter()
        .map(|instruction| instruction.call.declaration().name);
    assert!(!names.any(|name| name.contains("Sequence")));
}

#[test]
fn sequences_and_tensors_do_not_pass_for_each_other() {
    let cases = [
        (
            "y = Relu s",
            "its input number 0 is a sequence, not a tensor",
        ),
        ("y = Concat x s axis=0", "its input number 1 is a sequence"),
        ("y = SequenceAt s s", "its input number 1 is a sequence"),
        (
            "t = SequenceInsert s s; y = SequenceLength t",
            "its input number 1 is a sequence",
        ),
        (
            "t = SequenceConstruct s; y = SequenceLength t",
            "its input number 0 is a sequence",
        ),
        (
            "o = Optional s; y = Shape o",
            "its input number 0 is a sequence",
        ),
        (
            "y = SequenceLength x",
            "its input 'input_sequence' is not a sequence",
        ),
        (
            "y = SequenceAt s x",
            "its input 'position' is not int32 or int64",
        ),
        (
            "t = SequenceInsert s at; y = SequenceLength t",
            "a tensor of int64 into a sequence of float32",
        ),
        (
            "t = SequenceConstruct x at; y = SequenceLength t",
            "different types",
        ),
        (
            "o = Optional; y = OptionalHasElement o",
            "it needs an input, or the 'type'",
        ),
        (
            "y = Identity s",
            "SplitToSequence at 's': the model's output 'y' is a sequence",
        ),
    ];
    let refusal = |text| {
        compile(&format!("s = SplitToSequence x; {text}"))
            .unwrap_err()
            .to_string()
    };
    let mut wrong = cases.map(|(text, words)| (words, refusal(text))).to_vec();
    wrong.retain(|(words, message)| !message.contains(words));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn no_operator_on_tensors_takes_a_sequence() {
    let on_tensors =
        |op: &&str| !op.contains("Sequence") && !op.contains("Optional") && *op != "Identity";
    for op in onnx_kiln_compiler::operators().filter(on_tensors) {
        let refusal = compile(&format!("s = SplitToSequence x; y = {op} s"))
            .unwrap_err()
            .to_string();
        assert!(
            refusal.contains("is a sequence") || op == "Constant",
            "{op}: {refusal}"
        );
    }
}

fn port(name: &str, dtype: Dtype) -> Port {
    Port {
        name: name.into(),
        dtype,
        shape: None,
    }
}

/// An If whose branches have `length` nodes, and then one that is refused, so that no pass follows the lowering.
fn long_branches(length: usize) -> Graph {
    let branch = |name: &str| {
        let value = |number: usize| {
            if number == 0 {
                "flag".into()
            } else {
                format!("v{number}")
            }
        };
        let negation =
            |number| write::node("Not", &[value(number)], &[value(number + 1)], Vec::new());
        let mut nodes: Vec<Proto> = (0..length).map(negation).collect();
        nodes.push(write::node(
            "Frobnicate",
            &[value(length)],
            &["end"],
            Vec::new(),
        ));
        let body = write::graph(&nodes, &[], &[], &[port("end", Dtype::BOOL)]);
        write::attribute(name, &Attribute::Body(0)).bytes(6, body)
    };
    let node = write::node(
        "If",
        &["flag"],
        &["y"],
        vec![branch("then_branch"), branch("else_branch")],
    );
    let graph = write::graph(
        &[node],
        &[],
        &[port("flag", Dtype::BOOL)],
        &[port("y", Dtype::BOOL)],
    );
    Reader::read(&write::model(graph, &[("", 17)]).0).unwrap()
}

#[test]
fn the_compiler_pauses_inside_a_body() {
    let (graph, options) = (long_branches(2560), Options::default());
    let mut planning = pin!(plan(&graph, &options));
    let mut pauses = 0;
    while planning
        .as_mut()
        .poll(&mut Context::from_waker(Waker::noop()))
        .is_pending()
    {
        pauses += 1;
    }
    assert!(pauses >= 20, "{pauses} pauses");
}

#[test]
fn a_body_is_not_refused_for_the_sizes_of_its_first_state() {
    let float = |name| port(name, Dtype::F32);
    let hidden_size = || vec![write::attribute("hidden_size", &Attribute::Int(4))];
    let layer = |weights| write::node("RNN", &["x", "x", weights], &["y"], hidden_size());
    let compile_node = |node: Proto| {
        let first = write::tensor("first", Dtype::F32, &[1, 1, 1], &[0; 4]);
        let graph = write::graph(&[node], &[first], &[float("x")], &[float("y")]);
        let model = Reader::read(&write::model(graph, &[("", 17)]).0).unwrap();
        compile_graph(&model, &Options::default())
    };
    let refusal = compile_node(layer("first")).unwrap_err().to_string();
    assert!(
        refusal.contains("is not the last dimension of R"),
        "{refusal}"
    );

    let inputs = [
        port("i", Dtype::I64),
        port("go", Dtype::BOOL),
        float("state"),
    ];
    let body = write::graph(
        &[layer("state")],
        &[],
        &inputs,
        &[port("go", Dtype::BOOL), float("y")],
    );
    let body = write::attribute("body", &Attribute::Body(0)).bytes(6, body);
    compile_node(write::node("Loop", &["", "", "first"], &["y"], vec![body])).unwrap();
}
