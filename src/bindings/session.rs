use std::rc::Rc;

use js_sys::{Array, Function, Object, Promise};
use onnx_kiln_onnx::{Dim, Port};
use serde::Serialize;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::future_to_promise;
use web_time::Instant;

use super::gpu::Buffers;
use super::kept::{Cache, Kept, Known, StoredCaches, can_be_kept};
use super::pause::pause_with;
use super::{get, tensors, to_js};
use crate::error::{bail, ensure};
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
    caches: Option<StoredCaches>,
    kept_inputs: Vec<usize>,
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

/// What a run leaves in the engine.
struct Keeping {
    /// The request's `keep`: the inputs that stay too. Without it, only caches on the GPU stay.
    inputs: Option<Vec<String>>,
    /// The positions of the outputs that stay on the GPU.
    on_gpu: Vec<usize>,
}

impl Keeping {
    fn of(session: &Session, request: &JsValue) -> Result<Self> {
        let inputs = get(request, "keep").dyn_ref().map(strings);
        for name in inputs.iter().flatten() {
            let mut ports = session.signature().inputs.iter();
            ensure!(
                ports.any(|port| port.name == *name && can_be_kept(port)),
                InputUnknown,
                "The model has no float32 or float16 input '{name}' to keep."
            );
        }
        let on_gpu = positions(session, &get(request, "keepOnGpu"))?.unwrap_or_default();
        Ok(Self { inputs, on_gpu })
    }
}

/// Gives them in the model's order, and those of them whose elements a caller who keeps caches has.
fn inputs<'a>(
    session: &'a Session,
    given: &JsValue,
    keeping: &Keeping,
    buffers: &mut Buffers,
) -> Result<(Vec<Value>, Vec<Known<'a>>)> {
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
    let keeps_caches = keeping.inputs.is_some() || !keeping.on_gpu.is_empty();
    let (mut values, mut known) = (Vec::new(), Vec::new());
    for (position, port) in session.signature().inputs.iter().enumerate() {
        let (engine, tensor) = (session.engine(), get(given, &port.name));
        let (value, is_mirrored) = match Kept::of_input(port, &tensor)? {
            Some(kept) => (kept.value, kept.is_mirrored),
            None => {
                let on_gpu = buffers.import(engine, port, &tensor)?;
                let mut value =
                    on_gpu.map_or_else(|| tensors::import(engine, port, &tensor), Ok)?;
                if keeps_caches && can_be_kept(port) {
                    value = value.widened()?.traced();
                }
                (value, false)
            }
        };
        if let Some(names) = &keeping.inputs
            && (is_mirrored || names.contains(&port.name))
        {
            let value = value.clone();
            known.push(Known {
                position,
                port,
                value,
            });
        }
        values.push(value);
    }
    Ok((values, known))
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
    let keeping = Keeping::of(session, request)?;
    let mut buffers = Buffers::new(session)?;
    let (inputs, known) = inputs(session, &get(request, "inputs"), &keeping, &mut buffers)?;
    let mut reads = wanted.clone();
    reads.retain(|position| !keeping.on_gpu.contains(position));
    let known_values: Vec<Value> = known.iter().map(|input| input.value.clone()).collect();
    let computed = session
        .run(
            inputs,
            Run {
                profile: get(request, "profile").is_truthy(),
                reads: &reads,
                known: &known_values,
                pause,
            },
        )
        .await;
    buffers.check_inputs().await?;
    let computed = computed?;
    let inference_ms = started.elapsed().as_secs_f64() * 1e3;

    let (entries, mut caches) = (Array::new(), Vec::new());
    on_reading.call1(&JsValue::NULL, &0.0.into())?;
    for &position in &wanted {
        let (port, output) = (&signature.outputs[position], &computed.outputs[position]);
        let tensor = if keeping.on_gpu.contains(&position)
            && let Some(tensor) = buffers.export(session, port, output)?
        {
            caches.extend(Cache::on_gpu(position, output));
            tensor
        } else if keeping.inputs.is_some()
            && let Some(cache) = Cache::read(session, position, output, &known).await?
        {
            caches.push(cache);
            JsValue::UNDEFINED
        } else {
            let elements = session.read(position, output).await?;
            let spare = get(request, "spare");
            tensors::export(port.dtype, output.dims(), elements.as_bytes(), &spare)?
        };
        entries.push(&Array::of2(&port.name.as_str().into(), &tensor));
    }
    on_reading.call1(&JsValue::NULL, &1.0.into())?;
    buffers.hand_over(session.engine()).await?;

    // Only now, since nothing would free the slots of a run that failed.
    let caches = (!caches.is_empty()).then(|| StoredCaches::of(caches));
    let store = |name: &String| {
        known
            .iter()
            .find(|input| input.port.name == *name)
            .map(Known::store)
    };
    let kept_inputs = keeping.inputs.iter().flatten().filter_map(store).collect();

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
        caches,
        kept_inputs,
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
