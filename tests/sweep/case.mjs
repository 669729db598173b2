// How a case of the sweep is written down. A case is `{ name, operators, opset, build }`.
import { Graph } from '../support/onnx.mjs';
import { noise } from '../support/tensors.mjs';

export { ints, number, scalar } from '../models/builders.mjs';

/** A convolution's activations, a transformer's, a decoder's logits and a picture. */
export const IMAGE = [1, 64, 56, 56];
export const TOKENS = [1, 256, 768];
export const LOGITS = [4, 50257];
export const PHOTO = [1, 3, 360, 640];

const OPSET = 21;

/** float16 is drawn as bits, from 0.125 to 2. */
const RANGES = {
  float32: [-1, 1],
  float64: [-1, 1],
  float16: [0x3000, 0x4000],
  bool: [0, 2],
  uint8: [0, 256],
  int8: [-128, 128],
};

/** Seeded noise. It is drawn only where it is needed, since the page that times a case makes its own inputs. */
class Noise {
  constructor(isFed, dims, type = 'float32', [low, high] = RANGES[type] ?? [1, 100]) {
    Object.assign(this, { isFed, dims, type, low, high });
  }
}

/** An input of the model. */
export const fed = (dims, type, range) => new Noise(true, dims, type, range);

/** An initializer. Floats are small, so that long sums of them stay near 1. */
export const weight = (dims, type = 'float32', range = type === 'float32' ? [-0.1, 0.1] : undefined) =>
  new Noise(false, dims, type, range);

/** A graph whose nodes take `fed` and `weight` among their inputs. An operator's name has its domain in front. */
class SweptGraph extends Graph {
  feeds = {};
  #drawn = 0;

  op(name, inputs, attributes = {}) {
    const dot = name.lastIndexOf('.');
    const domain = dot < 0 ? undefined : name.slice(0, dot);
    const connected = inputs.map((input) => this.connect(input));
    return super.op(name.slice(dot + 1), connected, { domain, ...attributes });
  }

  connect(input) {
    if (!(input instanceof Noise)) return input;
    const { isFed, dims, type, low, high } = input;
    const seed = ++this.#drawn;
    if (!isFed) return noise(dims, { type, low, high, seed });
    this.feeds[`input${seed}`] = { dims, type, low, high, seed };
    return this.input(`input${seed}`, type, dims);
  }
}

/** `=` marks a constant. */
function describeInput(input) {
  if (!input) return '-';
  if (input.type === 'int64' && input.data?.length <= 8) return `(${input.data})`;
  const shape = `${input.type === 'float32' ? '' : input.type}[${input.dims}]`;
  return input.isFed ? shape : `=${shape}`;
}

function describeAttributes(attributes) {
  const isShort = ([, value]) => !String(value).includes('object') && String(value).length < 24;
  return Object.entries(attributes)
    .filter(isShort)
    .map(([name, value]) => `${name}=${value}`);
}

/** Several nodes. `operators` names those that it stands for, and `build(g)` returns the names of its outputs. */
export function graph(operators, label, build, { opset = OPSET, domainOpsets } = {}) {
  const names = operators.split(' ');
  return { name: `${names[0]} ${label}`, operators: names, opset, domainOpsets, build };
}

/** One node. Beside its attributes, `outputs` says how many it has. */
export function node(operator, inputs, { opset, domainOpsets, outputs = 1, ...attributes } = {}) {
  const settings = describeAttributes(outputs > 1 ? { ...attributes, outputs } : attributes);
  const label = [...inputs.map(describeInput), ...settings].join(' ');
  const out = Array.from({ length: outputs }, (_, at) => `output${at}`);
  return graph(operator, label, (g) => g.op(operator, inputs, { ...attributes, out }), { opset, domainOpsets });
}

/** The same node for each of several operators. */
export const nodes = (operators, inputs, attributes) =>
  operators.split(/\s+/).map((operator) => node(operator, inputs, attributes));

/** As `nodes`, of ONNX Runtime's own domain. */
export const contrib = (operators, inputs, attributes) =>
  operators.split(/\s+/).map((operator) => node(`com.microsoft.${operator}`, inputs, attributes));

/** The bytes of a case's .onnx file, and the noise of each input. */
export function modelOf({ opset, domainOpsets, build }) {
  const g = new SweptGraph({ opset, domainOpsets });
  for (const name of [build(g)].flat()) g.output(name);
  return { bytes: g.encode(), feeds: g.feeds };
}
