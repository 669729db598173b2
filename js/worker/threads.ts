// The pool of a threaded engine. Each thread runs worker.js, over the engine's module and shared memory.
import { messageOf } from '../errors.js';
import { type Port, startThread, type Thread } from '../platform.js';
import type { Bindings, Glue } from './bindings.js';

interface ThreadBindings extends Bindings {
  runPoolThread(): void;
  useThreads(count: number): void;
  abandonTask(message: string): void;
}

export interface JoinPool {
  type: 'join-pool';
  glueUrl: string;
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
}

export interface PoolOptions extends Omit<JoinPool, 'type'> {
  bindings: Bindings;
  /** Counts the engine's own thread. */
  threads: number;
  onPanic(message: string): void;
}

export interface Pool {
  terminate(): void;
}

type PoolMessage = { joined: true } | { failed: string };

export async function startPool({ bindings, threads, onPanic, ...shared }: PoolOptions): Promise<Pool> {
  const members: Promise<Thread>[] = [];
  const terminate = (): void => members.forEach((member) => void member.then((thread) => thread.terminate()));
  const join = (): Promise<void> =>
    new Promise((resolve, reject) => {
      let onError = (reason: string): void => reject(new Error(`a pool thread failed: ${reason}`));
      const member = startThread<PoolMessage>(import.meta.url, {
        onError: (reason) => onError(reason),
        onMessage(message) {
          if ('failed' in message) return onError(message.failed);
          onError = onPanic;
          resolve();
        },
      });
      members.push(member);
      member.then((thread) => thread.post({ type: 'join-pool', ...shared })).catch(reject);
    });
  try {
    await Promise.all(Array.from({ length: threads - 1 }, join));
    (bindings as ThreadBindings).useThreads(threads);
    return { terminate };
  } catch (error) {
    terminate();
    throw error;
  }
}

export async function joinPool({ glueUrl, module, memory }: JoinPool, port: Port): Promise<void> {
  let bindings: ThreadBindings;
  try {
    bindings = (await importUnbundled<Glue>(glueUrl)).default(queueMicrotask) as ThreadBindings;
    await bindings({ module_or_path: module, memory });
  } catch (error) {
    return port.post({ failed: messageOf(error) });
  }
  port.post({ joined: true });
  try {
    bindings.runPoolThread();
  } catch (error) {
    // The engine's thread is waiting for this one's task and reads no messages, so it is told through memory.
    bindings.abandonTask(messageOf(error));
  }
}
