// Finds, fetches and compiles an engine's two files, and makes sure that they belong to this build.
import { codeOf, failure, ignore, messageOf } from '../errors.js';
import { request } from '../platform.js';
import type { EngineLocations, WasmPaths } from '../protocol.js';
import type { Glue } from './bindings.js';

/** The custom section that crates/cli/src/package.rs appends to each .wasm file. */
const STAMP_SECTION = 'onnx-kiln';

export interface EngineCode {
  module: WebAssembly.Module;
  glue: Glue;
  glueUrl: string;
}

type Location = NonNullable<EngineLocations[string]>;

function checkStamp(stamp: unknown, engine: string, url: string): void {
  if (typeof stamp !== 'string') throw new Error('it is not an onnx-kiln engine');
  const expected = `${KILN_PACKAGE.buildId}/${engine}`;
  if (stamp === expected) return;
  throw failure(
    'engine-mismatch',
    `${url} is from another build (${stamp}, where this worker needs ${expected}). ` +
      'Deploy all files of the package together, and purge any cache in front of them.',
  );
}

async function compile(url: string, engine: string): Promise<WebAssembly.Module> {
  const response = await request(url);
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  const type = response.headers.get('content-type');
  if (type?.startsWith('text/html')) throw new Error('it is an HTML page');
  // Streaming compilation insists on the media type, which some hosts do not set.
  const module = await (type === 'application/wasm'
    ? WebAssembly.compileStreaming(response)
    : WebAssembly.compile(await response.arrayBuffer()));
  const [stamp] = WebAssembly.Module.customSections(module, STAMP_SECTION);
  checkStamp(stamp && new TextDecoder().decode(stamp), engine, url);
  return module;
}

export class EngineFiles {
  readonly #compiled = new Map<string, Promise<EngineCode>>();
  /** A module map remembers failed and stale imports, so a second try needs another URL. */
  readonly #failedImports = new Map<string, number>();
  #warned = false;

  /** `paths` is undefined for the default place. */
  constructor(
    readonly defaults: EngineLocations,
    private readonly paths: WasmPaths | undefined,
  ) {}

  /** Success is kept for the life of the worker, so that a fresh instance costs no download. */
  get(engine: string): Promise<EngineCode> {
    let code = this.#compiled.get(engine);
    if (!code) {
      this.#compiled.set(engine, (code = this.#find(engine)));
      code.catch(() => this.#compiled.delete(engine));
    }
    return code;
  }

  async #find(engine: string): Promise<EngineCode> {
    const home = this.defaults[engine]!;
    const moved = this.#moved(engine, home);
    try {
      if (moved) return await this.#fetch(engine, moved);
    } catch (error) {
      if (codeOf(error) === 'engine-mismatch') throw error;
      this.#warn(messageOf(error));
    }
    return this.#fetch(engine, home);
  }

  #moved(engine: string, home: Location): Location | undefined {
    if (this.paths === undefined) return undefined;
    if (typeof this.paths === 'string') {
      const folder = this.paths.replace(/\/?$/, '/');
      return { glue: `${folder}${engine}.js`, wasm: `${folder}${engine}.wasm` };
    }
    const { mjs, wasm } = this.paths;
    const file = new URL((wasm ?? mjs)!).pathname.split('/').at(-1)!;
    if (file.startsWith('ort-')) return void this.#warn(`${file} belongs to onnxruntime-web.`);
    const named = /(\bany-)?(webgpu|ndarray|cpu-(relaxed|fixed)(-threads)?)/.exec(file)?.[0] ?? engine;
    return named === engine ? { glue: mjs ?? home.glue, wasm: wasm ?? home.wasm } : undefined;
  }

  #warn(reason: string): void {
    if (!this.#warned)
      console.warn(`onnx-kiln: wasmPaths does not hold this package's engines, so its own are used. ${reason}`);
    this.#warned = true;
  }

  async #fetch(engine: string, { glue, wasm }: Location): Promise<EngineCode> {
    const explain = (url: string) => (error: unknown) => {
      if (codeOf(error) === 'engine-mismatch') throw error;
      throw failure('engine-unavailable', `${url} did not load: ${messageOf(error).replace(/\.$/, '')}.`);
    };
    const script = this.#import(glue, engine).catch(explain(glue));
    // The .wasm file's failure is reported first, since a failed import does not give the HTTP status.
    script.catch(ignore);
    return { module: await compile(wasm, engine).catch(explain(wasm)), ...(await script) };
  }

  async #import(url: string, engine: string): Promise<Omit<EngineCode, 'module'>> {
    const failures = this.#failedImports.get(url) ?? 0;
    const glueUrl = failures ? `${url}#${failures}` : url;
    try {
      const glue = await importUnbundled<Glue>(glueUrl);
      checkStamp(glue.stamp, engine, url);
      return { glue, glueUrl };
    } catch (error) {
      this.#failedImports.set(url, failures + 1);
      throw error;
    }
  }
}
