// Routes requests to sessions, and sees to it that each gets exactly one reply.
import { abortError, codeOf, failure, messageOf, toWire } from '../errors.js';
import type { Port } from '../platform.js';
import type { EngineLocations, Locate, Operation, Request, RequestId, Result, RuntimeSettings } from '../protocol.js';
import { checkModel, exampleSizes } from './check.js';
import { EngineFiles } from './engine-files.js';
import { Engines } from './engines.js';
import { bufferOf, Handles } from './handles.js';
import { type Job, Session } from './session.js';
import { normaliseSettings } from './settings.js';
import * as check from './validate.js';

type Handlers = { [O in Operation]: (payload: unknown, job: Job) => Result<O> | Promise<Result<O>> };

export interface HostOptions {
  /** The URL of the running script. */
  url: string;
  /** False on a page's own thread. */
  mayBlock: boolean;
}

/** WebGPU's own exceptions, which come when the device goes away under a call, have no code. */
function gpuFailure(error: unknown): never {
  throw codeOf(error) === 'internal' ? failure('gpu-error', `The GPU failed: ${messageOf(error)}`) : error;
}

function buffersOf(result: unknown): ArrayBuffer[] {
  const { outputs = { result } } = result as { outputs?: Record<string, unknown> };
  const tensors = Object.values(outputs) as Partial<Record<'data' | 'rows', ArrayBufferView<ArrayBuffer>>>[];
  const views = tensors.map(({ data, rows }) => data ?? rows);
  return [...new Set(views.flatMap((view) => view?.buffer ?? []))];
}

export class Host {
  readonly handles = new Handles();
  readonly sessions = new Map<string, Session>();
  engines: Engines | undefined;
  readonly #jobs = new Map<RequestId, Job>();
  readonly #canvases = new Map<string, OffscreenCanvas>();
  readonly #leaving = new Set<Promise<void>>();
  #settings: RuntimeSettings | undefined;
  #locations: EngineLocations | undefined;
  #base: string;

  constructor(
    private readonly port: Port,
    private readonly options: HostOptions,
  ) {
    this.#base = options.url;
  }

  async receive(message: unknown): Promise<void> {
    if (typeof message !== 'object' || !message) return;
    if ((message as Locate).type === 'locate' && !('requestId' in message)) {
      ({ engines: this.#locations, base: this.#base } = message as Locate);
      return;
    }
    const { type, requestId, payload } = message as Request;
    const job: Job = {
      report: (status) => {
        const session = job.sessionId !== undefined && { sessionId: job.sessionId };
        this.port.post({ type: 'status', ...session, ...status, timestampMs: Date.now(), requestId });
      },
    };
    const reply = { type: 'reply', operation: type, requestId };
    this.#jobs.set(requestId, job);
    try {
      if (typeof type !== 'string' || !Object.hasOwn(this.#handlers, type)) {
        const known = Object.keys(this.#handlers).join(', ');
        throw failure('unknown-operation', `'${String(type)}' is not an operation. These are: ${known}.`, TypeError);
      }
      const result = await this.#handlers[type](payload, job);
      this.port.post({ ...reply, ok: true, result }, buffersOf(result));
    } catch (error) {
      this.port.post({ ...reply, ok: false, error: toWire(error) });
    }
    if (this.#jobs.get(requestId) === job) this.#jobs.delete(requestId);
  }

  readonly #handlers: Handlers = {
    'configure-runtime': (payload, job) => this.#configure(payload, job),

    'check-model': (payload, job) => {
      const request = check.fields(payload, 'payload');
      const manifest = check.manifest(request.manifest, this.#base);
      const sizes = exampleSizes(request);
      if (!this.#settings) this.#configure({}, job);
      const stop = new AbortController();
      job.cancel = () => stop.abort(abortError());
      return checkModel(this.engines!, manifest, sizes, stop.signal);
    },

    'load-session': (payload, job) => {
      const request = check.fields(payload, 'payload');
      const id = check.sessionId(request.sessionId);
      const manifest = check.manifest(request.manifest, this.#base);
      const options = check.loadOptions(request.options);
      if (!this.#settings) this.#configure({}, job);
      job.sessionId = id;
      let session = this.sessions.get(id);
      if (!session) {
        const forget = (gone: Session): void => this.#remove(gone, gone.idle());
        session = new Session(id, manifest, options, { engines: this.engines!, handles: this.handles, forget }, job);
        this.sessions.set(id, session);
      } else if (!check.equal([session.manifest, session.options], [manifest, options])) {
        throw failure(
          'session-conflict',
          `Session '${id}' is already loaded with a different manifest or options. Dispose it first.`,
        );
      }
      return session.ready(job);
    },

    'run-session': (payload, job) => {
      const request = check.runRequest(payload);
      const session = this.sessions.get(request.sessionId);
      if (!session)
        throw failure('session-unknown', `Session '${request.sessionId}' is not loaded. Send load-session first.`);
      job.sessionId = session.id;
      return session.run(request, job);
    },

    'dispose-session': async (payload, job) => {
      const request = check.fields(payload, 'payload');
      const sessionId = check.sessionId(request.sessionId);
      const stop = check.oneOf(request.stop ?? false, 'stop', [true, false]);
      const session = this.sessions.get(sessionId);
      if (session) await this.#dispose(session, job, stop);
      return { sessionId, disposed: !!session };
    },

    'dispose-all': async (_, job) => {
      job.report({ stage: 'worker-disposing', message: 'Disposing all sessions.' });
      const sessions = [...this.sessions.values()];
      for (const session of sessions) void this.#dispose(session, job);
      this.#canvases.clear();
      await Promise.all(this.#leaving);
      job.report({ stage: 'worker-disposed', message: 'All sessions are disposed.' });
      return { disposedSessionIds: sessions.map(({ id }) => id) };
    },

    cancel: (payload) => {
      const { requestId } = check.fields(payload, 'payload');
      check.expect(requestId != null, 'requestId', 'the id of a request', requestId);
      const job = this.#jobs.get(requestId as RequestId);
      const cancel = job?.cancel;
      if (job) job.cancel = undefined;
      cancel?.();
      return { cancelled: !!cancel };
    },

    'get-stats': () => {
      const live = this.engines?.live ?? [];
      return {
        wasmBytes: live.reduce((sum, instance) => sum + instance.wasmBytes, 0),
        gpuBytes: live.reduce((sum, instance) => sum + instance.gpuBytes, this.handles.gpuBytes),
        sessions: [...this.sessions.keys()],
      };
    },

    'read-tensor': async (payload) => {
      const held = this.handles.get(check.fields(payload, 'payload').handle);
      const tensor = bufferOf(held);
      const { gpu, device } = held.instance;
      const [data] = await Promise.all([gpu!.readTensor(device!, tensor), held.written]).catch(gpuFailure);
      return { type: tensor.type, dims: tensor.dims, data };
    },

    'dispose-tensor': (payload) => {
      const handles = [check.fields(payload, 'payload').handle].flat();
      return { disposed: handles.map((handle) => this.handles.dispose(handle)).includes(true) };
    },

    'attach-canvas': (payload) => {
      const { canvasId, canvas } = check.fields(payload, 'payload');
      check.expect(
        typeof (canvas as OffscreenCanvas | null)?.getContext === 'function',
        'canvas',
        'an OffscreenCanvas',
        canvas,
      );
      this.#canvases.set(check.text(canvasId, 'canvasId'), canvas as OffscreenCanvas);
      return { canvasId: canvasId as string };
    },

    'detach-canvas': (payload) => ({
      detached: this.#canvases.delete(check.text(check.fields(payload, 'payload').canvasId, 'canvasId')),
    }),

    'draw-tensor': async (payload) => {
      const { handle, canvasId, range = [0, 1] } = check.fields(payload, 'payload');
      const canvas = this.#canvases.get(canvasId as string);
      check.expect(canvas !== undefined, 'canvasId', 'the id of an attached canvas', canvasId);
      const held = this.handles.get(handle);
      const options = { range: check.numbers(range, 'range', 2) as [number, number] };
      const [tensor, { gpu, device }] = [bufferOf(held), held.instance];
      await Promise.all([gpu!.drawTensor(device!, tensor, canvas, options), held.written]).catch(gpuFailure);
      return { canvasId: canvasId as string };
    },
  };

  #configure(payload: unknown, job: Job): RuntimeSettings {
    const home = this.options.url.replace(/[^/?#]*([?#].*)?$/, '');
    const settings = normaliseSettings(payload, this.#base, home);
    if (this.#settings) {
      if (check.equal(settings, this.#settings)) return this.#settings;
      const current = JSON.stringify(this.#settings);
      throw failure(
        'already-configured',
        `The runtime is already configured, as ${current}. Start a new worker to change that.`,
      );
    }
    job.report({ stage: 'runtime-configuring', message: 'Configuring the runtime.' });
    const paths = settings.wasmPaths === home ? undefined : settings.wasmPaths;
    this.engines = new Engines(
      new EngineFiles(this.#locations ?? KILN_PACKAGE.engines(), paths),
      settings,
      this.options.mayBlock,
    );
    job.report({ stage: 'runtime-ready', message: 'The runtime is configured.' });
    return (this.#settings = settings);
  }

  #dispose(session: Session, job: Job, stop = false): Promise<void> {
    const sessionId = session.id;
    job.report({ stage: 'session-disposing', message: 'Disposing the session.', sessionId });
    const disposal = session
      .dispose(stop)
      .then(() => job.report({ stage: 'session-disposed', message: 'The session is disposed.', sessionId }));
    this.#remove(session, disposal);
    return disposal;
  }

  /** Frees a session's id now, and makes `dispose-all` wait until it has let go of its engine. */
  #remove(session: Session, leaving: Promise<void>): void {
    if (this.sessions.get(session.id) === session) this.sessions.delete(session.id);
    this.#leaving.add(leaving);
    void leaving.then(() => this.#leaving.delete(leaving));
  }
}
