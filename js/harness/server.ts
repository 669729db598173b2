// A loopback host for the page. It serves only what was published, each under a name that cannot be guessed.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createReadStream, createWriteStream, readFileSync, statSync } from 'node:fs';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import path from 'node:path';
import { pipeline } from 'node:stream/promises';
import { gzipSync } from 'node:zlib';

const CODE_TYPES: Record<string, string> = { '.js': 'text/javascript', '.mjs': 'text/javascript', '.wasm': 'application/wasm' };

/** Isolation allows threads and a fine clock; without a cache, every worker starts cold. */
const HEADERS = {
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-embedder-policy': 'require-corp',
  'cache-control': 'no-store',
};

export class FileServer {
  readonly #server = createServer((request, response) => {
    this.#answer(request, response).catch(() => (response.headersSent ? response.destroy() : response.writeHead(404).end()));
  });
  readonly #published = new Map<string, { place: string; writable: boolean }>();
  /** The scripts and modules served since they were last counted: file by URL. */
  readonly #code = new Map<string, string>();
  readonly #gzipSizes = new Map<string, number>();

  static async start(): Promise<FileServer> {
    const host = new FileServer();
    await once(host.#server.listen(0, '127.0.0.1'), 'listening');
    return host;
  }

  get origin(): string {
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  /** The URL of a file, or of a folder whose files lie directly under it. */
  publish(place: string, writable = false): string {
    const token = randomUUID();
    this.#published.set(token, { place, writable });
    return `${this.origin}/${token}`;
  }

  /** The gzip size of the code served since the last call, leaving out what lies under `excluded`. */
  takeCodeBytes(excluded: string): number {
    const files = [...this.#code].filter(([url]) => !url.startsWith(excluded)).map(([, file]) => file);
    this.#code.clear();
    for (const file of files) if (!this.#gzipSizes.has(file)) this.#gzipSizes.set(file, gzipSync(readFileSync(file)).length);
    return files.reduce((sum, file) => sum + this.#gzipSizes.get(file)!, 0);
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }

  async #answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { pathname } = new URL(request.url ?? '/', this.origin);
    if (pathname === '/') return void response.writeHead(200, { ...HEADERS, 'content-type': 'text/html' }).end('<!doctype html>');
    // URL has resolved any dot segments, and the name is not decoded, so it stays inside the folder.
    const [, token = '', name = ''] = pathname.split('/');
    const { place, writable } = this.#published.get(token)!;
    const file = name ? path.join(place, name) : place;
    if (request.method === 'PUT' && writable) {
      await pipeline(request, createWriteStream(file));
      return void response.end();
    }
    const type = CODE_TYPES[path.extname(name)];
    response.writeHead(200, { ...HEADERS, 'content-type': type ?? 'application/octet-stream', 'content-length': statSync(file).size });
    if (type) this.#code.set(this.origin + pathname, file);
    await pipeline(createReadStream(file), response);
  }
}
