//! Records dispatches, and submits them.

use std::rc::Rc;

use super::device::Connection;
use super::kernel::{Kernel, MAX_AXES};
use super::memory::{Binding, Pool};
use super::pace::{MULTIPLICATIONS_PER_WORK, Pace, WORK_PER_DISPATCH};
use super::pipelines::{Pipeline, Pipelines, Rehearsed};
use super::timer::Timer;
use super::workspace::Workspace;
use crate::backend::{Buffer, RunOptions};
use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// The GPU starts on these while the next are recorded.
const DISPATCHES_PER_SUBMISSION: usize = 24;
/// How many runs may go by without a buffer or bind group before it is given up.
const PATIENCE: u32 = 4;
/// Weights that packing has replaced are destroyed once they amount to this.
const REPLACED_BYTES: u64 = 64 << 20;
/// Every device allows 65,535.
const GRID_SIDE: usize = 1 << 15;

/// What belongs to the load or run under way, and goes with it while it makes way for others.
pub struct Current {
    pub options: RunOptions,
    pub timer: Option<Timer>,
    pub pace: Pace,
    pub rehearsed: Rehearsed,
}

impl Default for Current {
    fn default() -> Self {
        Self {
            options: RunOptions::default(),
            timer: None,
            pace: Pace::new(None),
            rehearsed: Rehearsed::default(),
        }
    }
}

struct Dispatch {
    pipeline: Rc<Pipeline>,
    bindings: Vec<Binding>,
    uniforms: Vec<u32>,
    groups: usize,
}

pub struct Stream {
    connection: Connection,
    pipelines: Pipelines,
    weights: Pool,
    /// The shared one, then those of sessions with graph capture.
    workspaces: Vec<(Option<u32>, Workspace)>,
    current: usize,
    pass: Option<wgpu::ComputePass<'static>>,
    encoder: Option<wgpu::CommandEncoder>,
    /// The last dispatch, if its pipeline is still compiling. A pause can wait for that, and one follows each product.
    /// Anything else that comes first records it.
    held: Option<Dispatch>,
    recorded: usize,
    pub last_submission: Option<wgpu::SubmissionIndex>,
    pub run: Current,
}

impl Stream {
    pub fn new(connection: Connection) -> Self {
        Self {
            workspaces: vec![(None, Workspace::new(&connection.device))],
            connection,
            pipelines: Pipelines::default(),
            weights: Pool::default(),
            current: 0,
            pass: None,
            encoder: None,
            held: None,
            recorded: 0,
            last_submission: None,
            run: Current::default(),
        }
    }

    /// `capture` is the number of a session with a workspace of its own.
    fn use_workspace(&mut self, capture: Option<u32>) -> Result<()> {
        self.submit()?;
        self.current = self
            .workspaces
            .iter()
            .position(|(owner, _)| *owner == capture)
            .unwrap_or_else(|| {
                self.workspaces
                    .push((capture, Workspace::new(&self.connection.device)));
                self.workspaces.len() - 1
            });
        Ok(())
    }

    pub fn begin(&mut self, capture: Option<u32>) -> Result<()> {
        self.use_workspace(capture)?;
        self.workspaces[self.current].1.rewind();
        Ok(())
    }

    pub fn set_aside(&mut self) -> Current {
        self.record_held();
        self.pass = None;
        std::mem::take(&mut self.run)
    }

    pub fn take_up(&mut self, run: Current) -> Result<()> {
        self.run = run;
        self.use_workspace(self.run.options.captured_session())
    }

    pub fn end(&mut self) -> Result<()> {
        self.submit()?;
        self.weights.sweep(&self.connection, 0);
        self.workspaces[self.current]
            .1
            .sweep(&self.connection, PATIENCE);
        Ok(())
    }

    /// Gives back all that no tensor holds, apart from other sessions' captures.
    pub fn release(&mut self, session: u32) -> Result<()> {
        self.submit()?;
        if let Some(found) = self
            .workspaces
            .iter()
            .position(|(owner, _)| *owner == Some(session))
        {
            self.weights.take_over(self.workspaces.remove(found).1.pool);
            self.current = if self.current == found {
                0
            } else {
                self.current - usize::from(self.current > found)
            };
        }
        self.weights.sweep(&self.connection, 0);
        self.workspaces[0].1.sweep(&self.connection, 0);
        self.connection.client.memory_cleanup().map_err(failed)
    }

    /// After a fault, any pipeline, bind group or spare buffer may be invalid.
    pub fn forget(&mut self) {
        self.pipelines = Pipelines::default();
        for (_, workspace) in &mut self.workspaces {
            let old = std::mem::replace(workspace, Workspace::new(&self.connection.device));
            self.weights.take_over(old.pool);
        }
    }

    /// For a value that lives about as long as a run.
    pub fn scratch(&mut self, len: usize) -> Result<Buffer> {
        self.workspaces[self.current]
            .1
            .pool
            .reuse(&self.connection, len)
    }

    /// For weights.
    pub fn zeros(&mut self, len: usize) -> Result<Buffer> {
        if self.weights.free_bytes() > REPLACED_BYTES {
            self.submit()?;
            self.weights.sweep(&self.connection, 0);
        }
        self.weights.fresh(&self.connection, len)
    }

    /// For a kernel that computes much more than it moves.
    pub fn count_multiplications(&mut self, factors: &[usize]) {
        let multiplications = factors.iter().fold(1_u64, |product, &factor| {
            product.saturating_mul(factor as u64)
        });
        self.run.pace.work += multiplications / MULTIPLICATIONS_PER_WORK;
    }

    pub fn dispatch(&mut self, kernel: Kernel, output: &Buffer, groups: usize) -> Result<()> {
        self.dispatch_form(kernel, output, groups, None)
    }

    /// Other sizes may choose `others`, and should not wait for the compiler, so those compile in the background.
    pub fn dispatch_form<'a>(
        &mut self,
        mut kernel: Kernel<'a>,
        output: &Buffer,
        groups: usize,
        others: Option<&dyn Fn() -> Vec<Kernel<'a>>>,
    ) -> Result<()> {
        ensure!(
            kernel.fits,
            LimitExceeded,
            "the GPU walks at most {MAX_AXES} separate axes and 2^31 elements of a tensor. Use the CPU for this model."
        );
        let device = &self.connection.device;
        let pipeline = self.pipelines.get(device, &kernel);
        let others = others
            .filter(|_| !pipeline.has_company.replace(true))
            .map_or_else(Vec::new, |others| others());
        let others = others.iter().map(|other| self.pipelines.get(device, other));
        if self.run.options.rehearsal {
            pipeline.start(device);
            self.run.rehearsed.needed.push(pipeline);
            self.run.rehearsed.others.extend(others);
            return Ok(());
        }
        others.for_each(|other| other.start(device));

        self.record_held();
        let tensors = [output].into_iter().chain(kernel.inputs.iter().copied());
        let bindings = tensors
            .map(|tensor| self.connection.binding(tensor))
            .collect::<Result<_>>()?;
        if self.workspaces[self.current].1.is_full() {
            self.submit()?;
            self.workspaces[self.current].1.rewind();
        }
        kernel.uniforms[0] = groups as u32;
        self.run.pace.work += WORK_PER_DISPATCH + output.tensor().dims()[0] as u64;
        let is_coming = pipeline.is_coming();
        self.held = Some(Dispatch {
            pipeline,
            bindings,
            uniforms: kernel.uniforms,
            groups,
        });
        if is_coming {
            return Ok(());
        }
        self.record_held();
        if self.recorded >= DISPATCHES_PER_SUBMISSION {
            self.submit()?;
        }
        Ok(())
    }

    /// The pipeline that the last dispatch waits for.
    pub fn awaited(&self) -> Option<Rc<Pipeline>> {
        self.held.as_ref().map(|held| held.pipeline.clone())
    }

    fn record_held(&mut self) {
        let Some(Dispatch {
            pipeline,
            bindings,
            uniforms,
            groups,
        }) = self.held.take()
        else {
            return;
        };
        let device = &self.connection.device;
        let workspace = &mut self.workspaces[self.current].1;
        let offset = workspace.push_uniforms(&uniforms);

        let pass = self.pass.get_or_insert_with(|| {
            let encoder = self
                .encoder
                .get_or_insert_with(|| device.create_command_encoder(&Default::default()));
            let timestamp_writes = self
                .run
                .timer
                .as_mut()
                .and_then(|timer| timer.next_pass(device, encoder));
            encoder
                .begin_compute_pass(&wgpu::ComputePassDescriptor {
                    label: None,
                    timestamp_writes,
                })
                .forget_lifetime()
        });
        pass.set_pipeline(pipeline.compiled(device));
        pass.set_bind_group(
            0,
            workspace.bind_group(device, &pipeline.layout, bindings),
            &[offset],
        );
        let rows = groups.div_ceil(GRID_SIDE);
        pass.dispatch_workgroups(groups.div_ceil(rows) as u32, rows as u32, 1);
        self.recorded += 1;
    }

    pub fn mark(&mut self) {
        self.record_held();
        if let Some(timer) = &mut self.run.timer {
            self.pass = None;
            timer.mark();
        }
    }

    /// For commands other than dispatches.
    pub fn encoder(&mut self) -> &mut wgpu::CommandEncoder {
        self.record_held();
        self.pass = None;
        self.encoder.get_or_insert_with(|| {
            self.connection
                .device
                .create_command_encoder(&Default::default())
        })
    }

    /// Whatever Burn's client has queued goes first.
    pub fn submit(&mut self) -> Result<()> {
        self.record_held();
        let flushed = self.connection.client.flush();
        (self.pass, self.recorded) = (None, 0);
        if let Some(encoder) = self.encoder.take() {
            self.workspaces[self.current]
                .1
                .write_uniforms(&self.connection.queue);
            self.last_submission = Some(self.connection.queue.submit([encoder.finish()]));
        }
        flushed.map_err(failed)
    }
}

pub fn failed(error: cubecl::server::ServerError) -> Error {
    Error::new(
        ErrorKind::GpuError,
        format!("Burn's GPU backend failed: {error}"),
    )
}
