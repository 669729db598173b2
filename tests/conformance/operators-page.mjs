// The text of docs/operators.md.
const OTHERS = `## Operators without node tests

These are held to onnxruntime-web by \`tests/models\`, which runs every supported operator under \`npm test\`.

| operator | limits |
| --- | --- |
| com.microsoft Attention | no \`do_rotary\` or shared cache buffer; masks of 1 to 3 dimensions |
| com.microsoft MultiHeadAttention | separate query, key and value; no shared cache buffer |
| com.microsoft GroupQueryAttention | no smooth softmax, head sink or quantised cache |
| com.microsoft RotaryEmbedding | no \`scale\` or packed batches |
| com.microsoft EmbedLayerNormalization, SkipLayerNormalization, SkipSimplifiedLayerNormalization; SimplifiedLayerNormalization | |
| com.microsoft BiasGelu, FastGelu, QuickGelu, FusedMatMul, Gelu | |
| com.microsoft MatMulNBits | 4 or 8 bits; no \`g_idx\` |
| com.microsoft DynamicQuantizeMatMul, MatMulIntegerToFloat, QGemm, QLinearAdd, QLinearMul, QLinearGlobalAveragePool, QuantizeLinear, DequantizeLinear | no \`channels_last\` |
| RandomNormal, RandomNormalLike, RandomUniform, RandomUniformLike | float32 and float16. With a \`seed\`, each session draws onnxruntime-web's numbers, run after run |

## Where ONNX Runtime decides

Where the specification is silent or an operator is ONNX Runtime's own, the result is that of onnxruntime-web's CPU build.

| operator | meaning |
| --- | --- |
| Resize | Before opset 11, \`nearest\` rounds up along an axis that shrinks. In any opset, scales that change no size change nothing |
| RNN, GRU, LSTM | \`clip\` bounds the gates and the candidate, not the cell state. A sequence of length 0 ends with a state of zeros. Affine and ScaledTanh need their \`activation_alpha\` |
| com.microsoft Attention, MultiHeadAttention | With \`unidirectional\`, the first query stands just behind the past, and the last sees every key. A 1-D mask holds start positions only if it is twice as long as the batch |
| com.microsoft GroupQueryAttention | A first prompt counts up from the first of \`position_ids\`, in every sequence |
`;

export function operatorsPage({ version, cases, refused, failed }) {
  const all = Object.keys(cases);
  const passing = (names, engine) => names.filter((name) => !refused[name] && !failed[engine][name]).length;
  const share = (engine) => `${passing(all, engine)} (${((100 * passing(all, engine)) / all.length).toFixed(1)}%)`;
  const operators = [...new Set(Object.values(cases))].sort().map((op) => [op, all.filter((name) => cases[name] === op)]);
  const isUnknown = ([, names]) => names.every((name) => refused[name] === 'this operator is not supported');
  const row = ([op, names]) => {
    const reasons = [...new Set(names.map((name) => refused[name]).filter(Boolean))].sort().join('; ');
    return `| ${op} | ${names.length} | ${passing(names, 'cpu')} | ${passing(names, 'webgpu')} | ${reasons} |`;
  };
  return `# Operators

<!-- Written by tests/conformance/conformance.full.mjs. Run that with UPDATE=1 to change it. -->

\`onnx-kiln check model.onnx\` is the quickest way to learn whether a model compiles: it names every node that does not.

Of the ${all.length} backend node tests of onnx ${version} whose tensors the worker's messages can carry, **${share('cpu')} pass on
the CPU and ${share('webgpu')} on WebGPU**. \`check\` refuses ${Object.keys(refused).length}. The count leaves out \`_expanded\`, training and random tests.
They run in Chromium under \`npm run test:full\`, with each test's own tolerance, but at least 0.4% + 0.001 for float16,
and at least 0.000001 on WebGPU.

Strings, sequences, optionals, sparse tensors, bfloat16 and the 8-bit float types are not supported. float64 works in
arithmetic, reductions and MatMul, on the CPU whichever engine runs.

| operator | tests | CPU | WebGPU | why the others are refused |
| --- | --- | --- | --- | --- |
${operators.filter((entry) => !isUnknown(entry)).map(row).join('\n')}

${OTHERS}
## Not supported

${operators.filter(isUnknown).map(([op]) => op).join(', ')}.
`;
}
