//! The CPU's threads, and the GPU, which is opened at the first load that asks for it.

use std::num::NonZeroUsize;
use std::thread;

use onnx_kiln::backend::Engine;
use onnx_kiln::backend::cpu::Cpu;
use onnx_kiln_kernels::parallel;
use onnx_kiln_wire::{Device, ErrorKind, Load};
use sysinfo::{CpuRefreshKind, RefreshKind, System};

use crate::fault::{Fault, Result};

/// Past this, the kernels of models that suit a client are too short to gain from more threads.
const MOST_DEFAULT_THREADS: usize = 8;

/// One for each core that the process may use. Two threads on one core would share its multipliers.
pub fn default_threads() -> usize {
    let allowed = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    allowed
        .min(System::physical_core_count().unwrap_or(allowed))
        .clamp(1, MOST_DEFAULT_THREADS)
}

pub fn describe_cpu(threads: usize) -> String {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
    let brand = system
        .cpus()
        .first()
        .map(|cpu| cpu.brand().trim())
        .filter(|brand| !brand.is_empty());
    format!(
        "{}, {threads} thread{}",
        brand.unwrap_or(std::env::consts::ARCH),
        if threads == 1 { "" } else { "s" }
    )
}

#[derive(Clone)]
pub struct Opened {
    pub engine: Engine,
    pub rung: &'static str,
    pub name: String,
    is_software: bool,
}

pub struct Devices {
    threads: usize,
    cpu: Option<Opened>,
    gpu: Option<Opened>,
}

impl Devices {
    pub fn new(threads: usize) -> Self {
        Self {
            threads,
            cpu: None,
            gpu: None,
        }
    }

    pub fn open(&mut self, load: &Load) -> Result<Opened> {
        let opened = match (load.device, &mut self.gpu) {
            (Device::Cpu, _) => self.cpu.get_or_insert_with(|| open_cpu(self.threads)),
            (Device::Gpu, Some(gpu)) => gpu,
            (Device::Gpu, absent) => absent.insert(open_gpu()?),
        };
        if opened.is_software && load.refuse_software_gpu {
            let reason = format!(
                "The only adapter, {}, runs on the CPU, and is slower than the CPU's own engine.",
                opened.name
            );
            return Err(Fault::new(ErrorKind::GpuUnavailable, reason));
        }
        Ok(opened.clone())
    }

    pub fn gpu_bytes(&self) -> u64 {
        self.gpu.as_ref().map_or(0, |gpu| gpu.engine.gpu_bytes())
    }
}

fn open_cpu(threads: usize) -> Opened {
    let started = (1..threads)
        .filter(|_| thread::Builder::new().spawn(|| parallel::serve()).is_ok())
        .count();
    parallel::set_threads(started + 1);
    Opened {
        engine: Engine::Cpu(Cpu::new()),
        rung: "cpu",
        name: describe_cpu(started + 1),
        is_software: false,
    }
}

#[cfg(feature = "gpu")]
fn open_gpu() -> Result<Opened> {
    let gpu = pollster::block_on(onnx_kiln::backend::gpu::Gpu::new())?;
    let wgpu::AdapterInfo {
        name,
        backend,
        device_type,
        ..
    } = gpu.wgpu().adapter_info();
    let is_software = device_type == wgpu::DeviceType::Cpu;
    Ok(Opened {
        engine: Engine::Gpu(gpu),
        rung: backend.to_str(),
        name,
        is_software,
    })
}

#[cfg(not(feature = "gpu"))]
fn open_gpu() -> Result<Opened> {
    Err(Fault::new(
        ErrorKind::GpuUnavailable,
        "This host was built without the GPU engine.",
    ))
}
