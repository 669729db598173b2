// Takes a request from endpoint to endpoint until one serves it. Runs have no effects, so repeating one is safe.
import { failure, unlessAborted } from '../errors.js';
import type { ErrorCode } from '../protocol.js';
import { type RemoteError, type Reply, type Request, send } from './http.js';
import { readServer } from './kserve.js';
import type { Settings } from './settings.js';
import type { Target } from './spec.js';

/** For this long, an endpoint that gave no answer is tried last. */
const COOLING_MS = 30_000;
const PAUSE_MS = 100;
/** A longer Retry-After is left to the caller. */
const MAX_PAUSE_MS = 5000;

export interface Skipped {
  endpoint: string;
  code: ErrorCode;
  reason: string;
}

export interface Served {
  endpoint: string;
  provider: string;
  /** What was tried before `endpoint`. */
  skipped: Skipped[];
}

const silentSince = new Map<string, number>();
const warned = new Set<string>();

const isCooling = (endpoint: string): boolean =>
  performance.now() - (silentSince.get(endpoint) ?? -Infinity) < COOLING_MS;

/** The same endpoint may do better in a moment. What took too long once would only do so again. */
const isPassing = ({ code, status = 0 }: RemoteError): boolean =>
  code === 'network' || status === 429 || (status >= 500 && status !== 504);

/** Anything else is the caller's mistake, which every endpoint would refuse. */
const isEndpointFault = (error: RemoteError): boolean =>
  isPassing(error) ||
  [408, 504].includes(error.status!) ||
  ['timeout', 'bad-reply', 'provider-unavailable'].includes(error.code);

async function exchange(
  endpoint: string,
  { provider, path, upload }: Target,
  request: Request,
  settings: Settings,
  signal?: AbortSignal,
): Promise<Reply> {
  // Every server of ours has burn. Asking about the others first spares an upload that could not run.
  if (provider !== 'burn') {
    const about = await send(endpoint, { path: '/v2' }, settings, signal).catch((error: RemoteError) => {
      if (error.status !== 404) throw error;
    });
    const providers = about && readServer(about).providers;
    if (providers && !providers.includes(provider))
      throw failure('provider-unavailable', `It has only ${providers.join(', ') || 'no providers'}.`);
  }
  const whole = { ...request, path: path + request.path, headers: { ...request.headers, 'X-Provider': provider } };
  return send(endpoint, whole, settings, signal).catch((error: RemoteError) => {
    if (!upload || error?.code !== 'spec-missing') throw error;
    return send(endpoint, { ...whole, upload }, settings, signal);
  });
}

function pause(ms: number, signal?: AbortSignal): Promise<void> {
  let timer: ReturnType<typeof setTimeout>;
  return unlessAborted(new Promise<void>((wake) => (timer = setTimeout(wake, ms))), signal).finally(() =>
    clearTimeout(timer),
  );
}

function exhausted(last: Map<string, RemoteError>, skipped: Skipped[]): RemoteError {
  const errors = [...last.values()];
  const lines = [...last].map(([endpoint, { message }]) => `\n  ${endpoint}: ${message}`);
  const error = failure('remote-unavailable', `No endpoint served the request.${lines.join('')}`);
  return Object.assign(error, errors.every(({ code }) => code === errors[0]!.code) && errors[0], { skipped });
}

/** `request.path` follows the target's. A reply that `read` refuses counts as a failure of its endpoint. */
export async function failover<T>(
  target: Target,
  request: Request,
  read: (reply: Reply) => T,
  settings: Settings,
  signal?: AbortSignal,
): Promise<T & Served> {
  const { provider } = target;
  const skipped: Skipped[] = [];
  const last = new Map<string, RemoteError>();
  let round = settings.endpoints.toSorted((a, b) => Number(isCooling(a)) - Number(isCooling(b)));
  for (let retry = 0; ; retry++) {
    for (const endpoint of round) {
      try {
        const result = read(await exchange(endpoint, target, request, settings, signal));
        silentSince.delete(endpoint);
        return { ...result, endpoint, provider, skipped };
      } catch (thrown) {
        signal?.throwIfAborted();
        const error = thrown as RemoteError;
        if (!isEndpointFault(error)) throw Object.assign(error, { message: `${endpoint}: ${error.message}` });
        if (error.code === 'network' || error.code === 'timeout') silentSince.set(endpoint, performance.now());
        if (error.code === 'provider-unavailable') {
          error.message = `Skipped, as it lacks the provider '${provider}'. ${error.message}`;
          const warning = `onnx-kiln: ${endpoint}: ${error.message}`;
          if (!warned.has(warning)) console.warn(warning);
          warned.add(warning);
        }
        last.set(endpoint, error);
        skipped.push({ endpoint, code: error.code, reason: error.message });
      }
    }
    const waitOf = (endpoint: string): number =>
      last.get(endpoint)!.retryAfterMs ?? Math.min(PAUSE_MS * 2 ** retry, MAX_PAUSE_MS);
    round = round.filter((endpoint) => isPassing(last.get(endpoint)!) && waitOf(endpoint) <= MAX_PAUSE_MS);
    if (!round.length || retry >= (settings.retries ?? 1)) throw exhausted(last, skipped);
    await pause(Math.max(...round.map(waitOf)), signal);
  }
}
