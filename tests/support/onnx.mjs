// Writes small ONNX files, so that tests need no Python.
import { writeFileSync } from 'node:fs';
import path from 'node:path';
import protobuf from 'protobufjs/minimal.js';
import { seeded, tensor } from './tensors.mjs';

/** ONNX's `TensorProto.DataType`, by wire name. */
export const DTYPE = {
  float32: 1,
  uint8: 2,
  int8: 3,
  uint16: 4,
  int16: 5,
  int32: 6,
  int64: 7,
  string: 8,
  bool: 9,
  float16: 10,
  float64: 11,
  uint32: 12,
  uint64: 13,
  bfloat16: 16,
  uint4: 21,
  int4: 22,
  uint2: 25,
  int2: 26,
};

/** Encodes `[field number, value]` pairs: integers, `{ float }`, strings, bytes, or arrays of these. */
function message(...fields) {
  const writer = protobuf.Writer.create();
  for (const [field, values] of fields) {
    for (const value of [values ?? []].flat()) {
      if (typeof value === 'bigint') writer.uint32(field << 3).int64(String(value));
      else if (typeof value === 'number') writer.uint32(field << 3).int64(value);
      else if (value.float !== undefined) writer.uint32((field << 3) | 5).float(value.float);
      else writer.uint32((field << 3) | 2).bytes(Buffer.from(value));
    }
  }
  return writer.finish();
}

const bytesOf = ({ data }) => new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
const inFile = (value) => (value.type === 'string' ? [6, value.data] : [9, bytesOf(value)]);

/** The `data` of a type narrower than a byte is packed already. */
const encodeTensor = (name, value, ...storage) =>
  message([1, value.dims], [2, DTYPE[value.type]], [8, name], ...(storage.length ? storage : [inFile(value)]));

/** Marks a whole number as a float attribute. Other numbers are floats already. */
export const float = (value) => ({ float: value });

function encodeAttribute([name, given]) {
  const typed = (value) => (typeof value === 'number' && !Number.isInteger(value) ? float(value) : value);
  const value = Array.isArray(given) ? given.map(typed) : typed(given);
  const as = (field, type, encoded = value) => message([1, name], [field, encoded], [20, type]);
  if (value instanceof Graph) return as(6, 5, value.encodeGraph());
  if (value.data) return as(5, 4, encodeTensor('', value));
  if (value.typeProto) return as(14, 13, encodeType(value.typeProto));
  if (typeof value === 'bigint') return as(3, 2);
  if (!Array.isArray(value))
    return typeof value === 'string' ? as(4, 3) : typeof value === 'number' ? as(3, 2) : as(2, 1);
  if (value.some((item) => item.float !== undefined))
    return as(
      7,
      6,
      value.map((item) => float(item.float ?? item)),
    );
  return typeof value[0] === 'string' ? as(9, 8) : as(8, 7);
}

/** `type` is a wire name, `{ sequence: type }` or `{ optional: type }`. An attribute gives one as `{ typeProto: type }`. */
function encodeType(type, shape) {
  if (type.sequence) return message([4, message([1, encodeType(type.sequence, shape)])]);
  if (type.optional) return message([9, message([1, encodeType(type.optional, shape)])]);
  const dims = shape && message([1, shape.map((dim) => message([typeof dim === 'string' ? 2 : 1, dim]))]);
  return message([1, message([1, DTYPE[type]], [2, dims])]);
}

/** An output may leave its type to be inferred. */
const encodePort = ({ name, type, shape }) => message([1, name], [2, type && encodeType(type, shape)]);

export class Graph {
  #nodes = [];
  #weights = [];
  #inputs = [];
  #outputs = [];
  #domains = new Set();

  /**
   * Give a subgraph its own `prefix`, to keep its value names apart from its parent's. `domainOpsets` has the versions of
   * other domains, where they are not 1, or where only a subgraph uses them.
   */
  constructor({ seed = 1, opset = 17, domainOpsets = {}, prefix = '' } = {}) {
    Object.assign(this, { next: seeded(seed), opset, domainOpsets, prefix });
  }

  input(name, type, shape) {
    this.#inputs.push({ name, type, shape });
    return name;
  }

  output(name, type, shape) {
    this.#outputs.push({ name, type, shape });
    return name;
  }

  /** A float32 tensor of seeded values within ±`scale`. */
  random(dims, scale = 1) {
    return tensor('float32', dims, () => (2 * this.next() - 1) * scale);
  }

  /**
   * Adds a node, and returns its output's name. Tensors among `inputs` become initializers. Beside the attributes,
   * `out` names the output (an array gives several) and `domain` sets the operator's domain.
   */
  op(type, inputs, { out = `${this.prefix}t${this.#nodes.length}`, domain, ...attributes } = {}) {
    const names = inputs.map((input) => {
      if (typeof input === 'string') return input;
      this.#weights.push([`${this.prefix}w${this.#weights.length}`, input]);
      return this.#weights.at(-1)[0];
    });
    if (domain) this.#domains.add(domain);
    const name = `${this.prefix}${type}${this.#nodes.length}`;
    const encoded = Object.entries(attributes).map(encodeAttribute);
    this.#nodes.push(message([1, names], [2, out], [3, name], [4, type], [5, encoded], [7, domain]));
    return out;
  }

  encodeGraph(encodeWeight = encodeTensor) {
    const weights = this.#weights.map(([name, value]) => encodeWeight(name, value));
    const [inputs, outputs] = [this.#inputs, this.#outputs].map((ports) => ports.map(encodePort));
    return message([1, this.#nodes], [2, `${this.prefix}graph`], [5, weights], [11, inputs], [12, outputs]);
  }

  /** The bytes of an .onnx file. */
  encode(encodeWeight) {
    const domains = [...new Set([...this.#domains, ...Object.keys(this.domainOpsets)])];
    const others = domains.map((domain) => message([1, domain], [2, this.domainOpsets[domain] ?? 1]));
    const opsets = [message([2, this.opset]), ...others];
    return message([1, 8], [7, this.encodeGraph(encodeWeight)], [8, opsets]);
  }

  /** Writes the model and returns `file`. With `external`, weights of a kilobyte or more go to that file beside it. */
  save(file, { external } = {}) {
    const parts = [];
    let offset = 0;
    const encodeWeight = (name, value) => {
      if (!external || value.type === 'string' || value.data.byteLength < 1024) return encodeTensor(name, value);
      const bytes = bytesOf(value);
      const place = Object.entries({ location: external, offset, length: bytes.length });
      parts.push(bytes);
      offset += bytes.length;
      return encodeTensor(name, value, [13, place.map(([key, text]) => message([1, key], [2, String(text)]))], [14, 1]);
    };
    writeFileSync(file, this.encode(encodeWeight));
    if (external) writeFileSync(path.join(path.dirname(file), external), Buffer.concat(parts));
    return file;
  }
}
