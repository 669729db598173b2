//! Compiled shaders, shared by all sessions.

use std::collections::HashMap;

use super::kernel::Kernel;

/// The bytes of uniforms that a dispatch can see.
pub const UNIFORM_WINDOW: u64 = 2048;

/// Far more than one model needs. The general engine can meet new programs for as long as it lives, so past this many
/// all are dropped, and those still in use are compiled again.
const MAX_PIPELINES: usize = 2048;

#[derive(Clone)]
pub struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

#[derive(Default)]
pub struct Pipelines {
    by_key: HashMap<Vec<usize>, Pipeline>,
    /// Equal texts in different places have different keys.
    by_source: HashMap<String, Pipeline>,
    /// By the number of inputs.
    layouts: Vec<wgpu::BindGroupLayout>,
}

impl Pipelines {
    pub fn get(&mut self, device: &wgpu::Device, kernel: &Kernel) -> Pipeline {
        if self.by_key.len() >= MAX_PIPELINES {
            self.by_key.clear();
            self.by_source.clear();
        }
        let found = self.by_key.entry(kernel.key()).or_insert_with(|| {
            while self.layouts.len() <= kernel.inputs.len() {
                self.layouts.push(layout(device, self.layouts.len() as u32));
            }
            let layout = &self.layouts[kernel.inputs.len()];
            self.by_source
                .entry(kernel.wgsl())
                .or_insert_with_key(|source| compile(device, source, layout))
                .clone()
        });
        found.clone()
    }
}

/// The uniforms, the output, then the inputs.
fn layout(device: &wgpu::Device, inputs: u32) -> wgpu::BindGroupLayout {
    let entry = |binding| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty: match binding {
                0 => wgpu::BufferBindingType::Uniform,
                _ => wgpu::BufferBindingType::Storage {
                    read_only: binding > 1,
                },
            },
            has_dynamic_offset: binding == 0,
            min_binding_size: None,
        },
        count: None,
    };
    let entries: Vec<_> = (0..inputs + 2).map(entry).collect();
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: None,
        entries: &entries,
    })
}

fn compile(device: &wgpu::Device, source: &str, layout: &wgpu::BindGroupLayout) -> Pipeline {
    let source = wgpu::ShaderSource::Wgsl(source.into());
    let module = device.create_shader_module(wgpu::ShaderModuleDescriptor {
        label: None,
        source,
    });
    let layouts = wgpu::PipelineLayoutDescriptor {
        label: None,
        bind_group_layouts: &[Some(layout)],
        immediate_size: 0,
    };
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: Some(&device.create_pipeline_layout(&layouts)),
        module: &module,
        entry_point: Some("main"),
        compilation_options: Default::default(),
        cache: None,
    });
    Pipeline {
        pipeline,
        layout: layout.clone(),
    }
}
