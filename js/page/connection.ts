// The two ways to reach a host: in a thread of its own, or on the calling one.
import { isNode, startThread, type Thread, type ThreadEvents } from '../platform.js';
import type { Locate, Reply, Status } from '../protocol.js';
import type { Host } from '../worker/host.js';

export interface Connection extends Thread {
  /** Only where the host runs on the calling thread. */
  host?: Host;
}

/** In a worker that was started from a blob, nothing is relative to it. */
const pageUrl = (): string => globalThis.document?.baseURI ?? location.href;

/** Under Node, a string that is not a URL is a path. Elsewhere it is relative to the page. */
export async function absoluteUrl(place: string | URL): Promise<string> {
  if (!isNode) return new URL(place, pageUrl()).href;
  // A scheme of one letter is a Windows drive.
  if (place instanceof URL || /^[a-z][a-z\d+.-]+:/i.test(place)) return String(place);
  return (await importUnbundled<typeof import('node:url')>('node:url')).pathToFileURL(place).href;
}

async function inline({ onMessage }: ThreadEvents<Reply | Status>): Promise<Connection> {
  const url = new URL('./inline.js', import.meta.url).href;
  const { createHost } = await importUnbundled<typeof import('../worker/inline.js')>(url);
  const host = createHost({ post: (message) => onMessage(message as Reply | Status) });
  return {
    host,
    post: (message) => void host.receive(message),
    keepAlive() {},
    terminate: () => void host.receive({ type: 'dispose-all' }),
  };
}

/**
 * To a bundler, worker.js and the engines are plain assets of this script. It copies them under new names,
 * which only this script then knows, so it tells the host.
 */
export async function connect(
  worker: boolean | string | URL,
  events: ThreadEvents<Reply | Status>,
): Promise<Connection> {
  if (typeof worker !== 'boolean') return startThread(await absoluteUrl(worker), events);
  const connection = await (worker
    ? startThread(new URL('./worker.js', import.meta.url).href, events)
    : inline(events));
  const base = isNode ? await absoluteUrl('./') : pageUrl();
  connection.post({ type: 'locate', engines: KILN_PACKAGE.engines(), base } satisfies Locate);
  return connection;
}
