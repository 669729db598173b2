//! The reader: one error for each way that a file is malformed, and one fingerprint for each graph.

#[path = "../../../tests/support/sketch.rs"]
mod sketch;

use onnx_kiln_onnx::write::{self, Proto};
use onnx_kiln_onnx::{
    Attribute, Data, Dtype, ExternalReader, Fault, Graph, KeepAll, Port, ReadError, Reader, strings,
};
use sketch::sketch;

const AFFINE: &str =
    "input x f32 n 4; weight w f32 4 8; weight b f32 8; t = MatMul x w; y = Add t b; output y";

fn read_in_pieces(bytes: &[u8], mut size: impl FnMut() -> usize) -> Result<Graph, ReadError> {
    let (mut reader, mut rest) = (Reader::default(), bytes);
    while !rest.is_empty() {
        let piece;
        (piece, rest) = rest.split_at(size().min(rest.len()));
        reader.push(piece, &mut KeepAll)?;
    }
    reader.finish()
}

fn port(name: &str) -> Port {
    Port {
        name: name.into(),
        dtype: Dtype::F32,
        shape: None,
    }
}

/// A model whose output is this tensor, named `w`.
fn holding(tensor: Proto) -> Vec<u8> {
    write::model(write::graph(&[], &[tensor], &[], &[port("w")]), &[("", 17)]).0
}

fn external(path: &str, offset: &str) -> Proto {
    let entries = [("location", path), ("offset", offset)]
        .map(|(key, value)| Proto::default().bytes(1, key).bytes(2, value));
    write::tensor_head("w", Dtype::U8, &[3])
        .each(13, entries)
        .int(14, 1)
}

fn fingerprint(text: &str) -> [u8; 32] {
    Reader::read(&sketch(text)).unwrap().fingerprint()
}

#[test]
fn pieces_of_any_size_give_the_same_graph() {
    let (bytes, mut rng) = (sketch(AFFINE), fastrand::Rng::with_seed(1));
    let whole = format!("{:?}", Reader::read(&bytes).unwrap());
    for most in [1, 2, 7, 100] {
        assert_eq!(
            format!(
                "{:?}",
                read_in_pieces(&bytes, || rng.usize(1..=most)).unwrap()
            ),
            whole
        );
    }
}

#[test]
fn a_file_cut_anywhere_is_truncated() {
    let bytes = holding(write::tensor("w", Dtype::F32, &[4], &[0; 16]));
    for len in 1..bytes.len() {
        assert_eq!(
            Reader::read(&bytes[..len]).unwrap_err().fault,
            Fault::Truncated,
            "at {len}"
        );
    }
}

#[test]
fn each_kind_of_bad_file_is_named() {
    let head = |dims: &[usize]| write::tensor_head("w", Dtype::F32, dims);
    let nested = (0..40).fold(write::graph(&[], &[], &[], &[]), |inner, _| {
        let branch = write::attribute("then_branch", &Attribute::Body(0)).bytes(6, inner);
        write::graph(
            &[write::node("If", &["c"], &["y"], vec![branch])],
            &[],
            &[],
            &[],
        )
    });
    let cases: Vec<(Vec<u8>, Fault, &str)> = vec![
        (vec![], Fault::Empty, "is empty"),
        (
            "\u{feff}\r\n<!DOCTYPE html>".into(),
            Fault::Html,
            "HTML page",
        ),
        (
            "version https://git-lfs.github.com/spec/v1\n".into(),
            Fault::LfsPointer,
            "git lfs pull",
        ),
        (vec![0x1f, 0x8b, 8, 0], Fault::Malformed, "gzip"),
        (
            "PK\x03\x04 and so on".into(),
            Fault::Malformed,
            "zip archive",
        ),
        (r#"{"error": "Not found"}"#.into(), Fault::Malformed, "text"),
        (vec![0; 9], Fault::Malformed, "no protobuf field"),
        (
            [&[8][..], &[0xff; 11]].concat(),
            Fault::Malformed,
            "longer than ten bytes",
        ),
        (vec![0x3a, 2, 0x0a, 9, 0], Fault::Malformed, "runs past"),
        (
            vec![0x3a, 0xff, 0xff, 0xff, 0xff, 0x7f],
            Fault::Limit,
            "at most 2 GiB",
        ),
        (
            holding(head(&[2]).bytes(9, [0; 7])),
            Fault::Malformed,
            "holds 7 bytes, but float32[2] takes 8",
        ),
        (
            holding(head(&[2]).bytes(9, [0; 8]).int(1, 5)),
            Fault::Malformed,
            "after its data",
        ),
        (
            holding(head(&[]).int(1, -1)),
            Fault::Malformed,
            "negative dimension",
        ),
        (
            holding(head(&[1 << 20, 1 << 20])),
            Fault::Limit,
            "larger than 2 GiB",
        ),
        (
            holding(head(&[1; 33])),
            Fault::Limit,
            "more than 32 dimensions",
        ),
        (
            holding(external("w.data", "-4")),
            Fault::Malformed,
            "no valid place",
        ),
        (
            write::model(nested, &[("", 17)]).0,
            Fault::Limit,
            "nest more than 32 deep",
        ),
        (
            sketch("y = Relu x; output y"),
            Fault::Malformed,
            "nothing produces the value 'x'",
        ),
        (
            sketch("a = Relu b; b = Relu a; output a"),
            Fault::Malformed,
            "depends on itself",
        ),
        (
            sketch("input x f32; y = Relu x; y = Neg x; output y"),
            Fault::Malformed,
            "two values are named 'y'",
        ),
        (
            sketch("input x f32; y = Identity x axis=1; output y"),
            Fault::Malformed,
            "the node 'y' has an attribute 'axis' that Identity does not take",
        ),
        (
            sketch("y = Constant size=1; output y"),
            Fault::Malformed,
            "an attribute 'size' that Constant does not take",
        ),
        (
            sketch("y = Constant value_float=1; output y"),
            Fault::Malformed,
            "an attribute 'value_float' that Constant does not take",
        ),
        (
            holding(write::tensor_head("w", Dtype::STRING, &[3]).each(6, ["a", ""])),
            Fault::Malformed,
            "holds 2 strings, which do not fill [3]",
        ),
    ];
    let is_named = |(bytes, fault, words): &&(Vec<u8>, Fault, &str)| {
        Reader::read(bytes)
            .is_err_and(|error| error.fault == *fault && error.to_string().contains(words))
    };
    let wrong: Vec<_> = cases
        .iter()
        .filter(|case| !is_named(case))
        .map(|case| (case.2, Reader::read(&case.0).err()))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn damaged_files_never_panic() {
    let (bytes, mut rng, mut refused) = (sketch(AFFINE), fastrand::Rng::with_seed(2), 0);
    for _ in 0..5000 {
        let mut damaged = bytes.clone();
        (0..rng.usize(1..4)).for_each(|_| damaged[rng.usize(..bytes.len())] = rng.u8(..));
        refused += usize::from(
            Reader::read(&damaged)
                .map(|graph| graph.fingerprint())
                .is_err(),
        );
    }
    assert!((1000..5000).contains(&refused), "{refused} were refused");
}

#[test]
fn every_encoding_of_a_tensor_gives_its_bytes() {
    let bytes = [1, 0, 0, 0, 0xff, 0xff, 0xff, 0xff];
    let head = || write::tensor_head("w", Dtype::I32, &[2]);
    let data_first = Proto([Proto::default().bytes(9, bytes).0, head().0].concat());
    for tensor in [
        head().bytes(9, bytes),
        head().int(5, 1).int(5, -1),
        data_first,
    ] {
        assert_eq!(
            Reader::read(&holding(tensor)).unwrap().slots[0].data,
            Data::Bytes(bytes.into())
        );
    }
}

#[test]
fn the_fingerprint_passes_over_names_order_and_weights() {
    let same = "input x f32 batch 4; weight bias f32 8; const m f32 4 8 = VALUES; dead = Neg x
                y = Add copy bias; copy = Identity product; product = MatMul x m; output y";
    assert_eq!(
        fingerprint(&same.replace("VALUES", &"7 ".repeat(32))),
        fingerprint(AFFINE)
    );
    for (from, to) in [
        ("Add t b", "Add b t"),
        ("Add", "Sub"),
        ("n 4", "1 4"),
        ("b f32 8", "b f32 1 8"),
        ("x w", "x w a=1"),
        ("y", "z"),
    ] {
        assert_ne!(
            fingerprint(&AFFINE.replace(from, to)),
            fingerprint(AFFINE),
            "{to}"
        );
    }
}

#[test]
fn constant_nodes_and_listed_weights_are_slots_like_any_other() {
    let weight = || write::tensor("w", Dtype::F32, &[1], &[0; 4]);
    let constant = write::node(
        "Constant",
        &[""; 0],
        &["w"],
        vec![write::attribute("value", &Attribute::Tensor(0)).bytes(5, weight())],
    );
    for graph in [
        write::graph(&[constant], &[], &[], &[port("w")]),
        write::graph(&[], &[weight()], &[port("w")], &[port("w")]),
    ] {
        let graph = Reader::read(&write::model(graph, &[("", 17)]).0).unwrap();
        assert_eq!(
            graph.fingerprint(),
            Reader::read(&holding(weight())).unwrap().fingerprint()
        );
    }
}

#[test]
fn local_functions_are_inlined_with_their_attributes() {
    let model = |body: Proto| {
        let function = Proto::default()
            .bytes(1, "Leaky")
            .bytes(4, "a")
            .bytes(5, "b")
            .bytes(6, "slope")
            .bytes(7, body)
            .bytes(10, "local");
        let function = function.bytes(9, Proto::default().int(2, 17));
        Reader::read(
            &Proto(sketch(
                "input x f32 2; y = local.Leaky x slope=0.5; output y",
            ))
            .bytes(25, function)
            .0,
        )
    };
    let alpha = Proto::default().bytes(1, "alpha").bytes(21, "slope");
    let inlined = model(write::node("LeakyRelu", &["a"], &["b"], vec![alpha])).unwrap();
    assert_eq!(
        inlined.fingerprint(),
        fingerprint("input x f32 2; y = LeakyRelu x alpha=0.5; output y")
    );
    let misspelt = write::attribute("slop", &Attribute::Float(0.5));
    let error = model(write::node("local.Leaky", &["a"], &["b"], vec![misspelt])).unwrap_err();
    assert!(
        error
            .to_string()
            .contains("'slop' that Leaky does not take"),
        "{error}"
    );
    assert_eq!(
        model(write::node("local.Leaky", &["a"], &["b"], vec![]))
            .unwrap_err()
            .fault,
        Fault::Limit
    );
}

#[test]
fn the_lists_of_classical_models_are_weights() {
    let read = |labels: [&str; 2], ids: [i64; 3], scale: f32| {
        let lists = [
            ("ids", Attribute::Ints(ids.into())),
            ("labels", Attribute::Texts(labels.map(String::from).into())),
            ("scale", Attribute::Floats(vec![scale, 2.0])),
        ];
        let attributes = lists
            .iter()
            .map(|(name, list)| write::attribute(name, list));
        let node = write::node("ai.onnx.ml.Any", &["x"], &["y"], attributes.collect());
        let graph = write::graph(&[node], &[], &[port("x")], &[port("y")]);
        read_in_pieces(&write::model(graph, &[("ai.onnx.ml", 1)]).0, || 3).unwrap()
    };
    let graph = read(["", "é"], [-1, 0, 300], 1.0);
    let expected = [
        [-1_i64, 0, 300].map(i64::to_le_bytes).concat(),
        strings::pack(["", "é"]),
        [1_f32, 2.0].map(f32::to_le_bytes).concat(),
    ];
    let found: Vec<Data> = graph.slots.iter().map(|slot| slot.data.clone()).collect();
    assert_eq!(found, expected.map(Data::Bytes));
    assert_eq!(
        graph.fingerprint(),
        read(["yes", "no"], [1, 2, 3], 0.5).fingerprint()
    );
}

#[test]
fn external_data_streams_into_its_slot() {
    let load = |file: &[u8]| {
        let mut graph = Reader::read(&holding(external("w.data", "2")))?;
        assert_eq!(graph.missing_file(), Some("w.data"));
        let mut reader = ExternalReader::new(&mut graph, &mut KeepAll)?;
        file.chunks(3)
            .try_for_each(|piece| reader.push(piece, &mut graph, &mut KeepAll))?;
        reader.finish().map(|()| graph.slots.remove(0).data)
    };
    assert_eq!(
        load(&[0, 1, 2, 3, 4, 5, 6]).unwrap(),
        Data::Bytes(vec![2, 3, 4])
    );
    for (file, fault) in [
        (&b""[..], Fault::Empty),
        (b"1234", Fault::Truncated),
        (b"<html>", Fault::Html),
    ] {
        assert_eq!(load(file).unwrap_err().fault, fault);
    }
}
