// One request to one endpoint.
import { codeOf, type CodedError, failure, messageOf } from '../errors.js';
import { concat } from '../raw-tensor.js';
import type { Settings } from './settings.js';
import { getTenantId } from './tenant.js';

const TIMEOUT_MS = 60_000;
const UPLOAD_TIMEOUT_MS = 15 * 60_000;
const MAX_REPLY_BYTES = 2 ** 31;
const MAX_QUOTED_CHARS = 2000;
/** The server's own limit for its list of an upload's unsupported nodes. */
const MAX_NODE_LIST_CHARS = 100_000;

export interface RemoteError extends CodedError {
  /** Where a server answered. */
  status?: number;
  retryAfterMs?: number;
}

export interface Request {
  path: string;
  headers?: Record<string, string>;
  /** Makes it a POST. */
  body?: readonly Uint8Array[];
  /** The file that follows the body. */
  upload?: Uint8Array;
}

export interface Reply {
  headers: Headers;
  body: Uint8Array;
}

/** Gives undefined unless the bytes are a JSON object. */
export function parseObject(bytes: Uint8Array): Record<string, unknown> | undefined {
  try {
    const value = JSON.parse(new TextDecoder().decode(bytes));
    return typeof value === 'object' && value && !Array.isArray(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

async function readBody({ body, headers }: Response): Promise<Uint8Array> {
  const reader = body?.getReader();
  const declared = Number(headers.get('content-length')) || 0;
  const chunks = [];
  for (let total = 0; Math.max(total, declared) <= MAX_REPLY_BYTES;) {
    const chunk = (await reader?.read())?.value;
    if (!chunk) return concat(chunks);
    chunks.push(chunk);
    total += chunk.length;
  }
  throw failure('limit-exceeded', `The reply has more than ${MAX_REPLY_BYTES} bytes.`);
}

function refusal({ status, headers }: Response, body: Uint8Array): RemoteError {
  // A browser gives a redirect the status 0.
  if (status < 400) return failure('bad-reply', 'It answered with a redirect. Configure the final URL.');
  const { error, code } = parseObject(body) ?? {};
  const text = typeof error === 'string' ? error : new TextDecoder().decode(body.subarray(0, 200)).replace(/\s+/g, ' ');
  const known = code === 'internal' || codeOf({ code }) !== 'internal';
  const quoted = text.slice(0, code === 'compile-failed' ? MAX_NODE_LIST_CHARS : MAX_QUOTED_CHARS);
  const otherwise = status === 429 ? 'queue-full' : 'http-status';
  const seconds = Number(headers.get('retry-after') ?? NaN);
  return Object.assign(
    failure(known ? codeOf({ code }) : otherwise, `${quoted} (HTTP ${status})`.trim()),
    { status },
    seconds >= 0 && { retryAfterMs: seconds * 1000 },
  );
}

/** Rejects unless the status is 2xx. The time limit lasts until the reply's last byte. */
export async function send(
  endpoint: string,
  { path, headers, body, upload }: Request,
  { token, timeoutMs = upload ? UPLOAD_TIMEOUT_MS : TIMEOUT_MS }: Settings,
  signal?: AbortSignal,
): Promise<Reply> {
  signal?.throwIfAborted();
  const stop = new AbortController();
  signal?.addEventListener('abort', () => stop.abort(), { signal: stop.signal });
  const timer = setTimeout(() => stop.abort(), timeoutMs);
  const posts = !!(body ?? upload);
  try {
    const response = await fetch(endpoint + path, {
      method: posts ? 'POST' : 'GET',
      headers: {
        ...headers,
        'X-Tenant-Id': getTenantId(),
        ...(token && { Authorization: `Bearer ${token}` }),
        ...(posts && { 'Content-Type': 'application/octet-stream' }),
        ...(upload && { 'X-Spec-Length': String(upload.length) }),
      },
      body: posts ? concat([...(body ?? []), upload ?? new Uint8Array()]) : undefined,
      // The token, the inputs and the model go to the configured endpoints and nowhere else.
      redirect: 'manual',
      signal: stop.signal,
    });
    const bytes = await readBody(response);
    if (!response.ok) throw refusal(response, bytes);
    return { headers: response.headers, body: bytes };
  } catch (error) {
    signal?.throwIfAborted();
    if (stop.signal.aborted) throw failure('timeout', `The request timed out after ${timeoutMs} ms.`);
    if (codeOf(error) !== 'internal' || (error as RemoteError).status) throw error;
    const cause = messageOf((error as Error).cause ?? error) || messageOf(error);
    const hint = globalThis.location ? ' Check that the server allows this origin.' : '';
    throw failure('network', `The connection failed (${cause}).${hint}`);
  } finally {
    clearTimeout(timer);
    stop.abort();
  }
}
