// Where requests go and how long they may take: a call's options, then `configureRemote`, then the environment.
import { failure, typeError } from '../errors.js';
import * as check from '../worker/validate.js';
import { environment } from './environment.js';
import { isTenantId, setTenantId } from './tenant.js';

const MAX_RETRIES = 100;

export interface RemoteSettings {
  /** Base URLs, in the order to try them. */
  endpoints?: readonly (string | URL)[];
  token?: string;
  /** For each request. The default is a minute, and 15 minutes for an upload, which the server must receive and load. */
  timeoutMs?: number;
  /** Further rounds over the endpoints that were unreachable or busy. The default is 1. */
  retries?: number;
  /** For a spec that names no provider, by itself or in its api. The default is 'burn'. */
  fallbackProvider?: string;
}

export interface Settings extends RemoteSettings {
  endpoints: string[];
}

let configured: Partial<Settings> = {};

function endpoint(given: unknown): string {
  const text = given instanceof URL ? given.href : check.text(given, 'Each endpoint').trim();
  let url: URL | undefined;
  try {
    // A page may name a path of its own origin.
    url = new URL(text, text.startsWith('/') ? globalThis.location?.href : undefined);
  } catch {
    // Refused below.
  }
  if (url?.username || url?.password) throw typeError('An endpoint must hold no user or password. Give a token.');
  const fits = !!url && /^https?:$/.test(url.protocol) && !url.search && !url.hash;
  check.expect(fits, 'Each endpoint', 'an http:// or https:// URL without a query', text);
  return url!.origin + url!.pathname.replace(/\/+$/, '');
}

/** Leaves out what is not given. */
function checked(given: RemoteSettings): Partial<Settings> {
  const { endpoints, token, timeoutMs, retries, fallbackProvider } = check.fields(given, 'The remote settings');
  const settings: Partial<Settings> = {};
  if (endpoints != null) {
    check.expect(Array.isArray(endpoints), 'endpoints', 'an array of URLs', endpoints);
    settings.endpoints = [...new Set(endpoints.map(endpoint))];
  }
  if (token != null) {
    // The message must not show the value.
    if (typeof token !== 'string' || !/^[ -~]*$/.test(token)) throw typeError('The token must be printable ASCII.');
    settings.token = token;
  }
  if (timeoutMs != null) settings.timeoutMs = check.integer(timeoutMs, 'timeoutMs', 1, 2 ** 31 - 1);
  if (retries != null) settings.retries = check.integer(retries, 'retries', 0, MAX_RETRIES);
  if (fallbackProvider != null) settings.fallbackProvider = check.text(fallbackProvider, 'fallbackProvider');
  return settings;
}

const listedEndpoints = (): string[] =>
  (environment()?.ONNX_KILN_REMOTE_ENDPOINTS ?? '').split(',').filter((entry) => entry.trim());

/** Replaces the settings of any earlier call. A `tenantId` stays until another is given. It connects to nothing. */
export function configureRemote(settings: RemoteSettings & { tenantId?: string } = {}): void {
  const next = checked(settings);
  const { tenantId } = settings;
  if (tenantId != null) {
    check.expect(isTenantId(tenantId), 'tenantId', '12 hex digits', tenantId);
    setTenantId(tenantId);
  }
  configured = next;
}

/** Whether endpoints are set. It does not look at them. */
export function isRemoteConfigured(): boolean {
  return (configured.endpoints ?? listedEndpoints()).length > 0;
}

export function settingsFor(options: RemoteSettings): Settings {
  const given = { ...configured, ...checked(options) };
  const settings = checked({
    ...given,
    endpoints: given.endpoints ?? listedEndpoints(),
    token: given.token ?? environment()?.ONNX_KILN_TOKEN?.trim(),
  }) as Settings;
  if (settings.endpoints.length) return settings;
  throw failure(
    'remote-unconfigured',
    'No remote endpoints are configured. Call configureRemote({endpoints}), or set ONNX_KILN_REMOTE_ENDPOINTS.',
  );
}
