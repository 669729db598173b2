//! Opens the device, and hands it to Burn.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use cubecl::client::Client;
use cubecl::device::{Device as CubeDevice, RuntimeId};
use cubecl::ir::features::{AtomicUsage, TypeUsage};
use cubecl::ir::{
    AddressType, DeviceIdentity, DeviceProperties, ElemType, FloatKind, HardwareProperties,
    IntKind, MemoryDeviceProperties, Type, UIntKind,
};
use cubecl::logging::ServerLogger;
use cubecl::profile::TimingMethod;
use cubecl::server::ServerUtilities;
use cubecl::wgpu::{
    AutoCompiler, MemoryConfiguration, WgpuDevice, WgpuDeviceKind, WgpuRuntime, WgpuServer,
};
use cubecl_server::allocator::ContiguousMemoryLayoutPolicy;
use cubecl_server::runtime::Runtime as _;

use super::browser;
use crate::{Error, ErrorKind, Result};

pub type Server = WgpuServer<AutoCompiler>;

/// Storage and uniform offsets are multiples of this on every device.
pub const ALIGNMENT: u64 = 256;

#[derive(Clone)]
pub struct Connection {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub client: Client,
    pub cube: CubeDevice,
    /// The most bytes that a shader can address in one tensor.
    pub largest: u64,
    pub has_subgroups: bool,
}

/// The platform's own API. wgpu would otherwise settle for OpenGL, which lacks what the kernels need.
const API: (wgpu::Backends, &str) = cfg_select! {
    target_family = "wasm" => (wgpu::Backends::BROWSER_WEBGPU, "WebGPU"),
    target_vendor = "apple" => (wgpu::Backends::METAL, "Metal"),
    windows => (wgpu::Backends::DX12, "Direct3D 12"),
    _ => (wgpu::Backends::VULKAN, "Vulkan"),
};

fn unavailable(reason: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::GpuUnavailable,
        format!("{} is not available: {reason}", API.1),
    )
}

impl Connection {
    pub async fn open() -> Result<Self> {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
            backends: API.0,
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        });
        let wanted = wgpu::RequestAdapterOptions {
            power_preference: wgpu::PowerPreference::HighPerformance,
            ..Default::default()
        };
        let adapter = instance
            .request_adapter(&wanted)
            .await
            .map_err(|_| unavailable("there is no adapter."))?;
        let useful = wgpu::Features::TIMESTAMP_QUERY | wgpu::Features::SHADER_F16;
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features() & useful,
            required_limits: adapter.limits(),
            ..Default::default()
        };
        let (device, queue) = browser::asking_for_subgroups(|| adapter.request_device(&descriptor))
            .await
            .map_err(unavailable)?;
        let limits = device.limits();
        // Shaders count bytes in 32 bits.
        let largest = limits
            .max_storage_buffer_binding_size
            .min(limits.max_buffer_size)
            .min(1 << 31);
        let largest = largest - largest % ALIGNMENT;
        let cube = register(
            &device,
            &queue,
            adapter.get_info().backend,
            properties(&limits, largest),
        )?;
        Ok(Self {
            has_subgroups: browser::has_subgroups(&device),
            device,
            queue,
            client: cube.client(),
            cube,
            largest,
        })
    }
}

/// Burn's own registration cannot be used: in a browser, it panics at the first use of an adapter that has no
/// timestamp queries. Burn times nothing here, so it is told that it could.
fn register(
    device: &wgpu::Device,
    queue: &wgpu::Queue,
    backend: wgpu::Backend,
    properties: DeviceProperties,
) -> Result<CubeDevice> {
    static DEVICES: AtomicU32 = AtomicU32::new(0);
    const TASKS_PER_SUBMISSION: usize = 32;

    let cube = CubeDevice::Wgpu(WgpuDevice::new(WgpuDeviceKind::Existing(
        DEVICES.fetch_add(1, Ordering::Relaxed),
    )));
    let id = RuntimeId::strip(cube.to_id());
    let memory = properties.memory.clone();
    let (utilities, captures) = ServerUtilities::init(
        cubecl_common::device::ServiceId::of::<Server>(id),
        "wgpu<wgsl>",
        properties,
        WgpuRuntime::<AutoCompiler>::target_properties(),
        Arc::new(ServerLogger::default()),
        ContiguousMemoryLayoutPolicy::new(ALIGNMENT as usize),
    );
    let server = Server::new(
        memory,
        // A dispatch may not read and write one buffer, so tensors must not share any.
        MemoryConfiguration::ExclusivePages,
        Default::default(),
        device.clone(),
        queue.clone(),
        TASKS_PER_SUBMISSION,
        backend,
        TimingMethod::Device,
        utilities,
        captures,
    );
    Client::try_init(id, server).map_err(|_| unavailable("Burn refused the device."))?;
    Ok(cube)
}

/// What core WebGPU offers, so that Burn picks the same kernels on every adapter.
fn properties(limits: &wgpu::Limits, largest: u64) -> DeviceProperties {
    let side = limits.max_compute_workgroups_per_dimension;
    let hardware = HardwareProperties {
        load_width: 128,
        vector_register_count: None,
        plane_size_min: 8,
        plane_size_max: 128,
        max_bindings: limits.max_storage_buffers_per_shader_stage - 1,
        max_shared_memory_size: limits.max_compute_workgroup_storage_size as usize,
        max_cube_count: (side, side, side),
        max_units_per_cube: limits.max_compute_invocations_per_workgroup,
        max_cube_dim: (
            limits.max_compute_workgroup_size_x,
            limits.max_compute_workgroup_size_y,
            limits.max_compute_workgroup_size_z,
        ),
        num_streaming_multiprocessors: None,
        num_tensor_cores: None,
        min_tensor_cores_dim: None,
        num_cpu_cores: None,
        last_level_cache_size: None,
        max_vector_size: 4,
        cube_mma_reserved_shared_memory: 0,
    };
    let memory = MemoryDeviceProperties::new(largest, ALIGNMENT);
    let mut properties = DeviceProperties::new(
        Default::default(),
        memory,
        hardware,
        TimingMethod::Device,
        DeviceIdentity::default(),
    );
    properties.register_address_type(AddressType::U32);
    for integer in [ElemType::Int(IntKind::I32), ElemType::UInt(UIntKind::U32)] {
        properties.register_type_usage(integer, TypeUsage::all());
        let usage = AtomicUsage::LoadStore | AtomicUsage::Exchange | AtomicUsage::Add;
        properties.register_atomic_type_usage(Type::atomic(integer), usage);
    }
    for other in [
        ElemType::Index,
        ElemType::Bool,
        ElemType::Float(FloatKind::F32),
        ElemType::Float(FloatKind::Flex32),
    ] {
        properties.register_type_usage(other, TypeUsage::all());
    }
    properties
}
