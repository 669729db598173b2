import type { ErrorCode, WireError } from './protocol.js';

/** What every failure of this package is. */
export type CodedError = Error & { code: ErrorCode };

export function failure(code: ErrorCode, message: string, Kind: ErrorConstructor = Error): CodedError {
  return Object.assign(new Kind(message), { code });
}

export const typeError = (message: string): CodedError => failure('invalid-argument', message, TypeError);

export const rangeError = (message: string): CodedError => failure('invalid-argument', message, RangeError);

export const abortError = (): CodedError =>
  Object.assign(failure('aborted', 'The request was cancelled.'), { name: 'AbortError' });

/** An error from another realm or process is no instance of this one's `Error`. */
export const messageOf = (error: unknown): string => String((error as Error | null)?.message ?? error);

export function codeOf(error: unknown): ErrorCode {
  const code = (error as { code?: unknown } | null)?.code;
  // Codes of the platform's own errors are numbers or upper case.
  return typeof code === 'string' && /^[a-z-]+$/.test(code) ? (code as ErrorCode) : 'internal';
}

export const isBadContent = (error: unknown): boolean => /^model-|^checksum-/.test(codeOf(error));

/** The file is sound, but this package cannot run its graph. */
export const isForAnotherRuntime = (error: unknown): boolean => /^model-(not-compiled|unsupported)$/.test(codeOf(error));

/** Another engine would fail in the same way. */
export const isFileFault = (error: unknown): boolean =>
  isBadContent(error) ||
  /^(http-status|network|file-unreadable|external-data-missing|invalid-argument)$/.test(codeOf(error));

export function toWire(error: unknown): WireError {
  const { name, message, stack } = error instanceof Error ? error : new Error(String(error));
  return { name, message, stack: stack ?? '', code: codeOf(error) };
}

export function fromWire({ name, message, stack, code }: WireError): CodedError {
  const Kind = name === 'TypeError' ? TypeError : name === 'RangeError' ? RangeError : Error;
  const error = Object.assign(failure(code, message, Kind), { name });
  error.stack += `\nIn the worker: ${stack}`;
  return error;
}

/** Settles as `work` does, or rejects with the signal's reason as soon as it aborts. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

export const ignore = (): void => {};
