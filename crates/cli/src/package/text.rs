//! The generated text of a package. Names from users' models enter it only as JSON strings.

use onnx_kiln_compiler::Port;
use serde_json::{Value, json};

use super::{Contents, EngineFiles};

fn quote(text: &str) -> Value {
    Value::from(text)
}

/// Defines `KILN_PACKAGE`, which js/globals.d.ts describes.
pub fn header(contents: &Contents) -> String {
    let url = |engine: &str, extension: &str| {
        format!(
            "new URL({},import.meta.url).href",
            quote(&format!("./{engine}.{extension}"))
        )
    };
    let engines: Vec<_> = contents
        .engines
        .iter()
        .filter(|engine| !matches!(engine.files, EngineFiles::Host(_)))
        .map(|engine| engine.name.as_str())
        .map(|name| {
            format!(
                "{}:{{glue:{},wasm:{}}}",
                quote(name),
                url(name, "js"),
                url(name, "wasm")
            )
        })
        .collect();
    format!(
        "const KILN_PACKAGE={{buildId:{},engines:()=>({{{}}})}};\n",
        quote(contents.build_id),
        engines.join(",")
    )
}

/// Written by hand, since the order of export conditions matters and `json!` sorts keys.
pub fn manifest(contents: &Contents) -> String {
    let names: Vec<_> = contents
        .models
        .iter()
        .map(|model| model.name.as_str())
        .collect();
    let description = match names[..] {
        [] => quote("The general engines of onnx-kiln, which run any ONNX model"),
        _ => quote(&format!("{} compiled by onnx-kiln", names.join(", "))),
    };
    let is_general = contents.is_general;
    let engines = json!(
        contents
            .engines
            .iter()
            .map(|engine| &engine.name)
            .collect::<Vec<_>>()
    );
    let (name, version, build) = (
        quote(contents.name),
        quote(contents.version),
        quote(contents.build_id),
    );
    format!(
        r#"{{
  "name": {name},
  "version": {version},
  "description": {description},
  "license": "MIT OR Apache-2.0",
  "type": "module",
  "types": "./index.d.ts",
  "exports": {{
    ".": {{ "types": "./index.d.ts", "default": "./index.js" }},
    "./ort": {{ "types": "./ort.d.ts", "default": "./ort.js" }},
    "./ort/*": {{ "types": "./ort.d.ts", "default": "./ort.js" }},
    "./native": {{ "types": "./native.d.ts", "default": "./native.js" }},
    "./remote": {{ "types": "./remote.d.ts", "default": "./remote.js" }},
    "./worker": "./worker.js",
    "./*": "./*"
  }},
  "sideEffects": ["./worker.js"],
  "engines": {{ "node": ">=20" }},
  "onnxKiln": {{ "version": 1, "build": {build}, "engines": {engines}, "any": {is_general} }}
}}
"#
    )
}

/// Takes the place of js/models.ts.
pub fn model_types(contents: &Contents) -> String {
    let ports = |ports: &[Port]| -> String {
        ports
            .iter()
            .map(|port| format!(" {}: {};", quote(&port.name), quote(&port.dtype)))
            .collect()
    };
    let mut text = String::from(
        "/** The element type of each input and output, by the model's file stem. */\n",
    );
    text += "export interface Models {\n";
    if contents.is_general {
        let any_ports = "Record<string, import('./protocol.js').TensorType>";
        text += &format!("  [stem: string]: {{ inputs: {any_ports}; outputs: {any_ports} }};\n");
    }
    for model in contents.models {
        let key = quote(&model.name);
        let inputs = ports(&model.compiled.signature.inputs);
        let outputs = ports(&model.compiled.signature.outputs);
        text += &format!(
            "  {key}: {{\n    inputs: {{{inputs} }};\n    outputs: {{{outputs} }};\n  }};\n"
        );
    }
    text + "}\n"
}

pub fn readme(contents: &Contents) -> String {
    let name = quote(contents.name);
    let graphs = if contents.is_general {
        "It may have any graph that onnx-kiln supports"
    } else {
        "It must have one of the graphs below"
    };
    let mut text = format!(
        "# {}\n\n\
         ONNX models compiled by onnx-kiln, for browsers, Node and Bun. The package holds code only: the weights \
         stream from the .onnx file that you load. {graphs}.\n\n\
         ```js\nimport {{ loadSession }} from {name};\n\n\
         const {{ session }} = await loadSession('/model.onnx', 'gpu');\n\
         const outputs = await session.run(feeds); // {{ name: {{ type, data, dims }} }}\n```\n",
        contents.name,
    );
    if !contents.models.is_empty() {
        text += "\n## Compiled models\n";
    }
    for model in contents.models {
        let signature = &model.compiled.signature;
        text += &format!("\n    {}\n", quote(&model.name));
        for (side, ports) in [
            ("input ", &signature.inputs),
            ("output", &signature.outputs),
        ] {
            for port in ports {
                text += &format!(
                    "      {side} {} {} {}\n",
                    quote(&port.name),
                    port.dtype,
                    json!(port.shape)
                );
            }
        }
    }
    text
}
