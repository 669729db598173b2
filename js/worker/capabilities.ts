// What this browser can run.
import { failure, messageOf } from '../errors.js';
import { isNode } from '../platform.js';
import type { AdapterInfo } from '../protocol.js';

/** Whether a module validates whose one function is `(v128) -> v128` with these instructions. */
function accepts(...instructions: number[]): boolean {
  const body = [0, ...instructions, 0x0b];
  const types = [1, 6, 1, 0x60, 1, 0x7b, 1, 0x7b];
  const code = [10, body.length + 2, 1, body.length, ...body];
  return WebAssembly.validate(Uint8Array.of(0, 0x61, 0x73, 0x6d, 1, 0, 0, 0, ...types, 3, 2, 1, 0, ...code));
}

const PARAMETER = [0x20, 0];
const RELAXED_MADD = [0xfd, 0x85, 0x02];

export function hasSimd(kind: 'fixed' | 'relaxed'): boolean {
  return kind === 'fixed' ? accepts(...PARAMETER) : accepts(...PARAMETER, ...PARAMETER, ...PARAMETER, ...RELAXED_MADD);
}

export const hasSharedMemory = (): boolean => isNode || globalThis.crossOriginIsolated === true;

export async function findAdapter(): Promise<AdapterInfo> {
  const gpu = globalThis.navigator?.gpu;
  if (!gpu) {
    const why =
      globalThis.isSecureContext === false ? 'needs a secure context (HTTPS or localhost)' : 'is not available here';
    throw failure('gpu-unavailable', `WebGPU ${why}.`);
  }
  const adapter = await gpu.requestAdapter({ powerPreference: 'high-performance' }).catch((error: unknown) => {
    throw failure('gpu-unavailable', `WebGPU gave no adapter: ${messageOf(error)}`);
  });
  if (!adapter) throw failure('gpu-unavailable', 'WebGPU found no adapter.');
  const { vendor = '', architecture = '', description = '', isFallbackAdapter } = adapter.info ?? {};
  // Software drivers of the operating system are not marked as fallback adapters.
  const named = /swiftshader|llvmpipe|lavapipe|basic render|\bwarp\b/i.test(`${architecture} ${description}`);
  return { vendor, architecture, description, software: isFallbackAdapter === true || named };
}
