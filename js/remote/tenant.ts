// The id by which a server gives this client its turns and its uploads.
import { hex } from '../digest.js';
import { environment } from './environment.js';

const VARIABLE = 'ONNX_KILN_TENANT_ID';

let own: string | undefined;

export const isTenantId = (id: unknown): id is string => typeof id === 'string' && /^[\da-f]{12}$/i.test(id);

/** A Web Worker has no environment. Its name is the one thing that its parent can hand it before it starts. */
function fromWorkerName(): string | undefined {
  if (globalThis.document) return undefined;
  return /\bonnx-kiln-tenant=([\da-f]{12})\b/i.exec(String((globalThis as { name?: unknown }).name))?.[1];
}

export function setTenantId(id: string): string {
  const variables = environment();
  if (variables) variables[VARIABLE] = id;
  return (own = id);
}

/** 12 hex digits: inherited, or else made once. */
export function getTenantId(): string {
  const inherited = environment()?.[VARIABLE];
  if (isTenantId(inherited)) return inherited;
  if (inherited) console.warn(`onnx-kiln: ${VARIABLE} is not 12 hex digits, so another id takes its place.`);
  return setTenantId(own ?? fromWorkerName() ?? hex(crypto.getRandomValues(new Uint8Array(6))));
}

/** The `name` for a Web Worker that is to share this client's tenant id. */
export function workerName(label = ''): string {
  return `${label} onnx-kiln-tenant=${getTenantId()}`.trim();
}
