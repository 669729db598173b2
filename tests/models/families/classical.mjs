// The operators of `ai.onnx.ml`, TfIdfVectorizer, and strings.
import { float } from '../../support/onnx.mjs';
import { noise, tensor } from '../../support/tensors.mjs';
import {
  below, drawn, exposed, feed, floats, forestByIds, forestByPositions, ML, NAMES, pairwiseMachine, samples, times, TRANSFORMS,
} from '../classical.mjs';

const KERNELS = ['LINEAR', 'POLY', 'RBF', 'SIGMOID'];
const strings = (dims, list) => tensor('string', dims, list);

/** Strings for an odd number of classes. Returns the attribute, and the types of a classifier's results. */
function labelled(count, integerName, asStrings = count % 2 === 1) {
  return asStrings
    ? [{ classlabels_strings: NAMES.slice(0, count) }, ['string', 'float32']]
    : [{ [integerName]: times(count, (at) => 50 - 7 * at) }, ['int64', 'float32']];
}

/** ONNX Runtime leaves one of two scores unwritten after PROBIT. */
const BINARY_TRANSFORMS = TRANSFORMS.filter((name) => name !== 'PROBIT');

export const CASES = {
  'linear models'(g) {
    const x = feed(g, 'x', noise([6, 4]));
    for (const post_transform of TRANSFORMS) {
      // Scores near 0.8 are probabilities, and far from where PROBIT cancels in float32.
      const weights = (rows) => ({ coefficients: drawn(g, 4 * rows, -0.03, 0.03), intercepts: drawn(g, rows, 0.78, 0.82), post_transform });
      const [labels, types] = labelled(3, 'classlabels_ints');
      exposed(g, `three ${post_transform}`, 'LinearClassifier', ['x'], { ...weights(3), ...labels, multi_class: 1 }, types);
      exposed(g, `one target ${post_transform}`, 'LinearRegressor', ['x'], weights(1));
      exposed(g, `three targets ${post_transform}`, 'LinearRegressor', ['x'], { ...weights(3), targets: 3 });
    }
    for (const post_transform of BINARY_TRANSFORMS) {
      const [labels, types] = labelled(2, 'classlabels_ints');
      exposed(g, `two ${post_transform}`, 'LinearClassifier', ['x'], { coefficients: drawn(g, 4), intercepts: [0.1], post_transform, ...labels }, types);
    }
    const vector = feed(g, 'vector', tensor('int64', [4], [1, -2, 3, 0]));
    exposed(g, 'one sample', 'LinearClassifier', ['vector'], { coefficients: drawn(g, 4), intercepts: [0.1], classlabels_strings: ['no', 'yes'] }, ['string', 'float32']);
    return [{ ...x, ...vector }, { x: noise([1, 4], { seed: 2 }), ...vector }];
  },

  'a pipeline with more weights than stay on the host'(g) {
    const features = 100;
    const scaled = g.op('Scaler', ['x'], { domain: ML, offset: drawn(g, features), scale: drawn(g, features) });
    const [labels, types] = labelled(5, 'classlabels_ints');
    const weights = { coefficients: drawn(g, 5 * features), intercepts: drawn(g, 5), post_transform: 'SOFTMAX' };
    exposed(g, 'linear', 'LinearClassifier', [scaled], { ...weights, ...labels }, types);
    const forest = forestByIds(g, 'class', { trees: 40, depth: 6, features, leaf: () => [[below(g, 5), g.next()]] });
    exposed(g, 'forest', 'TreeEnsembleClassifier', [scaled], { ...forest, ...labels }, types);
    exposed(g, 'encoded', 'LabelEncoder', ['forest 0'], { keys_strings: [NAMES[2], ...times(99, String)], values_floats: drawn(g, 100) });
    g.domainOpsets[ML] = 2;
    return [feed(g, 'x', noise([200, features]))];
  },

  'forests that regress'(g) {
    g.domainOpsets[ML] = 3;
    const feeds = { ...feed(g, 'x', samples(g, [40, 3])), ...feed(g, 'doubles', samples(g, [40, 3], 'float64')) };
    for (const aggregate_function of ['SUM', 'AVERAGE', 'MIN', 'MAX']) {
      for (const [n_targets, doubles] of [[1, false], [3, false], [2, true]]) {
        const forest = forestByIds(g, 'target', { doubles, leaf: () => times(n_targets, (target) => [target, 2 * g.next() - 1]) });
        const base = doubles ? { base_values_as_tensor: tensor('float64', [2], [0.25, -3]) } : { base_values: drawn(g, n_targets) };
        exposed(g, `${aggregate_function} ${n_targets}`, 'TreeEnsembleRegressor', [doubles ? 'doubles' : 'x'], { ...forest, ...base, n_targets, aggregate_function });
      }
    }
    for (const post_transform of TRANSFORMS) {
      for (const n_targets of [1, 3]) {
        const forest = forestByIds(g, 'target', { leaf: () => [[below(g, n_targets), 0.01 + 0.05 * g.next()]] });
        exposed(g, `${post_transform} ${n_targets}`, 'TreeEnsembleRegressor', ['x'], { ...forest, n_targets, post_transform });
      }
    }
    for (const n_targets of [1, 2]) {
      const forest = forestByIds(g, 'target', { leaf: () => times(3, () => [0, g.next()]) });
      exposed(g, `repeated votes ${n_targets}`, 'TreeEnsembleRegressor', ['x'], { ...forest, n_targets });
    }
    return [feeds, { ...feeds, x: samples(g, [1, 3]) }];
  },

  'forests that classify'(g) {
    const feeds = { ...feed(g, 'x', samples(g, [40, 3])), ...feed(g, 'counts', samples(g, [40, 3], 'int64')) };
    const weight = (isSigned) => (isSigned ? 2 * g.next() - 1 : below(g, 3) / 10);
    const arrangements = {
      first: (isSigned) => [[0, weight(isSigned)]],
      second: (isSigned) => [[1, weight(isSigned)]],
    };
    for (const [name, votes] of Object.entries(arrangements)) {
      for (const [isSigned, bases] of [false, true].flatMap((isSigned) => times(3, (bases) => [isSigned, bases]))) {
        const [labels, types] = labelled(2, 'classlabels_int64s', bases === 1);
        const forest = forestByIds(g, 'class', { trees: 5, depth: 2, leaf: () => votes(isSigned) });
        const base = bases && { base_values: drawn(g, bases, -0.2, 0.2) };
        const post_transform = BINARY_TRANSFORMS[below(g, 3)];
        exposed(g, `${name} ${isSigned} ${bases}`, 'TreeEnsembleClassifier', ['x'], { ...forest, ...base, ...labels, post_transform }, types);
      }
    }
    for (const [classes, input, post_transform] of [[3, 'x', 'SOFTMAX'], [4, 'counts', 'SOFTMAX_ZERO'], [5, 'x', 'NONE']]) {
      const [labels, types] = labelled(classes, 'classlabels_int64s');
      const forest = forestByIds(g, 'class', { leaf: () => [[below(g, classes), g.next() - 0.8]] });
      const base = classes === 3 && { base_values: drawn(g, classes) };
      exposed(g, `${classes} classes`, 'TreeEnsembleClassifier', [input], { ...forest, ...base, ...labels, post_transform }, types);
    }
    return [feeds];
  },

  'TreeEnsemble, with sets'(g) {
    Object.assign(g, { opset: 21, domainOpsets: { [ML]: 5 } });
    const feeds = { ...feed(g, 'float32', samples(g, [40, 3])), ...feed(g, 'float64', samples(g, [40, 3], 'float64')) };
    for (const type of ['float32', 'float64']) {
      for (const choice of [0, 1, 2, 3]) {
        const forest = forestByPositions(g, { targets: 1 + choice, type, weight: () => 0.1 + g.next() });
        exposed(g, `${type} ${choice}`, 'TreeEnsemble', [type], { ...forest, aggregate_function: choice, post_transform: choice }, [type]);
      }
    }
    return [feeds];
  },

  'support vector machines'(g) {
    const features = 6;
    const x = feed(g, 'x', noise([20, features]));
    for (const [at, kernel] of KERNELS.entries()) {
      for (const [classes, probabilities] of [[2, false], [2, true], [3, true], [4, false], [5, true]]) {
        const [labels, types] = labelled(classes, 'classlabels_ints');
        const machine = pairwiseMachine(g, { classes, features, kernel, probabilities });
        exposed(g, `${kernel} ${classes} ${probabilities}`, 'SVMClassifier', ['x'], { ...machine, ...labels, post_transform: BINARY_TRANSFORMS[at] }, types);
      }
      for (const one_class of [0, 1]) {
        const machine = { n_supports: 5, support_vectors: drawn(g, 5 * features), coefficients: drawn(g, 5), rho: [0.1] };
        exposed(g, `${kernel} ${one_class}`, 'SVMRegressor', ['x'], { ...machine, kernel_type: kernel, kernel_params: floats([0.5, 1, 2]), one_class });
      }
    }
    const linear = (rows, low) => ({ coefficients: drawn(g, rows * features, low), rho: [0.1], kernel_params: floats([0, 0, 0]) });
    exposed(g, 'no vectors', 'SVMRegressor', ['x'], linear(1, -1));
    for (const [classes, low] of [[2, -1], [2, 0], [3, -1]]) {
      const [labels, types] = labelled(classes, 'classlabels_ints');
      exposed(g, `no vectors ${classes} ${low}`, 'SVMClassifier', ['x'], { ...linear(classes, low), ...labels }, types);
    }
    return [x];
  },

  'numeric preprocessing'(g) {
    const feeds = {
      ...feed(g, 'x', tensor('float32', [4, 3], [1, -2, 0.5, 0, 0, 0, -4, -1, -2, 3, 0.5, 7])),
      ...feed(g, 'gaps', samples(g, [30, 3])),
      ...feed(g, 'counts', tensor('int64', [4, 2], [1, 2n ** 40n, 3, 0, -1, 7, 2n ** 40n, 2])),
      ...feed(g, 'vector', tensor('float64', [3], [1e9 + 1, 0.1, -3])),
      ...feed(g, 'picks', tensor('int64', [2, 2], [2, 0, 1, 2])),
    };
    exposed(g, 'scaled', 'Scaler', ['x'], { offset: drawn(g, 3), scale: drawn(g, 3) });
    exposed(g, 'scaled alike', 'Scaler', ['picks'], { offset: [0.5], scale: [1.5] });
    exposed(g, 'scaled doubles', 'Scaler', ['vector'], { offset: floats([1e9, 0, 1]), scale: drawn(g, 3) });
    for (const norm of ['MAX', 'L1', 'L2']) exposed(g, norm, 'Normalizer', ['x'], { norm });
    exposed(g, 'MAX with gaps', 'Normalizer', ['gaps'], { norm: 'MAX' });
    exposed(g, 'imputed', 'Imputer', ['gaps'], { imputed_value_floats: drawn(g, 3), replaced_value_float: float(NaN) });
    exposed(g, 'imputed zeros', 'Imputer', ['x'], { imputed_value_floats: [9.5], replaced_value_float: float(0) });
    exposed(g, 'imputed counts', 'Imputer', ['counts'], { imputed_value_int64s: [5, 6], replaced_value_int64: 2n ** 40n }, ['int64']);
    exposed(g, 'binary', 'Binarizer', ['x'], { threshold: 0.5 });
    exposed(g, 'columns', 'ArrayFeatureExtractor', ['x', 'picks'], {});
    exposed(g, 'elements', 'ArrayFeatureExtractor', ['vector', 'picks'], {}, ['float64']);
    exposed(g, 'names', 'ArrayFeatureExtractor', [strings([3], NAMES.slice(0, 3)), 'picks'], {}, ['string']);
    exposed(g, 'joined', 'FeatureVectorizer', ['x', 'x', 'x'], { inputdimensions: [3, 2, 5] });
    return [feeds];
  },

  encoders(g) {
    Object.assign(g, { opset: 21, domainOpsets: { [ML]: 4 } });
    const feeds = {
      ...feed(g, 'string', strings([3, 2], [...NAMES, 'other'])),
      ...feed(g, 'int64', tensor('int64', [5], [3, -1, 2n ** 60n + 1n, 2n ** 60n, 0])),
      ...feed(g, 'float32', tensor('float32', [5], [1.5, NaN, -0, 3, 7])),
      ...feed(g, 'float64', tensor('float64', [2], [0.1, 0.2])),
    };
    const lists = { string: [...NAMES.slice(0, 3), ''], int64: [0, 3, 2n ** 60n, 3], float32: floats([NaN, 0, 1.5, 1.5]) };
    const suffixes = { string: 'strings', int64: 'int64s', float32: 'floats' };
    for (const [from, to] of Object.keys(lists).flatMap((from) => Object.keys(lists).map((to) => [from, to]))) {
      exposed(g, `${from} to ${to}`, 'LabelEncoder', [from], { [`keys_${suffixes[from]}`]: lists[from], [`values_${suffixes[to]}`]: lists[to] }, [to]);
    }
    const tensors = { keys_tensor: tensor('float64', [1], [0.1]), values_tensor: strings([1], ['tenth']), default_tensor: strings([1], ['?']) };
    exposed(g, 'tensors', 'LabelEncoder', ['float64'], tensors, ['string']);
    const categories = { cats_strings: lists.string, cats_int64s: lists.int64, default_string: NAMES[0], default_int64: 2n ** 50n };
    exposed(g, 'numbers', 'CategoryMapper', ['string'], categories, ['int64']);
    exposed(g, 'categories', 'CategoryMapper', ['int64'], categories, ['string']);
    exposed(g, 'marked strings', 'OneHotEncoder', ['string'], { cats_strings: lists.string });
    exposed(g, 'marked floats', 'OneHotEncoder', ['float32'], { cats_int64s: [7, 1, 4] });
    return [feeds];
  },

  'LabelEncoder of opset 1'(g) {
    const feeds = { ...feed(g, 'names', strings([3], ['e', 'other', ''])), ...feed(g, 'numbers', tensor('int64', [4], [2, -1, 5, 0])) };
    exposed(g, 'numbered', 'LabelEncoder', ['names'], { classes_strings: NAMES, default_int64: 9, default_string: '?' }, ['int64']);
    exposed(g, 'named', 'LabelEncoder', ['numbers'], { classes_strings: NAMES, default_int64: 9, default_string: '?' }, ['string']);
    return [feeds];
  },

  'n-grams'(g) {
    const feeds = { ...feed(g, 'ids', tensor('int32', [3, 30], () => below(g, 4))), ...feed(g, 'words', strings([25], () => NAMES[below(g, 4)])) };
    const pool = [0, 2, 1, 1, 0, 1, 2, 0, 0, 1, 2, 2, 2, 2];
    const vocabulary = { ngram_counts: [0, 2, 8], ngram_indexes: [3, 0, 6, 1, 2, 5, 4] };
    for (const [mode, min_gram_length, max_gram_length, max_skip_count] of [['TF', 1, 3, 2], ['IDF', 2, 2, 0], ['TFIDF', 1, 1, 3], ['TFIDF', 2, 3, 99]]) {
      const settings = { ...vocabulary, mode, min_gram_length, max_gram_length, max_skip_count };
      const out = (input) => g.output(`${input} ${mode} ${max_skip_count}`, 'float32');
      g.op('TfIdfVectorizer', ['ids'], { ...settings, pool_int64s: pool, weights: drawn(g, 7), out: out('ids') });
      g.op('TfIdfVectorizer', ['words'], { ...settings, pool_strings: pool.map((id) => NAMES[id]), out: out('words') });
    }
    return [feeds];
  },

  'strings that are moved'(g) {
    const x = feed(g, 'x', strings([2, 3], [...NAMES, 'f']));
    const ints = (...list) => tensor('int64', [list.length], list);
    const give = (name, op, inputs, attributes) => g.op(op, inputs, { ...attributes, out: g.output(name, 'string') });
    give('same', 'Identity', ['x']);
    give('constant', 'Constant', [], { value: strings([2], ['yes', '']) });
    give('flat', 'Reshape', [g.op('Transpose', ['x']), ints(-1)]);
    give('picked', 'Gather', ['x', ints(2, -3)], { axis: 1 });
    give('joined', 'Concat', ['x', strings([1, 3], ['p', 'q', 'r'])], { axis: 0 });
    give('cut', 'Slice', [g.op('Unsqueeze', ['x', ints(0)]), ints(-1), ints(-9), ints(2), ints(-2)]);
    give('repeated', 'Expand', ['x', ints(2, 1, 1)]);
    give('marked', 'OneHot', [ints(1, 0), tensor('int64', [], [3]), strings([2], ['off', 'on'])]);
    give('scattered', 'ScatterND', [g.op('Transpose', ['joined']), tensor('int64', [1, 2], [2, 0]), strings([1], ['new'])]);
    give('chosen', 'Where', [tensor('bool', [3], [1, 0, 1]), 'x', strings([], ['else'])]);
    return [x, { x: strings([1, 3], ['', '', 'x'.repeat(5000)]) }, { x: strings([0, 3], []) }];
  },

  'strings that are read'(g) {
    g.opset = 20;
    const feeds = {
      ...feed(g, 'x', strings([2, 3], ['a b  c', '', '  lead, trail,, ', 'one', ' ', ',a'])),
      ...feed(g, 'digits', strings([4], ['12', '-7', ' 3', '9007199254740993'])),
      ...feed(g, 'decimals', strings([6], ['1.5', '-2e-3', 'NaN', '-INF', '+.25', '1e2'])),
      ...feed(g, 'numbers', tensor('float32', [10], [0.1, -0, 100, 1e-5, 12345678, 123456789, 1e-4, NaN, -Infinity, 3e38])),
    };
    const give = (name, type, op, inputs, attributes) => g.op(op, inputs, { ...attributes, out: g.output(name, type) });
    give('equal', 'bool', 'Equal', ['x', strings([3], ['one', '', 'a'])]);
    give('joined', 'string', 'StringConcat', ['x', strings([2, 1], ['é', '!'])]);
    give('integers', 'int64', 'Cast', ['digits'], { to: 7 });
    give('written integers', 'string', 'Cast', ['integers'], { to: 8 });
    give('floats', 'float32', 'Cast', ['decimals'], { to: 1 });
    give('written floats', 'string', 'Cast', ['numbers'], { to: 8 });
    for (const [at, settings] of [{}, { maxsplit: 1 }, { delimiter: ',' }, { delimiter: ', ', maxsplit: 0 }].entries()) {
      g.op('StringSplit', ['x'], { ...settings, out: [g.output(`parts ${at}`, 'string'), g.output(`counts ${at}`, 'int64')] });
    }
    return [feeds];
  },

  StringNormalizer(g) {
    const x = feed(g, 'x', strings([1, 4], ['The', 'Quick', 'the', 'fox']), [1, 'n']);
    const variants = [{ stopwords: ['the'], is_case_sensitive: 1 }, { stopwords: ['THE'], case_change_action: 'UPPER' }, { case_change_action: 'LOWER' }];
    variants.forEach((settings, at) => g.op('StringNormalizer', ['x'], { ...settings, locale: 'C', out: g.output(`y${at}`, 'string') }));
    return [x, { x: strings([1, 1], ['the']) }];
  },
};
