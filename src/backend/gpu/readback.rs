//! Reads from the GPU. Each wait is a round trip to another process, so a run's outputs come back together with the news
//! that it has ended.

use bytemuck::Pod;
use wgpu::BufferUsages;

use super::Gpu;
use super::fence::unreadable;
use super::memory::Binding;
use crate::backend::View;
use crate::error::ensure;
use crate::{Result, memory};

/// wgpu copies a mapped range into wasm memory, so a large one is read in pieces.
const PIECE: usize = 1 << 20;
/// A larger staging buffer is not kept for the next read, and larger outputs are read one by one.
const KEPT_STAGING: u64 = 32 << 20;

/// Outputs that are in a staging buffer, or on their way, each with its offset there.
struct Fetched {
    staging: wgpu::Buffer,
    size: u64,
    outputs: Vec<(View, u64)>,
}

#[derive(Default)]
pub struct Readback {
    spare: Option<wgpu::Buffer>,
    coming: Option<Fetched>,
    mapped: Option<Fetched>,
}

impl Readback {
    fn staging(&mut self, device: &wgpu::Device, size: u64) -> wgpu::Buffer {
        let room = if size <= KEPT_STAGING {
            size.next_power_of_two()
        } else {
            size
        };
        let spare = self.spare.take_if(|spare| spare.size() >= size);
        spare.unwrap_or_else(|| {
            super::buffer(
                device,
                room,
                BufferUsages::MAP_READ | BufferUsages::COPY_DST,
            )
        })
    }

    fn recycle(&mut self, staging: wgpu::Buffer) {
        staging.unmap();
        let unwanted = if staging.size() <= KEPT_STAGING {
            self.spare.replace(staging)
        } else {
            Some(staging)
        };
        unwanted.inspect(wgpu::Buffer::destroy);
    }

    /// Drops the outputs that nobody read.
    pub fn forget_outputs(&mut self) {
        if let Some(fetched) = self.mapped.take() {
            self.recycle(fetched.staging);
        }
    }

    pub fn release(&mut self) {
        self.forget_outputs();
        self.spare.take().inspect(wgpu::Buffer::destroy);
    }
}

fn bytes(x: &View) -> u64 {
    x.layout.len() as u64 * 4
}

fn extract<T: Pod>(staging: &wgpu::Buffer, offset: u64, len: usize) -> Result<Vec<T>> {
    let mut values = memory::zeroed(len)?;
    let pieces = bytemuck::cast_slice_mut::<T, u8>(&mut values).chunks_mut(PIECE);
    for (piece, start) in pieces.zip((offset..).step_by(PIECE)) {
        piece.copy_from_slice(
            &staging
                .get_mapped_range(start..start + piece.len() as u64)
                .map_err(|_| unreadable())?,
        );
    }
    Ok(values)
}

impl Gpu {
    /// Records a row-major copy.
    fn copy_out(&self, x: &View, target: &wgpu::Buffer, at: u64) -> Result<()> {
        let x = if x.layout.is_contiguous() {
            x.clone()
        } else {
            self.row_major(x)?
        };
        let Binding { buffer, offset } = self.0.connection.binding(&x.buffer)?;
        let start = offset + x.layout.offset as u64 * 4;
        self.stream()
            .encoder()
            .copy_buffer_to_buffer(&buffer, start, target, at, bytes(&x));
        Ok(())
    }

    /// A row-major copy in a buffer that belongs to the caller. `settle` says whether it was written.
    pub fn export(&self, x: &View) -> Result<wgpu::Buffer> {
        self.0.faults.guard();
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let buffer = super::buffer(self.wgpu(), bytes(x).next_multiple_of(16), usage);
        self.copy_out(x, &buffer, 0)?;
        self.stream().submit()?;
        Ok(buffer)
    }

    fn staging(&self, size: u64) -> wgpu::Buffer {
        self.0.faults.guard();
        self.0.readback.borrow_mut().staging(self.wgpu(), size)
    }

    pub(super) fn fetch(&self, outputs: &[View]) -> Result<()> {
        let room = |x: &View| bytes(x).next_multiple_of(wgpu::MAP_ALIGNMENT);
        let size = outputs.iter().map(room).sum();
        if (1..=KEPT_STAGING).contains(&size) {
            let (mut fetched, mut at) = (
                Fetched {
                    staging: self.staging(size),
                    size,
                    outputs: Vec::new(),
                },
                0,
            );
            for x in outputs {
                self.copy_out(x, &fetched.staging, at)?;
                fetched.outputs.push((x.clone(), at));
                at += room(x);
            }
            self.0.readback.borrow_mut().coming = Some(fetched);
        }
        Ok(())
    }

    /// Takes `x` from the outputs that came with the end of the run, if it is among them.
    fn take_fetched(&self, x: &View) -> Result<Option<Vec<f32>>> {
        let (mut readback, connection) = (self.0.readback.borrow_mut(), &self.0.connection);
        let Some(Fetched {
            staging, outputs, ..
        }) = &mut readback.mapped
        else {
            return Ok(None);
        };
        let wanted = Some(connection.binding(&x.buffer)?);
        let is_wanted = |(other, _): &(View, u64)| {
            other.layout == x.layout && connection.binding(&other.buffer).ok() == wanted
        };
        let Some(found) = outputs.iter().position(is_wanted) else {
            return Ok(None);
        };
        let values = extract(staging, outputs.remove(found).1, x.layout.len());
        if outputs.is_empty() {
            readback.forget_outputs();
        }
        values.map(Some)
    }

    pub(super) async fn receive(&self, x: &View) -> Result<Vec<f32>> {
        if let Some(values) = self.take_fetched(x)? {
            return Ok(values);
        }
        let staging = self.staging(bytes(x));
        self.copy_out(x, &staging, 0)?;
        self.drain(staging, x.layout.len()).await
    }

    pub(super) async fn read_words(&self, buffer: &wgpu::Buffer) -> Result<Vec<u32>> {
        let staging = self.staging(buffer.size());
        self.stream()
            .encoder()
            .copy_buffer_to_buffer(buffer, 0, &staging, 0, buffer.size());
        self.drain(staging, buffer.size() as usize / 4).await
    }

    async fn drain<T: Pod>(&self, staging: wgpu::Buffer, len: usize) -> Result<Vec<T>> {
        ensure!(
            !self.0.stream.borrow().run.options.rehearsal,
            InvalidValue,
            "a rehearsal computes nothing that could be read."
        );
        self.map_staging(&staging, (len * size_of::<T>()) as u64)
            .await?;
        let values = extract(&staging, 0, len);
        self.0.readback.borrow_mut().recycle(staging);
        values
    }

    async fn map_staging(&self, staging: &wgpu::Buffer, size: u64) -> Result<()> {
        let fence = self.fence_with(|mapped| {
            staging.map_async(wgpu::MapMode::Read, ..size, move |outcome| {
                _ = mapped.try_send(outcome.is_ok())
            });
        });
        self.pass(fence?).await
    }

    /// Waits for all submitted work, and reports any fault.
    pub async fn settle(&self) -> Result<()> {
        let coming = self.0.readback.borrow_mut().coming.take();
        if let Some(fetched) = coming {
            self.map_staging(&fetched.staging, fetched.size).await?;
            self.0.readback.borrow_mut().mapped = Some(fetched);
        }
        if !self.0.faults.unchecked() {
            return self.0.faults.alive();
        }
        self.pass(self.fence()?).await
    }
}
