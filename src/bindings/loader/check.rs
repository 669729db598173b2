//! What a general engine can say of a model without running it.

use std::collections::BTreeMap;

use js_sys::{Function, Promise};
use onnx_kiln_compiler::examples::{Draft, Examples, Given};
use onnx_kiln_compiler::{Options, Problem, Report, Signature};
use onnx_kiln_onnx::Graph;
use serde::{Deserialize, Serialize};
use serde_wasm_bindgen::Serializer;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::future_to_promise;

use super::JsLoader;
use crate::bindings::pause::pause_with;
use crate::interpreter::in_slices;
use crate::{Pause, Result};

#[derive(Deserialize)]
struct ExampleSizes {
    sizes: BTreeMap<String, usize>,
    shapes: BTreeMap<String, Vec<usize>>,
}

#[derive(Serialize)]
#[serde(tag = "verdict", rename_all = "camelCase")]
enum Verdict {
    Runs {
        signature: Signature,
        report: Box<Report>,
        examples: Vec<Vec<Draft>>,
    },
    Refused {
        message: String,
        problems: Vec<Problem>,
    },
}

#[wasm_bindgen(js_class = Loader)]
impl JsLoader {
    #[wasm_bindgen(js_name = missingFiles)]
    pub fn missing_files(&self) -> Result<Vec<String>> {
        let paths = self.loader.graph()?.missing_files();
        Ok(paths.map(String::from).collect())
    }

    pub fn check(self, sizes: JsValue, pause: Function) -> Promise {
        future_to_promise(async move {
            let ExampleSizes { sizes, shapes } = serde_wasm_bindgen::from_value(sizes)?;
            let given = Given { sizes, shapes };
            let verdict = judge(self.loader.graph()?, &given, &|| pause_with(&pause)).await?;
            Ok(verdict.serialize(&Serializer::json_compatible())?)
        })
    }
}

async fn judge(graph: &Graph, given: &Given, pause: Pause<'_>) -> Result<Verdict> {
    let options = Options::default();
    Ok(
        match in_slices(onnx_kiln_compiler::check(graph, &options), pause).await? {
            Ok((signature, report)) => {
                let most_usual = Examples::new(graph).situations(given).swap_remove(0);
                Verdict::Runs {
                    signature,
                    report: Box::new(report),
                    examples: most_usual.attempts,
                }
            }
            Err(refusal) => Verdict::Refused {
                message: refusal.to_string(),
                problems: refusal.problems,
            },
        },
    )
}
