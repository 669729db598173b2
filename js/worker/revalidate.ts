// Asks a host whether a stored file is still what it has.
import { ignore } from '../errors.js';
import type { StoredFile } from './model-cache.js';

const HEAD_MS = 1500;
const GET_MS = 60_000;

/** What identifies a file's content, if its host says. */
export function versionOf({ headers }: Response): string {
  // Hosts weaken an ETag when they compress, which they may do for GET and not for HEAD.
  return headers.get('etag')?.replace(/^W\//, '') ?? headers.get('last-modified') ?? '';
}

/** Resolves with nothing if no answer comes. The body is left unread. */
async function ask(url: string, method: string, signal: AbortSignal, ms: number): Promise<Response | void> {
  const limited = AbortSignal.any([signal, AbortSignal.timeout(ms)]);
  const response = await fetch(url, { method, cache: 'no-cache', signal: limited }).catch(ignore);
  response?.body?.cancel().catch(ignore);
  return response;
}

const isOutOfService = ({ status }: Response): boolean => status >= 500 || status === 408 || status === 429;

/** Whether the stored file may stand for `url`: its host says so, or is down. */
export async function isUsable(stored: StoredFile, url: string, signal: AbortSignal): Promise<boolean> {
  // A CORS rule, a signature or a server may allow GET alone, so only GET can show that a host is down.
  const head = await ask(url, 'HEAD', signal, HEAD_MS);
  const answer = head?.ok ? head : await ask(url, 'GET', signal, GET_MS);
  if (!answer || isOutOfService(answer)) return url === stored.url;
  // Another query may name another file, and two files easily share a date.
  const isComparable = url === stored.url || answer.headers.has('etag');
  return answer.ok && isComparable && stored.version !== '' && versionOf(answer) === stored.version;
}
