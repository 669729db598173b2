//! Tensors that come and go as `GPUBuffer`s: `{type, dims, gpuBuffer}`. They are copied on the GPU, and nothing is mapped.

use js_sys::Array;
use onnx_kiln_onnx::{Dtype, Port};
use wasm_bindgen::prelude::*;

use super::{JsEngine, get, list, object, tensors};
use crate::backend::gpu::Gpu;
use crate::backend::{Backend as _, Engine, View};
use crate::error::{bail, ensure};
use crate::{Pending, Result, Session, Signature, Value};

// wgpu cannot adopt a buffer that it did not make.
#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_name = GPUBuffer)]
    type Buffer;
    #[wasm_bindgen(method, getter)]
    fn size(this: &Buffer) -> f64;
    #[wasm_bindgen(method, getter)]
    fn usage(this: &Buffer) -> u32;

    type Device;
    #[wasm_bindgen(method, js_name = createCommandEncoder)]
    fn encoder(this: &Device) -> Encoder;
    #[wasm_bindgen(method, getter)]
    fn queue(this: &Device) -> Queue;

    type Encoder;
    #[wasm_bindgen(method, js_name = copyBufferToBuffer)]
    fn copy(this: &Encoder, source: &Buffer, from: u32, target: &JsValue, to: u32, size: f64);
    #[wasm_bindgen(method)]
    fn finish(this: &Encoder) -> JsValue;

    type Queue;
    #[wasm_bindgen(method)]
    fn submit(this: &Queue, commands: &Array);
}

fn gpu(engine: &Engine) -> &Gpu {
    match engine {
        Engine::Gpu(gpu) => gpu,
        #[cfg(any(feature = "cpu", feature = "ndarray"))]
        _ => unreachable!("a build with WebGPU creates no other engine"),
    }
}

fn device(gpu: &Gpu) -> Device {
    JsValue::from(gpu.wgpu().as_webgpu().cloned()).unchecked_into()
}

#[wasm_bindgen(js_class = Engine)]
impl JsEngine {
    #[wasm_bindgen(js_name = gpuDevice)]
    pub fn gpu_device(&self) -> JsValue {
        device(gpu(&self.engine)).into()
    }
}

/// The GPU buffers of one run.
pub(super) struct Buffers {
    /// Whether each input could be copied. The answers come while the run goes on.
    copies: Vec<Pending<'static>>,
    /// Destroyed unless the run succeeds.
    outputs: Vec<wgpu::Buffer>,
}

impl Buffers {
    pub fn new(session: &Session) -> Result<Self> {
        gpu(session.engine()).expect_inputs(session.capture())?;
        Ok(Self {
            copies: Vec::new(),
            outputs: Vec::new(),
        })
    }

    /// `None` if the tensor is not on the GPU.
    pub fn import(
        &mut self,
        engine: &Engine,
        port: &Port,
        tensor: &JsValue,
    ) -> Result<Option<Value>> {
        let (name, source) = (port.name.clone(), get(tensor, "gpuBuffer"));
        if source.is_undefined() {
            return Ok(None);
        }
        Signature::check_type(port, &get(tensor, "type").as_string().unwrap_or_default())?;
        ensure!(
            port.dtype == Dtype::F32,
            InputType,
            "Input '{name}' is {}, but a GPUBuffer holds float32.",
            port.dtype
        );
        let Some(source) = source.dyn_ref::<Buffer>() else {
            bail!(
                InputType,
                "Input '{name}' has a gpuBuffer that is not a GPUBuffer."
            )
        };
        let readable = source.usage() & wgpu::BufferUsages::COPY_SRC.bits() != 0;
        ensure!(
            readable,
            InputType,
            "Input '{name}' needs a GPUBuffer whose usage includes COPY_SRC."
        );
        let dims = tensors::dims(&name, tensor)?;
        let len: usize = dims.iter().product();
        let (size, needed) = (source.size(), len as f64 * 4.0);
        ensure!(
            size >= needed,
            InputLength,
            "Input '{name}' has a GPUBuffer of {} bytes, but its dims {dims:?} need {}.",
            size as u64,
            needed as u64
        );
        if len == 0 {
            return Ok(Some(Value::empty(Dtype::F32, &dims)));
        }

        let gpu = gpu(engine);
        let (buffer, target) = gpu.inbox(len)?;
        // A scope of its own, because the application's mistake is no fault of the device.
        let scope = gpu.wgpu().push_error_scope(wgpu::ErrorFilter::Validation);
        let (device, encoder) = (device(gpu), device(gpu).encoder());
        encoder.copy(source, 0, &target.as_webgpu().cloned().into(), 0, needed);
        device.queue().submit(&Array::of1(&encoder.finish()));
        let answer = scope.pop();
        self.copies.push(Box::pin(async move {
            let Some(error) = answer.await else { return Ok(()) };
            bail!(
                InvalidArgument,
                "Input '{name}' needs a GPUBuffer of the session's device that is neither mapped nor destroyed: {error}"
            )
        }));
        Ok(Some(Value::from_view(
            Dtype::F32,
            View::contiguous(buffer, &dims),
        )))
    }

    pub async fn check_inputs(&mut self) -> Result<()> {
        for copy in self.copies.drain(..) {
            copy.await?;
        }
        Ok(())
    }

    /// `None` if a GPUBuffer cannot hold the tensor.
    pub fn export(
        &mut self,
        session: &Session,
        port: &Port,
        output: &Value,
    ) -> Result<Option<JsValue>> {
        if port.dtype != Dtype::F32 || output.is_empty() {
            return Ok(None);
        }
        let gpu = gpu(session.engine());
        let view = match output.device_view() {
            Some(view) => view,
            None => View {
                buffer: gpu.upload(output.buffer_as_f32()?)?,
                layout: output.layout().clone(),
            },
        };
        let dtype = ("type", port.dtype.name().into());
        let dims = ("dims", list(output.dims(), |&size| size.into()));
        // A cache stays where it is. js/worker/gpu.ts copies it if a buffer of its own is asked for.
        if output.growing_axis().is_some() {
            let (room, offset) = gpu.place_of(&view.buffer)?;
            let room = ("room", room.as_webgpu().cloned().into());
            let offset = ("offset", (offset as f64).into());
            return Ok(Some(object(&[dtype, dims, room, offset])));
        }
        let buffer = gpu.export(&view)?;
        let gpu_buffer = ("gpuBuffer", buffer.as_webgpu().cloned().into());
        self.outputs.push(buffer);
        Ok(Some(object(&[dtype, dims, gpu_buffer])))
    }

    /// Waits until the outputs are written, after which they are the caller's.
    pub async fn hand_over(mut self, engine: &Engine) -> Result<()> {
        if !self.outputs.is_empty() {
            gpu(engine).settle().await?;
        }
        self.outputs.clear();
        Ok(())
    }
}

impl Drop for Buffers {
    fn drop(&mut self) {
        self.outputs.iter().for_each(wgpu::Buffer::destroy);
    }
}
