// A generated graph as plain data, and its two written forms.
//
//   graph:  { opsets, inputs: [{ name, type, shape, value }], constants: [{ name, type, value }], nodes, outputs }
//   node:   { op, schema, inputs, outputs, attributes }, where an input or output is { name, type } or undefined
import { Graph, float } from '../support/onnx.mjs';
import { numbers } from '../support/tensors.mjs';

const nameOf = (value) => value?.name ?? '';
const bodiesOf = (node) => Object.values(node.attributes).filter((value) => value.nodes);

/** With those of subgraphs. */
export const allNodes = (graph) => graph.nodes.flatMap((node) => [node, ...bodiesOf(node).flatMap(allNodes)]);

/** The tensors that the graph and its subgraphs start from. */
export function sourcesOf(graph) {
  const graphs = [graph, ...allNodes(graph).flatMap(bodiesOf)];
  return graphs.flatMap(({ inputs, constants }) => [...inputs, ...constants]).filter(({ value }) => value);
}

export const feedsOf = (graph) => Object.fromEntries(graph.inputs.map(({ name, value }) => [name, value]));

const namesRead = (graph) => [...graph.nodes.flatMap(namesReadBy), ...graph.outputs.map(nameOf)];
const namesReadBy = (node) => [...node.inputs.map(nameOf), ...bodiesOf(node).flatMap(namesRead)];

/** The part of `graph` that these outputs need. */
export function pruned(graph, outputs = graph.outputs) {
  const needed = new Set(outputs.map(nameOf));
  const isNeeded = (value) => value && needed.has(value.name);
  const nodes = [];
  for (const node of graph.nodes.toReversed()) {
    if (!node.outputs.some(isNeeded)) continue;
    nodes.unshift(node);
    for (const name of namesReadBy(node)) needed.add(name);
  }
  return {
    ...graph,
    inputs: graph.inputs.filter(isNeeded),
    constants: graph.constants.filter(isNeeded),
    nodes,
    outputs,
  };
}

function attributeOf(node, name, opsets) {
  const value = node.attributes[name];
  const type = node.schema.attributes[name]?.type;
  if (type === 'GRAPH') return written(value, opsets, `${nameOf(node.outputs[0])}_${name}_`);
  if (type === 'FLOATS') return value.map(float);
  return type === 'FLOAT' ? float(value) : value;
}

function written(graph, opsets, prefix) {
  const { '': opset, ...domainOpsets } = opsets;
  const file = new Graph({ opset, domainOpsets, prefix });
  for (const { name, type, shape } of graph.inputs) file.input(name, type, shape);

  // Graph makes an initializer for each use of a tensor, so a constant that needs its name is a node.
  const reads = namesRead(graph);
  const direct = graph.nodes.flatMap((node) => node.inputs.map(nameOf));
  const initializers = new Map();
  for (const { name, value } of graph.constants) {
    if (direct.includes(name) && reads.indexOf(name) === reads.lastIndexOf(name)) initializers.set(name, value);
    else file.op('Constant', [], { value, out: name });
  }

  for (const node of graph.nodes) {
    const inputs = node.inputs.map(nameOf).map((name) => initializers.get(name) ?? name);
    const attributes = Object.keys(node.attributes).map((name) => [name, attributeOf(node, name, opsets)]);
    const place = { out: node.outputs.map(nameOf), domain: node.schema.domain || undefined };
    file.op(node.schema.name, inputs, { ...Object.fromEntries(attributes), ...place });
  }
  for (const { name, type } of graph.outputs) file.output(name, type);
  return file;
}

/** The bytes of an .onnx file. */
export const encode = (graph) => written(graph, graph.opsets, '').encode();

const SHOWN_ELEMENTS = 24;

export const showNumber = (value) => (Object.is(value, -0) ? '-0' : String(value));

export function showTensor(value) {
  const digits = (element) =>
    element && typeof element === 'number' && value.type !== 'float64' && !Number.isInteger(element)
      ? +element.toPrecision(7)
      : element;
  const elements = [...numbers({ ...value, data: value.data.slice(0, SHOWN_ELEMENTS) })].map(digits).map(showNumber);
  return `${value.type}[${value.dims}] {${elements.join(', ')}${value.data.length > SHOWN_ELEMENTS ? ', …' : ''}}`;
}

function showAttribute(value, indent) {
  if (value.nodes) return `{\n${lines(value, `${indent}  `).join('\n')}\n${indent}}`;
  if (value.data) return showTensor(value);
  if (value.typeProto) return JSON.stringify(value.typeProto);
  return Array.isArray(value) ? `[${value}]` : String(value);
}

function lines({ inputs, constants, nodes, outputs }, indent) {
  const showNode = (node) => {
    const attributes = Object.entries(node.attributes).map(
      ([name, value]) => `${name}=${showAttribute(value, indent)}`,
    );
    return `${node.outputs.map(nameOf).join(', ')} = ${node.op}(${[...node.inputs.map(nameOf), ...attributes].join(', ')})`;
  };
  return [
    ...inputs.map(
      ({ name, shape, value }) =>
        `input ${name}${shape ? `[${shape}]` : ' of any shape'}${value ? ` = ${showTensor(value)}` : ''}`,
    ),
    ...constants.map(({ name, value }) => `const ${name} = ${showTensor(value)}`),
    ...nodes.map(showNode),
    `output ${outputs.map(nameOf).join(', ')}`,
  ].map((line) => indent + line);
}

export function show(graph, indent = '') {
  const opsets = Object.entries(graph.opsets).map(([domain, version]) => `${domain} ${version}`.trim());
  return [`${indent}opset ${opsets.join(', ')}`, ...lines(graph, indent)].join('\n');
}
