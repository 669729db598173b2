// The known differences. Each is a result that the specification leaves open, a fault of the peer or the reference, or a
// documented limit that ends in a clear refusal. A wrong result of ours never belongs here.
// Faults of the peer on which the reference sides with us need no entry; docs/operators.md lists those that users meet.
// `applies` gets what the judge found: `{ graph, engine, fault, text, mismatches, peer }`, where `peer` has
// its `outputs` or its `error`.
import { numbers } from '../support/tensors.mjs';
import { allNodes, sourcesOf } from './graph.mjs';
import { isFloat } from './values.mjs';

const hasNode = ({ graph }, ops, test = () => true) =>
  allNodes(graph).some((node) => ops.test(node.schema.name) && test(node));
const hasElement = ({ graph }, test) =>
  sourcesOf(graph).some(({ type, value }) => isFloat(type) && numbers(value).some((x) => test(x, type)));
const hasLargeInteger = ({ graph }) =>
  sourcesOf(graph).some(({ type, value }) => isInteger(type) && value.data.some((x) => x > 2 ** 30 || x < -(2 ** 30)));
const hasNonFinite = ({ value }) => Boolean(value) && !numbers(value).every(Number.isFinite);
const isEmpty = ({ value }) => value.data.length === 0;
/** Whether the shapes agree, and every element that differs passes `test`. */
function differsOnly({ mismatches }, test) {
  const plain = (element) => (typeof element === 'bigint' ? Number(element) : element);
  return mismatches?.every(
    ({ index, actual, expected }) => index !== undefined && test({ actual: plain(actual), expected: plain(expected) }),
  );
}

const hasOnlyReference = ({ peer, fault }) => Boolean(peer.error) && ['value', 'shape'].includes(fault);

const refusal = (ops, reason) => (finding) =>
  finding.fault === 'refusal' && hasNode(finding, ops) && reason.test(finding.text);

const takes = (test) => (node) => test(node.inputs[0].type);
const isInteger = (type) => /int/.test(type);
const isNotFinite = ({ actual, expected }) => !Number.isFinite(actual) || !Number.isFinite(expected);

/** The square of such a number is infinite. */
const OVERFLOWING = { float16: 256, float32: 2 ** 64, float64: 2 ** 512 };
const isHuge = (x, type) => Number.isFinite(x) && Math.abs(x) >= OVERFLOWING[type];

const isSubnormal = (x) => x !== 0 && Math.abs(x) < 2 ** -126;
/** Their result for 0 is far from that for a subnormal number. */
const TELLS_ZERO_APART =
  /^(Sign|Ceil|Floor|Log|Div|Mod|Pow|Reciprocal|Sqrt|Cast\w*|Equal|Less\w*|Greater\w*|Arg\w+|Hardmax|Binarizer)$/;

const SUMS =
  /^(Reduce(Sum|Mean|L\w+|Prod|SumSquare)|Cum\w+|\w*MatMul|\w*Gemm|Einsum|\w*Conv\w*|(Global)?(Average|Lp)Pool|Sum|Mean|\w+Loss|Scatter\w+)$/;

function hasLoneScore({ intercepts, class_ids: classes, vectors_per_class: vectors, prob_a: calibration }) {
  return intercepts?.length === 1 || classes?.some(Boolean) === false || (vectors?.length === 2 && !calibration);
}

function hasTwoVotedClasses({ attributes }) {
  const labels = attributes.classlabels_int64s ?? attributes.classlabels_strings;
  return labels.length === 2 && new Set(attributes.class_ids).size === 2;
}

/** Whether a forest has base values, and a leaf with weights for fewer targets than those. */
function lacksVotes({ attributes }) {
  const baseValues = attributes.base_values ?? attributes.base_values_as_tensor?.data ?? [];
  const leaves = attributes.nodes_modes.filter((mode) => mode === 'LEAF');
  return attributes.target_ids.length < leaves.length * baseValues.length;
}

function hasInexactScale({ schema, inputs, attributes }) {
  const given = inputs[schema.inputs.findIndex(({ name }) => name === 'scales')];
  return (attributes.scales ?? given?.value.data)?.some((scale) => scale % 0.5);
}

function cropsUnscaledAxis({ inputs: [, roi, scales] }) {
  const [bounds, factors] = [roi, scales].map((input) => [...(input?.value.data ?? [])]);
  return (
    bounds.length > 0 &&
    factors.some((factor, axis) => factor === 1 && (bounds[axis] !== 0 || bounds[axis + factors.length] !== 1))
  );
}

function isBetweenNodes({ inputs, outputs }, graph) {
  return !inputs[0].value && !graph.outputs.includes(outputs[0]);
}

export const KNOWN = [
  {
    name: 'overflow on the way to a sum or a product',
    reason: 'Whether partial results overflow depends on their order and their width, which no specification fixes.',
    applies: (finding) => hasNode(finding, SUMS) && hasElement(finding, isHuge) && differsOnly(finding, isNotFinite),
  },
  {
    name: 'overflow under a fused activation',
    reason: 'The same, where an activation then turns the infinity of either sign into a finite number.',
    applies: (finding) =>
      hasNode(finding, /^Fused(Conv|Gemm)$/) && hasElement(finding, isHuge) && finding.mismatches?.some(isNotFinite),
  },
  {
    name: "overflow inside GELU's formula",
    reason: 'Written out, it may double a number before it halves it. The fused function gives the finite result.',
    applies: (finding) =>
      hasNode(finding, /^(Erf|Tanh)$/) &&
      differsOnly(finding, ({ actual, expected }) => Math.abs(expected) === Infinity && Math.abs(actual) > 1.7e38),
  },
  {
    name: 'the shape of what a Loop of no iterations collects',
    reason:
      'The specification is silent. Both sides give 0 for a size that they could not infer, and infer differently.',
    applies: (finding) =>
      hasNode(
        finding,
        /^Loop$/,
        ({ inputs, outputs }) =>
          outputs.length > 2 && inputs.slice(0, 2).some((limit) => limit && !limit.value.data[0]),
      ) &&
      finding.mismatches?.every(
        ({ output, actual }) => finding.peer.outputs?.[output].data.length === 0 || Number(actual) === 0,
      ),
  },
  {
    name: 'a bias beside a padding mask',
    reason:
      'In a row whose keys are all masked, scores are rounded near -10000, so the order of the two additions shows in the fourth digit.',
    applies: (finding) =>
      hasNode(
        finding,
        /^(MultiHead)?Attention$/,
        ({ schema, inputs }) => schema.domain && inputs[5] && inputs[schema.name === 'Attention' ? 3 : 4],
      ) && differsOnly(finding, ({ actual, expected }) => Math.abs(actual - expected) < 4e-3),
  },
  {
    name: "the reference's sums of large integers",
    reason: 'Its ReduceMean wraps round in their type, and its Gemm goes through floats. Ours are exact.',
    applies: (finding) =>
      hasOnlyReference(finding) &&
      hasNode(finding, /^(ReduceMean|Gemm)$/, takes(isInteger)) &&
      hasLargeInteger(finding),
  },
  {
    name: 'a weight that is not finite, over padding',
    reason:
      'The specification does not say whether the zeros around and between the pixels are multiplied, which gives NaN.',
    applies: (finding) =>
      hasNode(finding, /Conv(Transpose)?$/, ({ inputs }) => hasNonFinite(inputs[1])) &&
      differsOnly(finding, isNotFinite),
  },
  {
    name: 'statistics of float64 in float32',
    reason: 'The peer and the reference take them in the `stash_type` or the `softmax_precision`. We keep all digits.',
    applies: (finding) =>
      hasNode(
        finding,
        /^((Group|Layer|RMS)Normalization|Attention)$/,
        takes((type) => type === 'float64'),
      ) &&
      differsOnly(
        finding,
        ({ actual, expected }) => Math.abs(actual - expected) <= 1e-4 * Math.max(1, Math.abs(expected)),
      ),
  },
  {
    name: 'subnormal numbers on a GPU',
    reason: 'WebGPU lets a device flush them to zero.',
    applies: (finding) =>
      finding.engine === 'webgpu' &&
      ['value', 'unlike the CPU'].includes(finding.fault) &&
      hasElement(finding, (x, type) => type === 'float32' && isSubnormal(x)) &&
      (differsOnly(finding, ({ expected }) => isSubnormal(expected)) || hasNode(finding, TELLS_ZERO_APART)),
  },
  {
    name: 'underflow on the way to a product',
    reason: 'A running product that was once subnormal has lost digits, unless it is kept in float64.',
    applies: (finding) =>
      hasNode(finding, /^(Cum|Reduce)Prod$/) &&
      hasElement(finding, (x) => x !== 0 && Math.abs(x) < 1e-19) &&
      differsOnly(
        finding,
        ({ actual, expected }) =>
          !expected ||
          !Number.isFinite(expected) ||
          Math.abs(expected) < 1e-15 ||
          Math.abs(actual / expected - 1) < 0.5,
      ),
  },
  {
    name: 'overflow of a variance',
    reason:
      'The specification takes it in float32, as we do. The peer takes it in float64, or as a difference of two infinities.',
    applies: (finding) =>
      finding.fault === 'value' &&
      hasNode(finding, /Normalization$/) &&
      hasElement(finding, (x, type) => type !== 'float16' && isHuge(x, type)),
  },
  {
    name: 'NaN in the window of a pool',
    reason:
      'The specification is silent. We pass it on, as PyTorch and Max do. The reference drops it, and the peer drops it in some positions.',
    applies: (finding) =>
      hasNode(finding, /Pool$|^MaxpoolWithMask$/) &&
      hasElement(finding, Number.isNaN) &&
      differsOnly(finding, ({ actual }) => Number.isNaN(actual)),
  },
  {
    name: 'MaxPool of negative infinities',
    reason: 'The peer starts from the lowest finite number, and so never gives an infinity.',
    applies: (finding) =>
      hasNode(finding, /MaxPool$|^MaxpoolWithMask$/) &&
      differsOnly(
        finding,
        ({ actual, expected }) =>
          Number.isNaN(actual) || (Math.abs(actual) === Infinity && Math.abs(expected) > 3.4e38),
      ),
  },
  {
    name: 'QuantizeLinear of NaN, or far outside its range',
    reason:
      'NaN has no code. The specification saturates other numbers, as we do, but the peer and the reference overflow an int32 first.',
    applies: (finding) =>
      finding.fault === 'value' &&
      hasNode(finding, /^QuantizeLinear$/) &&
      hasElement(finding, (x, type) => isHuge(x, type) || !(Math.abs(x) < 1e7)),
  },
  {
    name: 'float32 constants in a float64 formula',
    reason: 'The peer and the reference round constants or steps of these functions to float32.',
    applies: (finding) =>
      hasNode(
        finding,
        /^(Erf|HardSwish|\w*Gelu|GeGLU|Selu|\w+Window|TreeEnsemble)$/,
        ({ outputs }) => outputs[0].type === 'float64',
      ) &&
      differsOnly(
        finding,
        ({ actual, expected }) => Math.abs(actual - expected) <= 3e-7 * Math.max(1, Math.abs(expected)),
      ),
  },
  {
    name: 'a real function of integers',
    reason:
      'The specification allows these types, but does not say where results are rounded, or what the logarithm of a negative sum is.',
    applies: (finding) =>
      finding.fault === 'value' && hasNode(finding, /^(Erf|ReduceLogSum|ReduceLogSumExp)$/, takes(isInteger)),
  },
  {
    name: "the peer's quantised products with a depth of 0",
    reason: 'It leaves the result unwritten.',
    applies: (finding) =>
      finding.fault === 'value' &&
      hasNode(finding, /^(QGemm|DynamicQuantizeMatMul|MatMulIntegerToFloat)$/) &&
      sourcesOf(finding.graph).some(isEmpty),
  },
  {
    name: "the peer's SAME padding with dilations",
    reason: 'Its pools pad for the undilated window, so their result is smaller than the specification says.',
    applies: (finding) =>
      ['shape', 'value'].includes(finding.fault) &&
      hasNode(
        finding,
        /Pool$/,
        ({ attributes }) => attributes.auto_pad?.startsWith('SAME') && attributes.dilations?.some((each) => each > 1),
      ),
  },
  {
    name: "the peer's SAME padding with long strides",
    reason:
      'Where a stride exceeds the window it pads by a negative amount, which shifts the windows. The specification pads by 0.',
    applies: (finding) =>
      finding.fault === 'value' &&
      hasNode(
        finding,
        /Pool$/,
        ({ attributes }) =>
          attributes.auto_pad?.startsWith('SAME') &&
          attributes.strides?.some((stride, axis) => stride > attributes.kernel_shape[axis]),
      ),
  },
  {
    name: "the peer's MatMulNBits with g_idx",
    reason: 'It ignores packed zero points then, and reads weights of 2 bits as if they had 4.',
    applies: (finding) =>
      finding.fault === 'value' &&
      hasNode(
        finding,
        /^MatMulNBits$/,
        ({ inputs, attributes }) => inputs[4] && (inputs[3]?.type === 'uint8' || attributes.bits === 2),
      ),
  },
  {
    name: "the peer's MatMulBnb4 without transB",
    reason: 'It transposes the weights whatever the attribute says.',
    applies: (finding) =>
      ['value', 'shape'].includes(finding.fault) &&
      hasNode(finding, /^MatMulBnb4$/, ({ attributes }) => attributes.transB === 0),
  },
  {
    name: "the peer's MoE between two other nodes",
    reason: 'It then gives the result of an input of zeros. In float16 it puts the node between two casts itself.',
    applies: (finding) =>
      finding.fault === 'value' &&
      hasNode(finding, /^MoE$/, (node) => node.inputs[0].type === 'float16' || isBetweenNodes(node, finding.graph)),
  },
  {
    name: "the peer's DynamicQuantizeLSTM without Y",
    reason:
      'The states of finished sequences count in the range that it quantises by, unless Y is an output. We give the results that it has with Y.',
    applies: (finding) =>
      hasNode(finding, /^DynamicQuantizeLSTM$/, ({ inputs, outputs }) => inputs[4] && !outputs[0]) &&
      differsOnly(finding, ({ actual, expected }) => Math.abs(actual - expected) < 0.02),
  },
  {
    name: "the peer's PROBIT of a lone score",
    reason: 'With two labels, it leaves half of the scores unwritten.',
    applies: (finding) =>
      finding.fault === 'value' &&
      hasNode(
        finding,
        /Classifier$/,
        ({ attributes }) => attributes.post_transform === 'PROBIT' && hasLoneScore(attributes),
      ),
  },
  {
    name: "the reference's forests with MIN or MAX",
    reason: 'A target that no leaf had a weight for keeps the largest or lowest number. The peer gives 0.',
    applies: (finding) =>
      hasOnlyReference(finding) &&
      hasNode(
        finding,
        /^TreeEnsemble$/,
        ({ attributes }) => attributes.aggregate_function >= 2 && attributes.n_targets > 1,
      ),
  },
  {
    name: "the reference's nearest pixel at a tie",
    reason:
      'It takes coordinates in float64, where a scale such as 1.7 falls beside the tie that it meets in float32. We follow the peer.',
    applies: (finding) =>
      hasOnlyReference(finding) &&
      hasNode(
        finding,
        /^(Resize|Upsample)$/,
        (node) => (node.attributes.mode ?? 'nearest') === 'nearest' && hasInexactScale(node),
      ),
  },
  {
    name: "the reference's zero among strings",
    reason: "It fills with the text '0'. We fill with the empty string, as the specification of Pad does.",
    applies: (finding) =>
      hasOnlyReference(finding) && differsOnly(finding, ({ actual, expected }) => actual === '' && expected === '0'),
  },
  {
    name: "the peer's QLinearSoftmax past its range",
    reason: 'Where the zero point puts a probability beyond the last code, it wraps round. We saturate.',
    applies: (finding) =>
      hasNode(finding, /^QLinearSoftmax$/, ({ inputs }) => ![0, -128].includes(inputs[4].value.data[0])) &&
      differsOnly(finding, ({ actual }) => [127, 255].includes(actual)),
  },
  {
    name: "the peer's mean of a row with an infinity",
    reason: 'It updates a running mean, which becomes NaN.',
    applies: (finding) =>
      hasNode(finding, /LayerNormalization$/, ({ outputs }) => outputs[1]) &&
      hasElement(finding, (x) => Math.abs(x) === Infinity) &&
      differsOnly(finding, ({ expected }) => Number.isNaN(expected)),
  },
  {
    name: 'Hardmax of NaN',
    reason:
      'The specification is silent. We mark the first NaN, like ArgMax and the reference, which cannot judge the older opsets.',
    applies: (finding) =>
      finding.fault === 'value' &&
      hasNode(finding, /^Hardmax$/, ({ schema }) => schema.since < 13) &&
      hasElement(finding, Number.isNaN),
  },
  {
    name: "the reference's MaxPool with uneven pads",
    reason: 'Without strides and dilations, it reads them as a pair for each axis.',
    applies: (finding) =>
      hasOnlyReference(finding) && hasNode(finding, /^MaxPool$/, ({ attributes }) => new Set(attributes.pads).size > 1),
  },
  {
    name: "the reference's classical models on a vector",
    reason: 'It gives a vector. The specification and the peer give a matrix of one row.',
    applies: (finding) =>
      hasOnlyReference(finding) && finding.fault === 'shape' && hasNode(finding, /^Linear(Regressor|Classifier)$/),
  },
  {
    name: "the reference's interpolation of integers",
    reason:
      'The specification does not say how the result is rounded. We truncate like the peer, and the reference rounds to the nearest.',
    applies: (finding) =>
      hasOnlyReference(finding) &&
      hasNode(
        finding,
        /^(Resize|Upsample)$/,
        ({ inputs, attributes }) => isInteger(inputs[0].type) && ['linear', 'cubic'].includes(attributes.mode),
      ),
  },
  {
    name: "the peer's Bernoulli",
    reason: "It runs the schema's function, which gives 1 with the probability 1 - p. We follow the text.",
    applies: (finding) => finding.fault === 'value' && hasNode(finding, /^Bernoulli$/),
  },
  {
    name: "the reference's classical models on integers",
    reason: "It rounds their coefficients and results to the input's type.",
    applies: (finding) => hasOnlyReference(finding) && hasNode(finding, /Regressor$|Classifier$/, takes(isInteger)),
  },
  {
    name: "the reference's LinearRegressor without intercepts",
    reason: 'It adds NaN in their place.',
    applies: (finding) =>
      hasOnlyReference(finding) && hasNode(finding, /^LinearRegressor$/, ({ attributes }) => !attributes.intercepts),
  },
  {
    name: "the numbers of TreeEnsemble's transforms",
    reason:
      'We follow the peer, which takes 1 for the logistic function and 2 for softmax. The reference has them the other way round.',
    applies: (finding) =>
      hasOnlyReference(finding) &&
      hasNode(finding, /^TreeEnsemble$/, ({ attributes }) => [1, 2].includes(attributes.post_transform)),
  },
  {
    name: "the reference's stop words",
    reason: 'Without `is_case_sensitive` it still compares their case. The specification and the peer do not.',
    applies: (finding) =>
      hasOnlyReference(finding) &&
      hasNode(finding, /^StringNormalizer$/, ({ attributes }) => attributes.stopwords && !attributes.is_case_sensitive),
  },
  {
    name: "the peer's Range of floats",
    reason: 'It adds the step again and again, and so drifts. We multiply, as the specification does.',
    applies: (finding) =>
      hasNode(finding, /^Range$/, takes(isFloat)) &&
      differsOnly(
        finding,
        ({ actual, expected }) => Math.abs(actual - expected) < 1e-4 * Math.max(1, Math.abs(expected)),
      ),
  },
  {
    name: 'an infinity times a gate that is almost 0',
    reason: 'Where the gate is rounded to 0 the product is NaN, and elsewhere it is infinite.',
    applies: (finding) =>
      hasNode(finding, /GLU$/) &&
      differsOnly(
        finding,
        ({ actual, expected }) =>
          !Number.isFinite(actual) && !Number.isFinite(expected) && Number.isNaN(actual) !== Number.isNaN(expected),
      ),
  },
  {
    name: "the peer's sets in TreeEnsemble",
    reason: 'It finds NaN in some sets that hold 0.',
    applies: (finding) =>
      finding.fault === 'value' &&
      hasElement(finding, Number.isNaN) &&
      hasNode(finding, /^TreeEnsemble$/, ({ attributes }) => attributes.membership_values?.data.includes(0)),
  },
  {
    name: "the reference's Scan of opset 8",
    reason: 'It runs the later form, which has no batch axis.',
    applies: (finding) => hasOnlyReference(finding) && hasNode(finding, /^Scan$/, ({ schema }) => schema.since === 8),
  },
  {
    name: "the peer's region along an axis that keeps its size",
    reason: 'Its Resize ignores `roi` where the scale is 1. The specification crops there too.',
    applies: (finding) => finding.fault === 'value' && hasNode(finding, /^Resize$/, cropsUnscaledAxis),
  },
  {
    name: 'a recurrent state that grows without bound',
    reason: "Under such activations the peer's formulas overflow sooner than ours.",
    applies: (finding) =>
      hasNode(finding, /(RNN|GRU|LSTM)$/, ({ attributes }) => attributes.activations?.includes('Softplus')) &&
      finding.mismatches?.some(({ expected }) => typeof expected === 'number' && !Number.isFinite(expected)),
  },
  {
    name: "the reference's text of a whole float",
    reason: "It writes '100.0'. The peer writes '100', as we do, and the specification allows either.",
    applies: (finding) =>
      hasOnlyReference(finding) &&
      hasNode(finding, /^Cast/) &&
      differsOnly(
        finding,
        ({ actual, expected }) => typeof actual === 'string' && Object.is(Number(actual), Number(expected)),
      ),
  },
  {
    name: "the reference's sets in TreeEnsemble",
    reason: 'It takes a member of 0 for the end of its set.',
    applies: (finding) =>
      hasOnlyReference(finding) &&
      hasNode(finding, /^TreeEnsemble$/, ({ attributes }) => attributes.membership_values?.data.includes(0)),
  },
  {
    name: "the peer's forests with votes for both of two classes",
    reason: 'It chooses the second whenever its score is positive, and gives 0 or 1 for any integer labels.',
    applies: (finding) =>
      finding.fault === 'value' && !finding.peer.error && hasNode(finding, /^TreeEnsembleClassifier$/, hasTwoVotedClasses),
  },
  {
    name: "the peer's base values",
    reason: 'It leaves out the base value of a target that no tree voted for. The specification adds it.',
    applies: (finding) =>
      hasNode(finding, /^TreeEnsembleRegressor$/, lacksVotes) && finding.fault === 'value' && !finding.peer.error,
  },
  {
    name: "the reference's binary forests",
    reason:
      'With one score, it takes the other for its complement even where weights are negative. The peer negates it.',
    applies: (finding) =>
      hasOnlyReference(finding) &&
      hasNode(finding, /^TreeEnsembleClassifier$/, ({ attributes }) => !attributes.class_ids.some(Boolean)),
  },
  {
    name: "the reference's SequenceInsert at the end",
    reason: 'It wraps the position behind the last tensor round to 0.',
    applies: (finding) =>
      hasOnlyReference(finding) && hasNode(finding, /^SequenceInsert$/, ({ inputs }) => inputs[2]?.value.data[0] > 1),
  },
  {
    name: "the reference's Softmax before opset 13",
    reason: 'It works along one axis, as later opsets do. The specification joins all axes from that one on.',
    applies: (finding) =>
      hasOnlyReference(finding) &&
      hasNode(finding, /^(Softmax|LogSoftmax|Hardmax)$/, ({ schema }) => schema.since < 13),
  },
  {
    name: "the reference's cubic GridSample at a border",
    reason: 'It moves a point outside the input onto the border. The peer and PyTorch move each tap of the filter.',
    applies: (finding) =>
      hasOnlyReference(finding) &&
      hasNode(finding, /^GridSample$/, ({ attributes }) => attributes.mode === 'cubic' && attributes.padding_mode === 'border'),
  },
  {
    name: "the reference's StringNormalizer",
    reason: 'It also takes the accents off letters.',
    applies: (finding) =>
      hasOnlyReference(finding) &&
      differsOnly(finding, ({ actual, expected }) => actual.normalize?.('NFD').replace(/\p{M}/gu, '') === expected),
  },
  {
    name: "the reference's scores before a soft cap",
    reason:
      'With a `qk_matmul_output_mode` of 0 it gives the capped scores. The specification and the peer give the raw ones.',
    applies: (finding) =>
      hasOnlyReference(finding) &&
      hasNode(
        finding,
        /^Attention$/,
        ({ attributes, outputs }) => outputs[3] && attributes.softcap && !attributes.qk_matmul_output_mode,
      ),
  },
  {
    name: "the reference's scales for each filter",
    reason: 'QLinearConv and ConvInteger broadcast them as if there were two spatial axes.',
    applies: (finding) =>
      hasOnlyReference(finding) &&
      hasNode(finding, /^(QLinearConv|ConvInteger)$/, ({ inputs }) =>
        inputs.some((input) => input?.value && ![0, 1, 4].includes(input.value.dims.length)),
      ),
  },
  {
    name: "the reference's MaxPool with SAME_LOWER",
    reason: 'It rounds the size of the result down, and the specification rounds it up.',
    applies: (finding) =>
      hasOnlyReference(finding) &&
      hasNode(finding, /^MaxPool$/, ({ attributes }) => attributes.auto_pad === 'SAME_LOWER'),
  },
  {
    name: 'limit: float64 in the operators that sample images',
    reason: 'Their kernels exist for float32 alone. docs/operators.md states it, and the refusal names the type.',
    applies: refusal(/^(AffineGrid|DeformConv|GridSample|RoiAlign)$/, /the type float64 is not supported/),
  },
  {
    name: 'limit: Unique of strings',
    reason: 'Inside a graph a string is a handle, which has no order. docs/operators.md states it.',
    applies: refusal(/^Unique$/, /the type string is not supported/),
  },
  {
    name: 'limit: GridSample of a volume with no declared shapes',
    reason: 'It is taken for an image, and the run ends in an error. docs/operators.md states it.',
    applies: (finding) =>
      finding.graph.inputs.some(({ shape, value }) => !shape && value.dims.length === 5) &&
      refusal(/^GridSample$/, /^shape-mismatch/)(finding),
  },
  {
    name: 'limit: an input with no declared shape',
    reason:
      'The rank decides what these nodes compute. docs/operators.md states it, and the refusal asks for the rank.',
    applies: (finding) =>
      finding.graph.inputs.some(({ shape }) => !shape) &&
      refusal(
        /^(CenterCropPad|\w*Conv\w*|Einsum|Unique|UnfoldTensor|Q?Attention|MultiHeadAttention)$/,
        /rank is not known|not known to have the axis|mask must be known/,
      )(finding),
  },
  {
    name: 'limit: weights that are an input with free dimensions',
    reason: 'The plan of these nodes depends on their sizes. docs/operators.md states it.',
    applies: (finding) =>
      finding.graph.inputs.some(({ shape }) => !shape?.every(Number.isInteger)) &&
      refusal(
        /^(ConvInteger|CausalConvWithState|Q?MoE)$/,
        /filter's shape is not known|1 to 64 taps|must be known|known sizes|equal blocks/,
      )(finding),
  },
];
