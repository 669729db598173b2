// Puts failures into a visitor's words. The package's own messages speak to a programmer.
import type { CodedError, ErrorCode } from 'demo-models';

/** A failure whose message is written for the visitor. */
export class Complaint extends Error {
  constructor(
    message: string,
    /** Whether the same attempt may succeed later. */
    readonly isPassing = false,
  ) {
    super(message);
  }
}

export const notDownloaded = (what: string): Complaint =>
  new Complaint(`${what} could not be downloaded. Check your connection.`, true);

const GPU_FAILED = new Complaint('The GPU failed.', true);

const COMPLAINTS: Partial<Record<ErrorCode, Complaint>> = {
  network: notDownloaded('The model'),
  'http-status': notDownloaded('The model'),
  'model-truncated': notDownloaded('The model'),
  'model-html': notDownloaded('The model'),
  'model-empty': notDownloaded('The model'),
  'engine-unavailable': notDownloaded('The engine'),
  'worker-failed': notDownloaded('The engine'),
  'engine-mismatch': new Complaint('This site has just been updated. Reload the page.'),
  'engine-missing': new Complaint('This site has no such engine for your browser.'),
  'gpu-unavailable': new Complaint('This browser has no WebGPU.'),
  'gpu-error': GPU_FAILED,
  'gpu-lost': GPU_FAILED,
  'out-of-memory': new Complaint('That needs more memory than a browser tab can have.'),
};

export const codeOf = (error: unknown): ErrorCode | undefined => (error as Partial<CodedError> | null)?.code;

export function complaintAbout(error: unknown): Complaint {
  if (error instanceof Complaint) return error;
  const code = codeOf(error);
  return (code && COMPLAINTS[code]) ?? new Complaint((error as Error).message, true);
}
