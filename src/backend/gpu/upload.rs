//! Moves data to the GPU.

use super::Gpu;
use crate::Result;
use crate::backend::{Buffer, Sink};
use crate::error::ensure;

struct Streamed {
    queue: wgpu::Queue,
    tensor: Buffer,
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
        ensure!(
            total <= self.size,
            ModelMalformed,
            "a tensor holds more data than its shape allows."
        );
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

    fn finish(self: Box<Self>) -> Result<Buffer> {
        ensure!(
            self.written == self.size,
            ModelMalformed,
            "a tensor holds less data than its shape needs."
        );
        Ok(self.tensor)
    }
}

impl Gpu {
    /// Inputs are uploaded ahead of their run, and belong with its other buffers.
    pub fn expect_inputs(&self, capture: Option<u32>) -> Result<()> {
        self.0.stream.borrow_mut().begin(capture)
    }

    pub(super) fn stream_in(&self, len: usize) -> Result<Box<dyn Sink>> {
        let tensor = self.stream().zeros(len)?;
        let buffer = self.0.connection.binding(&tensor)?.buffer;
        let queue = self.0.connection.queue.clone();
        Ok(Box::new(Streamed {
            queue,
            tensor,
            buffer,
            size: len as u64 * 4,
            written: 0,
            partial: Vec::new(),
        }))
    }

    /// A buffer for the caller to fill through the queue. Such a write overtakes recorded work, which may still read
    /// the buffer's last contents, so that is submitted first.
    pub(crate) fn inbox(&self, len: usize) -> Result<(Buffer, wgpu::Buffer)> {
        let mut stream = self.stream();
        stream.submit()?;
        let tensor = stream.scratch(len)?;
        let buffer = self.0.connection.binding(&tensor)?.buffer;
        Ok((tensor, buffer))
    }

    pub(super) fn send(&self, words: &[u32]) -> Result<Buffer> {
        let (tensor, buffer) = self.inbox(words.len())?;
        self.0
            .connection
            .queue
            .write_buffer(&buffer, 0, bytemuck::cast_slice(words));
        Ok(tensor)
    }

    pub(super) fn send_weights(&self, words: &[u32]) -> Result<Buffer> {
        let mut sink = self.stream_in(words.len())?;
        sink.write(bytemuck::cast_slice(words))?;
        sink.finish()
    }
}
