// Ranks sentences by the cosine between their MiniLM embeddings and the query's.
import { Tokenizer } from '@huggingface/tokenizers';
import { type Session, Tensor } from 'demo-models';
import { drive, element, record } from './panel.js';

/** The length that the model was trained for. */
const MAX_TOKENS = 256;
const BATCH = 16;
const SHOWN = 50;

const json = async (name: string): Promise<object> => (await fetch(`models/${name}.json`)).json();
const tokenizer = Promise.all([json('tokenizer'), json('tokenizer_config')]).then((files) => new Tokenizer(...files));

async function tokenize(text: string): Promise<number[]> {
  const { ids } = (await tokenizer).encode(text);
  return ids.length > MAX_TOKENS ? [...ids.slice(0, MAX_TOKENS - 1), ids.at(-1)!] : ids;
}

async function embed(session: Session, texts: string[]): Promise<Float32Array[]> {
  const rows = await Promise.all(texts.map(tokenize));
  const length = Math.max(...rows.map((row) => row.length));
  const padded = (value: (id: number) => number): Tensor =>
    new Tensor(
      'int64',
      rows.flatMap((row) => [...row.map(value), ...Array<number>(length - row.length).fill(0)]),
      [rows.length, length],
    );
  const feeds = { input_ids: padded((id) => id), attention_mask: padded(() => 1), token_type_ids: padded(() => 0) };
  const { data, dims } = (await session.run(feeds)).last_hidden_state!;
  const width = dims[2]!;
  return rows.map((row, index) => {
    const sum = new Float32Array(width);
    for (let i = 0; i < row.length * width; i++) sum[i % width]! += data[index * length * width + i] as number;
    const norm = Math.hypot(...sum);
    return sum.map((value) => value / norm);
  });
}

function resultItem({ text, score }: { text: string; score: number }): HTMLLIElement {
  const item = document.createElement('li');
  const meter = Object.assign(document.createElement('meter'), { value: score });
  const span = (textContent: string): HTMLElement => Object.assign(document.createElement('span'), { textContent });
  item.append(span(text), meter, span(score.toFixed(2)));
  return item;
}

const [sentences, query] = [element<HTMLTextAreaElement>('sentences'), element<HTMLInputElement>('query')];
const embeddings = new WeakMap<Session, Map<string, Float32Array>>();

async function search(session: Session): Promise<string> {
  const texts = [
    ...new Set(
      sentences.value
        .split('\n')
        .map((line) => line.trim())
        .filter(Boolean),
    ),
  ];
  const known = new Map([...(embeddings.get(session) ?? [])].filter(([text]) => texts.includes(text)));
  embeddings.set(session, known);
  // Sorted by length, so that a batch needs little padding.
  const fresh = texts.filter((text) => !known.has(text)).sort((a, b) => a.length - b.length);
  let start = performance.now();
  for (let first = 0; first < fresh.length; first += BATCH) {
    const batch = fresh.slice(first, first + BATCH);
    (await embed(session, batch)).forEach((vector, index) => known.set(batch[index]!, vector));
  }
  if (fresh.length) record(session, 2, (performance.now() - start) / fresh.length);

  if (!texts.length || !query.value.trim()) {
    element('results').replaceChildren();
    return texts.length ? 'Type a query.' : 'Paste some sentences.';
  }
  start = performance.now();
  const [wanted] = await embed(session, [query.value]);
  record(session, 3, performance.now() - start);
  const scored = texts.map((text) => ({
    text,
    score: known.get(text)!.reduce((sum, value, i) => sum + value * wanted![i]!, 0),
  }));
  element('results').replaceChildren(
    ...scored
      .sort((a, b) => b.score - a.score)
      .slice(0, SHOWN)
      .map(resultItem),
  );
  return `Searched ${texts.length} sentence${texts.length > 1 ? 's' : ''}.`;
}

const refresh = drive('models/minilm.onnx', {}, search);
for (const field of [sentences, query]) field.addEventListener('input', refresh);
