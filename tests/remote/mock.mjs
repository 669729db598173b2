// Servers on loopback that answer as a test tells them to.
import { once } from 'node:events';
import { createServer } from 'node:http';

const JSON_LENGTH = 'inference-header-content-length';

export const json =
  (value, status = 200, headers = {}) =>
  (response) =>
    response.writeHead(status, headers).end(JSON.stringify(value));

export const binary = (value, bytes) => (response) => {
  const head = Buffer.from(JSON.stringify(value));
  response.writeHead(200, { [JSON_LENGTH]: head.length }).end(Buffer.concat([head, bytes]));
};

/** Answers with the inputs as outputs, and with timings. */
export const echo = (response, { message, bytes }) =>
  binary(
    { outputs: message.inputs, parameters: { perf_median_ms: 2, perf_p95_ms: 3, perf_device: 'abacus', perf_runs: 9 } },
    bytes,
  )(response);

/** `answer(response, request)` gets `{method, url, headers, message, bytes, upload}`, as `requests` lists them. */
export async function mock(t, answer = echo) {
  const requests = [];
  const server = createServer(async (incoming, response) => {
    const { method, url, headers } = incoming;
    const body = Buffer.concat(await incoming.toArray());
    const [start, end] = [Number(headers[JSON_LENGTH] ?? 0), body.length - Number(headers['x-spec-length'] ?? 0)];
    const message = start ? JSON.parse(body.subarray(0, start)) : undefined;
    requests.push({ method, url, headers, message, bytes: body.subarray(start, end), upload: body.subarray(end) });
    answer(response, requests.at(-1));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, requests };
}
