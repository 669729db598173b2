// Classical models and strings on the general engine: what is refused, what fails in a run, and the page API.
import assert from 'node:assert/strict';
import path from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { buildPackage } from '../support/build.mjs';
import { Graph } from '../support/onnx.mjs';
import { assertClose, noise, tensor } from '../support/tensors.mjs';
import { colourNamer, floats, ML } from './classical.mjs';

const pkg = await buildPackage([], { engines: 'cpu-fixed', args: ['--any'] });
const [{ loadSession }, ort] = await Promise.all(['index.js', 'ort.js'].map((name) => import(pathToFileURL(path.join(pkg, name)))));

/** Runs one node on `x`, whose shape the model leaves open. Its first result is the output. */
async function runNode(op, attributes, x, { inputs = ['x'], type = 'float32' } = {}) {
  const g = new Graph({ opset: 20, domainOpsets: { [ML]: op === 'TreeEnsemble' ? 5 : 3 } });
  g.input('x', x.type);
  g.op(op, inputs, { domain: ML, ...attributes, out: g.output('y', type) });
  const { session } = await loadSession(g.encode(), 'cpu', { worker: false });
  try {
    return (await session.run({ x })).y;
  } finally {
    await session.release();
  }
}

const vector = (type, ...values) => tensor(type, [values.length], values);
const [ROWS, WORDS] = [noise([2, 2]), vector('string', 'a', 'b')];
const ONNX = { domain: '' };

const TREE = {
  n_targets: 1,
  nodes_treeids: [0, 0, 0],
  nodes_nodeids: [0, 1, 2],
  nodes_featureids: [1, 0, 0],
  nodes_modes: ['BRANCH_LEQ', 'LEAF', 'LEAF'],
  nodes_values: floats([0, 0, 0]),
  nodes_truenodeids: [1, 0, 0],
  nodes_falsenodeids: [2, 0, 0],
  target_treeids: [0, 0],
  target_nodeids: [1, 2],
  target_ids: [0, 0],
  target_weights: [0.25, 0.5],
};
const ENSEMBLE = {
  n_targets: 1,
  tree_roots: [0],
  nodes_featureids: [0],
  nodes_modes: vector('uint8', 0),
  nodes_splits: vector('float32', 0),
  nodes_truenodeids: [0],
  nodes_trueleafs: [1],
  nodes_falsenodeids: [1],
  nodes_falseleafs: [1],
  leaf_targetids: [0, 0],
  leaf_weights: vector('float32', 1, 2),
};
const SVC = { classlabels_ints: [0, 1], vectors_per_class: [1, 1], support_vectors: floats([1, 2, 3, 4]), coefficients: [0.5, -0.5], rho: [0.5] };
const NGRAMS = { ...ONNX, mode: 'TF', min_gram_length: 1, max_gram_length: 2, max_skip_count: 0, pool_strings: ['a', 'a', 'b'], ngram_counts: [0, 1], ngram_indexes: [0, 1] };

const tree = (change, x = ROWS) => ['TreeEnsembleRegressor', { ...TREE, ...change }, x];
const ensemble = (change) => ['TreeEnsemble', { ...ENSEMBLE, ...change }, ROWS];
const svc = (change, x = ROWS) => ['SVMClassifier', { ...SVC, ...change }, x, { type: 'int64' }];
const ngrams = (change, x = WORDS) => ['TfIdfVectorizer', { ...NGRAMS, ...change }, x];

/** By the error's code: its cause, and the arguments of `runNode`. */
const FAULTS = {
  'model-unsupported': [
    [/ZipMap.*zipmap=False/, ['ZipMap', { classlabels_int64s: [0, 1] }, ROWS, { type: { sequence: 'float32' } }]],
    [/DictVectorizer.*takes a map/, ['DictVectorizer', { string_vocabulary: ['a'] }, ROWS]],
    [/CastMap.*takes a map/, ['CastMap', {}, ROWS]],
    [/'nodes_values' has 2 elements, not 3/, tree({ nodes_values: [0.5, 0.5] })],
    [/'nodes_values' has the type int64/, tree({ nodes_values: [0, 0, 0] })],
    [/both 'nodes_values' and 'nodes_values_as_tensor'/, tree({ nodes_values_as_tensor: vector('float32', 0, 0, 0) })],
    [/more than 1048576 targets/, tree({ n_targets: 2 ** 31 - 1 })],
    [/post_transform 'SIGMOID'/, tree({ post_transform: 'SIGMOID' })],
    [/attribute 'nodes_depths'/, tree({ nodes_depths: [0, 1, 1] })],
    [/aggregate_function 4/, ensemble({ aggregate_function: 4 })],
    [/'rho' has 2 elements, not 1/, svc({ rho: [0.5, 0.5] })],
    [/'prob_b' has 0 elements, not 1/, svc({ prob_a: [0.5] })],
    [/3 elements, which do not make 2 rows/, ['LinearRegressor', { targets: 2, coefficients: floats([1, 2, 3]) }, ROWS]],
    [/the type string, but its keys have int64/, ['LabelEncoder', { keys_int64s: [1], values_floats: [0.5] }, WORDS]],
    [/the type string is not supported/, ['Scaler', { scale: [0.5] }, WORDS]],
    [/the type string is not supported/, ['Add', ONNX, WORDS, { inputs: ['x', 'x'] }]],
    [/the type string is not supported/, ['Gather', ONNX, WORDS, { inputs: [ROWS, 'x'] }]],
    [/the type string is not supported/, ['ScatterElements', { ...ONNX, reduction: 'add' }, WORDS, { inputs: ['x', vector('int64', 0, 1), 'x'] }]],
    [/mix strings and numbers/, ['Concat', { ...ONNX, axis: 0 }, WORDS, { inputs: ['x', vector('int32', 1)] }]],
  ],
  'model-malformed': [
    [/lead in a circle/, tree({ nodes_falsenodeids: [0, 0, 0] })],
    [/tree 0 has no node 7/, tree({ nodes_truenodeids: [7, 0, 0] })],
    [/tree 1 has no node 2/, tree({ target_treeids: [0, 1] })],
    [/two nodes with the id 1/, tree({ nodes_nodeids: [0, 1, 1] })],
    [/'target_ids' holds 1, but there are 1/, tree({ target_ids: [0, 1] })],
    [/'nodes_featureids' holds -1/, tree({ nodes_featureids: [-1, 0, 0] })],
    [/unknown mode 'BRANCH'/, tree({ nodes_modes: ['BRANCH', 'LEAF', 'LEAF'] })],
    [/lead in a circle/, ensemble({ nodes_trueleafs: [0] })],
    [/'nodes_falsenodeids' holds 2, but there are 2 leaves/, ensemble({ nodes_falsenodeids: [2] })],
    [/'tree_roots' holds 1/, ensemble({ tree_roots: [1] })],
    [/no set for branch 0/, ensemble({ nodes_modes: vector('uint8', 6) })],
    [/does not add up to the 2 support vectors/, svc({ vectors_per_class: [3, -1] })],
    [/n-grams of length 2/, ngrams({ ngram_counts: [0, 2] })],
    [/'ngram_indexes' holds -1/, ngrams({ ngram_indexes: [0, -1] })],
    [/an n-gram twice/, ngrams({ ngram_counts: [0], ngram_indexes: [0, 1, 2] })],
    [/declared as int32, but holds string/, ['Identity', ONNX, WORDS, { type: 'int32' }]],
  ],
  'shape-mismatch': [
    [/1 features, but its trees read 2/, tree({}, noise([3, 1]))],
    [/no matrix's/, tree({}, noise([1, 2, 2]))],
    [/3 features, but it takes 2/, svc({}, noise([1, 3]))],
    [/not one or two dimensions/, ngrams({}, tensor('string', [1, 1, 1], ['a']))],
    [/Scaler/, ['Scaler', { scale: [0.5, 1.5] }, noise([2, 1])]],
    [/LinearRegressor/, ['LinearRegressor', { coefficients: floats([1, 2, 3]) }, ROWS]],
  ],
  'invalid-value': [
    [/'b' is none of its 1 categories/, ['OneHotEncoder', { cats_strings: ['a'], zeros: 0 }, WORDS]],
    [/7 is none of its 1 categories/, ['OneHotEncoder', { cats_int64s: [1], zeros: 0 }, vector('int64', 1, 7)]],
    [/'a' is not a number/, ['Cast', { ...ONNX, to: 1 }, WORDS]],
  ],
};

for (const [code, faults] of Object.entries(FAULTS)) {
  for (const [message, node] of faults) {
    test(`${node[0]} fails with ${code}: ${message.source}`, () => assert.rejects(runNode(...node), { code, message }));
  }
}

// onnxruntime-web is wrong in the next two.
test('with votes for both of two classes, the label is that of the higher score', async () => {
  const nodes = Object.fromEntries(Object.entries(TREE).filter(([name]) => name.startsWith('nodes_')));
  const votes = { class_treeids: [0, 0, 0, 0], class_nodeids: [1, 1, 2, 2], class_ids: [0, 1, 0, 1], class_weights: [0.9, 0.1, 0.2, 0.8] };
  const rows = tensor('float32', [2, 2], [0, -1, 0, 1]);
  const y = await runNode('TreeEnsembleClassifier', { ...nodes, ...votes, classlabels_int64s: [7, -1] }, rows, { type: 'int64' });
  assert.deepEqual([...y.data], [7n, -1n]);
});

test('a target that no tree voted for has its base value', async () => {
  const forest = { ...TREE, n_targets: 2, target_ids: [0, 1], base_values: floats([10, 20]) };
  const y = await runNode('TreeEnsembleRegressor', forest, tensor('float32', [2, 2], [0, -1, 0, 1]));
  assert.deepEqual([...y.data], [10.25, 20, 10, 20.5]);
});

test('NaN is in no set', async () => {
  const member = { ...ENSEMBLE, nodes_modes: vector('uint8', 6), membership_values: vector('float32', 0, -1, NaN) };
  const y = await runNode('TreeEnsemble', member, tensor('float32', [2, 1], [0, NaN]));
  assert.deepEqual([...y.data], [1, 2]);
});

test('an empty batch gives empty results', async () => {
  const none = noise([0, 2]);
  const linear = { coefficients: floats([1, 2]), post_transform: 'PROBIT' };
  for (const [node, dims] of [[tree({}, none), [0, 1]], [svc({}, none), [0]], [['LinearRegressor', linear, none], [0, 1]]]) {
    assert.deepEqual((await runNode(...node)).dims, dims);
  }
});

test('strings cross the page API and ./ort, and bad ones are named', async () => {
  const { graph, feeds, expected } = colourNamer();
  const { session } = await loadSession(graph.encode(), 'cpu');
  assert.deepEqual(session.outputMetadata, [{ name: 'label', isTensor: true, type: 'string', shape: ['n'] }]);
  assertClose(await session.run(feeds, undefined, { transfer: true }), expected);
  const withData = (data) => session.run({ colour: { ...feeds.colour, data } });
  await assert.rejects(withData(['red', 1, '']), { code: 'input-type', message: /'colour' needs an array of strings/ });
  await assert.rejects(withData(Uint8Array.of(1, 2, 3)), { code: 'input-type' });
  await assert.rejects(withData(['red']), { code: 'input-length' });
  await session.release();

  const twin = await ort.InferenceSession.create(graph.encode());
  const { label } = await twin.run({ colour: new ort.Tensor(feeds.colour.data) });
  assert.deepEqual([label.type, await label.getData()], ['string', expected.label.data]);
  await twin.release();
});
