// Seeded attributes of classical models, and graphs that make each result of each node an output.
import { float, Graph } from '../support/onnx.mjs';
import { tensor } from '../support/tensors.mjs';

export const ML = 'ai.onnx.ml';
export const TRANSFORMS = ['NONE', 'SOFTMAX', 'LOGISTIC', 'SOFTMAX_ZERO', 'PROBIT'];
export const MODES = ['BRANCH_LEQ', 'BRANCH_LT', 'BRANCH_GTE', 'BRANCH_GT', 'BRANCH_EQ', 'BRANCH_NEQ'];
/** Labels are users' text, and must stay text in generated code. */
export const NAMES = ['"); panic!(); //', '', 'naïve \\ 🌲', '\uFEFFd\n', 'e'];

export const floats = (list) => list.map(float);
export const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
export const below = (g, count) => Math.floor(g.next() * count);
export const drawn = (g, count, low = -1, high = 1) => floats(times(count, () => low + (high - low) * g.next()));

/** Declares an input, and returns it as feeds. */
export function feed(g, name, value, shape = value.dims.map((size, axis) => (axis === 0 && value.dims.length > 1 ? 'n' : size))) {
  g.input(name, value.type, shape);
  return { [name]: value };
}

/** Adds a node of `ai.onnx.ml`, whose results have these types and become outputs under `label`. */
export function exposed(g, label, op, inputs, attributes, types = ['float32']) {
  const out = types.map((type, at) => g.output(`${label} ${at}`, type));
  g.op(op, inputs, { domain: ML, ...attributes, out });
}

/** A pipeline from strings to strings, with feeds and the outputs that they give. */
export function colourNamer() {
  const g = new Graph();
  const feeds = feed(g, 'colour', tensor('string', [3], ['grün', '', 'red']), ['n']);
  const marks = g.op('OneHotEncoder', ['colour'], { domain: ML, cats_strings: ['red', 'grün', ''], zeros: 0 });
  const attributes = { coefficients: floats([1, 0, 0, 0, 1, 0, 0, 0, 1]), intercepts: floats([0, 0, 0]), classlabels_strings: NAMES.slice(1, 4) };
  g.op('LinearClassifier', [marks], { domain: ML, ...attributes, out: [g.output('label', 'string', ['n']), 'scores'] });
  return { graph: g, feeds, expected: { label: tensor('string', [3], [NAMES[2], NAMES[3], NAMES[1]]) } };
}

/** Few distinct values, so that features often equal thresholds. */
const level = (g) => below(g, 7) - 3;

export function samples(g, dims, type = 'float32') {
  return tensor(type, dims, () => (type.startsWith('float') && g.next() < 0.1 ? NaN : level(g)));
}

/** Nodes in the order of a walk. `leaf` gives a leaf's votes as `[target, weight]`. */
function growTree(g, { depth, features, leaf }) {
  const nodes = [];
  const grow = (left) => {
    const node = { id: nodes.length };
    nodes.push(node);
    if (left === 0 || (left < depth && g.next() < 0.2)) return Object.assign(node, { votes: leaf() });
    Object.assign(node, { mode: below(g, MODES.length), feature: below(g, features), threshold: level(g), missing: below(g, 2) });
    return Object.assign(node, { ifTrue: grow(left - 1), ifFalse: grow(left - 1) });
  };
  grow(depth);
  return nodes;
}

/** The attributes up to opset 3. `prefix` is 'class' or 'target'. With `doubles`, the floats are float64 tensors. */
export function forestByIds(g, prefix, { trees = 4, depth = 3, features = 3, doubles = false, leaf }) {
  const nodes = times(trees, (tree) => growTree(g, { depth, features, leaf }).map((node) => ({ ...node, tree: 2 * tree }))).flat();
  const votes = nodes.flatMap(({ tree, id, votes = [] }) => votes.map(([target, weight]) => ({ tree, id, target, weight })));
  const numbers = (name, list) => (doubles ? { [`${name}_as_tensor`]: tensor('float64', [list.length], list) } : { [name]: floats(list) });
  return {
    nodes_treeids: nodes.map((node) => node.tree),
    nodes_nodeids: nodes.map((node) => node.id),
    nodes_featureids: nodes.map((node) => node.feature ?? 0),
    nodes_modes: nodes.map((node) => MODES[node.mode] ?? 'LEAF'),
    nodes_truenodeids: nodes.map((node) => node.ifTrue?.id ?? 0),
    nodes_falsenodeids: nodes.map((node) => node.ifFalse?.id ?? 0),
    nodes_missing_value_tracks_true: nodes.map((node) => node.missing ?? 0),
    ...numbers('nodes_values', nodes.map((node) => node.threshold ?? 0)),
    ...numbers('nodes_hitrates', nodes.map(() => 1)),
    [`${prefix}_treeids`]: votes.map((vote) => vote.tree),
    [`${prefix}_nodeids`]: votes.map((vote) => vote.id),
    [`${prefix}_ids`]: votes.map((vote) => vote.target),
    ...numbers(`${prefix}_weights`, votes.map((vote) => vote.weight)),
  };
}

/** TreeEnsemble's attributes. A third of the branches test for membership. */
export function forestByPositions(g, { trees = 4, depth = 3, features = 3, targets, type = 'float32', weight }) {
  const MEMBER = 6;
  const grown = times(trees, () => growTree(g, { depth, features, leaf: () => [[below(g, targets), weight()]] }));
  const [branches, leaves] = [false, true].map((isLeaf) => grown.flat().filter((node) => !!node.votes === isLeaf));
  const position = (node) => (node.votes ? leaves : branches).indexOf(node);
  const modes = branches.map((node, at) => (at % 3 ? node.mode : MEMBER));
  // onnxruntime-web takes NaN for a member of some sets that hold 0.
  const members = modes.flatMap((mode) => (mode === MEMBER ? [...times(1 + below(g, 3), () => level(g) || 4), NaN] : []));
  const vector = (list, listType = type) => tensor(listType, [list.length], list);
  return {
    n_targets: targets,
    tree_roots: grown.map(([root]) => position(root)),
    nodes_featureids: branches.map((node) => node.feature),
    nodes_modes: vector(modes, 'uint8'),
    nodes_splits: vector(branches.map((node) => node.threshold)),
    nodes_truenodeids: branches.map((node) => position(node.ifTrue)),
    nodes_trueleafs: branches.map((node) => (node.ifTrue.votes ? 1 : 0)),
    nodes_falsenodeids: branches.map((node) => position(node.ifFalse)),
    nodes_falseleafs: branches.map((node) => (node.ifFalse.votes ? 1 : 0)),
    nodes_missing_value_tracks_true: branches.map((node) => node.missing),
    membership_values: vector(members),
    leaf_targetids: leaves.map(({ votes }) => votes[0][0]),
    leaf_weights: vector(leaves.map(({ votes }) => votes[0][1])),
  };
}

/** SVMClassifier's attributes, but for its labels. */
export function pairwiseMachine(g, { classes, features, kernel, probabilities }) {
  const perClass = times(classes, () => 1 + below(g, 3));
  const vectors = perClass.reduce((sum, count) => sum + count);
  const pairs = (classes * (classes - 1)) / 2;
  return {
    kernel_type: kernel,
    kernel_params: floats([0.4, -0.3, 3]),
    vectors_per_class: perClass,
    support_vectors: drawn(g, vectors * features),
    coefficients: drawn(g, vectors * (classes - 1)),
    rho: drawn(g, pairs, -0.3, 0.3),
    ...(probabilities && { prob_a: drawn(g, pairs, -3, -1), prob_b: drawn(g, pairs) }),
  };
}
