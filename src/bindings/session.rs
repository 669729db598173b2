use std::rc::Rc;

use js_sys::{Array, Function, Object, Promise};
use onnx_kiln_onnx::{Dim, Port};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::future_to_promise;
use web_time::Instant;

use super::gpu::Buffers;
use super::kept::{self, Cache, Kept, Known, can_be_kept};
use super::pause::pause_with;
use super::results::Results;
use super::{get, list, name, object, tensors};
use crate::error::{bail, ensure};
use crate::{Pause, Result, Run, Session, Value};

fn metadata(port: &Port) -> JsValue {
    let size = |dim: &Dim| match dim {
        Dim::Fixed(size) => JsValue::from(*size as f64),
        Dim::Free(name) => JsValue::from(name),
    };
    object(&[
        ("name", (&port.name).into()),
        ("isTensor", true.into()),
        ("type", port.dtype.name().into()),
        (
            "shape",
            list(port.shape.as_deref().unwrap_or_default(), size),
        ),
    ])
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

    fn keeps(&self, input: &Port) -> bool {
        self.inputs.iter().flatten().any(|name| *name == input.name)
    }
}

/// The tensors of a request, in the model's order.
fn in_order(session: &Session, given: &JsValue) -> Result<Vec<JsValue>> {
    let Some(object) = given
        .dyn_ref::<Object>()
        .filter(|_| !Array::is_array(given))
    else {
        bail!(
            InvalidArgument,
            "The inputs must be an object of tensors, by name."
        )
    };
    let (signature, keys) = (session.signature(), Object::keys(object));
    let mut tensors = Vec::new();
    for port in &signature.inputs {
        if Object::has_own(object, &name(&port.name)) {
            tensors.push(get(given, &port.name));
        }
    }
    // Reading the keys takes long, so it is left to a request that is wrong.
    if [tensors.len(), keys.length() as usize] != [signature.inputs.len(); 2] {
        signature.check_names(&strings(&keys))?;
    }
    Ok(tensors)
}

/// Gives them in the model's order, and those of them whose elements a caller who keeps caches has.
fn inputs<'a>(
    session: &'a Session,
    given: &JsValue,
    keeping: &Keeping,
    buffers: &mut Buffers,
) -> Result<(Vec<Value>, Vec<Known<'a>>)> {
    let (engine, ports) = (session.engine(), &session.signature().inputs);
    let keeps_caches = keeping.inputs.is_some() || !keeping.on_gpu.is_empty();
    let (mut values, mut known) = (Vec::new(), Vec::new());
    for (position, (port, tensor)) in ports.iter().zip(in_order(session, given)?).enumerate() {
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
        if keeping.inputs.is_some() && is_mirrored || keeping.keeps(port) {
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
    results: &Results,
) -> Result<()> {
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

    let mut caches = Vec::new();
    results.note_reading(0.0);
    for &position in &wanted {
        let (port, output) = (&signature.outputs[position], &computed.outputs[position]);
        if keeping.on_gpu.contains(&position)
            && let Some(tensor) = buffers.export(session, port, output)?
        {
            caches.extend(Cache::on_gpu(position, output));
            results.add_on_gpu(position, tensor);
        } else if keeping.inputs.is_some()
            && let Some(cache) = Cache::read(session, position, output, &known).await?
        {
            caches.push(cache);
        } else {
            let elements = session.read(position, output).await?;
            results.add_elements(position, output.dims(), elements.as_bytes());
        }
    }
    results.note_reading(1.0);
    buffers.hand_over(session.engine()).await?;

    // Only now, since nothing would free the slots of a run that failed.
    kept::store_caches(caches, results);
    for input in &known {
        if keeping.keeps(input.port) {
            results.add_kept_input(input.position, input.store());
        }
    }
    for timing in computed.profile.iter().flatten() {
        let node = timing.node;
        results.add_timing(&node.name, &node.op, timing.start_ms, timing.duration_ms);
    }
    let readback_ms = started.elapsed().as_secs_f64() * 1e3 - inference_ms;
    results.set_times(inference_ms, readback_ms);
    Ok(())
}

#[wasm_bindgen(js_name = Session)]
pub struct JsSession(pub(super) Rc<Session>);

#[wasm_bindgen(js_class = Session)]
impl JsSession {
    pub fn describe(&self) -> JsValue {
        let signature = self.0.signature();
        object(&[
            ("inputMetadata", list(&signature.inputs, metadata)),
            ("outputMetadata", list(&signature.outputs, metadata)),
        ])
    }

    pub fn run(&self, request: JsValue, pause: Function, results: Results) -> Promise {
        let session = self.0.clone();
        future_to_promise(async move {
            run(&session, &request, &|| pause_with(&pause), &results).await?;
            Ok(JsValue::UNDEFINED)
        })
    }
}
