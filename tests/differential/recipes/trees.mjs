// Ensembles of trees, in their old and new forms.
import { POST_TRANSFORMS, classLabels, features, floats, inDomain } from '../recipe-parts.mjs';
import { isFloat, tensorOf, times } from '../values.mjs';

/** In the order of TreeEnsemble's numbers for them. */
const MODES = ['BRANCH_LEQ', 'BRANCH_LT', 'BRANCH_GTE', 'BRANCH_GT', 'BRANCH_EQ', 'BRANCH_NEQ', 'BRANCH_MEMBER'];
const THRESHOLDS = [0, 0.5, -1, 1, 0.1];

/** Connects the features, and returns the nodes of some trees, parents first. A leaf has no `children`. */
function forest(n, modes) {
  const width = features(n, {
    among: [0, 1, -1, 2, ...(isFloat(n.typeOf('X')) ? [0.5, 0.1, ...n.pick([[], [NaN, Infinity]])] : [])],
  });
  const usable = n.chance(0.5) ? modes : [n.pick(modes)];
  return times(n.size(5), (tree) => {
    const nodes = [];
    const grow = (depth) => {
      const node = {
        tree,
        id: nodes.length,
        feature: n.between(0, width - 1),
        threshold: n.pick(THRESHOLDS),
        mode: n.pick(usable),
        missing: n.between(0, 1),
      };
      nodes.push(node);
      if (depth === 0 || (depth < 3 && n.chance(0.5))) node.children = times(2, () => grow(depth + 1));
      return node;
    };
    grow(0);
    return nodes;
  }).flat();
}

function setAll(n, lists) {
  for (const [name, list] of Object.entries(lists)) {
    n.need(name);
    n.set(name, list);
  }
}

/** `prefix` begins the names of the leaves' attributes. `targetsOf()` lists the targets that a leaf has weights for. */
function oldForm(n, prefix, targetsOf, baseValues) {
  const nodes = forest(n, MODES.slice(0, -1));
  const votes = nodes
    .filter(({ children }) => !children)
    .flatMap((leaf) => targetsOf().map((target) => ({ ...leaf, target })));
  const asTensor = n.has('nodes_values_as_tensor') && n.typeOf('X') === 'float64' && n.chance(0.7);
  const numbers = (name, list) =>
    asTensor ? { [`${name}_as_tensor`]: tensorOf('float64', [list.length], list) } : { [name]: list };
  const isPositive = n.chance(0.5);
  setAll(n, {
    nodes_treeids: nodes.map(({ tree }) => tree),
    nodes_nodeids: nodes.map(({ id }) => id),
    nodes_featureids: nodes.map(({ feature }) => feature),
    nodes_modes: nodes.map(({ children, mode }) => (children ? mode : 'LEAF')),
    nodes_truenodeids: nodes.map(({ children }) => children?.[0].id ?? 0),
    nodes_falsenodeids: nodes.map(({ children }) => children?.[1].id ?? 0),
    ...numbers(
      'nodes_values',
      nodes.map(({ threshold }) => threshold),
    ),
    [`${prefix}_treeids`]: votes.map(({ tree }) => tree),
    [`${prefix}_nodeids`]: votes.map(({ id }) => id),
    [`${prefix}_ids`]: votes.map(({ target }) => target),
    ...numbers(
      `${prefix}_weights`,
      floats(n, votes.length).map((weight) => (isPositive ? Math.abs(weight) / 2 : weight)),
    ),
    ...(n.wants('base_values') ? numbers('base_values', floats(n, baseValues)) : {}),
    ...(n.wants('nodes_hitrates')
      ? numbers(
          'nodes_hitrates',
          nodes.map(() => 1),
        )
      : {}),
  });
  n.set(
    'nodes_missing_value_tracks_true',
    nodes.map(({ missing }) => missing),
  );
  n.attribute('post_transform', POST_TRANSFORMS);
}

function newForm(n) {
  const nodes = forest(n, MODES);
  const [branches, leaves] = [nodes.filter(({ children }) => children), nodes.filter(({ children }) => !children)];
  const vector = (list, type = n.type('T')) => tensorOf(type, [list.length], list);
  const positions = (side) =>
    branches.map(({ children }) => (children[side].children ? branches : leaves).indexOf(children[side]));
  const areLeaves = (side) => branches.map(({ children }) => Number(!children[side].children));
  const members = branches
    .filter(({ mode }) => mode === 'BRANCH_MEMBER')
    .flatMap(({ threshold }) => [threshold, 2, NaN]);
  const targets = n.size(3);
  setAll(n, {
    n_targets: targets,
    tree_roots: branches.flatMap(({ id }, at) => (id ? [] : [at])),
    nodes_featureids: branches.map(({ feature }) => feature),
    nodes_splits: vector(branches.map(({ threshold }) => threshold)),
    nodes_modes: vector(
      branches.map(({ mode }) => MODES.indexOf(mode)),
      'uint8',
    ),
    nodes_truenodeids: positions(0),
    nodes_falsenodeids: positions(1),
    nodes_trueleafs: areLeaves(0),
    nodes_falseleafs: areLeaves(1),
    leaf_targetids: leaves.map(() => n.between(0, targets - 1)),
    leaf_weights: vector(floats(n, leaves.length)),
    ...(members.length ? { membership_values: vector(members) } : {}),
  });
  if (n.type('T') === 'float32') n.set('nodes_hitrates', vector(branches.map(() => 1)));
  n.set(
    'nodes_missing_value_tracks_true',
    branches.map(({ missing }) => missing),
  );
  n.attribute('aggregate_function', [1, 0, 2, 3]);
  // The probit is ill-conditioned, and the peer takes it in float32 whatever the type.
  // The peer has no kernel for float16, and the reference's transforms are not the peer's.
  if (n.type('T') === 'float16') n.omit('post_transform');
  n.attribute('post_transform', [0, 0, 1, 2, 3, ...(n.type('T') === 'float32' ? [4] : [])]);
}

const someOf = (n, count) => (n.chance(0.3) ? [n.between(0, count - 1)] : times(count, (target) => target));

export const RECIPES = inDomain('ai.onnx.ml', {
  TreeEnsemble: newForm,
  TreeEnsembleRegressor(n) {
    const targets = n.size(3);
    setAll(n, { n_targets: targets });
    n.attribute('aggregate_function', ['SUM', 'AVERAGE', 'MIN', 'MAX']);
    oldForm(n, 'target', () => someOf(n, targets), targets);
  },
  TreeEnsembleClassifier(n) {
    const classes = classLabels(n, 'classlabels_int64s');
    const hasOneScore = classes === 2 && n.chance(0.6);
    oldForm(n, 'class', () => (hasOneScore ? [0] : someOf(n, classes)), hasOneScore ? n.pick([1, 2]) : classes);
  },
});
