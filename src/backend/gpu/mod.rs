//! The WebGPU backend: our own WGSL kernels, on the tensors and the device of Burn's wgpu backend.

mod attention;
mod browser;
mod cache;
mod conv;
mod device;
mod faults;
mod features;
mod fence;
mod indexing;
mod kernel;
mod memory;
mod movement;
mod order;
mod pace;
mod pipelines;
mod product;
mod program;
mod quantized;
mod readback;
mod recurrent;
mod rows;
mod scope;
mod stream;
mod timer;
mod upload;
mod weights;
mod workspace;

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use cubecl::MemoryScope;
use onnx_kiln_plan::program::Program;

use self::device::Connection;
use self::faults::Faults;
use self::features::NativeHalves;
pub(crate) use self::indexing::Addresses;
use self::pace::Pace;
use self::readback::Readback;
use self::stream::{Current, Stream};
use self::timer::Timer;
use self::weights::unpack;
use super::{
    Attention, Backend, BlockWeights, Buffer, CodedWeights, Epilogue, FilterSpec, Norm, Operand,
    Packed, Pooling, Precision, Quantization, QuantizedWeights, Recurrence, Reduction, Remap,
    RunOptions, Sink, Taps, View, Window,
};
use crate::{Pause, Result, SLICE};

/// One device, which all clones share.
#[derive(Clone)]
pub struct Gpu(Rc<Shared>);

struct Shared {
    connection: Connection,
    faults: Faults,
    halves: Cell<NativeHalves>,
    stream: RefCell<Stream>,
    readback: RefCell<Readback>,
    /// How long a slice of a run should take, and by session, how much work that is.
    slice: Cell<Duration>,
    quotas: RefCell<BTreeMap<u32, u64>>,
}

fn buffer(device: &wgpu::Device, size: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
    device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size,
        usage,
        mapped_at_creation: false,
    })
}

fn four(dims: &[usize]) -> [usize; 4] {
    [dims[0], dims[1], dims[2], dims[3]]
}

impl Gpu {
    pub async fn new() -> Result<Self> {
        let connection = Connection::open().await?;
        let gpu = Self(Rc::new(Shared {
            faults: Faults::watch(&connection.device),
            halves: Cell::new(NativeHalves::of(&connection.device)),
            stream: RefCell::new(Stream::new(connection.clone())),
            readback: RefCell::default(),
            slice: Cell::new(SLICE),
            quotas: RefCell::default(),
            connection,
        }));
        gpu.time_round_trip().await?;
        Ok(gpu)
    }

    pub fn wgpu(&self) -> &wgpu::Device {
        &self.0.connection.device
    }

    /// The stream, with the error scopes open.
    fn stream(&self) -> RefMut<'_, Stream> {
        self.0.faults.guard();
        self.0.stream.borrow_mut()
    }

    async fn durations(&self, mut timer: Timer) -> Result<Vec<f64>> {
        timer.resolve(self.wgpu(), self.stream().encoder());
        let mut words = Vec::new();
        for buffer in &timer.resolved {
            words.extend(self.read_words(buffer).await?);
        }
        Ok(timer.durations(&words, self.0.connection.queue.get_timestamp_period()))
    }
}

impl Backend for Gpu {
    fn needs_warm_up(&self) -> bool {
        true
    }

    fn gpu_bytes(&self) -> u64 {
        self.0
            .connection
            .client
            .memory_report(MemoryScope::Device)
            .usage()
            .bytes_reserved
    }

    fn begin(&self, options: RunOptions) -> Result<()> {
        self.0.faults.alive()?;
        self.0.readback.borrow_mut().forget_outputs();
        let mut stream = self.stream();
        stream.begin(options.captured_session())?;
        let timed = options.profile
            && self
                .wgpu()
                .features()
                .contains(wgpu::Features::TIMESTAMP_QUERY);
        let quota = options
            .session
            .and_then(|session| self.0.quotas.borrow().get(&session).copied());
        stream.run = Current {
            options,
            timer: timed.then(|| Timer::new(self.wgpu())),
            pace: Pace::new(quota),
            rehearsed: Default::default(),
        };
        Ok(())
    }

    fn has_a_slice_queued(&self) -> bool {
        let stream = self.0.stream.borrow();
        stream.run.pace.has_a_slice() || stream.awaited().is_some()
    }

    async fn make_way(&self, pause: Pause<'_>) -> Result<()> {
        self.pause_run(pause).await
    }

    fn mark(&self) {
        self.0.stream.borrow_mut().mark();
    }

    fn prefetch(&self, outputs: &[View]) -> Result<()> {
        self.fetch(outputs)
    }

    async fn end(&self) -> Result<Option<Vec<f64>>> {
        let Current {
            options,
            timer,
            pace,
            rehearsed,
        } = self.0.stream.borrow_mut().set_aside();
        let tried = self.try_out_halves().await;
        let durations = match timer {
            Some(timer) => self.durations(timer).await.map(Some),
            None => Ok(None),
        };
        // Not through `stream()`: after a read there is nothing left to wait for.
        let ended = self.0.stream.borrow_mut().end();
        let quota = self.end_last_slice(pace).await?;
        self.0
            .quotas
            .borrow_mut()
            .extend(options.session.map(|session| (session, quota)));
        self.finish_compiling(rehearsed).await?;
        tried.and(ended).and(durations)
    }

    fn release(&self, session: u32) {
        self.0.quotas.borrow_mut().remove(&session);
        self.0.readback.borrow_mut().release();
        // A failure belongs to work whose own run reports it.
        let _ = self.0.stream.borrow_mut().release(session);
    }

    fn upload(&self, values: onnx_kiln_kernels::Floats) -> Result<Buffer> {
        self.send(bytemuck::cast_slice(&values))
    }

    fn sink(&self, len: usize) -> Result<Box<dyn Sink>> {
        self.stream_in(len)
    }

    async fn download(&self, x: &View) -> Result<Vec<f32>> {
        self.receive(x).await
    }

    fn copy(&self, x: &View) -> Result<View> {
        self.row_major(x)
    }

    fn concat(&self, parts: &[View], axis: usize) -> Result<View> {
        movement::concat(self, parts, axis)
    }

    fn reserve(&self, len: usize) -> Result<Buffer> {
        self.stream().scratch(len)
    }

    fn append(&self, buffer: &Buffer, filled: usize, part: &View) -> Result<Buffer> {
        self.write_behind(buffer, filled, part)?;
        Ok(buffer.clone())
    }

    fn remap(&self, x: &View, axes: &[Remap], fill: f32) -> Result<View> {
        movement::remap(self, x, axes, fill)
    }

    fn scatter(&self, target: View, rows: &[u32], updates: &View) -> Result<View> {
        self.replace_rows(&target, rows, updates)
    }

    fn resample(&self, x: &View, axis: usize, taps: &Taps) -> Result<View> {
        movement::resample(self, x, axis, taps)
    }

    fn sample(&self, x: &View, rows: &View, columns: &View) -> Result<View> {
        movement::sample(self, x, rows, columns)
    }

    fn map(&self, program: Program<'_>, operands: Vec<Operand>, dims: &[usize]) -> Result<View> {
        movement::map(self, program, &operands, dims)
    }

    fn reduce(&self, x: &View, reduction: Reduction, axes: &[usize]) -> Result<View> {
        rows::reduce(self, x, reduction, axes)
    }

    fn softmax(&self, x: &View) -> Result<View> {
        rows::softmax(self, x)
    }

    fn normalize(&self, x: &View, norm: &Norm) -> Result<View> {
        rows::normalize(self, x, norm)
    }

    fn matmul(&self, a: &View, b: &View) -> Result<View> {
        product::matmul(self, a, b)
    }

    fn attention(&self, attention: &Attention) -> Result<View> {
        attention::attention(self, attention)
    }

    fn recur(&self, recurrence: &Recurrence) -> Result<View> {
        recurrent::recur(self, recurrence)
    }

    fn pack_matrix(&self, weights: View, precision: Precision) -> Result<Packed> {
        Ok(Arc::new(weights::pack_matrix(self, weights, precision)?))
    }

    fn linear(&self, x: &View, weights: &Packed, epilogue: &Epilogue) -> Result<View> {
        product::linear(self, x, unpack(weights), epilogue)
    }

    fn pack_filter(&self, weights: View, spec: FilterSpec, precision: Precision) -> Result<Packed> {
        Ok(Arc::new(conv::pack_filter(
            self,
            &weights,
            spec.groups,
            precision,
        )?))
    }

    fn conv(
        &self,
        x: &View,
        weights: &Packed,
        window: &Window,
        epilogue: &Epilogue,
    ) -> Result<View> {
        conv::conv(self, x, unpack(weights), window, epilogue)
    }

    fn pack_transposed_filter(
        &self,
        weights: View,
        spec: FilterSpec,
        precision: Precision,
    ) -> Result<Packed> {
        Ok(Arc::new(conv::pack_transposed_filter(
            self, &weights, spec, precision,
        )?))
    }

    fn conv_transpose(
        &self,
        x: &View,
        weights: &Packed,
        window: &Window,
        epilogue: &Epilogue,
    ) -> Result<View> {
        conv::conv_transpose(self, x, unpack(weights), window, epilogue)
    }

    fn pool(&self, x: &View, pooling: Pooling, window: &Window) -> Result<View> {
        conv::pool(self, x, pooling, window)
    }

    fn pack_quantized_matrix(&self, weights: QuantizedWeights<'_>) -> Result<Packed> {
        Ok(Arc::new(quantized::pack_matrix(self, weights)?))
    }

    fn quantized_linear(
        &self,
        x: &View,
        how: Quantization,
        weights: &Packed,
        epilogue: &Epilogue,
    ) -> Result<View> {
        quantized::linear(self, x, how, unpack(weights), epilogue)
    }

    fn pack_quantized_filter(
        &self,
        weights: QuantizedWeights<'_>,
        spec: FilterSpec,
    ) -> Result<Packed> {
        Ok(Arc::new(quantized::pack_filter(
            self,
            weights,
            spec.groups,
        )?))
    }

    fn quantized_conv(
        &self,
        x: &View,
        how: Quantization,
        weights: &Packed,
        window: &Window,
        epilogue: &Epilogue,
    ) -> Result<View> {
        quantized::conv(self, x, how, unpack(weights), window, epilogue)
    }

    fn pack_block_matrix(&self, weights: BlockWeights<'_>) -> Result<Packed> {
        Ok(Arc::new(weights::pack_blocks(self, weights)?))
    }

    fn block_linear(&self, x: &View, weights: &Packed, epilogue: &Epilogue) -> Result<View> {
        product::linear(self, x, unpack(weights), epilogue)
    }

    fn pack_coded_matrix(&self, weights: CodedWeights<'_>) -> Result<Packed> {
        Ok(Arc::new(weights::pack_codes(self, weights)?))
    }

    fn coded_linear(&self, x: &View, weights: &Packed, epilogue: &Epilogue) -> Result<View> {
        product::linear(self, x, unpack(weights), epilogue)
    }
}
