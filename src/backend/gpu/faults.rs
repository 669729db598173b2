//! WebGPU reports a failure late and apart from the call that caused it, and later reads return old data. So all work
//! happens inside error scopes, which are awaited before any result is trusted.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, OnceLock};

use wgpu::ErrorFilter;

use super::scope::Scope;
use crate::{Error, ErrorKind, Result};

pub struct Faults {
    device: wgpu::Device,
    /// Innermost first: the order in which they must be popped, or dropped.
    scopes: RefCell<Vec<Scope>>,
    lost: Arc<OnceLock<String>>,
    uncaptured: Arc<Mutex<Option<Error>>>,
}

pub fn lost(reason: &str) -> Error {
    Error::new(
        ErrorKind::GpuLost,
        format!("The GPU device was lost ({reason})."),
    )
}

fn describe((filter, message): (ErrorFilter, String)) -> Error {
    match filter {
        ErrorFilter::OutOfMemory => Error::new(
            ErrorKind::OutOfMemory,
            "The GPU is out of memory. Use smaller inputs, or dispose of a session.",
        ),
        _ => Error::new(
            ErrorKind::GpuError,
            format!("The GPU refused the work: {}", message.trim()),
        ),
    }
}

impl Faults {
    /// Replaces Burn's handlers, which panic.
    pub fn watch(device: &wgpu::Device) -> Self {
        let faults = Self {
            device: device.clone(),
            scopes: RefCell::default(),
            lost: Arc::default(),
            uncaptured: Arc::default(),
        };
        let lost = faults.lost.clone();
        device.set_device_lost_callback(move |_, message| drop(lost.set(message)));
        let uncaptured = faults.uncaptured.clone();
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            // Scopes belong to a thread, and natively Burn has its own. In a browser, only an application that shares
            // the device works outside them, and its errors are not ours.
            if let (false, Ok(mut first)) = (cfg!(target_family = "wasm"), uncaptured.lock()) {
                first.get_or_insert(describe((ErrorFilter::Validation, error.to_string())));
            }
        }));
        faults
    }

    /// Call before any use of the device.
    pub fn guard(&self) {
        let mut scopes = self.scopes.borrow_mut();
        if scopes.is_empty() {
            // Running out of memory leaves an invalid buffer behind, so it is the cause of the other errors.
            for filter in [
                ErrorFilter::Validation,
                ErrorFilter::Internal,
                ErrorFilter::OutOfMemory,
            ] {
                scopes.insert(0, Scope::open(&self.device, filter));
            }
        }
    }

    /// Whether the device has been used since the scopes were last closed.
    pub fn unchecked(&self) -> bool {
        !self.scopes.borrow().is_empty()
    }

    pub fn alive(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |reason| Err(lost(reason)))
    }

    /// The first fault that the scopes caught. They close now, so their answers can travel while the GPU works.
    pub fn close_scopes(&self) -> impl Future<Output = Option<Error>> + use<> {
        let answers: Vec<_> = self.scopes.take().into_iter().map(Scope::close).collect();
        async move {
            let mut first = None;
            for answer in answers {
                first = first.or(answer.await.map(describe));
            }
            first
        }
    }

    /// Whether results can be trusted, given what the scopes caught.
    pub fn judge(&self, caught: Option<Error>) -> Result<()> {
        self.alive()?;
        let uncaptured = self
            .uncaptured
            .lock()
            .ok()
            .and_then(|mut error| error.take());
        caught.or(uncaptured).map_or(Ok(()), Err)
    }
}
