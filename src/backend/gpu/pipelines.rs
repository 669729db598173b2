//! Compiled shaders, shared by all sessions.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::rc::Rc;

use super::Gpu;
use super::browser::Background;
use super::kernel::Kernel;
use crate::Result;

/// The bytes of uniforms that a dispatch can see.
pub const UNIFORM_WINDOW: u64 = 2048;

/// Far more than one model needs. The general engine can meet new programs for as long as it lives, so past this many
/// all are dropped, and those still in use are compiled again.
const MAX_PIPELINES: usize = 2048;

/// A shader, which is compiled when it is first started or needed.
pub struct Pipeline {
    pub layout: wgpu::BindGroupLayout,
    /// Whether the other forms of its kernel have been started.
    pub has_company: Cell<bool>,
    module: wgpu::ShaderModule,
    background: OnceCell<Option<Background>>,
    compiled: OnceCell<wgpu::ComputePipeline>,
}

impl Pipeline {
    fn new(device: &wgpu::Device, source: &str, layout: &wgpu::BindGroupLayout) -> Self {
        Self {
            layout: layout.clone(),
            has_company: Cell::new(false),
            module: device.create_shader_module(wgpu::ShaderModuleDescriptor {
                label: None,
                source: wgpu::ShaderSource::Wgsl(source.into()),
            }),
            background: OnceCell::new(),
            compiled: OnceCell::new(),
        }
    }

    /// Has it compiled beside other work.
    pub fn start(&self, device: &wgpu::Device) {
        if self.compiled.get().is_none() {
            self.background
                .get_or_init(|| Background::start(|| self.create(device)));
        }
    }

    fn background(&self) -> Option<&Background> {
        self.background.get()?.as_ref()
    }

    /// Whether `wait` would spare `compiled` a second compilation.
    pub fn is_coming(&self) -> bool {
        self.compiled.get().is_none()
            && self
                .background()
                .is_some_and(|background| !background.has_ended())
    }

    pub async fn wait(&self) {
        if let Some(background) = self.background() {
            background.wait().await;
        }
    }

    pub fn compiled(&self, device: &wgpu::Device) -> &wgpu::ComputePipeline {
        self.compiled.get_or_init(|| match self.background() {
            Some(background) => background.finish(|| self.create(device)),
            None => self.create(device),
        })
    }

    fn create(&self, device: &wgpu::Device) -> wgpu::ComputePipeline {
        let layouts = wgpu::PipelineLayoutDescriptor {
            label: None,
            bind_group_layouts: &[Some(&self.layout)],
            immediate_size: 0,
        };
        device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&device.create_pipeline_layout(&layouts)),
            module: &self.module,
            entry_point: Some("main"),
            compilation_options: Default::default(),
            cache: None,
        })
    }
}

/// The pipelines that a rehearsal has met.
#[derive(Default)]
pub struct Rehearsed {
    pub needed: Vec<Rc<Pipeline>>,
    /// For other sizes. They start last, and the load does not wait for them.
    pub others: Vec<Rc<Pipeline>>,
}

impl Gpu {
    /// Fails as the first dispatch of a needed pipeline would.
    pub(super) async fn finish_compiling(
        &self,
        Rehearsed { needed, others }: Rehearsed,
    ) -> Result<()> {
        if needed.is_empty() {
            return Ok(());
        }
        others.iter().for_each(|other| other.start(self.wgpu()));
        for pipeline in &needed {
            pipeline.wait().await;
        }
        self.0.faults.guard();
        for pipeline in &needed {
            pipeline.compiled(self.wgpu());
        }
        self.settle().await
    }
}

#[derive(Default)]
pub struct Pipelines {
    by_key: HashMap<Vec<usize>, Rc<Pipeline>>,
    /// Equal texts in different places have different keys.
    by_source: HashMap<String, Rc<Pipeline>>,
    /// By the number of inputs.
    layouts: Vec<wgpu::BindGroupLayout>,
}

impl Pipelines {
    pub fn get(&mut self, device: &wgpu::Device, kernel: &Kernel) -> Rc<Pipeline> {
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
                .or_insert_with_key(|source| Rc::new(Pipeline::new(device, source, layout)))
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
