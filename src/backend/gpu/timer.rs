//! Times operators on the GPU's own clock: in a profiled run, each has its own compute passes.

const PASSES_PER_SET: usize = wgpu::QUERY_SET_MAX_QUERIES as usize / 2;
const BYTES_PER_PASS: usize = 16;

pub struct Timer {
    /// Metal allows few of these, so one serves the whole run.
    set: wgpu::QuerySet,
    /// Each holds the timestamps of one filling of the set, two for each pass.
    pub resolved: Vec<wgpu::Buffer>,
    /// The operator of each pass.
    owners: Vec<usize>,
    operators: usize,
}

impl Timer {
    pub fn new(device: &wgpu::Device) -> Self {
        let (ty, count) = (wgpu::QueryType::Timestamp, wgpu::QUERY_SET_MAX_QUERIES);
        let set = device.create_query_set(&wgpu::QuerySetDescriptor {
            label: None,
            ty,
            count,
        });
        Self {
            set,
            resolved: Vec::new(),
            owners: Vec::new(),
            operators: 0,
        }
    }

    pub fn mark(&mut self) {
        self.operators += 1;
    }

    fn passes_in_set(&self) -> usize {
        self.owners
            .len()
            .saturating_sub(self.resolved.len() * PASSES_PER_SET)
    }

    pub fn next_pass(
        &mut self,
        device: &wgpu::Device,
        encoder: &mut wgpu::CommandEncoder,
    ) -> Option<wgpu::ComputePassTimestampWrites<'_>> {
        let owner = self.operators.checked_sub(1)?;
        if self.passes_in_set() == PASSES_PER_SET {
            self.resolve(device, encoder);
        }
        let index = 2 * self.passes_in_set() as u32;
        self.owners.push(owner);
        Some(wgpu::ComputePassTimestampWrites {
            query_set: &self.set,
            beginning_of_pass_write_index: Some(index),
            end_of_pass_write_index: Some(index + 1),
        })
    }

    /// Empties the set. Only its last filling may be a partial one.
    pub fn resolve(&mut self, device: &wgpu::Device, encoder: &mut wgpu::CommandEncoder) {
        let passes = self.passes_in_set();
        if passes > 0 {
            let usage = wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC;
            let buffer = super::buffer(device, (passes * BYTES_PER_PASS) as u64, usage);
            encoder.resolve_query_set(&self.set, 0..2 * passes as u32, &buffer, 0);
            self.resolved.push(buffer);
        }
    }

    /// Milliseconds for each operator, from the words of `resolved` and the nanoseconds in a tick.
    pub fn durations(&self, words: &[u32], period: f32) -> Vec<f64> {
        let mut durations = vec![0.0; self.operators];
        let ticks = |words: &[u32]| u64::from(words[0]) | u64::from(words[1]) << 32;
        for (&owner, pass) in self.owners.iter().zip(words.chunks_exact(4)) {
            durations[owner] +=
                ticks(&pass[2..]).saturating_sub(ticks(pass)) as f64 * f64::from(period) / 1e6;
        }
        durations
    }
}

impl Drop for Timer {
    /// A browser would keep them until JavaScript's collector runs.
    fn drop(&mut self) {
        self.set.destroy();
        self.resolved.iter().for_each(wgpu::Buffer::destroy);
    }
}
