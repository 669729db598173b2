// Which outputs one session's engine still has a copy of. Libraries never dispose of tensors on the CPU, and the garbage
// collector does not see the engine's memory, so the page holds each content itself, and the engine only the latest.
import { codeOf, ignore } from '../errors.js';
import type * as wire from '../protocol.js';
import type { WorkerClient } from './client.js';
import { CONTENT, Content, type Floats, lazyTensor } from './content.js';
import { copyOfView, plainCopy } from './payloads.js';
import { type OutputTensor, WRAPPED } from './tensor.js';

/** What this many runs have not used is dropped. So as many conversations can take turns. */
const PATIENCE = 4;
/** At most this much stays beside what a run is fed. */
const MAX_IDLE_BYTES = 256 << 20;
/** A smaller output is sent again as cheaply as it is kept. */
const MIN_KEPT_ELEMENTS = 4096;

type Inputs = Record<string, wire.Input>;
type Send = (request: Pick<wire.RunRequest, 'inputs' | 'keep'>) => Promise<wire.RunResult>;

/** The content of a feed that is an untouched output. Libraries reshape a tensor by setting its dims. */
function contentOf(feed: unknown): Content | undefined {
  const { type, dims, [WRAPPED]: wrapped } = (feed ?? {}) as Partial<wire.Tensor> & { [WRAPPED]?: OutputTensor };
  const content = ((wrapped ?? feed) as { [CONTENT]?: Content } | undefined)?.[CONTENT];
  const isUnchanged = content && content.type === type && dims?.length === content.dims.length;
  return isUnchanged && content.dims.every((size, axis) => size === dims[axis]) ? content : undefined;
}

const whole = ({ type, dims, elements }: Content): wire.Tensor => ({ type, dims, data: elements });

function snapshot(input: wire.Input): wire.Input {
  const { data } = (input ?? {}) as Partial<wire.Tensor>;
  return plainCopy(ArrayBuffer.isView(data) ? { ...input, data: copyOfView(data) } : input) as wire.Input;
}

export class Kept {
  readonly #entries = new Map<Content, { handle: number; lastRun: number }>();
  #runs = 0;

  constructor(
    private readonly client: WorkerClient,
    /** Gives any other feed as a run's input. */
    private readonly toInput: (feed: unknown) => wire.Input,
  ) {}

  /** Makes a run, whose large float outputs and caches come back as tensors that it will recognise. */
  async run(feeds: object, transfers: boolean, send: Send): Promise<wire.RunResult> {
    const run = ++this.#runs;
    const fed = new Map<string, Content>();
    const inputs: [string, wire.Input][] = [];
    const keep: string[] = [];
    for (const [name, feed] of Object.entries(feeds)) {
      const content = contentOf(feed);
      const entry = content && this.#entries.get(content);
      if (!content || (transfers && !entry)) {
        inputs.push([name, this.toInput(feed)]);
        continue;
      }
      // Most outputs feed one run. One that comes again, as an encoder's does, is likely to keep coming.
      if (!entry && content.wasFed) keep.push(name);
      if (entry) entry.lastRun = run;
      content.wasFed = true;
      fed.set(name, content);
      inputs.push([name, entry ? { location: 'engine', handle: entry.handle } : whole(content)]);
    }
    if (this.#entries.size) this.#makeRoom(run);

    const result = await this.#send(Object.fromEntries(inputs), keep, fed, send);
    const unwanted: number[] = [];
    const remember = (content: Content, handle: number): void => {
      const earlier = this.#entries.get(content);
      if (earlier) unwanted.push(earlier.handle);
      this.#entries.set(content, { handle, lastRun: Math.max(run, earlier?.lastRun ?? 0) });
    };
    for (const [name, handle] of Object.entries(result.kept ?? {})) remember(fed.get(name)!, handle);
    for (const [name, output] of Object.entries(result.outputs)) {
      const content = contentFrom(output, fed);
      if (!content) continue;
      if ('handle' in output) remember(content, output.handle);
      result.outputs[name] = lazyTensor(content);
    }
    this.#drop((_, lastRun) => lastRun <= this.#runs - PATIENCE, unwanted);
    return result;
  }

  /** An engine that has died took its copies with it. The run is then sent again, as it was at the call, with ours. */
  async #send(inputs: Inputs, keep: string[], fed: Map<string, Content>, send: Send): Promise<wire.RunResult> {
    if (![...fed.values()].some((content) => this.#entries.has(content))) return send({ inputs, keep });
    const others = Object.entries(inputs).flatMap(([name, input]) => (fed.has(name) ? [] : [[name, snapshot(input)]]));
    try {
      return await send({ inputs, keep });
    } catch (error) {
      if (codeOf(error) !== 'handle-unknown') throw error;
      this.#drop(() => true);
      // The request may transfer its arrays.
      const copies = [...fed].map(([name, content]) => [name, snapshot(whole(content))]);
      return send({ inputs: Object.fromEntries([...others, ...copies]), keep: [] });
    }
  }

  #makeRoom(run: number): void {
    let idleBytes = 0;
    for (const [content, { lastRun }] of this.#entries) if (lastRun < run) idleBytes += content.bytes;
    this.#drop((content, lastRun) => {
      if (lastRun === run || idleBytes <= MAX_IDLE_BYTES) return false;
      idleBytes -= content.bytes;
      return true;
    });
  }

  /** Asks of each entry, from the oldest on. */
  #drop(isUnwanted: (content: Content, lastRun: number) => boolean, handles: number[] = []): void {
    for (const [content, { handle, lastRun }] of this.#entries) {
      if (!isUnwanted(content, lastRun)) continue;
      this.#entries.delete(content);
      handles.push(handle);
    }
    if (handles.length) this.client.disposeTensor({ handle: handles }).catch(ignore);
  }

  /** The engine frees its copies with the session. */
  clear(): void {
    this.#entries.clear();
  }
}

function contentFrom(output: wire.Output, fed: Map<string, Content>): Content | undefined {
  if ('rows' in output) {
    const { type, dims, rows, axis } = output;
    const past = output.past === undefined ? undefined : fed.get(output.past);
    return past && !rows.length ? past : new Content(type, dims, rows, { axis, past });
  }
  if (!('data' in output) || output.data.length < MIN_KEPT_ELEMENTS) return undefined;
  const { type, dims, data } = output;
  return type === 'float32' || type === 'float16' ? new Content(type, dims, data as Floats) : undefined;
}
