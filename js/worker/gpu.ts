// Moves tensors between GPU buffers and the rest of the browser. Only `readTensor` maps a buffer.
// A WebGPU engine's script exports all of this, and the worker reaches it through `Instance.gpu`.
import { failure, typeError } from '../errors.js';
import { sizeOf } from '../dims.js';
import type { DeviceTensor, DrawOptions } from '../protocol.js';
import type { CacheOnGpu } from './bindings.js';
import type { Normalisation } from './image.js';

const DRAW = `
struct Image { width: u32, area: u32, channels: u32, low: f32, span: f32 }
@group(0) @binding(0) var<uniform> image: Image;
@group(0) @binding(1) var<storage> planes: array<f32>;

@vertex fn cover(@builtin(vertex_index) corner: u32) -> @builtin(position) vec4f {
  return vec4f(vec2f(vec2u(corner & 1u, corner >> 1u)) * 4.0 - 1.0, 0.0, 1.0);
}

@fragment fn paint(@builtin(position) point: vec4f) -> @location(0) vec4f {
  let at = u32(point.y) * image.width + u32(point.x) + vec4u(0u, 1u, 2u, 3u) % image.channels * image.area;
  let color = saturate((vec4f(planes[at.r], planes[at.g], planes[at.b], planes[at.a]) - image.low) / image.span);
  return vec4f(color.rgb, 1.0) * select(1.0, color.a, image.channels == 4u);
}`;

const SPLIT = `
struct Normalisation { mean: vec3f, spread: vec3f }
@group(0) @binding(0) var<uniform> by: Normalisation;
@group(0) @binding(1) var<storage, read_write> planes: array<f32>;
@group(0) @binding(2) var image: texture_2d<f32>;

@compute @workgroup_size(16, 16) fn split(@builtin(global_invocation_id) point: vec3u) {
  let size = textureDimensions(image);
  if any(point.xy >= size) { return; }
  let values = (textureLoad(image, point.xy, 0).rgb - by.mean) / by.spread;
  for (var i = 0u; i < 3u; i++) { planes[(i * size.y + point.y) * size.x + point.x] = values[i]; }
}`;

// A cache holds `[rows, outer, inner]`, and its tensor is `[outer, rows, inner]`.
const REORDER = `
struct Sizes { outer: u32, rows: u32, inner: u32 }
@group(0) @binding(0) var<uniform> size: Sizes;
@group(0) @binding(1) var<storage, read_write> tensor: array<f32>;
@group(0) @binding(2) var<storage> cache: array<f32>;

@compute @workgroup_size(256) fn reorder(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
  for (var at = id.x; at < size.outer * size.rows * size.inner; at += grid.x * 256u) {
    let run = at / size.inner;
    tensor[at] = cache[(run % size.rows * size.outer + run / size.rows) * size.inner + at % size.inner];
  }
}`;

function perDevice<T>(make: (device: GPUDevice) => T): (device: GPUDevice) => T {
  const made = new WeakMap<GPUDevice, T>();
  return (device) => made.get(device) ?? made.set(device, make(device)).get(device)!;
}

const drawing = perDevice((device) => {
  const module = device.createShaderModule({ code: DRAW });
  const targets = [{ format: navigator.gpu.getPreferredCanvasFormat() }];
  return device.createRenderPipeline({ layout: 'auto', vertex: { module }, fragment: { module, targets } });
});

const computing = (code: string): ((device: GPUDevice) => GPUComputePipeline) =>
  perDevice((device) => device.createComputePipeline({ layout: 'auto', compute: { module: device.createShaderModule({ code }) } }));
const splitting = computing(SPLIT);
const reordering = computing(REORDER);

/** Submits what `record` encodes. WebGPU's errors come late and leave old data behind, so this waits for them. */
async function submit(device: GPUDevice, record: (encoder: GPUCommandEncoder) => void): Promise<void> {
  const filters = ['validation', 'internal', 'out-of-memory'] as const;
  let answers: Promise<GPUError | null>[];
  for (const filter of filters) device.pushErrorScope(filter);
  try {
    const encoder = device.createCommandEncoder();
    record(encoder);
    device.queue.submit([encoder.finish()]);
  } finally {
    answers = filters.map(() => device.popErrorScope());
  }
  const [memory, ...others] = await Promise.all(answers);
  if (memory) throw failure('out-of-memory', `The GPU is out of memory: ${memory.message}`);
  const error = others.find(Boolean);
  if (error) throw failure('gpu-error', `The GPU refused the work: ${error.message}`);
}

function bind(device: GPUDevice, pipeline: GPUPipelineBase, uniforms: Float32Array<ArrayBuffer>, ...rest: GPUBindingResource[]): GPUBindGroup {
  const buffer = device.createBuffer({ size: uniforms.byteLength, usage: GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST });
  device.queue.writeBuffer(buffer, 0, uniforms);
  const entries = [{ buffer }, ...rest].map((resource, binding) => ({ binding, resource }));
  return device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
}

function checkSize({ limits }: GPUDevice, width: number, height: number, channels: number): void {
  const fits = Math.max(width, height) <= limits.maxTextureDimension2D && width * height * channels * 4 <= limits.maxStorageBufferBindingSize;
  if (!fits) throw failure('limit-exceeded', `An image of ${width} × ${height} pixels is larger than this GPU allows.`);
}

export async function readTensor(device: GPUDevice, { dims, gpuBuffer }: DeviceTensor): Promise<Float32Array> {
  const size = sizeOf(dims) * Float32Array.BYTES_PER_ELEMENT;
  let staging: GPUBuffer | undefined;
  try {
    await submit(device, (encoder) => {
      staging = device.createBuffer({ size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
      encoder.copyBufferToBuffer(gpuBuffer, 0, staging, 0, size);
    });
    await staging!.mapAsync(GPUMapMode.READ).catch((error: unknown) => {
      throw failure('gpu-lost', `The GPU device was lost while a tensor was read (${String(error)}).`);
    });
    return new Float32Array(staging!.getMappedRange().slice(0));
  } finally {
    staging?.destroy();
  }
}

/** A cache as an ordinary tensor. Work that is submitted later sees it at once. */
export function inRowMajorOrder(
  device: GPUDevice,
  { type, dims, room, offset, axis }: CacheOnGpu & { axis: number },
): { tensor: DeviceTensor; written: Promise<void> } {
  const sizes = Uint32Array.of(sizeOf(dims.slice(0, axis)), dims[axis]!, sizeOf(dims.slice(axis + 1)));
  const { STORAGE, COPY_SRC, COPY_DST } = GPUBufferUsage;
  let gpuBuffer!: GPUBuffer;
  const written = submit(device, (encoder) => {
    gpuBuffer = device.createBuffer({ size: 16 * Math.ceil(sizeOf(dims) / 4), usage: STORAGE | COPY_SRC | COPY_DST });
    const pass = encoder.beginComputePass();
    pass.setPipeline(reordering(device));
    pass.setBindGroup(0, bind(device, reordering(device), new Float32Array(sizes.buffer), { buffer: gpuBuffer }, { buffer: room, offset }));
    pass.dispatchWorkgroups(Math.min(Math.ceil(sizeOf(dims) / 256), device.limits.maxComputeWorkgroupsPerDimension));
    pass.end();
  });
  return { tensor: { type, dims, gpuBuffer }, written };
}

export async function drawTensor(
  device: GPUDevice,
  { dims, gpuBuffer }: DeviceTensor,
  canvas: OffscreenCanvas | HTMLCanvasElement,
  { range: [low, high] = [0, 1] }: DrawOptions,
): Promise<void> {
  const [width = 0, height = 0, channels = 0, ...batch] = [...dims].reverse();
  if (![1, 3, 4].includes(channels) || batch.some((size) => size !== 1)) {
    throw typeError(`A tensor of shape [${dims}] is not an image: expected [1, channels, height, width], with 1, 3 or 4 channels.`);
  }
  checkSize(device, width, height, channels);
  const context = canvas.getContext('webgpu') as GPUCanvasContext | null;
  if (!context) throw typeError('The canvas already has a context of another kind, so the GPU cannot draw on it.');
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });

  const uniforms = Float32Array.of(0, 0, 0, low, high - low);
  new Uint32Array(uniforms.buffer).set([width, width * height, channels]);
  await submit(device, (encoder) => {
    context.configure({ device, format: navigator.gpu.getPreferredCanvasFormat(), alphaMode: 'premultiplied' });
    const view = context.getCurrentTexture().createView();
    const pass = encoder.beginRenderPass({ colorAttachments: [{ view, loadOp: 'clear', storeOp: 'store' }] });
    pass.setPipeline(drawing(device));
    pass.setBindGroup(0, bind(device, drawing(device), uniforms, { buffer: gpuBuffer }));
    pass.draw(3);
    pass.end();
  });
}

export async function imageToTensor(device: GPUDevice, image: ImageBitmap, { mean, std }: Normalisation): Promise<DeviceTensor> {
  const { width, height } = image;
  checkSize(device, width, height, 3);
  let texture: GPUTexture | undefined;
  let gpuBuffer: GPUBuffer | undefined;
  try {
    await submit(device, (encoder) => {
      const { TEXTURE_BINDING, COPY_DST, RENDER_ATTACHMENT } = GPUTextureUsage;
      texture = device.createTexture({ size: [width, height], format: 'rgba8unorm', usage: TEXTURE_BINDING | COPY_DST | RENDER_ATTACHMENT });
      device.queue.copyExternalImageToTexture({ source: image }, { texture }, [width, height]);
      gpuBuffer = device.createBuffer({ size: 12 * width * height, usage: GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC });
      const pass = encoder.beginComputePass();
      pass.setPipeline(splitting(device));
      pass.setBindGroup(0, bind(device, splitting(device), Float32Array.of(...mean, 0, ...std, 0), { buffer: gpuBuffer }, texture.createView()));
      pass.dispatchWorkgroups(Math.ceil(width / 16), Math.ceil(height / 16));
      pass.end();
    });
    return { type: 'float32', dims: [1, 3, height, width], gpuBuffer: gpuBuffer! };
  } catch (error) {
    gpuBuffer?.destroy();
    throw error;
  } finally {
    texture?.destroy();
  }
}
