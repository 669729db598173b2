//! Describes a model.

use onnx_kiln_wire::{Loaded, Port, Size};
use serde_json::{Value, json};

use super::VERSION;
use super::datatype::Datatype;

const PLATFORM: &str = "onnx_onnxv1";

pub fn model(name: &str, sha256: &str, signature: &Loaded) -> Value {
    let describe = |port: &Port| {
        let mut json =
            json!({ "name": port.name, "datatype": datatype(port), "shape": shape(port) });
        if let Some(sizes) = &port.shape {
            let names = sizes.iter().map(|size| match size {
                Size::Free(name) if !name.is_empty() => Some(name),
                _ => None,
            });
            json["parameters"] = json!({ "dim_names": names.collect::<Vec<_>>() });
        }
        json
    };
    let [inputs, outputs] = ports(signature, describe);
    json!({
        "name": name,
        "versions": [VERSION],
        "platform": PLATFORM,
        "inputs": inputs,
        "outputs": outputs,
        "parameters": { "sha256": sha256 },
    })
}

/// The part of Triton's model configuration that its clients read. No batch dimension is implied.
pub fn config(name: &str, signature: &Loaded) -> Value {
    let describe = |port: &Port| {
        let data_type = format!("TYPE_{}", datatype(port).replace("BYTES", "STRING"));
        json!({ "name": port.name, "data_type": data_type, "dims": shape(port) })
    };
    let [inputs, outputs] = ports(signature, describe);
    json!({ "name": name, "platform": PLATFORM, "max_batch_size": 0, "input": inputs, "output": outputs })
}

fn ports(signature: &Loaded, describe: impl Fn(&Port) -> Value) -> [Vec<Value>; 2] {
    [&signature.inputs, &signature.outputs].map(|ports| ports.iter().map(&describe).collect())
}

fn datatype(port: &Port) -> String {
    Datatype::of_host(&port.r#type).map_or_else(
        || port.r#type.to_uppercase(),
        |datatype| datatype.name.into(),
    )
}

/// The protocol cannot say that a rank is unknown.
fn shape(port: &Port) -> Value {
    let size = |size: &Size| match size {
        Size::Fixed(size) => json!(size),
        Size::Free(_) => json!(-1),
    };
    port.shape
        .as_ref()
        .map_or_else(|| json!([-1]), |sizes| sizes.iter().map(size).collect())
}
