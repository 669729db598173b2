//! The tensors that a plan's calls pass around.
//!
//! A device holds float32 alone, which also carries float16, bool and the 8-bit integers exactly. Every other type
//! stays on the host, where 64-bit integers are exact and indices can be checked. Only a GPU also carries wider
//! integers, for as long as they are known to be small.

mod cast;
mod copy;
mod host;
mod lineage;
mod memory;
#[cfg(feature = "webgpu")]
mod notes;
mod sequence;
mod strings;

use std::any::Any;
use std::cell::OnceCell;
use std::rc::Rc;

use bytemuck::Pod;
use onnx_kiln_onnx::Dtype;

use self::lineage::Lineage;
pub(crate) use self::lineage::Room;
use self::memory::{HostBuffer, Memory, Realigned};
#[cfg(feature = "webgpu")]
pub(crate) use self::notes::Bounds;
pub(crate) use self::sequence::Sequence;
pub(crate) use self::strings::{NewStrings, Strings};
use crate::backend::{Buffer, Packed, View};
use crate::error::bail;
use crate::{Layout, Result};

/// One pointer wide, which keeps generated code small.
#[derive(Clone)]
pub struct Value(Rc<Inner>);

#[derive(Clone)]
struct Inner {
    dtype: Dtype,
    layout: Layout,
    storage: Storage,
    /// The name of the input or weight that this is, for messages.
    name: Option<Rc<str>>,
    lineage: Option<Rc<Lineage>>,
    #[cfg(feature = "webgpu")]
    notes: notes::Notes,
}

#[derive(Clone)]
#[allow(
    clippy::large_enum_variant,
    reason = "a tensor is the common case, and its size depends on the build"
)]
pub(crate) enum Storage {
    Host(Rc<HostBuffer>),
    Device(Buffer),
    Packed(Packed),
    Sequence(Sequence),
    /// Something on the host that is no array of numbers, and that only the calls which know its type can use.
    Object(Rc<dyn Any>),
}

impl Value {
    fn new(dtype: Dtype, layout: Layout, storage: Storage) -> Self {
        Self(Rc::new(Inner {
            dtype,
            layout,
            storage,
            name: None,
            lineage: None,
            #[cfg(feature = "webgpu")]
            notes: notes::Notes::default(),
        }))
    }

    pub(crate) fn from_memory(dtype: Dtype, layout: Layout, memory: impl Memory + 'static) -> Self {
        let buffer = HostBuffer {
            uploaded: OnceCell::new(),
            memory,
        };
        Self::new(dtype, layout, Storage::Host(Rc::new(buffer)))
    }

    /// Row-major, little-endian elements.
    pub fn from_bytes(dtype: Dtype, dims: &[usize], bytes: Vec<u8>) -> Self {
        let layout = Layout::contiguous(dims);
        // Allocators align even bytes to 8, though they do not promise it.
        if bytes.is_empty() || bytes.as_ptr().cast::<u64>().is_aligned() {
            return Self::from_memory(dtype, layout, bytes);
        }
        Self::from_memory(dtype, layout, Realigned::new(&bytes))
    }

    /// Row-major elements. `T` is any type of their width.
    pub fn from_vec<T: Pod>(dtype: Dtype, dims: &[usize], elements: Vec<T>) -> Self {
        debug_assert_eq!(size_of::<T>() * 8, dtype.bits());
        Self::from_memory(dtype, Layout::contiguous(dims), elements)
    }

    /// The same float32 tensor as one on the host, if its device's memory is the host's. Nothing is copied.
    pub(crate) fn shared_with_host(&self) -> Option<Self> {
        let Storage::Device(buffer) = self.storage() else {
            return None;
        };
        buffer.on_host().filter(|_| self.dtype() == Dtype::F32)?;
        Some(Self::from_memory(
            Dtype::F32,
            self.layout().clone(),
            buffer.clone(),
        ))
    }

    /// The buffer of a tensor on the host, to compute in, if nothing else holds it.
    pub fn buffer_mut(&mut self) -> Option<&mut [u8]> {
        let Storage::Host(buffer) = &mut Rc::get_mut(&mut self.0)?.storage else {
            return None;
        };
        let buffer = Rc::get_mut(buffer)?;
        let bytes = buffer.memory.bytes_mut()?;
        buffer.uploaded.take();
        Some(bytes)
    }

    /// What was computed in `buffer_mut`, as a tensor.
    pub fn overwritten(self, dtype: Dtype, layout: Layout) -> Self {
        Self::new(dtype, layout, self.storage().clone())
    }

    pub fn from_view(dtype: Dtype, view: View) -> Self {
        Self::new(dtype, view.layout, Storage::Device(view.buffer))
    }

    pub(crate) fn from_packed(dims: &[usize], packed: Packed) -> Self {
        Self::new(
            Dtype::F32,
            Layout::contiguous(dims),
            Storage::Packed(packed),
        )
    }

    pub(crate) fn from_object(dtype: Dtype, dims: &[usize], object: impl Any) -> Self {
        let storage = Storage::Object(Rc::new(object));
        Self::new(dtype, Layout::contiguous(dims), storage)
    }

    /// What `from_object` was given, if that is a `T`.
    pub(crate) fn object<T: Any>(&self) -> Option<&T> {
        match self.storage() {
            Storage::Object(object) => object.downcast_ref(),
            _ => None,
        }
    }

    /// A tensor with a zero among its dimensions.
    pub(crate) fn empty(dtype: Dtype, dims: &[usize]) -> Self {
        Self::from_bytes(dtype, dims, Vec::new())
    }

    /// Stands for an optional input that a node leaves out.
    pub fn absent() -> Self {
        thread_local! {
            static ABSENT: Value = Value::empty(Dtype::UNDEFINED, &[0]);
        }
        ABSENT.with(Self::clone)
    }

    pub fn present(&self) -> Option<&Self> {
        (self.dtype() != Dtype::UNDEFINED).then_some(self)
    }

    pub(crate) fn named(mut self, name: &str) -> Self {
        Rc::make_mut(&mut self.0).name = Some(name.into());
        self
    }

    pub(crate) fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }

    pub fn dtype(&self) -> Dtype {
        self.0.dtype
    }

    pub fn layout(&self) -> &Layout {
        &self.0.layout
    }

    pub fn dims(&self) -> &[usize] {
        &self.0.layout.dims
    }

    pub fn rank(&self) -> usize {
        self.dims().len()
    }

    pub fn len(&self) -> usize {
        self.layout().len()
    }

    pub fn is_empty(&self) -> bool {
        self.layout().is_empty()
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.0.storage
    }

    pub fn is_on_host(&self) -> bool {
        matches!(self.storage(), Storage::Host(_))
    }

    /// The tensor on the device, if that is where it lives.
    pub fn device_view(&self) -> Option<View> {
        match self.storage() {
            Storage::Device(buffer) => Some(View {
                buffer: buffer.clone(),
                layout: self.layout().clone(),
            }),
            _ => None,
        }
    }

    pub(crate) fn packed(&self) -> Result<&Packed> {
        match self.storage() {
            Storage::Packed(packed) => Ok(packed),
            _ => bail!(
                ShapeMismatch,
                "weights of shape {:?} hold no elements.",
                self.dims()
            ),
        }
    }

    /// Other elements of the same buffer.
    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        if layout.is_empty() {
            return Self::empty(self.dtype(), &layout.dims);
        }
        Self::new(self.dtype(), layout, self.storage().clone())
    }
}
