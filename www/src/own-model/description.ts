// Shows what the compiler says of a model.
import type { Protocol } from 'demo-models';
import { counted, create, megabytes } from '../dom.js';
import type { Accepted } from './inspect.js';
import { type Cell, table } from './tables.js';

const section = (title: string, ...content: Cell[]): HTMLElement =>
  create('div', {}, create('h2', {}, title), ...content);

function portTable(ports: Protocol.Port[]): HTMLTableElement {
  const shapeOf = ({ shape }: Protocol.Port): string =>
    shape ? `[${shape.map((dim) => (dim === '' ? '?' : dim)).join(', ')}]` : 'any';
  const rows = ports.map((port) => [port.name, port.dtype, shapeOf(port)]);
  return table(['Name', 'Type', 'Shape'], rows);
}

/** An item for each operator and reason, which names all of its nodes. */
export function problemList(problems: Protocol.Problem[]): HTMLUListElement {
  const groups = Map.groupBy(problems, ({ op, reason }) => `${op}: ${reason}`);
  const items = [...groups.values()].map((group) => {
    const { op, reason } = group[0]!;
    const names = create('p', { className: 'note' }, group.map(({ node }) => node).join(', '));
    const summary = create('summary', {}, counted(group.length, 'node'));
    const nodes = group.length > 3 ? create('details', {}, summary, names) : names;
    return create('li', {}, create('strong', {}, op), `: ${reason}`, nodes);
  });
  return create('ul', { className: 'problems' }, ...items);
}

export function describe({ signature, report }: Accepted): HTMLElement[] {
  const fusions = Object.entries(report.fusions).map(([name, count]) => [name, String(count)]);
  const sections = [
    section('Inputs', portTable(signature.inputs)),
    section('Outputs', portTable(signature.outputs)),
    section('Fusions', fusions.length ? table(['Kind', 'Made'], fusions) : create('p', {}, 'None.')),
  ];
  if (report.missedFusions.length) sections.push(section('Fusions missed', problemList(report.missedFusions)));
  return sections;
}

export function summarise({ report }: Accepted): string {
  const nodes = Object.values(report.operators).reduce((sum, count) => sum + count, 0);
  const bytes = Object.values(report.weights).reduce((sum, { bytes }) => sum + bytes, 0);
  return `${counted(nodes, 'node')} and ${megabytes(bytes)} of weights`;
}

/** For a POSIX shell, in which a name stays one argument whatever it holds. */
export function buildCommand(model: string): string {
  const argument = model.startsWith('-') ? `./${model}` : model;
  const word = /^[\w./:@+-]+$/.test(argument) ? argument : `'${argument.replaceAll("'", "'\\''")}'`;
  return `npx onnx-kiln build ${word} --out pkg`;
}
