// worker.js: a Dedicated Worker in browsers, a worker thread under Node and Bun. Pool threads run it too.
import { isNode, type Port } from '../platform.js';
import { Host } from './host.js';
import { joinPool, type JoinPool } from './threads.js';

function serve(port: Port): { receive(message: unknown): void; excuse(error: unknown): boolean } {
  const host = new Host(port, { url: import.meta.url, mayBlock: true });
  return {
    receive(message) {
      if ((message as JoinPool | null)?.type === 'join-pool') void joinPool(message as JoinPool, port);
      else void host.receive(message);
    },
    // A trap in a callback that the platform made, such as a promise's or a finaliser's, has no caller to catch it.
    excuse(error) {
      if (!(error instanceof WebAssembly.RuntimeError)) return false;
      // Only the threaded engines poll their futures from such callbacks.
      for (const instance of host.engines?.live ?? []) if (instance.threads) instance.trapped(error);
      return true;
    },
  };
}

if (isNode) {
  void importUnbundled<typeof import('node:worker_threads')>('node:worker_threads').then(({ parentPort }) => {
    if (!parentPort) return;
    const { receive, excuse } = serve({
      post: (message, transfer) => parentPort.postMessage(message, transfer as ArrayBuffer[]),
    });
    parentPort.on('message', receive);
    process.on('uncaughtException', (error) => {
      if (!excuse(error)) throw error;
    });
  });
} else {
  const { receive, excuse } = serve({ post: (message, transfer) => postMessage(message, { transfer }) });
  addEventListener('message', (event) => receive(event.data));
  addEventListener('error', (event) => excuse(event.error) && event.preventDefault());
  addEventListener('unhandledrejection', (event) => excuse(event.reason) && event.preventDefault());
}
