import { ML, MODES, drawn, floats, forestByIds, forestByPositions, times } from '../../models/classical.mjs';
import { tensor } from '../../support/tensors.mjs';
import { fed, graph, node } from '../case.mjs';

const FEATURES = 32;
const TABLE = [1000, FEATURES];
const LABELS = [0, 1, 2];
const WORDS = times(1000, (at) => `word${at}`);
const KEYS = times(1000, (at) => 3 * at);
const keys = (count) => fed([count], 'int64', [0, 1000]);

/** `attributes(g)` may draw weights, and is called only when the case runs. */
function model(operator, input, attributes, { outputs = ['y'], version = 3 } = {}) {
  const build = (g) => g.op(`${ML}.${operator}`, [input], { ...attributes(g), out: outputs });
  return graph(`${ML}.${operator}`, `${input.type}[${input.dims}]`, build, { domainOpsets: { [ML]: version } });
}

const classifier = (operator, input, attributes) => model(operator, input, attributes, { outputs: ['label', 'scores'] });

const forest = { trees: 100, depth: 6, features: FEATURES };

/** Exporters write one kind of comparison. */
function usualForest(g, prefix, leaf) {
  const attributes = forestByIds(g, prefix, { ...forest, leaf });
  return { ...attributes, nodes_modes: attributes.nodes_modes.map((mode) => (mode === 'LEAF' ? mode : 'BRANCH_LEQ')) };
}

function usualEnsemble(g) {
  const attributes = forestByPositions(g, { ...forest, targets: 1, weight: g.next });
  attributes.nodes_modes.data.fill(MODES.indexOf('BRANCH_LEQ'));
  delete attributes.membership_values;
  return attributes;
}

const machine = (g) => ({ kernel_type: 'RBF', kernel_params: floats([0.1, 0, 3]), support_vectors: drawn(g, 300 * FEATURES) });

const models = [[1, FEATURES], TABLE].map((dims) => {
  const input = fed(dims, 'float32', [-3, 3]);
  return [
    classifier('LinearClassifier', input, (g) => ({
      coefficients: drawn(g, 3 * FEATURES),
      intercepts: drawn(g, 3),
      classlabels_ints: LABELS,
      post_transform: 'SOFTMAX',
    })),
    model('LinearRegressor', input, (g) => ({ coefficients: drawn(g, FEATURES), intercepts: drawn(g, 1) })),
    classifier('SVMClassifier', input, (g) => ({
      ...machine(g),
      vectors_per_class: [100, 100, 100],
      coefficients: drawn(g, 600),
      rho: drawn(g, 3),
      classlabels_ints: LABELS,
    })),
    model('SVMRegressor', input, (g) => ({ ...machine(g), n_supports: 300, coefficients: drawn(g, 300), rho: drawn(g, 1) })),
    classifier('TreeEnsembleClassifier', input, (g) => ({
      ...usualForest(g, 'class', () => LABELS.map((label) => [label, g.next()])),
      classlabels_int64s: LABELS,
    })),
    model('TreeEnsembleRegressor', input, (g) => ({ ...usualForest(g, 'target', () => [[0, g.next()]]), n_targets: 1 })),
    model('TreeEnsemble', input, usualEnsemble, { version: 5 }),
  ];
});

const preprocessing = [
  model('Binarizer', fed(TABLE), () => ({ threshold: 0.5 })),
  model('Imputer', fed(TABLE), (g) => ({ imputed_value_floats: drawn(g, FEATURES), replaced_value_float: NaN })),
  model('Normalizer', fed(TABLE), () => ({ norm: 'L2' })),
  model('Scaler', fed(TABLE), (g) => ({ offset: drawn(g, FEATURES), scale: drawn(g, FEATURES) })),
  model('OneHotEncoder', keys(1000), () => ({ cats_int64s: KEYS.slice(0, 100) })),
  model('LabelEncoder', keys(30000), () => ({ keys_int64s: KEYS, values_int64s: KEYS.toReversed() })),
  model('CategoryMapper', keys(3000), () => ({ cats_int64s: KEYS, cats_strings: WORDS })),
  node(`${ML}.ArrayFeatureExtractor`, [fed(TABLE), fed([16], 'int64', [0, FEATURES])]),
  node(`${ML}.FeatureVectorizer`, [fed(TABLE), fed(TABLE)], { inputdimensions: [FEATURES, FEATURES] }),
];

const phrases = (g) => g.op('Gather', [tensor('string', [1000], (at) => `Word${at} and ${at % 7} more`), keys(3000)]);

const texts = [
  graph('StringConcat', 'of 3,000 phrases', (g) => g.op('StringConcat', [phrases(g), phrases(g)])),
  graph('StringSplit', 'of 3,000 phrases', (g) => g.op('StringSplit', [phrases(g)], { out: ['words', 'counts'] })),
  graph('StringNormalizer', 'of 3,000 phrases', (g) =>
    g.op('StringNormalizer', [phrases(g)], { case_change_action: 'LOWER', locale: 'C.UTF-8' }),
  ),
  node('TfIdfVectorizer', [fed([32, 256], 'int64', [0, 3000])], {
    mode: 'TF',
    min_gram_length: 1,
    max_gram_length: 2,
    max_skip_count: 0,
    pool_int64s: [...KEYS, ...KEYS],
    ngram_counts: [0, 1000],
    ngram_indexes: times(1500, (at) => at),
  }),
];

export const CASES = [models, preprocessing, texts];
