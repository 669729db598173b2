// The sessions of one bridge. Each device has a process of its own, so a GPU driver's crash leaves the CPU's standing.
import { codeOf, failure, ignore, isFileFault, messageOf } from '../errors.js';
import type { BackendEvent, Intent } from '../page/load-options.js';
import { closedError, type HostLoad, type HostOptions, type Loaded, NativeHost } from './host.js';

const GPU_RUNG = process.platform === 'darwin' ? 'metal' : process.platform === 'win32' ? 'dx12' : 'vulkan';

type Model = Omit<HostLoad, 'key' | 'device'>;

export interface Placed {
  host: NativeHost;
  /** The session's key in that host. The caller's may be in use again before this one is released. */
  id: string;
  loaded: Loaded;
  events: BackendEvent[];
}

export class Sessions {
  readonly #current = new Map<Intent, NativeHost>();
  /** The sessions and loads of each process. It ends with the last, which gives its memory and GPU back. */
  readonly #users = new Map<NativeHost, number>();
  readonly #byKey = new Map<string, Promise<Placed>>();
  #count = 0;
  #closed = false;

  constructor(private readonly options: HostOptions) {}

  /** Replaces any session with this key. */
  load(key: string, intent: Intent, model: Model): Promise<Placed> {
    void this.release(key);
    const placing = this.#descend(intent, model);
    this.#byKey.set(key, placing);
    placing.catch(() => this.#byKey.get(key) === placing && this.#byKey.delete(key));
    return placing;
  }

  /** Waits for the key's load. */
  get(key: string): Promise<Placed> {
    if (this.#closed) throw closedError();
    const placing = this.#byKey.get(key);
    if (!placing) throw failure('session-unknown', `No native session has the key '${key}'.`);
    return placing;
  }

  /** Never rejects. Runs that were sent before it finish first. */
  async release(key: string): Promise<void> {
    const placing = this.#byKey.get(key);
    this.#byKey.delete(key);
    await placing?.then(({ host, id }) => host.release(id).finally(() => this.#leave(host))).catch(ignore);
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#byKey.clear();
    await Promise.all([...this.#users.keys()].map((host) => host.close()));
  }

  async #descend(intent: Intent, model: Model): Promise<Placed> {
    const events: BackendEvent[] = [];
    if (intent === 'gpu') {
      const backend = `native-${GPU_RUNG}` as const;
      events.push({ kind: 'attempt', backend });
      try {
        return await this.#place('gpu', model, events);
      } catch (error) {
        if (isFileFault(error) || codeOf(error) === 'engine-unavailable') throw error;
        events.push({ kind: 'fallback', backend, reason: messageOf(error).replace(/\s+/g, ' ') });
      }
    }
    return this.#place('cpu', model, [...events, { kind: 'attempt', backend: 'native-cpu' }]);
  }

  async #place(device: Intent, model: Model, events: BackendEvent[]): Promise<Placed> {
    if (this.#closed) throw closedError();
    let host = this.#current.get(device);
    if (!host || host.ended) this.#current.set(device, (host = new NativeHost(this.options)));
    this.#users.set(host, (this.#users.get(host) ?? 0) + 1);
    const id = String(++this.#count);
    try {
      const loaded = await host.load({ ...model, key: id, device });
      return { host, id, loaded, events: [...events, { kind: 'success', backend: `native-${loaded.rung}` }] };
    } catch (error) {
      await this.#leave(host);
      throw error;
    }
  }

  async #leave(host: NativeHost): Promise<void> {
    const left = this.#users.get(host)! - 1;
    if (left > 0) return void this.#users.set(host, left);
    await host.close();
    this.#users.delete(host);
  }
}
