// Turns texts into MiniLM's vectors.
import { Tokenizer } from '@huggingface/tokenizers';
import type { Session } from 'demo-models';
import { fetchJson, untilItWorks } from './downloads.js';

/** With the two marks around them, this is the length that the model was trained for. */
const MAX_TOKENS = 254;

/** A vector of length 1 for each stretch of a text that the model takes at once. Most texts have one. */
export type Embedding = Float32Array[];

export const loadTokenizer = untilItWorks(async () => {
  const file = (name: string): Promise<object> => fetchJson(`models/${name}.json`, "The model's vocabulary");
  return new Tokenizer(...(await Promise.all([file('tokenizer'), file('tokenizer_config')])));
});

function rowsOf(tokenizer: Tokenizer, text: string): number[][] {
  const [opening, ...tokens] = tokenizer.encode(text).ids;
  const closing = tokens.pop()!;
  const rows: number[][] = [];
  do rows.push([opening!, ...tokens.splice(0, MAX_TOKENS), closing]);
  while (tokens.length);
  return rows;
}

/** The mean of a row's tokens, scaled to length 1. */
function pool(tokens: Float32Array, width: number): Float32Array {
  const sum = new Float32Array(width);
  tokens.forEach((value, at) => (sum[at % width]! += value));
  const norm = Math.hypot(...sum);
  return sum.map((value) => value / norm);
}

async function embedRows(session: Session, rows: number[][], signal: AbortSignal): Promise<Float32Array[]> {
  const length = Math.max(...rows.map((row) => row.length));
  const padded = (value: (id: number) => number) => {
    const data = new BigInt64Array(rows.length * length);
    rows.forEach((row, index) => data.set(row.map(value).map(BigInt), index * length));
    return { type: 'int64' as const, data, dims: [rows.length, length] };
  };
  const feeds = { input_ids: padded((id) => id), attention_mask: padded(() => 1), token_type_ids: padded(() => 0) };
  const { data, dims } = (await session.run(feeds, { signal })).last_hidden_state!;
  const width = dims[2]!;
  return rows.map((row, index) => {
    const start = index * length * width;
    return pool((data as Float32Array).subarray(start, start + row.length * width), width);
  });
}

export async function embed(session: Session, texts: string[], signal: AbortSignal): Promise<Embedding[]> {
  const tokenizer = await loadTokenizer();
  const rowsOfTexts = texts.map((text) => rowsOf(tokenizer, text));
  const vectors = await embedRows(session, rowsOfTexts.flat(), signal);
  return rowsOfTexts.map((rows) => vectors.splice(0, rows.length));
}

/** The cosine between the closest parts of two texts. */
export function similarity(first: Embedding, second: Embedding): number {
  const dot = (a: Float32Array, b: Float32Array): number => a.reduce((sum, value, at) => sum + value * b[at]!, 0);
  return Math.max(...first.flatMap((a) => second.map((b) => dot(a, b))));
}
