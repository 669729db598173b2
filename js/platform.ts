// What differs between browsers on one side, and Node and Bun on the other.
import { failure, messageOf } from './errors.js';

// Electron gives its pages and web workers a `process` too, with one of these types.
const host = (globalThis as { process?: { versions?: { node?: string }; type?: string } }).process;
export const isNode: boolean = !!host?.versions?.node && host.type !== 'renderer' && host.type !== 'worker';

/** One end of a channel between threads. */
export interface Port {
  post(message: unknown, transfer?: Transferable[]): void;
}

export interface Thread extends Port {
  terminate(): void;
  /** Whether the thread keeps a Node process alive. */
  keepAlive(alive: boolean): void;
}

export interface ThreadEvents<Message> {
  onMessage(message: Message): void;
  /** The script did not load, or the thread died. */
  onError(reason: string): void;
}

export async function startThread<Message>(url: string, events: ThreadEvents<Message>): Promise<Thread> {
  return isNode ? startNodeThread(url, events) : startWebThread(url, events);
}

function startWebThread<Message>(url: string, { onMessage, onError }: ThreadEvents<Message>): Thread {
  // A worker's script must be same-origin, but what it imports need not be.
  const foreign = url.startsWith('http') && new URL(url).origin !== location.origin;
  const stub = foreign && URL.createObjectURL(new Blob([`import ${JSON.stringify(url)}`], { type: 'text/javascript' }));
  const worker = new Worker(stub || url, { type: 'module' });
  worker.onmessage = (event) => onMessage(event.data);
  worker.onmessageerror = () => onError('one of its messages could not be read');
  worker.onerror = (event) => {
    event.preventDefault();
    onError(event.message ?? `${url} did not load. Check that it is served as JavaScript and that the CSP allows it`);
  };
  return {
    post: (message, transfer = []) => worker.postMessage(message, transfer),
    keepAlive() {},
    terminate() {
      worker.terminate();
      if (stub) URL.revokeObjectURL(stub);
    },
  };
}

async function startNodeThread<Message>(url: string, { onMessage, onError }: ThreadEvents<Message>): Promise<Thread> {
  const threads = await importUnbundled<typeof import('node:worker_threads')>('node:worker_threads');
  // Flags such as --input-type are inherited by default, and stop a worker from starting.
  const worker = new threads.Worker(new URL(url), { execArgv: [] });
  let terminated = false;
  worker.on('message', onMessage);
  worker.on('error', (error) => onError(messageOf(error)));
  worker.on('exit', (code) => terminated || onError(`it exited with code ${code}`));
  return {
    post: (message, transfer) => worker.postMessage(message, transfer as ArrayBuffer[]),
    keepAlive: (alive) => (alive ? worker.ref() : worker.unref()),
    terminate() {
      terminated = true;
      void worker.terminate();
    },
  };
}

/** `fetch`, and under Node also for `file:` URLs. */
export async function request(url: string, init?: RequestInit): Promise<Response> {
  if (!isNode || !url.startsWith('file:')) return fetch(url, init);
  const fs = await importUnbundled<typeof import('node:fs')>('node:fs');
  const { Readable } = await importUnbundled<typeof import('node:stream')>('node:stream');
  const path = new URL(url);
  try {
    const stats = await fs.promises.stat(path);
    if (stats.isDirectory()) throw new Error('it is a folder');
    const stream = fs.createReadStream('', { fd: fs.openSync(path, 'r'), highWaterMark: 1 << 20 });
    const body = Readable.toWeb(stream, { strategy: { highWaterMark: 2 } }) as ReadableStream;
    return new Response(body, { headers: { 'content-length': String(stats.size) } });
  } catch (error) {
    throw failure('file-unreadable', `${url} cannot be read: ${messageOf(error)}.`);
  }
}

const waiting: (() => void)[] = [];
let channel: MessageChannel | undefined;

/** Resolves once the messages and timers that are already due have run. `setTimeout` would add up to 4 ms. */
export function nextTask(): Promise<void> {
  return new Promise((resolve) => {
    if (isNode) return void setImmediate(resolve);
    channel ??= new MessageChannel();
    channel.port1.onmessage ??= () => waiting.shift()?.();
    waiting.push(resolve);
    channel.port2.postMessage(0);
  });
}
