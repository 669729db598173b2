//! Each pass, by the calls that a run makes before and after it. tests/models holds their results to ONNX Runtime's.

#[path = "../../../tests/support/sketch.rs"]
mod sketch;

use onnx_kiln_compiler::{Compiled, Options, compile_graph};
use onnx_kiln_onnx::Reader;
use onnx_kiln_plan::{Call, Instruction, MAIN_BODY, Precision, Step, Unary, call};

fn compiled(text: &str, fuse: bool) -> Compiled {
    let graph = Reader::read(&sketch::sketch(text)).unwrap();
    let options = Options {
        fuse,
        ..Options::default()
    };
    compile_graph(&graph, &options).unwrap()
}

/// What a run does, but for handing over its outputs.
fn forward(text: &str, fuse: bool) -> Vec<Instruction> {
    let mut instructions = compiled(text, fuse).plan.bodies.swap_remove(MAIN_BODY);
    instructions.retain(|instruction| !matches!(instruction.call, Call::Identity(_)));
    instructions
}

/// The names of its calls.
fn calls(text: &str, fuse: bool) -> String {
    let names: Vec<&str> = forward(text, fuse)
        .iter()
        .map(|instruction| instruction.call.declaration().name)
        .collect();
    names.join(" ")
}

fn applies(text: &str, function: Unary) -> bool {
    let is_function = |step: &Step| matches!(step, Step::Unary(found, _) if *found == function);
    let applies = |instruction: &Instruction| matches!(&instruction.call, Call::Map(map) if map.program.iter().any(is_function));
    forward(text, true).iter().any(applies)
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
    bias_and_activation: ROWS + "t = MatMul x w; u = Add b t; y = Relu u", "MatMul Map Map" => "Linear";
    residual: ROWS + "t = MatMul x w; y = Add t x", "MatMul Map" => "Linear";
    a_shared_product_keeps_its_own_result: ROWS + "t = MatMul x w; y = Relu t; output t", "MatMul Map" => "Linear Map";
    chain: ROWS + "a = Mul x g; c = Sigmoid a; y = Mul a c", "Map Map Map" => "Map";
    a_broadcast_part_is_computed_once: ROWS + "m = ReduceMax x axes=1,; e = Exp m; y = Mul x e", "Reduce Map Map" => "Reduce Map Map";
    equal_expressions: ROWS + "a = Softmax x; c = Softmax x; y = Add a c", "Softmax Softmax Map" => "Softmax Map";
    siblings: ROWS + "weight v f32 8 4; y = MatMul x w; z = MatMul x v; output z", "MatMul MatMul" => "Linear Slice Slice";
    layer_norm: ROWS + "m = ReduceMean x axes=-1,; d = Sub x m; p = Pow d two; v = ReduceMean p axes=1,; e = Add v eps
        r = Sqrt e; n = Div d r; s = Mul n g; y = Add s b", "Reduce Map Map Reduce Map Map Map Map Map" => "Normalize";
    rms_norm: ROWS + "p = Mul x x; v = ReduceMean p axes=-1,; e = Add v eps; r = Sqrt e; i = Reciprocal r; n = Mul x i; y = Mul g n",
        "Map Reduce Map Map Map Map Map" => "Normalize";
    reshape_by_own_shape: ROWS + "const tail i64 2 = 2 4; s = Shape x end=1; c = Concat s tail axis=0; y = Reshape x c",
        "Shape Concat Reshape" => "Reshape";
    batch_norm: ROWS + "input image f32 1 8 h w; weight f f32 8 8 3 3; c = Conv image f; n = BatchNormalization c g b b g; y = Relu n",
        "Conv Map Map Map" => "Conv";
    attention: HEADS + "input m f32 b 1 1 t; const d f32 = 2; a = Div scores d; c = Add m a; p = Softmax c axis=3; y = MatMul p v",
        "MatMul Map Map Softmax MatMul" => "Attention";
    attention_with_a_chosen_mask: HEADS + "input m bool s t; const low f32 = -3e38; c = Where m scores low; p = Softmax c; y = MatMul p v",
        "MatMul Map Softmax MatMul" => "Attention";
    attention_with_a_factor_that_a_run_gives: HEADS + "input d f32; input m bool s t; input p f32 t; const low f32 = -1e4
        a = Div scores d; c = Where m low a; e = Add c p; s = Softmax e; y = MatMul s v", "MatMul Map Map Map Softmax MatMul" => "Attention";
    attention_that_clears_rows_of_nan: HEADS + "const zero f32 = 0; p = Softmax scores; n = IsNaN p; c = Where n zero p; y = MatMul c v",
        "MatMul Softmax Map Map MatMul" => "Attention";
    siblings_of_a_constant_stay_apart: ROWS + "weight l f32 8 8; i = MatMul l w; o = MatMul l i; y = Add o x", "Map" => "Map";
    recurrent_inputs_take_one_product: ROWS + "input s f32 t n 8; weight f f32 2 8 8; weight c f32 2 16
        a y = RNN s f f c direction=bidirectional", "MatMul Map Split Recur Split Recur Concat" => "Linear Split Recur Split Recur Concat";
    a_softmax_over_another_axis_is_no_attention: HEADS + "p = Softmax scores axis=2; y = MatMul p v",
        "MatMul Softmax MatMul" => "MatMul Softmax MatMul";
    dynamic_quantization: BYTES + "q qs qz = DynamicQuantizeLinear x; i = MatMulInteger q w qz; f = Cast i to=1; m = Mul qs s; y = Mul f m",
        "Reduce Map Reduce Map Map Map Map Map Map Map Map Map Map Map Map Map Map Map Map Map Map Map Map Map Map Map MatMul Map Map" => "QuantizedLinear";
    fixed_quantization: BYTES + "q = QuantizeLinear x xs z; a = DequantizeLinear q xs z; d = DequantizeLinear w s; y = MatMul a d",
        "QuantizedLinear" => "QuantizedLinear";
    quantized_weights: BYTES + "d = DequantizeLinear w s; y = MatMul x d", "MatMul" => "BlockLinear";
}

#[test]
fn gelu_is_found_however_it_is_bracketed_and_only_with_its_constants() {
    let erf = "const root f32 = 1.4142135; a = Div x root; e = Erf a; gate = Add e one;";
    let tanh = "const three f32 = 3; const c f32 = 0.044715; const k f32 = 0.7978846
                p = Pow x three; m = Mul c p; s = Add x m; a = Mul s k; e = Tanh a; gate = Add one e;";
    for (gate, function) in [(erf, Unary::Gelu), (tanh, Unary::GeluTanh)] {
        for product in [
            "t = Mul x gate; y = Mul t half",
            "t = Mul half x; y = Mul t gate",
            "t = Mul gate half; y = Mul x t",
        ] {
            let text = format!("{ROWS}{gate}{product}");
            assert!(applies(&text, function), "{text}");
            assert!(
                !applies(&text.replace("= 0.5", "= 0.51"), function),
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
        let packs_halves = |instruction: &Instruction| matches!(&instruction.call, Call::PackMatrix(pack) if pack.precision == Precision::Half);
        compiled(&format!("{base}{text}"), true)
            .plan
            .prepare
            .iter()
            .any(packs_halves)
    };
    assert!(is_half("t = Transpose w; p = MatMul x t; y = Mul p g"));
    assert!(!is_half("s = Mul w g; y = MatMul x s"));
}

#[test]
fn a_run_can_pause_after_each_product_and_every_few_passes_over_large_tensors() {
    let checkpoints = |rows: &str, nodes: &str| {
        let instructions = forward(&format!("input x f32 {rows} 8; output y; {nodes}"), true);
        instructions
            .iter()
            .filter(|instruction| instruction.ends_in_checkpoint)
            .count()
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

#[test]
fn a_long_chain_of_calls_needs_few_places() {
    let chain: String = (0..100)
        .map(|at| format!("v{} = Softmax v{at};", at + 1))
        .collect();
    let plan = compiled(&format!("input v0 f32 n 8; output v100; {chain}"), true).plan;
    assert_eq!(
        (plan.bodies[MAIN_BODY].len(), plan.header.frame_len),
        (100, 2)
    );
}

#[test]
fn a_deep_graph_compiles_on_the_stack_of_a_worker() {
    const DEPTH: usize = 20_000;
    let turns: String = (0..DEPTH)
        .map(|at| format!("w{} = Transpose w{at};", at + 1))
        .collect();
    let steps: String = (0..DEPTH)
        .map(|at| format!("x{} = Sin x{at};", at + 1))
        .collect();
    let text = format!(
        "input x0 f32 n 32; weight q i8 32 32; const s f32 = 0.5; output y
         w0 = DequantizeLinear q s; {turns} {steps} y = MatMul x{DEPTH} w{DEPTH}"
    );
    let worker = std::thread::Builder::new().stack_size(512 << 10);
    let calls = worker
        .spawn(move || calls(&text, true))
        .unwrap()
        .join()
        .unwrap();
    assert!(calls.ends_with("Map BlockLinear"));
}

#[test]
fn a_quantised_layers_short_bias_is_a_weight_like_any_other() {
    let text =
        "input x u8 n 2; weight w i8 2 2; const s f32 = 0.5; const xz u8 = 3; const wz i8 = 0
                const bias i32 2 = 7 9; output y; y = com.microsoft.QGemm x s xz w s wz bias";
    let tuned = compiled(&text.replace("7 9", "8 1"), true);
    assert_eq!(
        compiled(text, true).outline.difference(&tuned.outline),
        None
    );
}

#[test]
fn a_bias_that_each_run_rounds_leaves_the_product_quantised() {
    let text = "q qs qz = DynamicQuantizeLinear x; i = MatMulInteger q w qz; m = Mul qs xs; d = Div s m; r = Floor d
                b = Cast r to=6; a = Add i b; f = Cast a to=1; y = Mul f m";
    let made = calls(&format!("{BYTES}{text}"), true);
    assert!(
        made.contains("QuantizedLinear") && !made.contains("Read"),
        "{made}"
    );
}

const CACHE: &str = "input past f32 b 2 t 4; input x f32 b 2 s 4; output y;";

passes! {
    an_input_that_comes_back_longer_is_a_cache: CACHE + "y = Concat past x axis=-2", "Append" => "Append";
    a_fixed_axis_does_not_grow: CACHE + "y = Concat past x axis=1", "Concat" => "Concat";
    a_cache_is_an_output: CACHE + "c = Concat past x axis=2; y = Relu c", "Concat Map" => "Concat Map";
    a_cache_begins_with_an_input: CACHE + "r = Relu past; y = Concat r x axis=2", "Map Concat" => "Map Concat";
}

#[test]
fn layers_of_group_query_attention_share_their_positions_and_build_no_mask() {
    let layer = |at: usize| {
        format!(
            "input k{at} f32 b 1 t 4; input v{at} f32 b 1 t 4; output pk{at}; output pv{at}
             x{next} pk{at} pv{at} = com.microsoft.GroupQueryAttention x{at} key key k{at} v{at} last total cos cos \
             num_heads=2 kv_num_heads=1 do_rotary=1;",
            next = at + 1
        )
    };
    let text = format!(
        "input x0 f32 b s 8; input last i32 b; input total i32; weight cos f32 50 2; weight w f32 8 4; output x2
         key = MatMul x0 w; {}{}",
        layer(0),
        layer(1)
    );
    let made = calls(&text, true);
    let counts =
        ["WriteCache", "Attention", "Gather", "Range"].map(|name| made.matches(name).count());
    // Both tables are one here. No range counts the keys.
    assert_eq!(counts, [4, 2, 1, 1], "{made}");
}

/// One layer of a decoder, as Optimum exports it: four query heads share two of keys and values.
const DECODER: &str = "
    input q f32 b 4 s 8; input k f32 b 2 t 8; input v f32 b 2 t 8; input cos f32 b 1 s 8; input sin f32 b 1 s 8; output y
    const i0 i64 1 = 0; const i1 i64 1 = 1; const i2 i64 1 = 2; const i4 i64 1 = 4; const i8 i64 1 = 8; const last i64 1 = -1
    const zero i64 = 0; const one i64 = 1; const two i64 = 2; const seen f32 = 0; const hidden f32 = -inf
    const rows i64 3 = 0 1 3; const columns i64 3 = 0 1 2
    low = Slice q i0 i4 last; high = Slice q i4 i8 last; negated = Neg high; turned = Concat negated low axis=-1
    straight = Mul q cos; across = Mul turned sin; rotated = Add straight across
    batch = Shape k end=1; length = Shape k start=2 end=3
    five = Concat batch i2 i2 length i8 axis=0; four = Concat batch i4 length i8 axis=0
    k1 = Unsqueeze k i2; k2 = Expand k1 five; keys = Reshape k2 four; kt = Transpose keys perm=0,1,3,2
    v_batch = Shape v end=1; v_length = Shape v start=2 end=3
    v_five = Concat v_batch i2 i2 v_length i8 axis=0; v_four = Concat v_batch i4 v_length i8 axis=0
    v1 = Unsqueeze v i2; v2 = Expand v1 v_five; values = Reshape v2 v_four
    qs = Shape q; new = Gather qs two; ks = Shape keys; total = Gather ks two
    query_range = Range zero new one; query_at = Unsqueeze query_range rows
    key_range = Range zero total one; key_at = Unsqueeze key_range columns
    sees = LessOrEqual key_at query_at; mask = Where sees seen hidden
    scores = MatMul rotated kt; masked = Add scores mask; shares = Softmax masked; y = MatMul shares values";

fn attention_of(text: &str) -> call::Attention {
    let mut made = forward(text, true).into_iter();
    let found = made.find_map(|instruction| match instruction.call {
        Call::Attention(attention) => Some(attention),
        _ => None,
    });
    found.expect("attention is fused")
}

#[test]
fn a_decoder_reads_shared_heads_in_place_and_builds_no_mask() {
    let attention = attention_of(DECODER);
    assert_eq!((attention.grouped, attention.adjustments.len()), (true, 0));
    let made = calls(DECODER, true);
    let counts = ["Rotate", "Expand", "Slice"].map(|name| made.matches(name).count());
    assert_eq!(counts, [1, 0, 0], "{made}");
}

#[test]
fn what_only_resembles_a_decoder_keeps_its_meaning() {
    let changed = |from, to| DECODER.replace(from, to);
    for other_mask in [
        changed("LessOrEqual key_at query_at", "LessOrEqual query_at key_at"),
        changed("Range zero total one", "Range one total one"),
        changed("-inf", "-100"),
    ] {
        assert_eq!(attention_of(&other_mask).adjustments.len(), 1);
    }
    let alternating_heads = changed("Unsqueeze k i2", "Unsqueeze k i1");
    assert!(!attention_of(&alternating_heads).grouped);
    let other_turn = changed("Concat negated low", "Concat low negated");
    assert!(!calls(&other_turn, true).contains("Rotate"));
}

#[test]
fn a_tensor_is_not_computed_for_its_shape_alone() {
    let text = format!("{ROWS}t = MatMul x w; y = Shape t");
    assert!(!calls(&text, true).contains("Linear"));
}

#[test]
fn attention_whose_softmax_is_changed_is_reported() {
    let text = format!("{HEADS}p = Softmax scores; e = Sqrt p; y = MatMul e v");
    assert_eq!(
        compiled(&text, true).report.missed_fusions[0].reason,
        "no attention: its softmax is changed ahead of this product"
    );
}
