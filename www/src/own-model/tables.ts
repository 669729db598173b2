// The tables and bar charts of the page.
import { create } from '../dom.js';

export type Cell = Node | string;

export function table(titles: string[], rows: Cell[][]): HTMLTableElement {
  const head = create('tr', {}, ...titles.map((title) => create('th', {}, title)));
  const body = create('tbody');
  for (const cells of rows) body.append(create('tr', {}, ...cells.map((cell) => create('td', {}, cell))));
  return create('table', { className: 'words' }, create('thead', {}, head), body);
}

export interface Bar {
  label: string;
  /** A row without one has no bar. */
  value?: number;
  /** Stands beside the label. */
  figure: string;
  /** Stands under the bar. */
  remark?: Cell;
  isMuted?: boolean;
}

/** The bars share one scale, from zero. */
export function barChart(bars: Bar[]): HTMLUListElement {
  const longest = Math.max(...bars.map(({ value }) => value ?? 0));
  const items = bars.map(({ label, value, figure, remark, isMuted }) => {
    const item = create('li', {}, create('span', {}, label), create('strong', {}, figure));
    if (value !== undefined) {
      const bar = create('div', { className: isMuted ? 'bar muted' : 'bar' });
      bar.style.width = `${(100 * value) / (longest || 1)}%`;
      item.append(bar);
    }
    if (remark) item.append(create('p', { className: 'note' }, remark));
    return item;
  });
  return create('ul', { className: 'chart' }, ...items);
}
