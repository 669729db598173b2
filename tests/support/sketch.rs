//! Writes an ONNX model from a few lines of text:
//!
//! ```text
//! input x f32 batch 4
//! weight w f32 4 8
//! const half f32 = 0.5
//! const axes i64 1 = -1
//! y = MatMul x w
//! z = Softmax y axis=-1
//! output z
//! ```
//!
//! A weight holds 1, 2, 3… times a small step. In an attribute, a point makes a float and a comma a list.

use onnx_kiln_onnx::{Attribute, Dim, Dtype, Port, write};

fn dtype(name: &str) -> Dtype {
    let types = [
        ("f32", 1),
        ("u8", 2),
        ("i8", 3),
        ("i32", 6),
        ("i64", 7),
        ("text", 8),
        ("bool", 9),
        ("f16", 10),
        ("f64", 11),
    ];
    Dtype(types.iter().find(|(known, _)| *known == name).unwrap().1)
}

fn tensor(
    name: &str,
    dtype: Dtype,
    dims: &[&str],
    values: impl Iterator<Item = f64>,
) -> write::Proto {
    let dims: Vec<usize> = dims.iter().map(|size| size.parse().unwrap()).collect();
    let bytes = values
        .take(dims.iter().product())
        .flat_map(|value| match dtype {
            Dtype::F32 => (value as f32).to_le_bytes().to_vec(),
            _ => (value as i64).to_le_bytes()[..dtype.bits() / 8].to_vec(),
        });
    write::tensor(name, dtype, &dims, &bytes.collect::<Vec<u8>>())
}

fn attribute(text: &str) -> Attribute {
    match (text.parse(), text.parse()) {
        (Ok(whole), _) => Attribute::Int(whole),
        (_, Ok(float)) => Attribute::Float(float),
        _ if text.contains(',') && !text.contains(char::is_alphabetic) => Attribute::Ints(
            text.split_terminator(',')
                .map(|it| it.parse().unwrap())
                .collect(),
        ),
        _ => Attribute::Text(text.into()),
    }
}

pub fn sketch(text: &str) -> Vec<u8> {
    let (mut nodes, mut weights, mut inputs, mut outputs) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for line in text
        .split(['\n', ';'])
        .map(str::trim)
        .filter(|line| !line.is_empty())
    {
        let (left, right) = line.split_once(" = ").unwrap_or((line, ""));
        let [left, right] = [left, right].map(|side| side.split_whitespace().collect::<Vec<_>>());
        match left[..] {
            ["input", name, kind, ref dims @ ..] => {
                let dim =
                    |size: &&str| size.parse().map_or(Dim::Free(size.to_string()), Dim::Fixed);
                inputs.push(Port {
                    name: name.into(),
                    dtype: dtype(kind),
                    shape: Some(dims.iter().map(dim).collect()),
                });
            }
            ["output", name] => outputs.push(Port {
                name: name.into(),
                dtype: Dtype::UNDEFINED,
                shape: None,
            }),
            ["weight", name, kind, ref dims @ ..] => weights.push(tensor(
                name,
                dtype(kind),
                dims,
                (1..).map(|n| f64::from(n) / 8.0),
            )),
            ["const", name, kind, ref dims @ ..] => {
                weights.push(tensor(
                    name,
                    dtype(kind),
                    dims,
                    right.iter().map(|value| value.parse().unwrap()),
                ));
            }
            _ => {
                let (attributes, arguments): (Vec<&str>, Vec<&str>) =
                    right[1..].iter().partition(|word| word.contains('='));
                let attributes = attributes.iter().filter_map(|pair| pair.split_once('='));
                let attributes = attributes
                    .map(|(name, value)| write::attribute(name, &attribute(value)))
                    .collect();
                nodes.push(write::node(right[0], &arguments, &left, attributes));
            }
        }
    }
    write::model(
        write::graph(&nodes, &weights, &inputs, &outputs),
        &[("", 17), ("com.microsoft", 1)],
    )
    .0
}
