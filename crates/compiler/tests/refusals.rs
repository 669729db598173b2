//! What the compiler says of models and files that it cannot use.

#[path = "../../../tests/support/sketch.rs"]
mod sketch;

use std::fs;

use onnx_kiln_compiler::{Dim, Options, compile, compile_graph};
use onnx_kiln_onnx::write::{self, Proto};
use onnx_kiln_onnx::{Attribute, Dtype, Port, Reader};
use onnx_kiln_plan::Call;
use sketch::sketch;

fn refusal(text: &str) -> String {
    compile_graph(&Reader::read(&sketch(text)).unwrap(), &Options::default())
        .unwrap_err()
        .to_string()
}

#[test]
fn every_unsupported_node_is_named_at_once() {
    let message = refusal(
        "input x f32 2; a = Frobnicate x; b = vendor.Twist a; c = Relu x speed=3; y = Add b c; output y",
    );
    for line in [
        "3 nodes cannot be compiled",
        "Frobnicate at 'a': this operator is not supported",
        "vendor.Twist at 'b': this operator is not supported",
        "Relu at 'c': its attribute 'speed' is not supported",
    ] {
        assert!(message.contains(line), "{message}");
    }
}

#[test]
fn what_a_lowering_does_not_understand_is_refused() {
    let cases = [
        (
            "input x f32 2; y = Relu x x",
            "its input number 1 is not supported",
        ),
        ("input x f32 2; y = Add x", "its input 'B' is missing"),
        (
            "input x f32 1; const a i64 1 = 0; y = Squeeze x a axes=0,",
            "its input 'axes' is not supported",
        ),
        (
            "input x i64 1 1 1 1 1 1 1 1 1; a = Gather x x; y = Gather a a",
            "Gather at 'y': its result has more than 32 dimensions",
        ),
        (
            "input x f32 1 1 4; a y = AveragePool x kernel_shape=2,",
            "its output number 1 is not supported",
        ),
        (
            "input x f32 2; input i i64 2; y = Add x i",
            "different types, float32 and int64",
        ),
        (
            "input x f64 1 1 2 2; y = GridSample x x",
            "the type float64 is not supported",
        ),
        (
            "input x f32 2; y = Cast x to=16",
            "the type bfloat16 is not supported",
        ),
        (
            "input x text 2; y = Neg x",
            "the type string is not supported",
        ),
        (
            "input x f32 2; const p i64 2 = 1 1; y = Pad x p mode=mirror",
            "the mode 'mirror' is not supported",
        ),
        (
            "input x f32 1 1 4; weight w f32 1 1 2; y = Conv x w strides=0,",
            "[0] is not valid for its strides",
        ),
        (
            "input x f32 1 2 3; weight w f32 1 3 3; y = RNN x w w direction=sideways",
            "the direction 'sideways'",
        ),
        (
            "input x f32 1 2 3; weight w f32 1 3 3; y = RNN x w w hidden_size=4",
            "is not the last dimension of R",
        ),
        (
            "input x f32 1 2 3; weight w f32 1 3 3; y = RNN x w w dropout=1",
            "its attribute 'dropout'",
        ),
        (
            "input x f32 1 1 2 2; y = GridSample x x mode=area",
            "the mode 'area' is not supported",
        ),
        (
            "input x f32 1 1 2 2; y = LRN x size=3 depth_radius=1",
            "its attribute 'depth_radius'",
        ),
        (
            "input x i64 2; y = RandomNormalLike x",
            "it gives floats alone",
        ),
    ];
    let wrong = cases.map(|(text, words)| (words, refusal(&format!("{text}; output y"))));
    let wrong: Vec<_> = wrong
        .iter()
        .filter(|(words, message)| !message.contains(words))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

fn undeclared(names: &[&str]) -> Vec<Port> {
    let port = |name: &&str| Port {
        name: name.to_string(),
        dtype: Dtype::UNDEFINED,
        shape: None,
    };
    names.iter().map(port).collect()
}

/// A Loop that gives `y`. Its state begins as the scalar `zero`, and its body makes a vector of it.
fn nested_loop(depth: usize) -> Proto {
    let mut nodes = vec![write::node(
        "Reshape",
        &["y", "flat"],
        &["next"],
        Vec::new(),
    )];
    nodes.push(match depth {
        1 => write::node("Neg", &["state"], &["y"], Vec::new()),
        _ => nested_loop(depth - 1),
    });
    let body = write::graph(
        &nodes,
        &[],
        &undeclared(&["i", "go", "state"]),
        &undeclared(&["go", "next"]),
    );
    let body = write::attribute("body", &Attribute::Body(0)).bytes(6, body);
    write::node("Loop", &["zero", "", "zero"], &["y"], vec![body])
}

#[test]
fn loops_whose_states_change_rank_take_bounded_work() {
    let compile_nested = |depth| {
        let constants = [
            write::tensor("zero", Dtype::I64, &[], &0_i64.to_le_bytes()),
            write::tensor("flat", Dtype::I64, &[1], &(-1_i64).to_le_bytes()),
        ];
        let graph = write::graph(&[nested_loop(depth)], &constants, &[], &undeclared(&["y"]));
        let model = Reader::read(&write::model(graph, &[("", 17)]).0).unwrap();
        compile_graph(&model, &Options::default())
    };
    compile_nested(5).unwrap();
    let message = compile_nested(30).unwrap_err().to_string();
    assert!(
        message.contains("too many nested loops change the rank of their state"),
        "{message}"
    );
}

#[test]
fn names_never_reach_the_plan() {
    let text = "input match f32 2; \"}//</script> = Neg match; output \"}//</script>";
    let compiled =
        compile_graph(&Reader::read(&sketch(text)).unwrap(), &Options::default()).unwrap();
    assert_eq!(compiled.signature.outputs[0].name, "\"}//</script>");
    let plan = format!("{:?}", compiled.plan);
    assert!(
        !plan.contains("match") && !plan.contains("script"),
        "{plan}"
    );
}

#[test]
fn an_option_fixes_a_dimension() {
    let options = Options {
        dims: [("n".into(), 3)].into(),
        ..Options::default()
    };
    let compiled = compile_graph(
        &Reader::read(&sketch("input x f32 n m; y = Shape x end=1; output y")).unwrap(),
        &options,
    )
    .unwrap();
    assert_eq!(
        compiled.signature.inputs[0].shape,
        Some(vec![Dim::Fixed(3), Dim::Symbol("m".into())])
    );
    let plan = compiled.plan;
    let mut instructions = plan.bodies.iter().flatten().chain(&plan.prepare);
    assert!(!instructions.any(|instruction| matches!(instruction.call, Call::Shape(_))));
}

#[test]
fn external_data_stays_inside_the_folder_of_its_model() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("model");
    fs::create_dir(&folder).unwrap();
    for (path, len) in [
        (root.path().join("outside"), 4),
        (folder.join("inside"), 4),
        (folder.join("short"), 3),
    ] {
        fs::write(path, vec![0; len]).unwrap();
    }
    let outcome = |location: &str| {
        let weight = write::tensor_head("w", Dtype::F32, &[])
            .bytes(13, Proto::default().bytes(1, "location").bytes(2, location));
        let graph = write::graph(
            &[],
            &[weight.int(14, 1)],
            &[],
            &[Port {
                name: "w".into(),
                dtype: Dtype::F32,
                shape: None,
            }],
        );
        fs::write(folder.join("m.onnx"), write::model(graph, &[("", 17)])).unwrap();
        compile(&folder.join("m.onnx"), &Options::default())
            .map_or_else(|error| error.to_string(), |_| "compiled".into())
    };
    assert_eq!(outcome("./inside"), "compiled");
    assert!(outcome("short").contains("is truncated"));
    assert!(outcome("absent").contains("is missing"));
    assert!(outcome("../outside").contains("lies outside its folder"));
    assert!(
        outcome(root.path().join("outside").to_str().unwrap()).contains("lies outside its folder")
    );
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("../outside", folder.join("link")).unwrap();
        assert!(outcome("link").contains("is a link out of its folder"));
    }
}

/// Every operator, with inputs of any type, rank and number, is compiled or refused with a reason.
#[test]
fn no_node_makes_the_compiler_panic() {
    let values = "input a f32 n 4 6; input b f32 2 4 6 6; input c i64 m; input d u8 4 4; input e bool; weight w f32 4 4; weight z f32 0
                  const i i64 2 = 1 -1; const j i64 = 9000000000000000000; const k i64 1 = -7; const s f32 = 2; output y";
    let attributes = [
        "axis=-9",
        "axis=1",
        "axes=0,",
        "to=7",
        "kernel_shape=2,2",
        "perm=1,0",
        "num_heads=2",
        "blocksize=2",
        "equation=...ii,i",
    ];
    let (mut rng, mut compiled) = (fastrand::Rng::with_seed(3), 0);
    for op in onnx_kiln_compiler::operators().flat_map(|op| [op; 6]) {
        let inputs: Vec<_> = (0..rng.usize(..5))
            .map(|_| {
                rng.choice(["a", "b", "c", "d", "e", "w", "z", "i", "j", "k", "s"])
                    .unwrap()
            })
            .collect();
        let attribute = if rng.u8(..3) == 0 {
            rng.choice(attributes).unwrap()
        } else {
            ""
        };
        let text = format!("{values}; y = {op} {} {attribute}", inputs.join(" "));
        let graph = match Reader::read(&sketch(&text)) {
            // These two never reach the compiler, so it is the reader that refuses them.
            Err(_) if matches!(op, "Constant" | "Identity") => continue,
            read => read.unwrap(),
        };
        match compile_graph(&graph, &Options::default()) {
            Ok(_) => compiled += 1,
            Err(error) => assert!(!error.problems.is_empty(), "{op} {inputs:?}: {error}"),
        }
    }
    assert!(compiled > 50, "{compiled} compiled");
}
