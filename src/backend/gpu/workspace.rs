//! What one run leaves for the next: buffers, bind groups and uniforms. WebGPU cannot submit a command buffer twice, so
//! this is all that can be replayed. Sessions share one workspace, except that graph capture gives a session its own.

use std::collections::HashMap;
use std::num::NonZero;

use super::device::{ALIGNMENT, Connection};
use super::memory::{Binding, Pool};
use super::pipelines::UNIFORM_WINDOW;

const UNIFORM_BYTES: u64 = 256 << 10;

pub struct Workspace {
    pub pool: Pool,
    /// With the number of runs that have ended since each was used.
    groups: HashMap<Vec<Binding>, (wgpu::BindGroup, u32)>,
    uniforms: wgpu::Buffer,
    /// What `uniforms` will hold after the next `write_uniforms`.
    mirror: Vec<u32>,
    changed: Option<(usize, usize)>,
    next: usize,
}

impl Workspace {
    pub fn new(device: &wgpu::Device) -> Self {
        let usage = wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST;
        let uniforms = super::buffer(device, UNIFORM_BYTES + UNIFORM_WINDOW, usage);
        Self {
            pool: Pool::default(),
            groups: HashMap::new(),
            uniforms,
            mirror: Vec::new(),
            changed: None,
            next: 0,
        }
    }

    /// Whether the recorded work must be submitted, and `rewind` called, before more uniforms fit.
    pub fn is_full(&self) -> bool {
        self.next as u64 * 4 >= UNIFORM_BYTES
    }

    pub fn rewind(&mut self) {
        self.next = 0;
    }

    /// Returns their offset in bytes.
    pub fn push_uniforms(&mut self, words: &[u32]) -> u32 {
        let (start, end) = (self.next, self.next + words.len());
        self.next = end.next_multiple_of(ALIGNMENT as usize / 4);
        self.mirror.resize(self.mirror.len().max(end), 0);
        if self.mirror[start..end] != *words {
            self.mirror[start..end].copy_from_slice(words);
            self.changed = Some((self.changed.map_or(start, |(first, _)| first), end));
        }
        start as u32 * 4
    }

    pub fn write_uniforms(&mut self, queue: &wgpu::Queue) {
        if let Some((start, end)) = self.changed.take() {
            queue.write_buffer(
                &self.uniforms,
                start as u64 * 4,
                bytemuck::cast_slice(&self.mirror[start..end]),
            );
        }
    }

    /// The number of bindings decides the layout, so they alone are the key.
    pub fn bind_group(
        &mut self,
        device: &wgpu::Device,
        layout: &wgpu::BindGroupLayout,
        bindings: Vec<Binding>,
    ) -> &wgpu::BindGroup {
        let (group, idle) = self.groups.entry(bindings).or_insert_with_key(|bindings| {
            let uniforms = wgpu::BufferBinding {
                buffer: &self.uniforms,
                offset: 0,
                size: NonZero::new(UNIFORM_WINDOW),
            };
            let tensors = bindings.iter().map(|at| wgpu::BufferBinding {
                buffer: &at.buffer,
                offset: at.offset,
                size: None,
            });
            let entry = |(binding, buffer)| wgpu::BindGroupEntry {
                binding,
                resource: wgpu::BindingResource::Buffer(buffer),
            };
            let entries: Vec<_> = (0..)
                .zip([uniforms].into_iter().chain(tensors))
                .map(entry)
                .collect();
            (
                device.create_bind_group(&wgpu::BindGroupDescriptor {
                    label: None,
                    layout,
                    entries: &entries,
                }),
                0,
            )
        });
        *idle = 0;
        group
    }

    /// Gives up whatever the last `patience` runs did not use.
    pub fn sweep(&mut self, connection: &Connection, patience: u32) {
        self.groups.retain(|_, (_, idle)| {
            *idle += 1;
            *idle <= patience
        });
        self.pool.sweep(connection, patience);
    }
}
