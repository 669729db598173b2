import { typeError } from './errors.js';
import type { Bytes } from './protocol.js';

export const hex = (bytes: Uint8Array): string =>
  Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('');

export async function sha256Of(bytes: Bytes): Promise<string> {
  if (!crypto.subtle) throw typeError("A model's SHA-256 can only be computed in a page from HTTPS or localhost.");
  const whole = bytes instanceof Blob ? await bytes.arrayBuffer() : (bytes as BufferSource);
  return hex(new Uint8Array(await crypto.subtle.digest('SHA-256', whole)));
}
