// A static host on loopback, which records its requests and lets a test answer any path itself.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { fileURLToPath } from 'node:url';
import sirv from 'sirv';

export const ISOLATED = { 'cross-origin-opener-policy': 'same-origin', 'cross-origin-embedder-policy': 'require-corp' };
const BLANK = '<!doctype html><title>Test</title><link rel="icon" href="/support/tensors.mjs">';

/**
 * `folders` maps a first path segment to a folder: `{ pkg: dir }` serves it at /pkg/. This folder is at /support/,
 * and a blank page at /. Returns `{ origin, requests, routes, close }`, where `requests` lists "METHOD /path?query",
 * and `routes.set('/path', (request, response) => …)` takes a path over.
 */
export async function serve(folders = {}, { headers = ISOLATED } = {}) {
  const all = { support: fileURLToPath(new URL('.', import.meta.url)), ...folders };
  const hosts = new Map(Object.entries(all).map(([name, folder]) => [name, sirv(folder, { dev: true, etag: true })]));
  const requests = [];
  const routes = new Map([['/', (_, response) => response.setHeader('content-type', 'text/html').end(BLANK)]]);
  const server = createServer((request, response) => {
    requests.push(`${request.method} ${request.url}`);
    for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
    const [pathname] = request.url.split('?');
    if (routes.has(pathname)) return routes.get(pathname)(request, response);
    const [, name] = pathname.split('/');
    if (!hosts.has(name)) return response.writeHead(404).end();
    request.url = request.url.slice(name.length + 1) || '/';
    hosts.get(name)(request, response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    origin: `http://127.0.0.1:${server.address().port}`,
    requests,
    routes,
    close() {
      server.closeAllConnections();
      server.close();
    },
  };
}
