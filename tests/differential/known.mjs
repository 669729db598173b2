// The known differences. None is a fault of ours: each is a fault of the peer or the reference, or a result that the
// specification leaves open. `applies` gets what the judge found: `{ graph, engine, fault, mismatches, peer }`.
import { numbers } from '../support/tensors.mjs';
import { allNodes, sourcesOf } from './graph.mjs';
import { isFloat } from './values.mjs';

const hasNode = ({ graph }, ops, test = () => true) => allNodes(graph).some((node) => ops.test(node.schema.name) && test(node));
const hasElement = ({ graph }, test) => sourcesOf(graph).some(({ type, value }) => isFloat(type) && numbers(value).some((x) => test(x, type)));
const isEmpty = ({ value }) => value.data.length === 0;
/** Whether the shapes agree, and every element that differs passes `test`. */
const differsOnly = ({ mismatches }, test) => mismatches?.every((found) => found.index !== undefined && test(found));
const hasOnlyReference = ({ peer, fault }) => Boolean(peer.error) && ['value', 'shape'].includes(fault);

const takes = (test) => (node) => test(node.inputs[0].type);
const isInteger = (type) => /int/.test(type);
const isNotFinite = ({ actual, expected }) => !Number.isFinite(actual) || !Number.isFinite(expected);

/** The square of such a number is infinite. */
const OVERFLOWING = { float16: 256, float32: 2 ** 64, float64: 2 ** 512 };
const isHuge = (x, type) => Number.isFinite(x) && Math.abs(x) >= OVERFLOWING[type];

const SUMS = /^(Reduce(Sum|Mean|L\w+|Prod|SumSquare)|Cum\w+|\w*MatMul|\w*Gemm|Einsum|\w*Conv\w*|(Global)?(Average|Lp)Pool|Sum|Mean|\w+Loss|Scatter\w+)$/;

export const KNOWN = [
  {
    name: 'overflow on the way to a sum or a product',
    reason: 'Whether partial results overflow depends on their order and their width, which no specification fixes.',
    applies: (finding) => hasNode(finding, SUMS) && hasElement(finding, isHuge) && differsOnly(finding, isNotFinite),
  },
  {
    name: 'overflow of a variance',
    reason: 'The specification takes it in float32, as we do. The peer takes it in float64, or as a difference of two infinities.',
    applies: (finding) => finding.fault === 'value' && hasNode(finding, /Normalization$/) && hasElement(finding, (x, type) => type !== 'float16' && isHuge(x, type)),
  },
  {
    name: 'NaN in the window of a pool',
    reason: 'The specification is silent. We pass it on, as PyTorch and Max do. The reference drops it, and the peer drops it in some positions.',
    applies: (finding) => hasNode(finding, /Pool$/) && hasElement(finding, Number.isNaN) && differsOnly(finding, ({ actual }) => Number.isNaN(actual)),
  },
  {
    name: 'MaxPool of negative infinities',
    reason: 'The peer starts from the lowest finite number, and so never gives an infinity.',
    applies: (finding) => hasNode(finding, /MaxPool$/) && differsOnly(finding, ({ actual, expected }) => Number.isNaN(actual) || (Math.abs(actual) === Infinity && Math.abs(expected) > 3.4e38)),
  },
  {
    name: 'float32 constants in a float64 formula',
    reason: 'The peer and the reference round the constants of these functions to float32.',
    applies: (finding) =>
      hasNode(finding, /^(HardSwish|\w*Gelu|GeGLU|Selu)$/, takes((type) => type === 'float64')) && differsOnly(finding, ({ actual, expected }) => Math.abs(actual - expected) <= 3e-7 * Math.max(1, Math.abs(expected))),
  },
  {
    name: 'a real function of integers',
    reason: 'The specification allows these types, but does not say where results are rounded, or what the logarithm of a negative sum is.',
    applies: (finding) => finding.fault === 'value' && hasNode(finding, /^(Erf|ReduceLogSum|ReduceLogSumExp)$/, takes(isInteger)),
  },
  {
    name: "the peer's QGemm with a depth of 0",
    reason: 'It leaves the result unwritten.',
    applies: (finding) => finding.fault === 'value' && hasNode(finding, /^QGemm$/) && sourcesOf(finding.graph).some(isEmpty),
  },
  {
    name: "the reference's scores before a soft cap",
    reason: 'With a `qk_matmul_output_mode` of 0 it gives the capped scores. The specification and the peer give the raw ones.',
    applies: (finding) => hasOnlyReference(finding) && hasNode(finding, /^Attention$/, ({ attributes, outputs }) => outputs[3] && attributes.softcap && !attributes.qk_matmul_output_mode),
  },
  {
    name: "the reference's scales for each filter",
    reason: 'QLinearConv and ConvInteger broadcast them as if there were two spatial axes.',
    applies: (finding) => hasOnlyReference(finding) && hasNode(finding, /^(QLinearConv|ConvInteger)$/, ({ inputs }) => inputs.some((input) => input?.value && ![0, 1, 4].includes(input.value.dims.length))),
  },
  {
    name: "the reference's MaxPool with SAME_LOWER",
    reason: 'It rounds the size of the result down, and the specification rounds it up.',
    applies: (finding) => hasOnlyReference(finding) && hasNode(finding, /^MaxPool$/, ({ attributes }) => attributes.auto_pad === 'SAME_LOWER'),
  },
];
