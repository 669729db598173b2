// Collects a graph. A value is `{ name, type }`, and a source also has its tensor as `value`.
import { schemaOf, typesOf } from './schemas.mjs';
import { tensorOf } from './values.mjs';

/** What a graph says of an input's shape. */
const DECLARATIONS = {
  fixed: (dims) => dims,
  shared: (dims) => dims.map((size) => `n${size}`),
  batched: (dims, name) => dims.map((size, axis) => (axis ? size : `${name}_batch`)),
  free: (dims, name) => dims.map((_, axis) => `${name}_${axis}`),
  unknown: () => undefined,
};
const STYLES = ['fixed', 'fixed', 'fixed', 'shared', 'batched', 'free', 'free', 'unknown'];

export class GraphBuilder {
  inputs = [];
  constants = [];
  nodes = [];
  #count = 0;

  /** `opsets` has a version for each domain, and '' is ONNX's own. */
  constructor(choices, opsets, prefix = '') {
    Object.assign(this, { choices, opsets, prefix, opset: opsets[''] });
    this.style = choices.within('style').pick(STYLES);
  }

  value(type, stem = 't') {
    return { name: `${this.prefix}${stem}${this.#count++}`, type };
  }

  constant(value) {
    this.constants.push({ ...this.value(value.type, 'c'), value });
    return this.constants.at(-1);
  }

  number(type, value) {
    return this.constant(tensorOf(type, [], [value]));
  }

  ints(values) {
    return this.constant(tensorOf('int64', [values.length], values));
  }

  fed(value, style = this.style) {
    const input = this.value(value.type, 'x');
    this.inputs.push({ ...input, shape: DECLARATIONS[style](value.dims, input.name), value });
    return this.inputs.at(-1);
  }

  /** A subgraph's input. */
  parameter(type, shape) {
    this.inputs.push({ ...this.value(type, 'p'), shape });
    return this.inputs.at(-1);
  }

  schema(op) {
    const domain = op.slice(0, Math.max(op.lastIndexOf('.'), 0));
    return schemaOf(op, this.opsets[domain] ?? 1);
  }

  /** Whether this opset has all of `ops`, for a first output of this type. */
  allows(type, ...ops) {
    return ops
      .map((op) => this.schema(op))
      .every((schema) => schema && typesOf(schema, schema.outputs[0].type).includes(type));
  }

  /** Adds a node as it is given, and returns its outputs. An output without a type is left out. */
  add(op, inputs, attributes, types) {
    const schema = this.schema(op);
    if (!schema) throw new Error(`opset ${this.opset} has no ${op}`);
    this.opsets[schema.domain] ??= 1;
    const trimmed = (list) => list.slice(0, list.findLastIndex(Boolean) + 1);
    const outputs = trimmed(types).map((type) => type && this.value(type));
    this.nodes.push({ op, schema, inputs: trimmed(inputs), outputs, attributes });
    return outputs;
  }

  /**
   * Adds a node with one output, of the first input's type unless `type` says another. A list among the `settings`
   * becomes an input in the opsets that want it so.
   */
  op(op, given, { type = given[0].type, ...settings } = {}) {
    const [inputs, attributes] = [[...given], {}];
    for (const [name, setting] of Object.entries(settings)) {
      const position = this.schema(op)?.inputs.findIndex((input) => input.name === name);
      if (position >= 0) inputs[position] = this.ints(setting);
      else attributes[name] = setting;
    }
    return this.add(op, [...inputs], attributes, [type])[0];
  }

  /** A subgraph. `build` gets its builder and returns its outputs. */
  body(build) {
    const name = this.value(undefined, 'g').name;
    const inner = new GraphBuilder(this.choices.within(name), this.opsets, `${name}_`);
    return inner.finish(build(inner));
  }

  finish(outputs) {
    const { opsets, inputs, constants, nodes } = this;
    return { opsets, inputs, constants, nodes, outputs };
  }
}
