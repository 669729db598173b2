//! One error scope. In a browser it is WebGPU's own, because wgpu panics on the internal errors that it may catch.

use wgpu::ErrorFilter;

#[cfg(target_family = "wasm")]
mod platform {
    use wasm_bindgen::prelude::*;

    use super::ErrorFilter;

    #[wasm_bindgen]
    extern "C" {
        type Device;
        #[wasm_bindgen(method, js_name = pushErrorScope)]
        fn push(this: &Device, filter: &str);
        #[wasm_bindgen(method, js_name = popErrorScope)]
        fn pop(this: &Device) -> js_sys::Promise;

        type Fault;
        #[wasm_bindgen(method, getter)]
        fn message(this: &Fault) -> String;
    }

    pub struct Guard(Device);

    pub fn push(device: &wgpu::Device, filter: ErrorFilter) -> Guard {
        let device: Device = JsValue::from(device.as_webgpu().cloned()).unchecked_into();
        device.push(match filter {
            ErrorFilter::Validation => "validation",
            ErrorFilter::Internal => "internal",
            ErrorFilter::OutOfMemory => "out-of-memory",
        });
        Guard(device)
    }

    pub fn pop(guard: Guard) -> impl Future<Output = Option<String>> {
        let answer = wasm_bindgen_futures::JsFuture::from(guard.0.pop());
        async {
            match answer.await {
                Ok(fault) => fault
                    .is_object()
                    .then(|| fault.unchecked_into::<Fault>().message()),
                Err(_) => Some("its error scope was taken away.".into()),
            }
        }
    }
}

#[cfg(not(target_family = "wasm"))]
mod platform {
    pub use wgpu::ErrorScopeGuard as Guard;

    pub fn push(device: &wgpu::Device, filter: super::ErrorFilter) -> Guard {
        device.push_error_scope(filter)
    }

    pub fn pop(guard: Guard) -> impl Future<Output = Option<String>> {
        let answer = guard.pop();
        async { answer.await.map(|error| error.to_string()) }
    }
}

pub struct Scope(platform::Guard, ErrorFilter);

impl Scope {
    pub fn open(device: &wgpu::Device, filter: ErrorFilter) -> Self {
        Self(platform::push(device, filter), filter)
    }

    /// Closes it at once. The answer is the first error that it caught.
    pub fn close(self) -> impl Future<Output = Option<(ErrorFilter, String)>> {
        let answer = platform::pop(self.0);
        async move { Some((self.1, answer.await?)) }
    }
}
