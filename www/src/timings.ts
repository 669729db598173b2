// A table of times with a row for each engine. A column holds only times for the same input.
import type { Session } from 'demo-models';
import { create, element, milliseconds } from './dom.js';
import { describeEngine } from './engines.js';

const LOAD = 'Load';

export class Timings<Column extends string = string> {
  readonly #rows = new Map<string, Map<string, number>>();
  #current = '';

  constructor(private readonly columns: readonly Column[]) {
    this.#draw();
  }

  record(session: Session, column: Column | typeof LOAD, ms: number): void {
    this.#current = describeEngine(session.engine);
    const row = this.#rows.get(this.#current) ?? new Map<string, number>();
    this.#rows.set(this.#current, row.set(column, ms));
    this.#draw();
  }

  /** For when the input of these columns has changed. Another engine's row goes with the last of its times. */
  forget(...columns: Column[]): void {
    for (const [engine, row] of this.#rows) {
      for (const column of columns) row.delete(column);
      const isEmpty = this.columns.every((column) => !row.has(column));
      if (isEmpty && engine !== this.#current) this.#rows.delete(engine);
    }
    this.#draw();
  }

  #draw(): void {
    const columns = [LOAD, ...this.columns];
    const head = create('tr', {}, ...['Engine', ...columns].map((title) => create('th', {}, title)));
    const rows = [...this.#rows].map(([engine, row]) => {
      const times = columns.map((column) => (row.has(column) ? milliseconds(row.get(column)!) : '–'));
      const cells = [engine, ...times].map((text) => create('td', {}, text));
      return create('tr', { className: engine === this.#current ? 'current' : '' }, ...cells);
    });
    element('timings').replaceChildren(create('thead', {}, head), create('tbody', {}, ...rows));
  }
}
