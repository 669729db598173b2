// How far two right answers may lie apart. A graph that only moves, picks and compares elements has one answer. For any
// other, each element gets its own tolerance: the graph is run again with a little noise wherever it rounds, and the
// element may be off by a few times what that moved it. So cancellation or a near tie excuses the elements that it
// touches, and no others.
import { DTYPE } from '../support/onnx.mjs';
import { numbers } from '../support/tensors.mjs';
import { Choices } from './choices.mjs';
import { GraphBuilder } from './graph-builder.mjs';
import { allNodes, showNumber, sourcesOf } from './graph.mjs';
import { isFloat } from './values.mjs';

/** The noise, relative to a value: 16 units in the last place of a float32. */
const NOISE = { float16: 2 ** -10, float32: 2 ** -19, float64: 2 ** -46 };
/** Kernels may flush results below these to zero, or keep few of their digits. */
const TINY = { float16: 2 ** -24, float32: 2 ** -124, float64: 2 ** -1020 };
/** How many times the noise's effect an element may be off. */
const MARGIN = 2;

const set = (names) => new Set(names.trim().split(/\s+/));

const EXACT = set(`
  Abs ArgMax ArgMin BitCast Ceil CenterCropPad Clip Compress Concat ConcatFromSequence Constant ConstantOfShape DepthToSpace
  Dropout Equal Expand EyeLike Flatten Floor Gather GatherElements GatherND GlobalMaxPool Greater GreaterOrEqual Hardmax
  Identity IsInf IsNaN Less LessOrEqual Max MaxPool MaxUnpool Min Neg NonMaxSuppression NonZero OneHot Pad QuantizeLinear
  ReduceMax ReduceMin Relu Reshape ReverseSequence Round Scatter Shape Sign Size Slice SpaceToDepth Split SplitToSequence
  Squeeze TensorScatter ThresholdedRelu Tile TopK Transpose Trilu Unique Unsqueeze Where Cast CastLike
  MemcpyFromHost MemcpyToHost Crop DynamicSlice ExpandDims UnfoldTensor MaxRoiPool MaxpoolWithMask SequenceAt SequenceConstruct SequenceInsert Optional
  OptionalGetElement ArrayFeatureExtractor Binarizer FeatureVectorizer Imputer LabelEncoder OneHotEncoder`);

/** Each result is close to the function of its exact operands, so the noise goes on the result alone. */
const FUNCTIONS = set(`
  Acos Acosh Add Asin Asinh Atan Atanh Cosh DequantizeLinear Div Exp Expm1 LeakyRelu Log Log1p Mod Mul PRelu Pow Range
  Reciprocal Shrink Sinh Softsign Sqrt Sub Tan Tanh Erf Bernoulli Multinomial`);

/** Their formulas subtract numbers near 1, so the error near a result of 0 is absolute. */
const NEAR_ONE = set(`
  Sin Cos Sigmoid HardSigmoid HardSwish Elu Celu Selu Softplus Mish Swish LogSoftmax ReduceLogSumExp
  LogCumSumExp SoftmaxCrossEntropyLoss RNN GRU LSTM HannWindow HammingWindow BlackmanWindow MelWeightMatrix AffineGrid
  Gelu BiasGelu FastGelu QuickGelu GemmFastGelu DynamicQuantizeLSTM FusedConv FusedGemm CausalConvWithState
  RandomNormal RandomNormalLike RandomUniform RandomUniformLike LinearClassifier LinearRegressor SVMClassifier SVMRegressor
  TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor ParametricSoftplus ScaledSiLU CDist`);

/** The same error in a gate, which then multiplies another operand. */
const GATED = set('SwiGLU GeGLU BiasSplitGelu GatedRMSNorm GatedAdd LinearAttentionGate');

/** Their weights come from rounded coordinates or angles, so the error is relative to the input's elements, not the result. */
const INTERPOLATING = set('Resize Upsample GridSample RoiAlign DeformConv CropAndResize DFT STFT');

/** Sums of integer products, which no noise reaches. They may be taken in floats, where their terms are about 100. */
const OF_INTEGERS = set('QGemm MatMulIntegerToFloat DynamicQuantizeMatMul QAttention');

/** Inputs that decide a shape, or a branch of the formula. */
const NEVER_SHAKEN = {
  Resize: ['roi', 'scales'],
  Upsample: ['scales'],
  TreeEnsemble: ['X'],
  TreeEnsembleClassifier: ['X'],
  TreeEnsembleRegressor: ['X'],
  MelWeightMatrix: ['lower_edge_hertz', 'upper_edge_hertz'],
};

const hasFloats = ({ inputs, outputs }) => [...inputs, ...outputs].some((value) => isFloat(value?.type));

/** float16 is held as float32 between nodes, here and in the peer, so a cast to it may or may not round. */
const castsToHalf = (node) => node.op.startsWith('Cast') && node.outputs[0].type === 'float16';
const rounds = (node) => castsToHalf(node) || (!EXACT.has(node.schema.name) && hasFloats(node));

export const isExact = (graph) => !allNodes(graph).some(rounds);

const largestOf = ({ value }) =>
  numbers(value).reduce((most, x) => (Number.isFinite(x) ? Math.max(most, Math.abs(x)) : most), 0);

function largestFinite(graph) {
  const floats = sourcesOf(graph).filter(({ type }) => isFloat(type));
  return Math.max(0, ...floats.map(largestOf));
}

/** The least size of the numbers that an operator rounds, however small its result is. */
function floorOf({ schema: { name }, attributes, inputs }, graph) {
  // Near 0, the probit's formula is the root of a difference that cancels.
  if (['PROBIT', 4].includes(attributes.post_transform)) return 50;
  if (INTERPOLATING.has(name)) return 4 * largestFinite(graph);
  // Winograd's transforms mix a tile's pixels. The engine does without them where pixels are larger than this.
  const [, channels, ...kernel] = (/^(Fused)?Conv$/.test(name) && inputs[1].value?.dims) || [];
  if (String(kernel) === '3,3')
    return 6 * Math.sqrt(channels) * Math.min(largestFinite(graph), 256) * Math.min(largestOf(inputs[1]), 2);
  if (GATED.has(name)) return Math.min(largestFinite(graph), 100);
  if (OF_INTEGERS.has(name)) return 100;
  return NEAR_ONE.has(name) ? 1 : 0;
}

/** `graph`, with noise on what its nodes round. Each run draws other noise. */
export function shaken(graph, { hasRandomUniform = true } = {}) {
  const g = new GraphBuilder(new Choices(0), graph.opsets, 'shaken_');
  const seeds = g.choices.stream();
  const outputs = new Set(graph.outputs);

  function noiseLike(value, reach) {
    const seed = Math.floor(seeds() * 2 ** 24);
    if (hasRandomUniform) return g.op('RandomUniformLike', [value], { low: -reach, high: reach, seed });
    // Dropout makes each element 0 or twice what it was.
    const middle = g.op('Expand', [g.number(value.type, reach), g.op('Shape', [value], { type: 'int64' })]);
    return g.op('Sub', [g.op('Dropout', [middle, g.number('float32', 0.5), g.number('bool', 1)], { seed }), middle]);
  }

  function shake(value, floor = 0) {
    if (!isFloat(value?.type)) return value;
    const type = value.type === 'float16' ? 'float32' : value.type;
    // Some of the reference's operators return a wider type than they should, so this is never left out.
    const wide = g.op('Cast', [value], { to: DTYPE[type], type });
    const noise = (reach) => noiseLike(wide, reach);
    const scaled = g.op('Mul', [wide, g.op('Add', [noise(NOISE[value.type]), g.number(type, 1)])]);
    const moved = floor ? g.op('Add', [scaled, noise(floor * NOISE[value.type])]) : scaled;
    return type === value.type ? moved : g.op('Cast', [moved], { to: DTYPE[value.type], type: value.type });
  }

  for (const node of graph.nodes) {
    if (!rounds(node)) {
      g.nodes.push(node);
      continue;
    }
    const { name, inputs: formals } = node.schema;
    const isKept = (at) => FUNCTIONS.has(name) || castsToHalf(node) || NEVER_SHAKEN[name]?.includes(formals[at]?.name);
    const inputs = node.inputs.map((input, at) => (isKept(at) ? input : shake(input)));
    // The peer infers the shapes of its caches wrongly, and gives them unfit buffers unless they are outputs.
    const isCache = (at) => name === 'GroupQueryAttention' && at > 0;
    for (const cache of node.outputs.filter((_, at) => isCache(at))) outputs.add(cache);
    const results = node.outputs.map((output, at) =>
      isFloat(output?.type) && !isCache(at) ? g.value(output.type) : output,
    );
    g.nodes.push({ ...node, inputs, outputs: results });

    for (const [at, result] of results.entries()) {
      if (result === node.outputs[at]) continue;
      shake(result, floorOf(node, graph));
      g.nodes.at(-1).outputs = [node.outputs[at]];
    }
  }
  return { ...graph, constants: [...graph.constants, ...g.constants], nodes: g.nodes, outputs: [...outputs] };
}

const label = (value) => value && `${value.type}[${value.dims}]`;
const same = (a, b) => a === b || Object.is(a, b);

function isNear(actual, expected, type, variants) {
  const all = [expected, ...variants];
  if (all.some((variant) => same(variant, actual))) return true;
  if (type === 'string') return false;
  if (!isFloat(type)) return all.some((variant) => variant < actual) && all.some((variant) => variant > actual);
  // Noise that takes a result far from overflow to infinity leaves it no digits at all.
  if (Math.abs(expected) < 1e30 && all.some((variant) => Math.abs(variant) === Infinity))
    return Number.isFinite(actual);
  const finite = all.filter(Number.isFinite);
  const spread = Math.max(...finite.map((variant) => Math.abs(variant - finite[0])));
  return Math.abs(actual - finite[0]) <= MARGIN * Math.max(spread, NOISE[type] * Math.abs(finite[0])) + TINY[type];
}

/**
 * Where `actual` outputs fit none of `answers`: `[{ output, index, actual, expected, text }]`, without `index` if the
 * type or shape is wrong. An answer is `{ outputs, variants }`, where `variants` are the outputs of shaken runs.
 */
export function mismatches(actual, answers, { exact }) {
  return Object.keys(answers[0].outputs).flatMap((output) => {
    const given = actual[output];
    const fitting = answers.filter(({ outputs }) => label(outputs[output]) === label(given));
    if (!fitting.length)
      return [{ output, text: `${output} is ${label(given)}, not ${label(answers[0].outputs[output])}` }];

    const columns = fitting.map(({ outputs, variants = [] }) => ({
      expected: numbers(outputs[output]),
      variants: variants
        .map((run) => run[output])
        .filter((value) => label(value) === label(given))
        .map(numbers),
    }));
    const fits = (element, index, { expected, variants }) =>
      same(element, expected[index]) ||
      (!exact &&
        isNear(
          element,
          expected[index],
          given.type,
          variants.map((run) => run[index]),
        ));
    const found = [];
    numbers(given).forEach((element, index) => {
      if (columns.some((column) => fits(element, index, column))) return;
      const expected = columns[0].expected[index];
      found.push({
        output,
        index,
        actual: element,
        expected,
        text: `${output}[${index}] is ${showNumber(element)}, not ${showNumber(expected)}`,
      });
    });
    return found;
  });
}
