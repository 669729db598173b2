//! The kernels that operators call. Each has a plain Burn form, in `plain`, and a tuned one for the CPU and for the
//! GPU. Operators have checked every shape and index by the time they get here, and pass nothing empty.
//!
//! Dimensions are always in ONNX's order, while a result may lie in memory in any order. A backend that convolves
//! channels-last returns such a view, and keeps that order through `map`, `concat`, `remap` and `pool`.

mod args;
mod buffer;
#[cfg(feature = "cpu")]
pub mod cpu;
#[cfg(feature = "webgpu")]
pub mod gpu;
#[cfg(feature = "ndarray")]
pub mod plain;

use onnx_kiln_kernels::Floats;
use onnx_kiln_plan::program::Program;

pub use args::*;
pub use buffer::Buffer;

use crate::{Pause, Result};

/// Receives one float32 tensor as little-endian bytes, in pieces of any length, while its file streams in.
pub trait Sink {
    fn write(&mut self, bytes: &[u8]) -> Result<()>;
    fn finish(self: Box<Self>) -> Result<Buffer>;
}

#[expect(
    async_fn_in_trait,
    reason = "a run stays on the thread that started it"
)]
pub trait Backend: Sized {
    /// Whether kernels are compiled at first use, so that a load should end with a trial run.
    fn needs_warm_up(&self) -> bool {
        false
    }

    /// Whether its buffers are plain memory, which the host can read where it lies.
    fn computes_on_host(&self) -> bool {
        false
    }

    /// The bytes of GPU memory in use.
    fn gpu_bytes(&self) -> u64 {
        0
    }

    /// Starts a load or a run.
    fn begin(&self, _options: RunOptions) -> Result<()> {
        Ok(())
    }

    /// In a profiled run: another operator starts.
    fn mark(&self) {}

    /// For a backend that works behind its caller's back: whether enough has piled up for a pause to be due.
    fn has_a_slice_queued(&self) -> bool {
        false
    }

    /// Sets the load or run aside for the pause, in which others may `begin` and `end`.
    async fn make_way(&self, pause: Pause<'_>) -> Result<()> {
        pause().await
    }

    /// These will be downloaded after `end`.
    fn prefetch(&self, _outputs: &[View]) -> Result<()> {
        Ok(())
    }

    /// Ends what `begin` started, also when that failed: waits for the work, and reports any fault of the device.
    /// A backend with a clock of its own returns the milliseconds that the work after each `mark` took.
    async fn end(&self) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }

    /// The session or failed load with this number is gone, and so are its weights.
    fn release(&self, _session: u32) {}

    fn upload(&self, values: Floats) -> Result<Buffer>;

    /// A place for `len` floats.
    fn sink(&self, len: usize) -> Result<Box<dyn Sink>>;

    /// The elements in row-major order. Never stale: a fault of the device is an error.
    async fn download(&self, x: &View) -> Result<Vec<f32>>;

    /// A row-major copy that fills its own buffer.
    fn copy(&self, x: &View) -> Result<View>;

    fn concat(&self, parts: &[View], axis: usize) -> Result<View>;

    /// An empty buffer, to which `append` can add up to `len` floats.
    fn reserve(&self, len: usize) -> Result<Buffer>;

    /// Writes `part` in row-major order behind the `filled` floats of a buffer, and gives one that holds both. `buffer`
    /// is the latest of those that came from one `reserve`, and all of them keep what they hold.
    fn append(&self, buffer: &Buffer, filled: usize, part: &View) -> Result<Buffer>;

    /// Picks elements along each axis at once: a gather, a nearest-neighbour resize, or padding with `fill`.
    fn remap(&self, x: &View, axes: &[Remap], fill: f32) -> Result<View>;

    /// Each row of the matrix `updates` takes the place of one in the matrix `target`. Of two for one row, the later
    /// stays. A backend may write in place, if nothing else holds the target's buffer.
    fn scatter(&self, target: View, rows: &[u32], updates: &View) -> Result<View> {
        // With the updates behind the target, a scatter is a gather.
        let height = target.dims()[0] as u32;
        let mut sources: Vec<u32> = (0..height).collect();
        for (&row, source) in rows.iter().zip(height..) {
            sources[row as usize] = source;
        }
        let joined = self.concat(&[target, updates.clone()], 0)?;
        self.remap(&joined, &[Remap(Some(sources)), Remap(None)], 0.0)
    }

    fn resample(&self, x: &View, axis: usize, taps: &Taps) -> Result<View>;

    /// Interpolates `[batch, channels, height, width]` linearly, at points whose coordinates are `[batch, points]` and
    /// count pixels. Zeros surround the image, and a pixel without weight is not read. Gives `[batch, channels, points]`.
    fn sample(&self, x: &View, rows: &View, columns: &View) -> Result<View>;

    /// Runs a program for each element of `dims`. At most six operands are tensors.
    fn map(&self, program: Program<'_>, operands: Vec<Operand>, dims: &[usize]) -> Result<View>;

    /// The result keeps the reduced axes, with one element. `axes` is ascending.
    fn reduce(&self, x: &View, reduction: Reduction, axes: &[usize]) -> Result<View>;

    /// Over the last axis.
    fn softmax(&self, x: &View) -> Result<View>;

    fn normalize(&self, x: &View, norm: &Norm) -> Result<View>;

    /// `[batch…, rows, depth] · [batch…, depth, columns]`, with the batch axes already broadcast.
    fn matmul(&self, a: &View, b: &View) -> Result<View>;

    /// Gives `[batch, heads, queries, value_depth]`. Models next want it in the memory order `[0, 2, 1, 3]`.
    fn attention(&self, attention: &Attention) -> Result<View>;

    /// Runs through the steps in order, and gives the states after each.
    fn recur(&self, recurrence: &Recurrence) -> Result<View>;

    /// Takes `[depth, columns]`.
    fn pack_matrix(&self, weights: View, precision: Precision) -> Result<Packed>;

    /// `[rows…, depth]` times a packed matrix.
    fn linear(&self, x: &View, weights: &Packed, epilogue: &Epilogue) -> Result<View>;

    /// Takes `[outputs, inputs / groups, height, width]`.
    fn pack_filter(&self, weights: View, spec: FilterSpec, precision: Precision) -> Result<Packed>;

    /// Takes `[batch, channels, height, width]`.
    fn conv(
        &self,
        x: &View,
        weights: &Packed,
        window: &Window,
        epilogue: &Epilogue,
    ) -> Result<View>;

    /// Takes `[inputs, outputs / groups, height, width]`.
    fn pack_transposed_filter(
        &self,
        weights: View,
        spec: FilterSpec,
        precision: Precision,
    ) -> Result<Packed>;

    /// Output positions that no input reaches hold the bias alone.
    fn conv_transpose(
        &self,
        x: &View,
        weights: &Packed,
        window: &Window,
        epilogue: &Epilogue,
    ) -> Result<View>;

    fn pool(&self, x: &View, pooling: Pooling, window: &Window) -> Result<View>;

    fn pack_quantized_matrix(&self, weights: QuantizedWeights<'_>) -> Result<Packed>;

    /// Quantises `x`, sums the integer products exactly, and multiplies by both scales ahead of the epilogue.
    fn quantized_linear(
        &self,
        x: &View,
        how: Quantization,
        weights: &Packed,
        epilogue: &Epilogue,
    ) -> Result<View>;

    fn pack_quantized_filter(
        &self,
        weights: QuantizedWeights<'_>,
        spec: FilterSpec,
    ) -> Result<Packed>;

    /// As `quantized_linear`. Padding holds the zero point.
    fn quantized_conv(
        &self,
        x: &View,
        how: Quantization,
        weights: &Packed,
        window: &Window,
        epilogue: &Epilogue,
    ) -> Result<View>;

    fn pack_block_matrix(&self, weights: BlockWeights<'_>) -> Result<Packed>;

    fn block_linear(&self, x: &View, weights: &Packed, epilogue: &Epilogue) -> Result<View>;

    fn pack_coded_matrix(&self, weights: CodedWeights<'_>) -> Result<Packed>;

    fn coded_linear(&self, x: &View, weights: &Packed, epilogue: &Epilogue) -> Result<View>;
}

/// The backends of this build. Calls go through a `match` rather than a vtable, so that the linker drops the kernels
/// which a model does not use.
#[derive(Clone)]
pub enum Engine {
    #[cfg(feature = "webgpu")]
    Gpu(gpu::Gpu),
    #[cfg(feature = "cpu")]
    Cpu(cpu::Cpu),
    #[cfg(feature = "ndarray")]
    Plain(plain::Plain),
}

/// Calls a `Backend` method on an `Engine`.
macro_rules! call {
    ($engine:expr, $($call:tt)+) => {{
        use $crate::backend::{Backend as _, Engine};
        match &$engine {
            #[cfg(feature = "webgpu")]
            Engine::Gpu(backend) => backend.$($call)+,
            #[cfg(feature = "cpu")]
            Engine::Cpu(backend) => backend.$($call)+,
            #[cfg(feature = "ndarray")]
            Engine::Plain(backend) => backend.$($call)+,
        }
    }};
}

pub(crate) use call;

impl Engine {
    #[cfg(feature = "webgpu")]
    pub(crate) fn as_gpu(&self) -> Option<&gpu::Gpu> {
        match self {
            Self::Gpu(gpu) => Some(gpu),
            #[cfg(any(feature = "cpu", feature = "ndarray"))]
            _ => None,
        }
    }

    pub fn gpu_bytes(&self) -> u64 {
        call!(self, gpu_bytes())
    }
}
