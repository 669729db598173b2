// Streams a model's files into an engine.
import { codeOf, failure } from '../errors.js';
import { nextTask } from '../platform.js';
import type { ExternalData, Manifest } from '../protocol.js';
import type { Loader } from './bindings.js';
import type { ModelFile } from './model-file.js';
import type { ModelFiles } from './model-files.js';

/** How long the reading of files keeps the thread before it lets messages and the heartbeat in. */
const SLICE_MS = 50;

/** Makes a synchronous call into the loader's engine. */
export type Call = <T>(work: () => T) => T;

type NextChunk = (file: ModelFile) => Promise<Uint8Array | undefined>;

const plainPath = (path: string): string => path.replaceAll('\\', '/').replace(/^(\.\/)+/, '');

export class Reading {
  /** By the path that the graph gives them. */
  readonly #external = new Map<string, ModelFile>();
  #lastPause = performance.now();

  constructor(
    readonly files: ModelFiles,
    private readonly manifest: Manifest,
    private readonly signal: AbortSignal,
  ) {}

  async readAll(loader: Loader, call: Call): Promise<void> {
    await this.#stream(loader, call, (file) => file.read(), () => false);
  }

  /** Like `readAll`, but stops after the .onnx file if the manifest lacks external data. Returns the paths of that. */
  async readIfComplete(loader: Loader, call: Call): Promise<string[]> {
    let unlisted: string[] | undefined;
    const lacksFiles = (): boolean => {
      unlisted ??= loader.missingFiles().filter((path) => !this.#listed(path));
      return unlisted.length > 0;
    };
    await this.#stream(loader, call, (file) => file.read(), lacksFiles);
    return unlisted ?? [];
  }

  /**
   * Whether the engine of a loader from `identify` has the model. That is known only at the end of the .onnx file, so
   * its chunks wait here, and the next reading hands them over one by one. Nothing is fetched or held twice.
   */
  async isCompiled(loader: Loader, call: Call): Promise<boolean> {
    try {
      await this.#stream(loader, call, (file) => file.peek(), () => loader.isSureToBeCompiled());
      return true;
    } catch (error) {
      if (codeOf(error) === 'model-not-compiled') return false;
      throw error;
    } finally {
      for (const file of this.files.opened) file.rewind();
    }
  }

  async #stream(loader: Loader, call: Call, nextChunk: NextChunk, hasEnough: () => boolean): Promise<void> {
    for (let file = this.files.graph; ;) {
      for (let chunk; (chunk = await nextChunk(file));) {
        call(() => loader.push(chunk!));
        await this.#pause();
      }
      const path = call(() => loader.endFile());
      if (path === undefined || call(hasEnough)) return;
      file = this.#external.get(path) ?? this.#openExternal(path);
      call(() => loader.beginFile(file.name));
    }
  }

  #listed(path: string): ExternalData | undefined {
    return this.manifest.externalData?.find((listed) => plainPath(listed.path) === plainPath(path));
  }

  #openExternal(path: string): ModelFile {
    const entry = this.#listed(path);
    if (!entry) {
      throw failure(
        'external-data-missing',
        `${this.files.graph.name} keeps weights in '${path}', which externalData does not list. Add {path: ${JSON.stringify(path)}, url}.`,
      );
    }
    const file = this.files.openData(entry);
    this.#external.set(path, file);
    return file;
  }

  /** Lets timers and messages in, if this reading has kept the thread for a while. Rejects once cancelled. */
  #pause(): Promise<void> | undefined {
    if (!this.signal.aborted && performance.now() - this.#lastPause < SLICE_MS) return undefined;
    return nextTask().then(() => {
      this.#lastPause = performance.now();
      this.signal.throwIfAborted();
    });
  }
}
