// Electron keeps only an error's message when it crosses to a page, so our bridge ends each message with its code.
import { codeOf, type CodedError, failure, messageOf } from '../errors.js';

export function withCodeTag(error: unknown): CodedError {
  const Kind = error instanceof TypeError ? TypeError : error instanceof RangeError ? RangeError : Error;
  return failure(codeOf(error), `${messageOf(error)} [onnx-kiln: ${codeOf(error)}]`, Kind);
}

/** Gives a tagged error its `code` back, and leaves any other as it is. */
export function restoreCode(error: unknown): void {
  const code = /\[onnx-kiln: ([a-z-]+)\]$/.exec(messageOf(error))?.[1];
  if (code && typeof error === 'object') Reflect.set(error!, 'code', code);
}
