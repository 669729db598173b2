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
        .filter(|engine| matches!(engine.files, EngineFiles::Web { .. }))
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
    let stems: Vec<_> = contents
        .models
        .iter()
        .map(|(stem, _)| stem.as_str())
        .collect();
    let description = quote(&format!("{} compiled by onnx-kiln", stems.join(", ")));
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
    "./native": {{ "types": "./native.d.ts", "default": "./native.js" }},
    "./remote": {{ "types": "./remote.d.ts", "default": "./remote.js" }},
    "./worker": "./worker.js",
    "./*": "./*"
  }},
  "sideEffects": ["./worker.js"],
  "engines": {{ "node": ">=20" }},
  "onnxKiln": {{ "version": 1, "build": {build}, "engines": {engines} }}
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
    for (stem, model) in contents.models {
        let key = quote(stem);
        let (inputs, outputs) = (
            ports(&model.signature.inputs),
            ports(&model.signature.outputs),
        );
        text += &format!(
            "  {key}: {{\n    inputs: {{{inputs} }};\n    outputs: {{{outputs} }};\n  }};\n"
        );
    }
    text + "}\n"
}

pub fn readme(contents: &Contents) -> String {
    let name = quote(contents.name);
    let mut text = format!(
        "# {}\n\n\
         ONNX models compiled by onnx-kiln, for browsers, Node and Bun. The package holds code only: the weights \
         stream from the .onnx file that you load, which must have one of the graphs below.\n\n\
         ```js\nimport {{ loadSession }} from {name};\n\n\
         const {{ session }} = await loadSession('/model.onnx', 'gpu');\n\
         const outputs = await session.run(feeds); // {{ name: {{ type, data, dims }} }}\n```\n\n\
         ## Models\n",
        contents.name,
    );
    for (stem, model) in contents.models {
        text += &format!("\n    {}\n", quote(stem));
        for (side, ports) in [
            ("input ", &model.signature.inputs),
            ("output", &model.signature.outputs),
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
