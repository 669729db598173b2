//! Tensors' buffers. Burn allocates them, so its own kernels can use them, but reuse is decided here: the same run
//! gets the same buffers each time, which lets its bind groups be kept, and a buffer is destroyed when it is given up
//! instead of waiting for JavaScript's collector.

use burn_cubecl::Cube;
use burn_cubecl::tensor::CubeTensor;
use burn_tensor::{DType, Tensor};
use cubecl::server::Handle;

use super::device::{ALIGNMENT, Connection, Server};
use crate::backend::Buffer;
use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// A buffer, and where a tensor starts in it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Binding {
    pub buffer: wgpu::Buffer,
    pub offset: u64,
}

struct Slot {
    handle: Handle,
    buffer: wgpu::Buffer,
    /// How many runs have ended since this was handed out.
    idle: u32,
}

impl Slot {
    /// Only Burn's allocator and this slot hold the handle.
    fn is_free(&self) -> bool {
        self.handle.can_mut()
    }
}

#[derive(Default)]
pub struct Pool(Vec<Slot>);

impl Pool {
    /// A free buffer of about the right size, with any contents. Sizes are rounded up by at most an eighth, so that a
    /// tensor which grows from run to run mostly finds one.
    pub fn reuse(&mut self, connection: &Connection, len: usize) -> Result<Buffer> {
        let bytes = connection.bytes(len)?;
        let fits =
            |slot: &&mut Slot| (bytes..=2 * bytes).contains(&slot.handle.size()) && slot.is_free();
        if let Some(slot) = self
            .0
            .iter_mut()
            .filter(fits)
            .min_by_key(|slot| slot.handle.size())
        {
            slot.idle = 0;
            return Ok(connection.tensor(slot.handle.clone(), len));
        }
        let rounded = bytes.next_multiple_of(ALIGNMENT.max(bytes.next_power_of_two() / 16));
        self.add(connection, rounded.min(connection.largest), len)
    }

    /// A new buffer, full of zeros.
    pub fn fresh(&mut self, connection: &Connection, len: usize) -> Result<Buffer> {
        self.add(connection, connection.bytes(len)?, len)
    }

    fn add(&mut self, connection: &Connection, bytes: u64, len: usize) -> Result<Buffer> {
        let client = &connection.client;
        let handle = client.memory_dedicated_allocation((), |()| client.empty(bytes as usize));
        let buffer = connection.locate(handle.clone())?.buffer;
        self.0.push(Slot {
            handle: handle.clone(),
            buffer,
            idle: 0,
        });
        Ok(connection.tensor(handle, len))
    }

    pub fn free_bytes(&self) -> u64 {
        self.0
            .iter()
            .filter(|slot| slot.is_free())
            .map(|slot| slot.handle.size())
            .sum()
    }

    pub fn take_over(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Destroys the free buffers that the last `patience` calls found unused. All their work must have been submitted.
    pub fn sweep(&mut self, connection: &Connection, patience: u32) {
        let before = self.0.len();
        self.0.retain_mut(|slot| {
            let stays = slot.idle < patience || !slot.is_free();
            if !stays {
                slot.buffer.destroy();
            }
            slot.idle = slot.idle.saturating_add(1);
            stays
        });
        if self.0.len() < before {
            // Burn would hand the destroyed buffers out again. This fails only while Burn records a graph.
            let _ = connection.client.memory_cleanup();
        }
    }
}

impl Connection {
    fn bytes(&self, len: usize) -> Result<u64> {
        let bytes = (len.max(1) as u64 * 4).next_multiple_of(ALIGNMENT);
        ensure!(
            bytes <= self.largest,
            LimitExceeded,
            "a tensor of {bytes} bytes is larger than the {} that this GPU allows. Use smaller inputs, or the CPU.",
            self.largest
        );
        Ok(bytes)
    }

    fn tensor(&self, handle: Handle, len: usize) -> Buffer {
        let spare = handle.size() - len as u64 * 4;
        let (client, cube) = (self.client.clone(), self.cube.clone());
        let tensor = CubeTensor::new_contiguous(
            client,
            cube,
            [len].into(),
            handle.offset_end(spare),
            DType::F32,
        );
        Buffer::Burn(Tensor::from_primitive::<Cube>(tensor))
    }

    fn locate(&self, handle: Handle) -> Result<Binding> {
        let found = self
            .client
            .get_resource::<Server>(handle)
            .map_err(super::stream::failed)?;
        Ok(Binding {
            buffer: found.resource().buffer.clone(),
            offset: found.resource().offset,
        })
    }

    pub fn binding(&self, buffer: &Buffer) -> Result<Binding> {
        let dense = |tensor: &CubeTensor| tensor.dtype == DType::F32 && tensor.is_contiguous();
        match buffer
            .tensor()
            .try_into_primitive::<Cube>()
            .ok()
            .filter(dense)
        {
            Some(tensor) => self.locate(tensor.handle),
            None => Err(Error::new(
                ErrorKind::GpuError,
                "a tensor is not a dense float32 buffer on the GPU.",
            )),
        }
    }
}
