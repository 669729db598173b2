use std::rc::Rc;

use js_sys::{Array, Function, Object, Promise};
use onnx_kiln_onnx::{Dim, Port};
use serde::Serialize;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::future_to_promise;
use web_time::Instant;

use super::gpu::Buffers;
use super::pause::pause_with;
use super::{get, tensors, to_js};
use crate::error::bail;
use crate::{Pause, Result, Run, Session, Value};

#[derive(Serialize)]
#[serde(untagged)]
enum Size<'a> {
    Fixed(f64),
    Free(&'a str),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    name: &'a str,
    is_tensor: bool,
    r#type: &'a str,
    shape: Vec<Size<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Description<'a> {
    input_metadata: Vec<Metadata<'a>>,
    output_metadata: Vec<Metadata<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ProfileEntry<'a> {
    node: &'a str,
    op: &'a str,
    start_ms: f64,
    duration_ms: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RunResult<'a> {
    #[serde(with = "serde_wasm_bindgen::preserve")]
    outputs: JsValue,
    inference_ms: f64,
    readback_ms: f64,
    profile: Option<Vec<ProfileEntry<'a>>>,
}

fn metadata(port: &Port) -> Metadata<'_> {
    let shape = port.shape.iter().flatten().map(|dim| match dim {
        Dim::Fixed(size) => Size::Fixed(*size as f64),
        Dim::Free(name) => Size::Free(name),
    });
    Metadata {
        name: &port.name,
        is_tensor: true,
        r#type: port.dtype.name(),
        shape: shape.collect(),
    }
}

fn strings(array: &Array) -> Vec<String> {
    array
        .iter()
        .map(|name| name.as_string().unwrap_or_default())
        .collect()
}

/// Those of the outputs that a list names, if it is a list.
fn positions(session: &Session, names: &JsValue) -> Result<Option<Vec<usize>>> {
    let position = |name: &String| session.signature().output_position(name);
    let of_list = |names: &Array| strings(names).iter().map(position).collect::<Result<_>>();
    names.dyn_ref::<Array>().map(of_list).transpose()
}

fn inputs(session: &Session, given: &JsValue, buffers: &mut Buffers) -> Result<Vec<Value>> {
    let Some(object) = given
        .dyn_ref::<Object>()
        .filter(|_| !Array::is_array(given))
    else {
        bail!(
            InvalidArgument,
            "The inputs must be an object of tensors, by name."
        )
    };
    session
        .signature()
        .check_names(&strings(&Object::keys(object)))?;
    let import = |port: &Port| {
        let (engine, tensor) = (session.engine(), get(given, &port.name));
        buffers
            .import(engine, port, &tensor)?
            .map_or_else(|| tensors::import(engine, port, &tensor), Ok)
    };
    session.signature().inputs.iter().map(import).collect()
}

async fn run(
    session: &Session,
    request: &JsValue,
    pause: Pause<'_>,
    on_reading: &Function,
) -> std::result::Result<JsValue, JsValue> {
    let (signature, started) = (session.signature(), Instant::now());
    let wanted = positions(session, &get(request, "outputs"))?
        .unwrap_or_else(|| (0..signature.outputs.len()).collect());
    let on_gpu = positions(session, &get(request, "keepOnGpu"))?.unwrap_or_default();
    let mut buffers = Buffers::new(session)?;
    let inputs = inputs(session, &get(request, "inputs"), &mut buffers)?;
    let mut reads = wanted.clone();
    reads.retain(|position| !on_gpu.contains(position));
    let computed = session
        .run(
            inputs,
            Run {
                profile: get(request, "profile").is_truthy(),
                reads: &reads,
                pause,
            },
        )
        .await;
    buffers.check_inputs().await?;
    let computed = computed?;
    let inference_ms = started.elapsed().as_secs_f64() * 1e3;

    let entries = Array::new();
    on_reading.call1(&JsValue::NULL, &0.0.into())?;
    for (done, &position) in wanted.iter().enumerate() {
        let (port, output) = (&signature.outputs[position], &computed.outputs[position]);
        let tensor = match if on_gpu.contains(&position) {
            buffers.export(session, port, output)?
        } else {
            None
        } {
            Some(tensor) => tensor,
            None => tensors::export(
                port.dtype,
                output.dims(),
                session.read(position, output).await?.as_bytes(),
            )?,
        };
        entries.push(&Array::of2(&port.name.as_str().into(), &tensor));
        on_reading.call1(
            &JsValue::NULL,
            &((done + 1) as f64 / wanted.len() as f64).into(),
        )?;
    }
    buffers.hand_over(session.engine()).await?;

    let profile = computed.profile.map(|timings| {
        let entries = timings.into_iter().map(
            |crate::Timing {
                 node,
                 start_ms,
                 duration_ms,
             }| ProfileEntry {
                node: &node.name,
                op: &node.op,
                start_ms,
                duration_ms,
            },
        );
        entries.collect()
    });
    // From entries, so that an output named `__proto__` is a property like any other.
    let outputs = Object::from_entries(&entries)?.into();
    let readback_ms = started.elapsed().as_secs_f64() * 1e3 - inference_ms;
    Ok(to_js(&RunResult {
        outputs,
        inference_ms,
        readback_ms,
        profile,
    })?)
}

#[wasm_bindgen(js_name = Session)]
pub struct JsSession(pub(super) Rc<Session>);

#[wasm_bindgen(js_class = Session)]
impl JsSession {
    pub fn describe(&self) -> Result<JsValue> {
        let signature = self.0.signature();
        let [input_metadata, output_metadata] = [&signature.inputs, &signature.outputs]
            .map(|ports| ports.iter().map(metadata).collect());
        to_js(&Description {
            input_metadata,
            output_metadata,
        })
    }

    pub fn run(&self, request: JsValue, pause: Function, on_reading: Function) -> Promise {
        let session = self.0.clone();
        future_to_promise(async move {
            run(&session, &request, &|| pause_with(&pause), &on_reading).await
        })
    }
}
