//! Times operators on the GPU's own clock: in a profiled run, each has its own compute passes.

const PASSES_PER_SET: usize = wgpu::QUERY_SET_MAX_QUERIES as usize / 2;
const BYTES_PER_PASS: usize = 16;

#[derive(Default)]
pub struct Timer {
    sets: Vec<wgpu::QuerySet>,
    /// The operator of each pass.
    owners: Vec<usize>,
    operators: usize,
}

impl Timer {
    pub fn mark(&mut self) {
        self.operators += 1;
    }

    pub fn next_pass(&mut self, device: &wgpu::Device) -> Option<wgpu::ComputePassTimestampWrites<'_>> {
        let index = (self.owners.len() % PASSES_PER_SET * 2) as u32;
        self.owners.push(self.operators.checked_sub(1)?);
        if index == 0 {
            let (ty, count) = (wgpu::QueryType::Timestamp, wgpu::QUERY_SET_MAX_QUERIES);
            self.sets.push(device.create_query_set(&wgpu::QuerySetDescriptor { label: None, ty, count }));
        }
        Some(wgpu::ComputePassTimestampWrites {
            query_set: self.sets.last()?,
            beginning_of_pass_write_index: Some(index),
            end_of_pass_write_index: Some(index + 1),
        })
    }

    /// A buffer that will hold two timestamps for each pass.
    pub fn resolve(&self, device: &wgpu::Device, encoder: &mut wgpu::CommandEncoder) -> wgpu::Buffer {
        let usage = wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC;
        let buffer = super::buffer(device, (self.owners.len().max(1) * BYTES_PER_PASS) as u64, usage);
        for (number, (set, passes)) in self.sets.iter().zip(self.owners.chunks(PASSES_PER_SET)).enumerate() {
            let offset = number * PASSES_PER_SET * BYTES_PER_PASS;
            encoder.resolve_query_set(set, 0..2 * passes.len() as u32, &buffer, offset as u64);
        }
        buffer
    }

    /// Milliseconds for each operator, from that buffer's words and the nanoseconds in a tick.
    pub fn durations(self, words: &[u32], period: f32) -> Vec<f64> {
        let mut durations = vec![0.0; self.operators];
        let ticks = |words: &[u32]| u64::from(words[0]) | u64::from(words[1]) << 32;
        for (&owner, pass) in self.owners.iter().zip(words.chunks_exact(4)) {
            durations[owner] += ticks(&pass[2..]).saturating_sub(ticks(pass)) as f64 * f64::from(period) / 1e6;
        }
        durations
    }
}
