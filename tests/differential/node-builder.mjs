// What a recipe talks to. A recipe describes all inputs and attributes of all of an operator's versions, by their names
// in the schema. This keeps those that the chosen version has, picks among the optional ones, and binds their types.
import { typesOf } from './schemas.mjs';
import { produced } from './surroundings.mjs';
import { ANY_VALUES, NARROW, TYPES, filled, shape, size, tensorOf, times } from './values.mjs';

export class NodeBuilder {
  #inputs = new Map();
  #attributes = {};
  #types = new Map();
  /** Whether each optional input, output and attribute is there. */
  #wanted = new Map();
  #outputTypes;

  constructor(graph, op, choices) {
    Object.assign(this, { graph, op, choices, schema: graph.schema(op), opset: graph.opset });
    /** The kinds of elements that `data` and `weight` draw from. */
    this.kinds = ANY_VALUES;
    this.#chooseOptionals();
  }

  #chooseOptionals() {
    const choices = this.choices.within('optional');
    const optional = this.schema.inputs.filter(({ option }) => option === 'Optional').map(({ name }) => name);
    const mode = choices.pick(['none', 'alone', 'alone', 'some', 'some', 'all']);
    const alone = optional.length ? choices.pick(optional) : undefined;
    for (const name of optional) {
      const isWanted = { none: false, alone: name === alone, some: choices.chance(0.5), all: true };
      this.#wanted.set(name, isWanted[mode]);
    }
    for (const [name, { required }] of Object.entries(this.schema.attributes).sort()) {
      this.#wanted.set(name, required || choices.within(name).chance(0.55));
    }
  }

  pick = (list) => this.choices.pick(list);
  chance = (probability) => this.choices.chance(probability);
  between = (low, high) => this.choices.between(low, high);
  size = (most) => size(this.choices, most);

  /** A shape whose rank is between these. */
  shape(least = 0, most = 5, options = undefined) {
    const ranks = [0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 6].filter((rank) => rank >= least && rank <= most);
    return shape(this.choices.within(`shape${this.#inputs.size}`), this.pick(ranks), options);
  }

  /** A shape that broadcasts to `dims`. */
  narrowed(dims) {
    if (!this.chance(0.6)) return dims;
    return dims.map((length) => (this.chance(0.4) ? 1 : length)).slice(this.between(0, dims.length));
  }

  /** Half the time, counted from the end. Before opset `since` that is not allowed. */
  eitherEnd(index, length, since = 11) {
    return this.chance(0.5) && this.opset >= since ? index - length : index;
  }

  /** Distinct axes, in any order. */
  axes(rank, count = this.between(Math.min(rank, 1), rank)) {
    return this.choices.shuffled(times(rank, (axis) => axis)).slice(0, count);
  }

  #formal(name) {
    return this.schema.inputs.find((input) => input.name === name);
  }

  has(name) {
    return name in this.schema.attributes || Boolean(this.#formal(name));
  }

  wants(name) {
    return this.has(name) && (this.#wanted.get(name) ?? true);
  }

  need(...names) {
    for (const name of names) this.#wanted.set(name, true);
  }

  /** Leaves out inputs and attributes. An output's name begins with '>'. */
  omit(...names) {
    for (const name of names) this.#wanted.set(name, false);
  }

  /** The type that a variable of the schema stands for. The first call settles it, among `allowed`. */
  type(variable, allowed = TYPES) {
    if (!this.#types.has(variable)) {
      const types = typesOf(this.schema, variable).filter((type) => allowed.includes(type));
      const usual = types.includes('float32') ? times(Math.ceil(1.5 * types.length), () => 'float32') : [];
      this.bind(variable, this.choices.within(variable).pick([...usual, ...types]));
    }
    return this.#types.get(variable);
  }

  bind(variable, type) {
    this.#types.set(variable, type);
    return type;
  }

  typeOf(name, allowed) {
    return this.type(this.#formal(name).type, allowed);
  }

  /** Sets an attribute, if it is wanted. Returns whether it is. */
  set(name, value) {
    const isSet = name in this.schema.attributes && this.wants(name);
    if (isSet) this.#attributes[name] = value;
    return isSet;
  }

  /** Sets an attribute to one of `options`, if it is wanted. Returns what the node will use. */
  attribute(name, options, otherwise = undefined) {
    const value = this.choices.within(name).pick(options);
    return this.set(name, value) ? value : otherwise;
  }

  flag(name, otherwise = 0) {
    return this.attribute(name, [0, 1], otherwise);
  }

  /** Sets an axis, and returns it counted from the front. */
  axis(rank, otherwise, { name = 'axis', since } = {}) {
    if (otherwise >= rank || otherwise < -rank) this.need(name);
    const axis = this.between(0, rank - 1);
    return this.set(name, this.eitherEnd(axis, rank, since)) ? axis : (otherwise + rank) % rank;
  }

  /** Connects a value of the graph. For a variadic input, each call adds one. */
  connect(name, value) {
    this.#inputs.set(name, [...(this.#inputs.get(name) ?? []), value]);
    return value;
  }

  #source(name, dims, options, place) {
    if (!this.#formal(name) || !this.wants(name)) return undefined;
    const choices = this.choices.within(`${name}${this.#inputs.get(name)?.length ?? ''}`);
    const type = options.type ?? this.typeOf(name);
    const elements = (sizes) =>
      options.values
        ? tensorOf(type, sizes, options.values)
        : filled(choices, type, sizes, { kinds: this.kinds, ...options });
    if (NARROW[type]) return this.connect(name, this.graph.constant(elements(dims)));
    return this.connect(name, place(choices, type, elements));
  }

  /** An input that is usually fed, and often comes through other operators. `options` are those of `filled`. */
  data(name, dims, options = {}) {
    const keepValues = Boolean(options.range || options.among);
    return this.#source(name, dims, options, (choices, type, elements) =>
      produced(this.graph, choices, { type, dims, elements, keepValues }),
    );
  }

  /** An input that is usually a constant. `options` may also give its `values`. */
  weight(name, dims, options = {}) {
    return this.#source(name, dims, options, (choices, _, elements) => {
      const value = elements(dims);
      if (options.constant || !choices.chance(0.25)) return this.graph.constant(value);
      return this.graph.fed(value, choices.chance(0.3) ? undefined : 'fixed');
    });
  }

  /** A list or a number that is an attribute in some versions and an input in others. Returns whether it is there. */
  setting(name, value) {
    if (name in this.schema.attributes) return this.set(name, value);
    const isList = Array.isArray(value);
    return Boolean(this.weight(name, isList ? [value.length] : [], { values: isList ? value : [value] }));
  }

  /** For variadic outputs, and those that are no tensors. */
  returns(types) {
    this.#outputTypes = types;
  }

  #chosenOutputs() {
    const choices = this.choices.within('outputs');
    const isThere = ({ name, option }, at) =>
      option !== 'Optional' || (this.#wanted.get(`>${name}`) ?? choices.chance(0.5) === at > 0);
    const types = this.schema.outputs.map((output, at) => (isThere(output, at) ? this.type(output.type) : undefined));
    return types.some(Boolean) ? types : [this.type(this.schema.outputs[0].type)];
  }

  /** Adds the node, and returns its outputs. */
  finish() {
    const inputs = this.schema.inputs.flatMap(({ name }) => this.#inputs.get(name) ?? [undefined]);
    return this.graph
      .add(this.op, inputs, this.#attributes, this.#outputTypes ?? this.#chosenOutputs())
      .filter(Boolean);
  }
}
