//! Moves data to and from the GPU, and waits for it.

use burn::tensor::Tensor;
use bytemuck::Pod;
use cubecl::future::channel;

use super::memory::Binding;
use super::{Gpu, faults};
use crate::backend::{Sink, View};
use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// wgpu copies a mapped range into wasm memory, so a large one is read in pieces.
const READ_PIECE: u64 = 1 << 20;
/// A larger staging buffer is not kept for the next read.
const KEPT_STAGING: u64 = 16 << 20;

struct Streamed {
    queue: wgpu::Queue,
    tensor: Tensor<1>,
    buffer: wgpu::Buffer,
    size: u64,
    written: u64,
    /// The start of a float whose other bytes have not come yet.
    partial: Vec<u8>,
}

impl Streamed {
    fn send(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.queue.write_buffer(&self.buffer, self.written, bytes);
            self.written += bytes.len() as u64;
        }
    }
}

impl Sink for Streamed {
    fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        let total = self.written + (self.partial.len() + bytes.len()) as u64;
        ensure!(total <= self.size, ModelMalformed, "a tensor holds more data than its shape allows.");
        if !self.partial.is_empty() {
            let (head, rest) = bytes.split_at(bytes.len().min(4 - self.partial.len()));
            self.partial.extend_from_slice(head);
            if self.partial.len() == 4 {
                let word = std::mem::take(&mut self.partial);
                self.send(&word);
            }
            bytes = rest;
        }
        let (words, rest) = bytes.split_at(bytes.len() / 4 * 4);
        self.send(words);
        self.partial.extend_from_slice(rest);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Tensor<1>> {
        ensure!(self.written == self.size, ModelMalformed, "a tensor holds less data than its shape needs.");
        Ok(self.tensor)
    }
}

impl Gpu {
    pub(super) fn stream_in(&self, len: usize) -> Result<Box<dyn Sink>> {
        let tensor = self.stream().zeros(len)?;
        let buffer = self.0.connection.binding(&tensor)?.buffer;
        let queue = self.0.connection.queue.clone();
        Ok(Box::new(Streamed { queue, tensor, buffer, size: len as u64 * 4, written: 0, partial: Vec::new() }))
    }

    /// A buffer for the caller to fill through the queue. Such a write overtakes recorded work, which may still read
    /// the buffer's last contents, so that is submitted first.
    pub(crate) fn inbox(&self, len: usize) -> Result<(Tensor<1>, wgpu::Buffer)> {
        let mut stream = self.stream();
        stream.submit()?;
        let tensor = stream.scratch(len)?;
        let buffer = self.0.connection.binding(&tensor)?.buffer;
        Ok((tensor, buffer))
    }

    pub(super) fn send(&self, words: &[u32]) -> Result<Tensor<1>> {
        let (tensor, buffer) = self.inbox(words.len())?;
        self.0.connection.queue.write_buffer(&buffer, 0, bytemuck::cast_slice(words));
        Ok(tensor)
    }

    pub(super) fn send_weights(&self, words: &[u32]) -> Result<Tensor<1>> {
        let mut sink = self.stream_in(words.len())?;
        sink.write(bytemuck::cast_slice(words))?;
        sink.finish()
    }

    /// Where the elements lie in row-major order, until the next allocation.
    fn dense(&self, x: &View) -> Result<Binding> {
        let x = if x.layout.is_contiguous() { x.clone() } else { self.row_major(x)? };
        let Binding { buffer, offset } = self.0.connection.binding(&x.buffer)?;
        Ok(Binding { buffer, offset: offset + x.layout.offset as u64 * 4 })
    }

    /// A row-major copy in a buffer that belongs to the caller. It is written when the run ends.
    pub fn export(&self, x: &View) -> Result<wgpu::Buffer> {
        let (source, size) = (self.dense(x)?, x.layout.len() as u64 * 4);
        let mut stream = self.stream();
        let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC | wgpu::BufferUsages::COPY_DST;
        let buffer = super::buffer(self.wgpu(), size.next_multiple_of(16), usage);
        stream.encoder().copy_buffer_to_buffer(&source.buffer, source.offset, &buffer, 0, size);
        Ok(buffer)
    }

    pub(super) async fn receive(&self, x: &View) -> Result<Vec<f32>> {
        self.read(self.dense(x)?, x.layout.len()).await
    }

    pub(super) async fn read<T: Pod>(&self, source: Binding, len: usize) -> Result<Vec<T>> {
        let size = (len * size_of::<T>()) as u64;
        let mut values = Vec::new();
        let no_room =
            |_| Error::new(ErrorKind::OutOfMemory, format!("There is no memory for a result of {size} bytes."));
        values.try_reserve_exact(len).map_err(no_room)?;

        let staging = {
            let mut stream = self.stream();
            let usage = wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST;
            let kept = self.0.staging.take().filter(|staging| staging.size() >= size);
            let room = if size <= KEPT_STAGING { size.next_power_of_two() } else { size };
            let staging = kept.unwrap_or_else(|| super::buffer(self.wgpu(), room, usage));
            stream.encoder().copy_buffer_to_buffer(&source.buffer, source.offset, &staging, 0, size);
            stream.submit()?;
            staging
        };
        let (sender, mapped) = channel::bounded(1);
        staging.map_async(wgpu::MapMode::Read, ..size, move |outcome| _ = sender.try_send(outcome.is_ok()));
        self.wait(mapped).await?;

        for start in (0..size).step_by(READ_PIECE as usize) {
            let piece = staging.get_mapped_range(start..size.min(start + READ_PIECE)).map_err(|_| unreadable())?;
            let filled = values.len();
            values.resize(filled + piece.len() / size_of::<T>(), T::zeroed());
            bytemuck::cast_slice_mut(&mut values[filled..]).copy_from_slice(&piece);
        }
        staging.unmap();
        if size <= KEPT_STAGING {
            self.0.staging.set(Some(staging));
        } else {
            staging.destroy();
        }
        Ok(values)
    }

    /// Waits for all submitted work.
    pub(super) async fn settle(&self) -> Result<()> {
        if !self.0.faults.unchecked() {
            return self.0.faults.alive();
        }
        let (sender, done) = channel::bounded(1);
        self.0.connection.queue.on_submitted_work_done(move || _ = sender.try_send(true));
        self.wait(done).await
    }

    async fn wait(&self, outcome: channel::Receiver<bool>) -> Result<()> {
        let checked = self.0.faults.check();
        // A browser calls back by itself, and there this returns at once.
        let polled = self.wgpu().poll(wgpu::PollType::wait_indefinitely());
        let succeeded = polled.is_ok() && outcome.recv().await == Ok(true);
        checked.await.inspect_err(|_| self.stream().forget())?;
        if succeeded { Ok(()) } else { Err(unreadable()) }
    }
}

/// With no error in any scope, a read fails only on a lost device, which may not have said so yet.
fn unreadable() -> Error {
    faults::lost("a result could not be read")
}
