//! What a browser's WebGPU has and wgpu does not pass on: subgroups, and pipelines that compile in the background.
//!
//! wgpu neither takes such requests nor adopts objects that were made elsewhere. So for the length of one synchronous
//! call into wgpu, in which no other script can run, we stand in for the method of WebGPU that it calls.

#[cfg(target_family = "wasm")]
mod platform {
    use std::cell::OnceCell;
    use std::rc::Rc;

    use js_sys::{Array, Function, Object, Promise, Proxy, Reflect, Set};
    use wasm_bindgen::closure::ScopedClosure;
    use wasm_bindgen::prelude::*;
    use wasm_bindgen_futures::{JsFuture, spawn_local};

    const SUBGROUPS: &str = "subgroups";

    fn member(object: &JsValue, name: &str) -> JsValue {
        Reflect::get(object, &name.into()).unwrap_or_default()
    }

    fn call_for_promise(method: &Function, object: &JsValue, arguments: &Array) -> Promise {
        match method.apply(object, arguments) {
            Ok(promise) => promise.unchecked_into(),
            Err(error) => Promise::reject(&error),
        }
    }

    /// `stand_in` gets the real method, its object and its arguments. Where a page has frozen the class, it is not called.
    fn standing_in<T>(
        [class, method]: [&str; 2],
        stand_in: &mut dyn FnMut(Function, JsValue, Array) -> JsValue,
        action: impl FnOnce() -> T,
    ) -> T {
        let prototype = member(&member(&js_sys::global(), class), "prototype");
        let real = member(&prototype, method);
        if !real.is_function() {
            return action();
        }
        let mut apply = |real, object, arguments| stand_in(real, object, arguments);
        let apply =
            ScopedClosure::<dyn FnMut(Function, JsValue, Array) -> JsValue>::borrow_mut_aborting(
                &mut apply,
            );
        let traps = Object::new();
        _ = Reflect::set(&traps, &"apply".into(), apply.as_ref());
        _ = Reflect::set(&prototype, &method.into(), &Proxy::new(&real, &traps));
        let result = action();
        _ = Reflect::set(&prototype, &method.into(), &real);
        result
    }

    fn offers_subgroups(adapter_or_device: &JsValue) -> bool {
        let features: Set = member(adapter_or_device, "features").unchecked_into();
        features.has(&SUBGROUPS.into())
    }

    /// Makes the request for a device ask for subgroups too, if its adapter has them.
    pub fn asking_for_subgroups<T>(request: impl FnOnce() -> T) -> T {
        let mut ask = |real: Function, adapter: JsValue, arguments: Array| {
            if offers_subgroups(&adapter) {
                let wanted: Array = member(&arguments.get(0), "requiredFeatures").unchecked_into();
                wanted.push(&SUBGROUPS.into());
            }
            call_for_promise(&real, &adapter, &arguments).into()
        };
        standing_in(["GPUAdapter", "requestDevice"], &mut ask, request)
    }

    pub fn has_subgroups(device: &wgpu::Device) -> bool {
        offers_subgroups(&device.as_webgpu().cloned().into())
    }

    const CREATE_PIPELINE: [&str; 2] = ["GPUDevice", "createComputePipeline"];

    /// A pipeline that the browser compiles on one of its own threads.
    pub struct Background {
        promise: Promise,
        outcome: Rc<OnceCell<Result<JsValue, JsValue>>>,
    }

    impl Background {
        pub fn start(create: impl FnOnce() -> wgpu::ComputePipeline) -> Option<Self> {
            let mut started = None;
            let mut start = |_: Function, device: JsValue, arguments: Array| {
                let method = member(&device, "createComputePipelineAsync").unchecked_into();
                started = Some(call_for_promise(&method, &device, &arguments));
                JsValue::UNDEFINED
            };
            standing_in(CREATE_PIPELINE, &mut start, create);
            let outcome = Rc::new(OnceCell::new());
            let (promise, coming) = (started?, Rc::clone(&outcome));
            let settled = JsFuture::from(promise.clone());
            spawn_local(async move { _ = coming.set(settled.await) });
            Some(Self { promise, outcome })
        }

        pub fn has_ended(&self) -> bool {
            self.outcome.get().is_some()
        }

        pub async fn wait(&self) {
            _ = self.outcome.set(JsFuture::from(self.promise.clone()).await);
        }

        /// Unless the pipeline is ready, `create` compiles it as usual. So a failure comes again, in an error scope.
        pub fn finish(
            &self,
            create: impl FnOnce() -> wgpu::ComputePipeline,
        ) -> wgpu::ComputePipeline {
            match self.outcome.get() {
                Some(Ok(ready)) => {
                    standing_in(CREATE_PIPELINE, &mut |_, _, _| ready.clone(), create)
                }
                _ => create(),
            }
        }
    }
}

#[cfg(not(target_family = "wasm"))]
mod platform {
    pub fn asking_for_subgroups<T>(request: impl FnOnce() -> T) -> T {
        request()
    }

    /// wgpu's own compiler does not take `enable subgroups`.
    pub fn has_subgroups(_: &wgpu::Device) -> bool {
        false
    }

    /// A pipeline that was compiled at once.
    pub struct Background(wgpu::ComputePipeline);

    impl Background {
        pub fn start(create: impl FnOnce() -> wgpu::ComputePipeline) -> Option<Self> {
            Some(Self(create()))
        }

        pub fn has_ended(&self) -> bool {
            true
        }

        pub async fn wait(&self) {}

        pub fn finish(&self, _: impl FnOnce() -> wgpu::ComputePipeline) -> wgpu::ComputePipeline {
            self.0.clone()
        }
    }
}

pub use platform::{Background, asking_for_subgroups, has_subgroups};
