//! The steps of a pipeline that look categories up.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{RepeatedKey, call, inputs};

use super::attributes::{FLOATS, INTEGERS, List, STRINGS, long};
use super::packed;
use crate::ir::{Dim, Fact, Value};
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator("ai.onnx.ml.CategoryMapper", &["X"], map_categories).with_integer_weights(),
    operator("ai.onnx.ml.LabelEncoder", &["X"], number_classes),
    operator("ai.onnx.ml.LabelEncoder", &["X"], encode_labels)
        .since(2)
        .with_integer_weights(),
    operator("ai.onnx.ml.OneHotEncoder", &["X"], one_hot).with_integer_weights(),
];

const LABEL_TYPES: &[Dtype] = &[
    Dtype::STRING,
    Dtype::I64,
    Dtype::I32,
    Dtype::I16,
    Dtype::F32,
    Dtype::F64,
];

/// How ONNX Runtime reads the keys of all encoders but the later LabelEncoders.
pub const PLAIN_KEYS: call::PackKeys = call::PackKeys {
    repeated: RepeatedKey::Last,
    finds_nan: false,
};

fn pack_keys_for<'g>(
    x: Value<'g>,
    keys: Value<'g>,
    how: call::PackKeys,
) -> Result<Value<'g>, String> {
    if x.dtype() != keys.dtype() {
        return Err(format!(
            "its input has the type {}, but its keys have {}",
            x.dtype(),
            keys.dtype()
        ));
    }
    Ok(x.graph.call(how, inputs::PackKeys { keys }, packed()))
}

/// Each element's position among the keys, or their number if it is none of them.
pub fn find<'g>(
    data: Value<'g>,
    keys: Value<'g>,
    how: call::PackKeys,
) -> Result<Value<'g>, String> {
    let keys = pack_keys_for(data, keys, how)?;
    let fact = Fact::new(Dtype::I64, data.dims());
    Ok(data
        .graph
        .call(call::FindKeys {}, inputs::FindKeys { data, keys }, fact))
}

/// What an unknown key gives, as a vector of one element.
fn default_value<'g>(site: &Site<'_, 'g>, dtype: Dtype) -> Result<Value<'g>, String> {
    let graph = site.graph;
    let tensor = List::read(site, "default_tensor", &[dtype])?.absent_or_of_len(1)?;
    let text = site.text("default_string").unwrap_or("_Unused");
    let integer = long(site, "default_int64").unwrap_or(-1);
    let float = site.float("default_float").unwrap_or(-0.0);
    Ok(match dtype {
        _ if !tensor.is_absent() => tensor,
        Dtype::STRING => graph.strings(&[text]),
        Dtype::F32 | Dtype::F64 => graph.floats(&[float]).cast(dtype),
        _ => graph.integers(dtype, &[1], &[integer]),
    })
}

fn translate<'g>(
    site: &Site<'_, 'g>,
    keys: Value<'g>,
    values: Value<'g>,
    how: call::PackKeys,
) -> Outcome<'g> {
    let positions = find(site.input("X")?, keys, how)?;
    let results = Value::concat(&[values, default_value(site, values.dtype())?], 0);
    Ok(vec![results.gather(positions, 0)])
}

/// From strings to integers or back, as the input's type says.
fn translate_either_way<'g>(
    site: &Site<'_, 'g>,
    strings: Value<'g>,
    integers: Value<'g>,
) -> Outcome<'g> {
    match site.input("X")?.dtype() {
        Dtype::STRING => translate(site, strings, integers, PLAIN_KEYS),
        _ => translate(site, integers, strings, PLAIN_KEYS),
    }
}

fn map_categories<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let strings = List::read(site, "cats_strings", STRINGS)?.required()?;
    let integers = List::read(site, "cats_int64s", INTEGERS)?.of_len(strings.len)?;
    translate_either_way(site, strings.value, integers)
}

fn number_classes<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let classes = List::read(site, "classes_strings", STRINGS)?
        .required()?
        .value;
    translate_either_way(site, classes, classes.size().count_up())
}

fn encode_labels<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let key_forms = [
        ("keys_strings", STRINGS),
        ("keys_int64s", INTEGERS),
        ("keys_floats", FLOATS),
        ("keys_tensor", LABEL_TYPES),
    ];
    let value_forms = [
        ("values_strings", STRINGS),
        ("values_int64s", INTEGERS),
        ("values_floats", FLOATS),
        ("values_tensor", LABEL_TYPES),
    ];
    let keys = List::one_of(site, &key_forms)?;
    require(keys.len > 0, "it has no keys")?;
    let values = List::one_of(site, &value_forms)?.of_len(keys.len)?;
    let how = call::PackKeys {
        repeated: RepeatedKey::First,
        finds_nan: site.opset() >= 4,
    };
    translate(site, keys.value, values, how)
}

fn one_hot<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let mut data = site.input("X")?;
    if data.dtype() != Dtype::STRING {
        data = data.cast(Dtype::I64);
    }
    let categories = List::one_of(
        site,
        &[("cats_int64s", INTEGERS), ("cats_strings", STRINGS)],
    )?
    .required()?;
    let keys = pack_keys_for(data, categories.value, PLAIN_KEYS)?;
    let mark = call::MarkKeys {
        allows_unknown: site.flag("zeros", true),
    };
    let dims = data
        .dims()
        .map(|dims| [dims, vec![Dim::Known(categories.len as i64)]].concat());
    let fact = Fact::new(Dtype::F32, dims).on_host(true);
    Ok(vec![site.graph.call(
        mark,
        inputs::MarkKeys { data, keys },
        fact,
    )])
}
