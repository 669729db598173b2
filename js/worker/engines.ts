// Chooses among the package's engine builds, and keeps one live instance of each that is in use.
import { codeOf, failure, messageOf, unlessAborted } from '../errors.js';
import type { EngineInfo, RuntimeSettings, WasmSimd } from '../protocol.js';
import { hasSharedMemory, hasSimd } from './capabilities.js';
import type { EngineFiles } from './engine-files.js';
import { Instance } from './instance.js';

const MAX_THREADS = 64;

export interface Build extends EngineInfo {
  name: string;
}

/** A package has each of its builds with the code of its own models, or as the general engine, or both. */
export type Code = 'compiled' | 'general';

const GENERAL_PREFIX = 'any-';

const engineName = (build: string, code: Code): string => (code === 'general' ? GENERAL_PREFIX + build : build);

/** An instance that the holder must `release`. */
export interface Lease {
  instance: Instance;
  info: EngineInfo;
}

export const WEBGPU: Build = { name: 'webgpu', backend: 'wgpu', simd: false, threads: 1 };
const NDARRAY: Build = { name: 'ndarray', backend: 'ndarray', simd: false, threads: 1 };

export const missingEngine = (engine: string): Error =>
  failure('engine-missing', `This package has no ${engine} engine. Add it to --engines in \`onnx-kiln build\`.`);

function needsRelaxedSimd(setting: WasmSimd): Error {
  const lack = hasSimd('relaxed') ? `the setting ${JSON.stringify(setting)} rules out` : 'this browser or runtime lacks';
  return failure(
    'engine-missing',
    `This package's CPU engine needs relaxed SIMD, which ${lack}. Build it with --engines cpu, which includes cpu-fixed.`,
  );
}

export class Engines {
  readonly #instances = new Map<string, Instance>();

  constructor(
    private readonly files: EngineFiles,
    private readonly settings: RuntimeSettings,
    /** False on a page's own thread, which may not wait for others. */
    private readonly mayBlock: boolean,
  ) {}

  get live(): Instance[] {
    return [...this.#instances.values()].filter((instance) => !instance.death);
  }

  has({ name }: Pick<Build, 'name'>): boolean {
    return [name, engineName(name, 'general')].some((engine) => engine in this.files.defaults);
  }

  offers(code: Code): boolean {
    return Object.keys(this.files.defaults).some((engine) => engine.startsWith(GENERAL_PREFIX) === (code === 'general'));
  }

  /** The CPU builds to try, best first, and why the first falls short of the settings, if it does. */
  cpuBuilds(): { builds: Build[]; shortfall?: string } {
    const { wasmSimd, wasmThreads } = this.settings;
    const shared = this.mayBlock && hasSharedMemory();
    const threads = shared ? Math.min(wasmThreads, MAX_THREADS) : 1;
    const wanted =
      wasmSimd === false ? [] : wasmSimd === 'fixed' ? (['fixed'] as const) : (['relaxed', 'fixed'] as const);
    const kinds = wanted.filter(hasSimd);
    const single = kinds.map((simd): Build => ({ name: `cpu-${simd}`, backend: 'flex', simd, threads: 1 }));
    const pooled = shared ? single.map((build) => ({ ...build, name: `${build.name}-threads`, threads })) : [];
    const tuned = threads > 1 ? [...pooled, ...single] : [...single, ...pooled];
    const builds = [...tuned, NDARRAY].filter((build) => this.has(build));

    const [best] = builds;
    const hasRelaxed = ['cpu-relaxed', 'cpu-relaxed-threads'].some((name) => this.has({ name }));
    if (!best && hasRelaxed && !kinds.includes('relaxed')) throw needsRelaxedSimd(wasmSimd);
    if (!best) throw missingEngine([...single, NDARRAY].map(({ name }) => name).join(' or '));
    if (wanted.length && !kinds.length) return { builds, shortfall: 'This browser has no WebAssembly SIMD.' };
    if (wanted.length && best === NDARRAY)
      return { builds, shortfall: 'This package has no cpu engine for this browser.' };
    if (wasmSimd === 'relaxed' && best.simd !== 'relaxed')
      return { builds, shortfall: 'Relaxed SIMD is not available.' };
    if (wanted.length && wasmThreads > 1 && !shared) {
      return { builds, shortfall: 'Threads need a worker in a cross-origin isolated page, so one is used.' };
    }
    return { builds };
  }

  /** Leases the first of `builds` that starts. The first one's download has begun when this returns. */
  async lease(builds: Build[], code: Code, signal: AbortSignal, onFallback: (reason: string) => void): Promise<Lease> {
    const errors: unknown[] = [];
    for (const { name: build, ...info } of builds) {
      const name = engineName(build, code);
      let instance = this.#instances.get(name);
      if (!instance || instance.death) {
        instance = new Instance(this.files.get(name), name.endsWith('-threads') ? info.threads : undefined);
        this.#instances.set(name, instance);
      }
      instance.retain();
      try {
        await unlessAborted(instance.started, signal);
        return { instance, info: { ...info, compiled: code === 'compiled' } };
      } catch (error) {
        instance.release();
        signal.throwIfAborted();
        if (errors.push(error) < builds.length) onFallback(`The ${name} engine failed: ${messageOf(error)}`);
      }
    }
    throw failure(codeOf(errors[0]), [...new Set(errors.map(messageOf))].join(' '));
  }
}
