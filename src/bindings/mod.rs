//! What the worker sees of an engine.

#[cfg_attr(not(feature = "webgpu"), path = "gpu_absent.rs")]
mod gpu;
mod kept;
mod loader;
mod pause;
mod results;
mod session;
mod tensors;
#[cfg(feature = "threads")]
mod threads;

use std::cell::RefCell;

use js_sys::{Array, Function, Object, Reflect};
use wasm_bindgen::prelude::*;

use self::loader::JsLoader;
use crate::backend::Engine;
use crate::{Catalog, Error, ErrorKind, Loader, Result};

#[global_allocator]
static HEAP: onnx_kiln_kernels::Recycling = onnx_kiln_kernels::Recycling;

/// Defines the export that starts an engine with this `Catalog`.
#[macro_export]
macro_rules! export_engine {
    ($catalog:expr) => {
        #[::wasm_bindgen::prelude::wasm_bindgen(js_name = createEngine)]
        pub fn create_engine(on_panic: $crate::bindings::OnPanic) -> $crate::bindings::Promise {
            // Unless the module calls this itself, the linker runs it ahead of every export. Burn's wgpu backend has
            // thousands of constructors, and each handle on a JavaScript object passes through an export.
            unsafe extern "C" {
                safe fn __wasm_call_ctors();
            }
            __wasm_call_ctors();
            $crate::bindings::create_engine($catalog, on_panic)
        }
    };
}

pub use js_sys::Promise;

/// Called with a panic's message and the node that it arose in. The instance is dead afterwards.
pub type OnPanic = Function;

thread_local! {
    static ON_PANIC: std::cell::OnceCell<OnPanic> = const { std::cell::OnceCell::new() };
}

fn report_panic(panic: &std::panic::PanicHookInfo<'_>) {
    console_error_panic_hook::hook(panic);
    #[cfg(feature = "threads")]
    threads::abandon_task(panic.to_string());
    ON_PANIC.with(|on_panic| {
        let (message, node) = (panic.to_string().into(), crate::current_node().into());
        on_panic
            .get()
            .map(|on_panic| on_panic.call2(&JsValue::NULL, &message, &node))
    });
}

pub fn create_engine(catalog: Catalog, on_panic: OnPanic) -> Promise {
    ON_PANIC.with(|slot| _ = slot.set(on_panic));
    std::panic::set_hook(Box::new(report_panic));
    wasm_bindgen_futures::future_to_promise(async move {
        Ok(JsEngine {
            engine: best_engine().await?,
            catalog,
        }
        .into())
    })
}

async fn best_engine() -> Result<Engine> {
    #[cfg(feature = "webgpu")]
    return Ok(Engine::Gpu(crate::backend::gpu::Gpu::new().await?));
    #[cfg(all(feature = "cpu", not(feature = "webgpu")))]
    return Ok(Engine::Cpu(crate::backend::cpu::Cpu::new()));
    #[cfg(not(any(feature = "cpu", feature = "webgpu")))]
    return Ok(Engine::Plain(crate::backend::plain::Plain::ndarray()));
}

#[wasm_bindgen(js_name = Engine)]
pub struct JsEngine {
    engine: Engine,
    catalog: Catalog,
}

#[wasm_bindgen(js_class = Engine)]
impl JsEngine {
    pub fn load(&self, url: &str, sha256: Option<String>) -> JsLoader {
        JsLoader::new(Loader::new(
            &self.engine,
            self.catalog,
            url,
            sha256.as_deref(),
        ))
    }

    pub fn identify(&self, url: &str) -> JsLoader {
        JsLoader::new(Loader::new(&self.engine, self.catalog, url, None).without_weights())
    }

    #[wasm_bindgen(js_name = gpuBytes)]
    pub fn gpu_bytes(&self) -> f64 {
        self.engine.gpu_bytes() as f64
    }
}

/// A name as a JavaScript string. Each run uses the same few, and to decode one takes as long as a small call.
fn name(text: &str) -> JsValue {
    const PLACES: usize = 1024;
    thread_local! {
        static RECENT: RefCell<Vec<(String, JsValue)>> = RefCell::new(vec![(String::new(), "".into()); PLACES]);
    }
    let hash = text.bytes().fold(0_usize, |hash, byte| {
        hash.wrapping_mul(31).wrapping_add(byte.into())
    });
    RECENT.with_borrow_mut(|recent| {
        let (known, string) = &mut recent[hash % PLACES];
        if known != text {
            (*known, *string) = (text.into(), text.into());
        }
        string.clone()
    })
}

/// A property, or `undefined` of what is not an object.
fn get(object: &JsValue, key: &str) -> JsValue {
    if object.is_object() {
        Reflect::get(object, &name(key)).unwrap_or_default()
    } else {
        JsValue::UNDEFINED
    }
}

fn object(fields: &[(&str, JsValue)]) -> JsValue {
    let object = Object::new();
    for (key, value) in fields {
        _ = Reflect::set(&object, &name(key), value);
    }
    object.into()
}

fn list<T>(items: &[T], convert: impl Fn(&T) -> JsValue) -> JsValue {
    items.iter().map(convert).collect::<Array>().into()
}

impl From<Error> for JsValue {
    fn from(error: Error) -> Self {
        use ErrorKind::*;
        let message = error.to_string();
        let thrown: JsValue = match error.kind() {
            InvalidArgument | InputMissing | InputUnknown | InputType => {
                js_sys::TypeError::new(&message).into()
            }
            InputShape | InputLength | IndexOutOfRange | LimitExceeded => {
                js_sys::RangeError::new(&message).into()
            }
            _ => js_sys::Error::new(&message).into(),
        };
        let _ = Reflect::set(&thrown, &"code".into(), &error.kind().code().into());
        thrown
    }
}
