//! The inputs that are made up for a model. tests/cli/made-up.test.mjs runs such inputs.

#[path = "../../../tests/support/sketch.rs"]
mod sketch;

use onnx_kiln_compiler::examples::{Cache, Draft, Examples, Given, Situation, Values};
use onnx_kiln_onnx::{Data, Dtype, Graph, Port, Reader, Slot, strings};

fn situations_given(text: &str, sizes: &[(&str, usize)]) -> Vec<Situation> {
    let graph = Reader::read(&sketch::sketch(text)).unwrap();
    let given = Given {
        sizes: sizes
            .iter()
            .map(|&(name, size)| (name.into(), size))
            .collect(),
        ..Given::default()
    };
    Examples::new(&graph).situations(&given)
}

fn situations(text: &str) -> Vec<Situation> {
    situations_given(text, &[])
}

fn first(text: &str) -> Vec<Draft> {
    situations(text).remove(0).attempts.remove(0)
}

fn shapes(drafts: &[Draft]) -> Vec<Vec<usize>> {
    drafts.iter().map(|draft| draft.dims.clone()).collect()
}

fn cycle(numbers: &[f64]) -> Values {
    Values::Cycle(numbers.to_vec())
}

#[test]
fn weights_settle_the_dimensions_that_reach_them() {
    let cases: [(&str, &[usize]); 4] = [
        (
            "input x f32 n c h w\nweight k f32 4 3 2 2\ny = Conv x k group=2",
            &[1, 6, 32, 32],
        ),
        (
            "input x f32 n h w c\nweight k f32 4 3 1 1\nt = Transpose x perm=0,3,1,2\ny = Conv t k",
            &[1, 32, 32, 3],
        ),
        (
            "input x f32 n rows d\nweight k f32 7 2\nr = Relu x\ny = MatMul r k",
            &[1, 32, 7],
        ),
        (
            "input x f32 n c t\nweight k f32 5 1\ny = Sub x k",
            &[1, 5, 32],
        ),
    ];
    for (text, expected) in cases {
        assert_eq!(
            shapes(&first(&format!("{text}\noutput y"))),
            [expected],
            "{text}"
        );
    }
}

#[test]
fn a_table_of_positions_suggests_the_size_of_an_image() {
    let text = "input x f32 n c h w
        weight k f32 4 3 7 7
        weight class f32 1 4 1
        weight table f32 1 4 26
        const flat i64 3 = 0 4 -1
        patches = Conv x k strides=7,7
        row = Reshape patches flat
        tokens = Concat class row axis=2
        y = Add tokens table
        output y";
    assert_eq!(shapes(&situations(text)[0].attempts[1]), [[1, 3, 35, 35]]);
}

#[test]
fn expressions_follow_their_variables_and_other_names_are_whole() {
    let text = "input a f32 batch-size h
        input b f32 floor(h/14) 2*n h-1
        x = Relu a
        y = Relu b
        output x
        output y";
    let drafts = &situations_given(text, &[("h", 100), ("n", 3)])[0].attempts[0];
    assert_eq!(shapes(drafts), [vec![1, 100], vec![7, 6, 99]]);
}

#[test]
fn an_expression_is_solved_for_a_size_that_is_demanded_or_given() {
    let text = "input a f32 1 2*n
        input b f32 n
        weight k f32 6 2
        y = MatMul a k
        output y
        output b";
    assert_eq!(shapes(&first(text)), [vec![1, 6], vec![3]]);
    let decoder = &situations_given(DECODER, &[("s2", 10), ("s1", 4)])[0].attempts[0];
    assert_eq!(
        shapes(decoder)[1..],
        [vec![1, 10], vec![1, 4], vec![1, 6, 4]]
    );
}

#[test]
fn sizes_that_leave_an_input_empty_come_last() {
    let drafts = first("input x f32 floor(n/64)\ny = Relu x\noutput y");
    assert_eq!(shapes(&drafts), [[3]]);
}

/// Nothing in the names of its dimensions says which is the cache's, or how long the mask is.
const DECODER: &str = "input ids i64 b s1
    input attention_mask i64 b s2
    input position_ids i64 b s1
    input keys f32 b s3 4
    weight words f32 50 4
    weight places f32 90 4
    word = Gather words ids
    place = Gather places position_ids
    new = Add word place
    all = Concat keys new axis=1
    m = Cast attention_mask to=1
    y = MatMul m all
    output y
    output all";

#[test]
fn a_cache_is_tried_full_and_empty_with_a_mask_and_positions_to_match() {
    let found = situations(DECODER);
    let summary: Vec<_> = found
        .iter()
        .map(|Situation { label, attempts }| {
            (
                label.as_str(),
                shapes(&attempts[0]).iter().map(|dims| dims[1]).collect(),
            )
        })
        .collect();
    let expected = [
        ("full cache", vec![1, 33, 1, 32]),
        ("empty cache", vec![32, 32, 32, 0]),
        ("several after a cache", vec![3, 35, 3, 32]),
    ];
    assert_eq!(summary, expected);

    let values: Vec<_> = found[2].attempts[0]
        .iter()
        .map(|draft| draft.values.clone())
        .collect();
    let ids = Values::Uniform {
        low: 0.0,
        high: 49.0,
    };
    assert_eq!(
        values[..3],
        [ids, cycle(&[1.0; 35]), cycle(&[32.0, 33.0, 34.0])]
    );
}

#[test]
fn masks_lengths_rates_and_noise_get_values_that_make_sense() {
    let text = "input audio f32 n t
        input mask i64 n t
        input audio_lengths i64 n
        input sampleRate i64
        input knobs f32 3
        const last i64 = 2
        knob = Gather knobs last
        noise = RandomNormalLike audio
        y = Mul noise knob
        output y
        output mask
        output audio_lengths
        output sampleRate";
    let drafts = &situations_given(text, &[("t", 4)])[0].attempts[0];
    let values: Vec<_> = drafts[1..]
        .iter()
        .map(|draft| draft.values.clone())
        .collect();
    let expected = [
        &[1.0, 1.0, 1.0, 0.0][..],
        &[4.0],
        &[16000.0],
        &[1.0, 1.0, 0.0],
    ];
    assert_eq!(values, expected.map(cycle));
}

#[test]
fn each_value_that_selects_something_is_a_situation() {
    let text = "input flag bool 1
        input mode i64
        const seven i64 = 7
        is_seven = Equal mode seven
        y = And flag is_seven
        output y";
    let found = situations(text);
    let labels: Vec<_> = found.iter().map(|situation| &situation.label).collect();
    assert_eq!(labels, ["", "flag=0", "mode=0"]);
    assert_eq!(found[0].attempts[0][1].values, cycle(&[7.0]));
}

#[test]
fn the_other_value_of_a_flag_is_tried_with_an_empty_cache() {
    let found = situations(&format!("input flag bool 1\n{DECODER}\noutput flag"));
    assert_eq!(found[3].label, "empty cache, flag=0");
}

#[test]
fn strings_come_from_those_that_the_graph_knows() {
    let dtype = Dtype::STRING;
    let keys = Slot {
        value: 1,
        dtype,
        dims: vec![2],
        data: Data::Bytes(strings::pack(["cat", "dog"])),
    };
    let word = Port {
        name: "word".into(),
        dtype,
        shape: Some(Vec::new()),
    };
    let graph = Graph {
        inputs: vec![word],
        slots: vec![keys],
        ..Graph::default()
    };
    let drafts = &Examples::new(&graph).situations(&Given::default())[0].attempts[0];
    let expected = ["cat", "dog", "unknown word"].map(String::from);
    assert_eq!(drafts[0].values, Values::Words(expected.into()));
}

#[test]
fn a_step_of_generation_has_the_lengths_that_are_asked_for() {
    let graph = Reader::read(&sketch::sketch(DECODER)).unwrap();
    let examples = Examples::new(&graph);
    let lengths = |past, new| {
        let drafts = examples.step(&Given::default(), past, new).unwrap();
        drafts.iter().map(|draft| draft.dims[1]).collect::<Vec<_>>()
    };
    assert_eq!(lengths(0, 100), [100, 100, 100, 0]);
    assert_eq!(lengths(100, 1), [1, 101, 1, 100]);
}

#[test]
fn each_cache_comes_from_the_output_that_is_named_most_like_it() {
    let pairs = [
        ("past_key_values.1.key", "present.1.key"),
        ("past_key_values.11.key", "present.11.key"),
        ("past_key_values.1.value", "present.1.value"),
        ("k_cache_in", "k_cache_out"),
    ];
    let layer = |(input, output)| {
        format!("input {input} f32 b t 4; {output} = Concat {input} y axis=1; output {output};")
    };
    let layers: String = pairs.map(layer).concat();
    let text = format!("input x f32 b s 4; y = Relu x; {layers} output y");
    let graph = Reader::read(&sketch::sketch(&text)).unwrap();
    let expected = pairs.map(|(input, output)| Cache {
        input: input.into(),
        output: output.into(),
    });
    assert_eq!(Examples::new(&graph).caches(), expected);
}
