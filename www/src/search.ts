// Ranks sentences by the cosine between their MiniLM embeddings and the query's.
import type { Session } from 'demo-models';
import { showProgress } from './activity.js';
import { counted, create, element, remember } from './dom.js';
import { type Embedding, embed, loadTokenizer, similarity } from './embeddings.js';
import { Complaint } from './messages.js';
import { drive } from './panel.js';
import { type Passage, passagesOf } from './passages.js';
import { Timings } from './timings.js';

const BATCH = 16;
const SHOWN = 50;
/** A search waits this long for the next keystroke. */
const TYPING_PAUSE_MS = 50;
const MAX_CHARACTERS = 1_000_000;

interface Match {
  excerpt: string;
  score: number;
}

const sentences = element<HTMLTextAreaElement>('sentences');
const query = element<HTMLInputElement>('query');
const timings = new Timings(['Sentences', 'Query']);
let embeddings = new WeakMap<Session, Map<string, Embedding>>();

function readLines(): string[] {
  if (sentences.value.length + query.value.length > MAX_CHARACTERS) {
    throw new Complaint(`That is too much text. This page takes ${counted(MAX_CHARACTERS, 'character')}.`);
  }
  const lines = sentences.value.split('\n').map((line) => line.trim());
  return [...new Set(lines.filter(Boolean))];
}

/** Embeds the texts that this session has not seen. Only the time for all of them compares with another engine's. */
async function embedAll(session: Session, texts: Set<string>, signal: AbortSignal): Promise<Map<string, Embedding>> {
  const known = new Map([...(embeddings.get(session) ?? [])].filter(([text]) => texts.has(text)));
  embeddings.set(session, known);
  // Sorted by length, so that a batch needs little padding.
  const fresh = [...texts].filter((text) => !known.has(text)).sort((a, b) => a.length - b.length);
  const start = performance.now();
  for (let first = 0; first < fresh.length; first += BATCH) {
    const share = known.size / texts.size;
    showProgress(`Reading the sentences: ${Math.floor(100 * share)}%`, share);
    const batch = fresh.slice(first, first + BATCH);
    const vectors = await embed(session, batch, signal);
    batch.forEach((text, index) => known.set(text, vectors[index]!));
  }
  if (fresh.length && fresh.length === texts.size) timings.record(session, 'Sentences', performance.now() - start);
  return known;
}

function resultItem({ excerpt, score }: Match): HTMLLIElement {
  const meter = create('meter', { value: score, ariaLabel: 'Similarity' });
  return create('li', {}, create('span', {}, excerpt), meter, create('span', {}, score.toFixed(2)));
}

async function search(loaded: () => Promise<Session>, signal: AbortSignal): Promise<string> {
  await new Promise((resolve) => setTimeout(resolve, TYPING_PAUSE_MS));
  signal.throwIfAborted();
  const lines = readLines().map(passagesOf);
  const [session] = await Promise.all([loaded(), loadTokenizer()]);
  const known = await embedAll(session, new Set(lines.flat().map(({ text }) => text)), signal);
  if (!lines.length || !query.value.trim()) {
    element('results').replaceChildren();
    return lines.length ? 'Type a query.' : 'Paste some sentences.';
  }

  const start = performance.now();
  const [wanted] = await embed(session, [query.value], signal);
  timings.record(session, 'Query', performance.now() - start);

  const byScore = (a: Match, b: Match): number => b.score - a.score;
  const match = ({ text, excerpt }: Passage): Match => ({ excerpt, score: similarity(known.get(text)!, wanted!) });
  const matches = lines.map((passages) => passages.map(match).sort(byScore)[0]!).sort(byScore);
  element('results').replaceChildren(...matches.slice(0, SHOWN).map(resultItem));
  const searched = `Searched ${counted(lines.length, 'sentence')}.`;
  return lines.length > SHOWN ? `${searched} The best ${SHOWN} are shown.` : searched;
}

remember(sentences);
remember(query);
const refresh = drive({ model: 'models/minilm.onnx', timings, work: search });
sentences.addEventListener('input', () => {
  timings.forget('Sentences', 'Query');
  refresh();
});
query.addEventListener('input', () => {
  timings.forget('Query');
  refresh();
});
element('again').addEventListener('click', () => {
  embeddings = new WeakMap();
  refresh();
});
