// Linear models, support vector machines and preprocessing, from ai.onnx.ml; and operators on text.
import { POST_TRANSFORMS, classLabels, features, floats, forEach, inDomain } from '../recipe-parts.mjs';
import { FINITE, WORDS, isFloat, tensorOf, times } from '../values.mjs';

const SUFFIXES = { int64: 'int64', float32: 'float', string: 'string' };

const keysOf = (type) => (type === 'string' ? WORDS : [3, -1, 0, 7, 2, 100]);

function kernel(n) {
  n.need('kernel_type', 'kernel_params', 'coefficients', 'rho');
  n.attribute('kernel_type', ['LINEAR', 'POLY', 'RBF', 'SIGMOID']);
  n.set('kernel_params', [0.1, n.pick([0, 0.5]), n.pick([2, 3, 1])]);
  n.attribute('post_transform', POST_TRANSFORMS);
}

function supportVectorClassifier(n) {
  const width = features(n);
  const classes = classLabels(n, 'classlabels_ints');
  kernel(n);
  if (n.chance(0.2)) {
    n.set('coefficients', floats(n, classes * width));
    n.set('rho', floats(n, 1));
    return;
  }
  const counts = times(classes, () => n.size(3));
  const [vectors, pairs] = [counts.reduce((sum, count) => sum + count), (classes * (classes - 1)) / 2];
  n.need('vectors_per_class', 'support_vectors');
  n.set('vectors_per_class', counts);
  n.set('support_vectors', floats(n, vectors * width));
  n.set('coefficients', floats(n, (classes - 1) * vectors));
  n.set('rho', floats(n, pairs));
  if (!n.set('prob_a', floats(n, pairs))) return;
  n.need('prob_b');
  n.set('prob_b', floats(n, pairs));
}

/** Between strings and integers, in whichever direction the input's type says. */
function twoWay(n) {
  const isText = n.bind('T1', n.pick(['int64', 'string'])) === 'string';
  n.bind('T2', isText ? 'int64' : 'string');
  n.data('X', n.shape(1, 3), { among: isText ? WORDS : [0, 1, 2, 3, 7, -1] });
  n.need('classes_strings', 'cats_strings', 'cats_int64s', 'default_string', 'default_int64');
  for (const name of ['classes_strings', 'cats_strings']) n.set(name, WORDS.slice(0, 4));
  n.set('cats_int64s', [7, 0, 2, -1]);
  n.set('default_string', 'none');
  n.set('default_int64', -5);
}

function labelEncoder(n) {
  if (n.has('classes_strings')) return twoWay(n);
  const [from, to] = ['T1', 'T2'].map((variable) => n.type(variable));
  n.data('X', n.shape(1, 3), { among: keysOf(from) });
  for (const [stem, type, list] of [
    ['keys', from, keysOf(from).slice(0, 4)],
    ['values', to, keysOf(to).slice(1, 5)],
  ]) {
    const isTensor = !SUFFIXES[type] || (n.has('keys_tensor') && n.chance(0.3));
    const name = isTensor ? `${stem}_tensor` : `${stem}_${SUFFIXES[type]}s`;
    n.need(name);
    n.set(name, isTensor ? tensorOf(type, [4], list) : list);
    if (stem === 'keys') continue;
    if (!SUFFIXES[type]) n.need('default_tensor');
    if (isTensor) n.set('default_tensor', tensorOf(type, [1], keysOf(type).slice(5)));
    else n.set(`default_${SUFFIXES[type]}`, keysOf(type)[5]);
  }
}

function termFrequencies(n) {
  const type = n.type('T');
  const [a, b, c] = keysOf(type).toSpliced(2, 1);
  const pool = type === 'string' ? 'pool_strings' : 'pool_int64s';
  const shortest = n.between(1, 3);
  n.data('X', n.shape(1, 2, { filled: true, room: 100 }), { among: [a, b, c] });
  n.need(pool);
  n.set(pool, [a, b, a, b, c, a, b, b, a, b, c]);
  n.set('ngram_counts', [0, 2, 8]);
  n.set('ngram_indexes', n.axes(6, 6));
  n.set('weights', floats(n, 6));
  n.set('min_gram_length', shortest);
  n.set('max_gram_length', n.between(shortest, 3));
  n.attribute('max_skip_count', [0, 1, 5]);
  n.attribute('mode', ['TF', 'IDF', 'TFIDF']);
}

const MODELS = {
  LinearClassifier(n) {
    const width = features(n);
    const classes = classLabels(n, 'classlabels_ints');
    const rows = classes === 2 ? n.pick([2, 1]) : classes;
    n.need('intercepts');
    n.set('coefficients', floats(n, rows * width));
    n.set('intercepts', floats(n, rows));
    n.flag('multi_class');
    n.attribute('post_transform', POST_TRANSFORMS);
  },
  LinearRegressor(n) {
    n.need('coefficients', 'targets');
    const [width, targets] = [features(n), n.attribute('targets', [1, 2, 5])];
    n.set('coefficients', floats(n, targets * width));
    n.set('intercepts', floats(n, targets));
    n.attribute('post_transform', POST_TRANSFORMS);
  },
  SVMClassifier: supportVectorClassifier,
  SVMRegressor(n) {
    n.need('n_supports', 'support_vectors');
    const [width, vectors] = [features(n), n.attribute('n_supports', [1, 5, 0])];
    kernel(n);
    if (vectors) n.set('support_vectors', floats(n, vectors * width));
    n.set('coefficients', floats(n, vectors || width));
    n.set('rho', floats(n, 1));
    n.flag('one_class');
  },
  Scaler(n) {
    const count = n.pick([features(n), 1]);
    n.need('scale', 'offset');
    for (const name of ['scale', 'offset']) n.set(name, floats(n, count));
  },
  Normalizer(n) {
    features(n, { kinds: FINITE });
    n.need('norm');
    n.attribute('norm', ['MAX', 'L1', 'L2']);
  },
  Binarizer(n) {
    n.data('X', n.shape(1));
    n.attribute('threshold', [0.5, -1]);
  },
  Imputer(n) {
    const hasFloats = isFloat(n.type('T'));
    const count = n.pick([features(n, { among: [0, 1, -2, ...(hasFloats ? [NaN, 0.5] : [])] }), 1]);
    const suffix = hasFloats ? 'float' : 'int64';
    n.need(`imputed_value_${suffix}s`, `replaced_value_${suffix}`);
    n.set(
      `imputed_value_${suffix}s`,
      times(count, (at) => 10 + at),
    );
    n.attribute(`replaced_value_${suffix}`, hasFloats ? [NaN, 0, 0.5] : [0, -2]);
  },
  OneHotEncoder(n) {
    const type = n.type('T');
    const name = type === 'string' ? 'cats_strings' : 'cats_int64s';
    const categories = keysOf(type).slice(0, 4);
    n.need(name);
    n.set(name, categories);
    n.data('X', n.shape(1, 2), { among: n.flag('zeros', 1) ? keysOf(type) : categories });
  },
  ArrayFeatureExtractor(n) {
    const dims = n.shape(1, 3, { filled: true });
    n.data('X', dims);
    n.weight('Y', n.shape(0, 2, { filled: true, room: 9 }), { range: [0, dims.at(-1) - 1] });
  },
  FeatureVectorizer(n) {
    const [rows, widths] = [n.size(9), times(n.between(1, 3), () => n.size(9))];
    for (const width of widths) n.data('X', [rows, width]);
    n.need('inputdimensions');
    n.set(
      'inputdimensions',
      widths.map((width) => Math.max(1, width + n.pick([0, 0, 1, -1]))),
    );
  },
  CategoryMapper: twoWay,
  LabelEncoder: labelEncoder,
};

const PHRASES = { type: 'string', among: ['a b', '', ' cat  Dog ', 'né,a,,b', 'Cat', 'a'] };

export const RECIPES = {
  ...inDomain('ai.onnx.ml', MODELS),
  TfIdfVectorizer: termFrequencies,
  StringConcat(n) {
    const dims = n.shape(0, 3, { room: 60 });
    for (const name of ['X', 'Y']) n.data(name, n.narrowed(dims), PHRASES);
    n.returns(['string']);
  },
  ...forEach('StringSplit StringNormalizer', (n) => {
    const splits = n.op === 'StringSplit';
    n.data(
      'X',
      splits ? n.shape(0, 2, { room: 30 }) : [...n.pick([[], [1]]), n.size(9)],
      splits ? PHRASES : { among: ['a', 'cat', 'Cat', 'DOG', 'né'] },
    );
    n.attribute('delimiter', [',', ' ', '']);
    n.attribute('maxsplit', [1, 2, 0]);
    n.attribute('stopwords', [['a'], ['cat', 'DOG']]);
    n.attribute('case_change_action', ['NONE', 'LOWER', 'UPPER']);
    n.attribute('locale', ['C.UTF-8']);
    n.flag('is_case_sensitive');
    n.returns(splits ? ['string', 'int64'] : ['string']);
  }),
};
