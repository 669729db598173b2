//! Each pass, by the calls that a run makes before and after it. tests/models holds their results to ONNX Runtime's.

#[path = "../../../tests/support/sketch.rs"]
mod sketch;

use onnx_kiln_compiler::{Compiled, Options, compile_graph};
use onnx_kiln_onnx::Reader;

fn compiled(text: &str, fuse: bool) -> Compiled {
    compile_graph(
        &Reader::read(&sketch::sketch(text)).unwrap(),
        &Options {
            fuse,
            ..Options::default()
        },
    )
    .unwrap()
}

/// The runtime's operators that `forward` calls, in order.
fn calls(text: &str, fuse: bool) -> String {
    let source = compiled(text, fuse).source;
    let forward = source[source.find("fn forward_0").unwrap()..]
        .split("= ops::")
        .skip(1);
    forward
        .map(|call| call.split(['(', ':']).next().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

const ROWS: &str = "input x f32 n 8; weight w f32 8 8; weight g f32 8; weight b f32 8; output y
                    const one f32 = 1; const two f32 = 2; const half f32 = 0.5; const eps f32 = 1e-5;";
const HEADS: &str =
    "input q f32 b 2 s 4; input k f32 b 2 4 t; input v f32 b 2 t 4; output y; scores = MatMul q k;";
const BYTES: &str = "input x f32 n 32; weight w i8 32 4; weight s f32 4; const xs f32 = 0.1; const z u8 = 3; output y;";

macro_rules! passes {
    ($($name:ident: $base:ident + $text:literal, $before:literal => $after:literal;)+) => {$(
        #[test]
        fn $name() {
            let text = format!("{}{}", $base, $text);
            assert_eq!([calls(&text, false), calls(&text, true)], [$before, $after]);
        }
    )+};
}

passes! {
    bias_and_activation: ROWS + "t = MatMul x w; u = Add b t; y = Relu u", "matmul map map" => "linear";
    residual: ROWS + "t = MatMul x w; y = Add t x", "matmul map" => "linear";
    a_shared_product_keeps_its_own_result: ROWS + "t = MatMul x w; y = Relu t; output t", "matmul map" => "linear map";
    chain: ROWS + "a = Mul x g; c = Sigmoid a; y = Mul a c", "map map map" => "map";
    a_broadcast_part_is_computed_once: ROWS + "m = ReduceMax x axes=1,; e = Exp m; y = Mul x e", "reduce map map" => "reduce map map";
    equal_expressions: ROWS + "a = Softmax x; c = Softmax x; y = Add a c", "softmax softmax map" => "softmax map";
    siblings: ROWS + "weight v f32 8 4; y = MatMul x w; z = MatMul x v; output z", "matmul matmul" => "linear slice slice";
    layer_norm: ROWS + "m = ReduceMean x axes=-1,; d = Sub x m; p = Pow d two; v = ReduceMean p axes=1,; e = Add v eps
        r = Sqrt e; n = Div d r; s = Mul n g; y = Add s b", "reduce map map reduce map map map map map" => "normalize";
    rms_norm: ROWS + "p = Mul x x; v = ReduceMean p axes=-1,; e = Add v eps; r = Sqrt e; i = Reciprocal r; n = Mul x i; y = Mul g n",
        "map reduce map map map map map" => "normalize";
    reshape_by_own_shape: ROWS + "const tail i64 2 = 2 4; s = Shape x end=1; c = Concat s tail axis=0; y = Reshape x c",
        "shape concat reshape" => "reshape";
    batch_norm: ROWS + "input image f32 1 8 h w; weight f f32 8 8 3 3; c = Conv image f; n = BatchNormalization c g b b g; y = Relu n",
        "conv map map map" => "conv";
    attention: HEADS + "input m f32 b 1 1 t; const d f32 = 2; a = Div scores d; c = Add m a; p = Softmax c axis=3; y = MatMul p v",
        "matmul map map softmax matmul" => "attention";
    attention_with_a_chosen_mask: HEADS + "input m bool s t; const low f32 = -3e38; c = Where m scores low; p = Softmax c; y = MatMul p v",
        "matmul map softmax matmul" => "attention";
    attention_with_a_factor_that_a_run_gives: HEADS + "input d f32; input m bool s t; input p f32 t; const low f32 = -1e4
        a = Div scores d; c = Where m low a; e = Add c p; s = Softmax e; y = MatMul s v", "matmul map map map softmax matmul" => "attention";
    siblings_of_a_constant_stay_apart: ROWS + "weight l f32 8 8; i = MatMul l w; o = MatMul l i; y = Add o x", "map" => "map";
    recurrent_inputs_take_one_product: ROWS + "input s f32 t n 8; weight f f32 2 8 8; weight c f32 2 16
        a y = RNN s f f c direction=bidirectional", "matmul map split recur split recur concat" => "linear split recur split recur concat";
    a_softmax_over_another_axis_is_no_attention: HEADS + "p = Softmax scores axis=2; y = MatMul p v",
        "matmul softmax matmul" => "matmul softmax matmul";
    dynamic_quantization: BYTES + "q qs qz = DynamicQuantizeLinear x; i = MatMulInteger q w qz; f = Cast i to=1; m = Mul qs s; y = Mul f m",
        "reduce map reduce map map map map map map map map map map map map map map map map map map map map map matmul map map" => "quantized_linear";
    fixed_quantization: BYTES + "q = QuantizeLinear x xs z; a = DequantizeLinear q xs z; d = DequantizeLinear w s; y = MatMul a d",
        "quantized_linear" => "quantized_linear";
    quantized_weights: BYTES + "d = DequantizeLinear w s; y = MatMul x d", "matmul" => "block_linear";
}

#[test]
fn gelu_is_found_however_it_is_bracketed_and_only_with_its_constants() {
    let erf = "const root f32 = 1.4142135; a = Div x root; e = Erf a; gate = Add e one;";
    let tanh = "const three f32 = 3; const c f32 = 0.044715; const k f32 = 0.7978846
                p = Pow x three; m = Mul c p; s = Add x m; a = Mul s k; e = Tanh a; gate = Add one e;";
    for (gate, function) in [(erf, "Unary::Gelu,"), (tanh, "Unary::GeluTanh,")] {
        for product in [
            "t = Mul x gate; y = Mul t half",
            "t = Mul half x; y = Mul t gate",
            "t = Mul gate half; y = Mul x t",
        ] {
            let text = format!("{ROWS}{gate}{product}");
            assert!(compiled(&text, true).source.contains(function), "{text}");
            assert!(
                !compiled(&text.replace("= 0.5", "= 0.51"), true)
                    .source
                    .contains("Gelu"),
                "{text}"
            );
        }
    }
}

#[test]
fn missed_fusions_and_reads_are_reported() {
    let report = compiled(
        &format!("{HEADS}p = Softmax scores; y = MatMul p v; i = NonZero p; output i"),
        true,
    )
    .report;
    assert_eq!(
        report.missed_fusions[0].reason,
        "no attention: something else uses its softmax"
    );
    assert_eq!(
        (&*report.gpu_reads[0].op, report.gpu_reads.len()),
        ("NonZero", 1)
    );
}

#[test]
fn only_the_constants_that_the_code_holds_must_stay() {
    let text = format!("{ROWS}p = Pow x two; y = Mul p half");
    let difference = |from, to| {
        compiled(&text, true)
            .outline
            .difference(&compiled(&text.replace(from, to), true).outline)
    };
    assert_eq!(difference("= 0.5", "= 0.7"), None);
    assert!(
        difference("= 2", "= 4")
            .unwrap()
            .contains("the constant 'two'")
    );
    assert!(
        difference("Mul", "Add")
            .unwrap()
            .contains("the package has 'y'")
    );
}

#[test]
fn only_weights_that_float16_holds_are_packed_as_float16() {
    let base = "input x f16 n 8; weight w f16 8 8; weight g f16 8; output y;";
    let is_half = |text: &str| {
        compiled(&format!("{base}{text}"), true)
            .source
            .contains("Precision::Half")
    };
    assert!(is_half("t = Transpose w; p = MatMul x t; y = Mul p g"));
    assert!(!is_half("s = Mul w g; y = MatMul x s"));
}

#[test]
fn a_run_can_pause_after_each_product_and_every_few_passes_over_large_tensors() {
    let checkpoints = |rows: &str, nodes: &str| {
        let source = compiled(&format!("input x f32 {rows} 8; output y; {nodes}"), true).source;
        source.matches("cx.checkpoint(").count()
    };
    let products = "t = Transpose x; a = MatMul t x; y = MatMul x a";
    let passes = "a = Softmax x; b = Softmax a; c = Softmax b; d = Softmax c; y = Softmax d";
    assert_eq!(
        [checkpoints("n", products), checkpoints("n", passes)],
        [2, 1]
    );
    assert_eq!(
        [checkpoints("8", products), checkpoints("8", passes)],
        [0, 0]
    );
}
