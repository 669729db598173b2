// The code blocks of the manual.
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { marked } from 'marked';
import { ROOT } from '../support/build.mjs';

/** Returns `{ heading, language, code }` for each. */
export function examplesOf(file) {
  const examples = [];
  let heading;
  for (const token of marked.lexer(readFileSync(path.join(ROOT, file), 'utf8'))) {
    if (token.type === 'heading') heading = token.text;
    if (token.type === 'code') examples.push({ heading, language: token.lang, code: token.text });
  }
  return examples;
}
