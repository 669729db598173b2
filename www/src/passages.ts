// One embedding of a long line would drown any part of it, so such a line is searched piece by piece.

const LONGEST_WHOLE = 48;
const WINDOW = 24;
/** Any run of this many words lies whole in some window. */
const STRIDE = WINDOW / 2;

const words = new Intl.Segmenter(undefined, { granularity: 'word' });

export interface Passage {
  text: string;
  /** With an ellipsis where the line goes on. */
  excerpt: string;
}

export function passagesOf(line: string): Passage[] {
  const starts: number[] = [];
  for (const { index, isWordLike } of words.segment(line)) if (isWordLike) starts.push(index);
  if (starts.length <= LONGEST_WHOLE) return [{ text: line, excerpt: line }];

  const passages: Passage[] = [];
  for (let first = 0; first < starts.length - STRIDE / 2; first += STRIDE) {
    const start = first === 0 ? 0 : starts[first]!;
    const end = starts[first + WINDOW] ?? line.length;
    const text = line.slice(start, end).trim();
    passages.push({ text, excerpt: `${start > 0 ? '… ' : ''}${text}${end < line.length ? ' …' : ''}` });
  }
  return passages;
}
