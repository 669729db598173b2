// Small models in the forms that exporters and optimisers write. Each builder fills a graph and returns a list of inputs.
import { Graph, float } from '../support/onnx.mjs';
import { noise, tensor } from '../support/tensors.mjs';
import { bytes, declare, ints, outputs, scalar } from './builders.mjs';
import { CORNERS } from './corners.mjs';
import { OPERATORS } from './operators.mjs';
import { RECURRENT } from './recurrent.mjs';

const domain = 'com.microsoft';

function body(prefix, build) {
  const graph = new Graph({ prefix });
  build(graph);
  return graph;
}

const exporters = {
  'odd names, an unused input, and an output that is an input'(g) {
    for (const name of ['fn', '__proto__ "x"\n', 'unused']) g.input(name, 'float32', [-1, 2]);
    outputs(g, [g.op('Sub', ['fn', '__proto__ "x"\n'], { out: '0/é*/' }), 'fn']);
    return [{ fn: noise([3, 2]), '__proto__ "x"\n': noise([1, 2], { seed: 2 }), unused: noise([5, 2]) }];
  },
  'scalars, weights in Constant nodes, and no shape information'(g) {
    g.input('x', 'float32');
    g.input('gain', 'float32', []);
    const product = g.op('MatMul', ['x', g.op('Constant', [], { value: g.random([9, 12]) })]);
    outputs(g, [g.op('Mul', [g.op('Softmax', [product]), 'gain']), g.op('ReduceSum', [product], { keepdims: 0 })]);
    return [[9], [2, 3, 9], [0, 9]].map((dims) => ({ x: noise(dims), gain: scalar('float32', 3) }));
  },
  'opset 7'(g) {
    g.opset = 7;
    const padded = g.op('Pad', ['x'], { pads: [0, 0, 1, 0, 0, 0, 1, 2], value: 0.5 });
    const larger = g.op('Upsample', [g.op('Clip', [padded], { min: -0.5 })], { scales: [float(1), 1, 2, 2], mode: 'linear' });
    outputs(g, g.op('Softmax', [g.op('Slice', [larger], { starts: [1], ends: [-1], axes: [3] })], { axis: 2 }));
    return declare(g, { x: noise([2, 2, 3, 3]) });
  },
  'float16 whose sums pass 65504'(g) {
    const [thousand, weights] = [0x63d0, tensor('float16', [200, 3], (at) => 0x3c00 + at)];
    outputs(g, g.op('Cast', [g.op('ReduceMean', ['x'], { axes: [1] })], { to: 1 }));
    outputs(g, g.op('MatMul', [g.op('Div', ['x', scalar('float16', thousand)]), weights]), 'float16');
    return declare(g, { x: tensor('float16', [2, 200], () => thousand) });
  },
  'integers past 32 and 53 bits'(g) {
    outputs(g, [g.op('Mul', ['a', 'b']), g.op('Mod', ['a', 'b']), g.op('CumSum', ['a', scalar('int64', 0)])], 'int64');
    return declare(g, { a: ints(2n ** 53n + 1n, -(2n ** 31n) - 7n, 5), b: ints(3, 1000, -2) });
  },
  'shapes that depend on data'(g) {
    const kept = g.op('Compress', ['x', g.op('Greater', [g.op('ReduceMax', ['x'], { axes: [1], keepdims: 0 }), 'limit'])], { axis: 0 });
    outputs(g, g.op('Mul', [kept, g.op('Cast', [g.op('Size', [kept])], { to: 1 })]));
    outputs(g, g.op('TopK', ['x', ints(2)], { out: ['top', 'where'] })[1], 'int64');
    const x = noise([40, 3]);
    declare(g, { x, limit: scalar('float32', 0) });
    return [0.5, 9].map((limit) => ({ x, limit: scalar('float32', limit) }));
  },
};

const controlFlow = {
  'If, with a branch that can never be well typed'(g) {
    const then_branch = body('a', (b) => outputs(b, b.op('Relu', ['x'])));
    const else_branch = body('b', (b) => outputs(b, b.op('Reshape', ['x', b.op('Mul', [b.op('Shape', ['x']), ints(2)])])));
    outputs(g, g.op('If', [g.op('Less', [g.op('ReduceMax', ['x'], { keepdims: 0 }), scalar('float32', 9)])], { then_branch, else_branch }));
    return declare(g, { x: noise([3, 30]) });
  },
  'Loop, with a state that grows, and a nested If'(g) {
    const weights = g.op('Identity', [g.random([9, 9], 0.4)]);
    const step = body('l', (b) => {
      [['trip', 'int64', []], ['going', 'bool', []], ['rows', 'float32']].forEach((port) => b.input(...port));
      const next = b.op('MatMul', [b.op('Slice', ['rows', ints(-1), ints(99), ints(0)]), weights]);
      const [then_branch, else_branch] = ['Tanh', 'Neg'].map((op) => body(op, (inner) => outputs(inner, inner.op(op, [next]))));
      const chosen = b.op('If', [b.op('Less', ['trip', scalar('int64', 2)])], { then_branch, else_branch });
      outputs(b, b.op('Less', ['trip', scalar('int64', 3)]), 'bool');
      outputs(b, [b.op('Concat', ['rows', chosen], { axis: 0 }), b.op('ReduceSum', [chosen], { keepdims: 0 })]);
    });
    outputs(g, g.op('Loop', ['trips', scalar('bool', 1), 'x'], { body: step, out: ['all', 'sums'] }));
    declare(g, { x: noise([1, 9]), trips: scalar('int64', 1) });
    return [1, 50, 2 ** 40].map((trips) => ({ x: noise([1, 9]), trips: scalar('int64', trips) }));
  },
  'Scan, backwards along the second axis'(g) {
    const step = body('s', (b) => {
      const sum = b.op('Add', [b.input('total', 'float32', [2]), b.input('column', 'float32', [2])]);
      outputs(b, [sum, b.op('Abs', [sum])]);
    });
    const directions = { scan_input_axes: [1], scan_input_directions: [1], scan_output_axes: [1] };
    outputs(g, g.op('Scan', [g.random([2]), 'x'], { body: step, num_scan_inputs: 1, ...directions, out: ['last', 'each'] }));
    return declare(g, { x: noise([2, 5]) });
  },
  'LSTM between other kernels'(g) {
    const weights = [[2, 16, 3], [2, 16, 4], [2, 32]].map((dims) => g.random(dims));
    const [all, last] = g.op('LSTM', [g.op('Tanh', ['x']), ...weights], { hidden_size: 4, direction: 'bidirectional', out: ['y', 'h'] });
    outputs(g, [g.op('Sigmoid', [all]), last]);
    return declare(g, { x: noise([3, 2, 3]) });
  },
};

const quantized = {
  'integer products on full-range bytes'(g) {
    const zero = scalar('uint8', 7);
    outputs(g, g.op('ConvInteger', ['image', bytes('uint8', [3, 70, 3, 3], 2), zero, scalar('uint8', 255)], { pads: [1, 0, 1, 0] }), 'int32');
    outputs(g, g.op('MatMulInteger', ['rows', tensor('uint8', [600, 2], () => 255), zero]), 'int32');
    return declare(g, { image: bytes('uint8', [1, 70, 3, 4], 1), rows: tensor('uint8', [2, 600], (at) => 255 - (at % 3)) });
  },
  'dynamically quantised layers on one input'(g) {
    const [bytesOfX, scale, zero] = g.op('DynamicQuantizeLinear', ['x'], { out: ['q', 'scale', 'zero'] });
    for (const columns of [5, 8]) {
      const sums = g.op('MatMulInteger', [bytesOfX, bytes('uint8', [20, columns], columns), zero, scalar('uint8', 100 + columns)]);
      const scaled = g.op('Mul', [g.op('Cast', [sums], { to: 1 }), g.op('Mul', [scale, g.random([columns], 0.01)])]);
      outputs(g, g.op('Add', [scaled, g.random([columns])]));
    }
    return declare(g, { x: noise([2, 3, 20]) });
  },
  'QLinearConv with a scale for each channel'(g) {
    const [input, output] = [[2 ** -6, 120], [2 ** -3, 128]].map(([scale, zero]) => [scalar('float32', scale), scalar('uint8', zero)]);
    const weights = [bytes('uint8', [4, 3, 3, 3], 2), tensor('float32', [4], (at) => 2 ** (-7 - at)), tensor('uint8', [4], () => 131)];
    outputs(g, g.op('QLinearConv', ['x', ...input, ...weights, ...output, tensor('int32', [4], [5, -900, 0, 77])], { pads: [1, 1, 1, 1] }), 'uint8');
    return declare(g, { x: bytes('uint8', [1, 3, 5, 5], 1) });
  },
  'quantised weights alone: transposed, in a table, and of four bits'(g) {
    const widened = (dims, scales, axis) => g.op('DequantizeLinear', [bytes('int8', dims, dims[0]), scales], { axis });
    const rows = g.op('Gather', [widened([50, 40], scalar('float32', 0.01), 0), 'ids']);
    const hidden = g.op('Gemm', [rows, widened([40, 40], g.random([40], 0.01), 0)], { transB: 1 });
    const blocks = [bytes('uint8', [6, 3, 8], 3), g.random([18]), bytes('uint8', [12], 4)];
    outputs(g, g.op('MatMulNBits', [hidden, ...blocks], { domain, K: 40, N: 6, bits: 4, block_size: 16 }));
    return declare(g, { ids: ints(0, 49, -2) });
  },
};

const [hidden, padding] = [noise([2, 3, 16]), tensor('int32', [2, 3], [1, 1, 1, 1, 1, 0])];
const angles = (wave) => tensor('float32', [9, 8], (at) => wave(Math.floor(at / 8) / 3 ** (at % 8)));

const optimized = {
  'Attention, SkipLayerNormalization and the fused activations'(g) {
    const layer = (mask, attributes) => g.op('Attention', ['x', g.random([16, 48], 0.5), g.random([48]), mask], { domain, num_heads: 2, ...attributes });
    const [first, second] = [layer('mask'), layer('lengths', { unidirectional: 1 })];
    const sum = g.op('SkipLayerNormalization', [first, second, ...[1, 2, 3].map(() => g.random([16]))], { domain, epsilon: 1e-5 });
    const rms = g.op('SkipSimplifiedLayerNormalization', [sum, 'x', g.random([16])], { domain, out: ['rms', '', '', 'residual'] });
    const activated = ['BiasGelu', 'FastGelu'].reduce((x, op) => g.op(op, [x, g.random([16])], { domain }), rms[0]);
    outputs(g, [g.op('FusedMatMul', [g.op('QuickGelu', [activated], { domain }), 'x'], { domain, transB: 1, alpha: 0.5 }), rms[3]]);
    return declare(g, { x: hidden, mask: padding, lengths: tensor('int32', [2], [3, 2]) });
  },
  'EmbedLayerNormalization, then the fused 8-bit products'(g) {
    const tables = [[20, 16], [9, 16], [2, 16], [16], [16]].map((dims) => g.random(dims));
    const [x, lengths] = g.op('EmbedLayerNormalization', ['ids', 'mask', ...tables, 'mask'], { domain, out: ['x', 'lengths'] });
    const [weights, scales, zero] = [bytes('uint8', [16, 5], 1), g.random([5], 0.01), scalar('uint8', 99)];
    outputs(g, [x, g.op('DynamicQuantizeMatMul', ['rows', weights, scales, zero, g.random([5])], { domain })]);
    outputs(g, g.op('MatMulIntegerToFloat', ['bytes', weights, scalar('float32', 0.1), scales, zero, zero], { domain }));
    outputs(g, lengths, 'int32');
    return declare(g, { ids: tensor('int32', [2, 3], [0, 19, 4, 4, 7, 1]), mask: padding, rows: hidden, bytes: bytes('uint8', [3, 16], 2) });
  },
  'the QLinear operators of a quantised classifier'(g) {
    const [fine, coarse] = [[0.0213, 120], [0.0571, 131]].map(([scale, zero]) => [scalar('float32', scale), scalar('uint8', zero)]);
    const [sum, product] = ['QLinearAdd', 'QLinearMul'].map((op) => g.op(op, ['a', ...fine, 'b', ...coarse, ...coarse], { domain }));
    const pooled = g.op('Flatten', [g.op('QLinearGlobalAveragePool', [sum, ...coarse, ...fine], { domain })]);
    outputs(g, g.op('QGemm', [pooled, ...fine, bytes('uint8', [5, 4], 3), ...coarse, tensor('int32', [5], (at) => 99 * at)], { domain, transB: 1 }));
    outputs(g, product, 'uint8');
    return declare(g, { a: bytes('uint8', [2, 4, 3, 3], 1), b: bytes('uint8', [2, 4, 3, 3], 2) });
  },
  'MultiHeadAttention with a cache, and RotaryEmbedding'(g) {
    const turned = (interleaved) => g.op('RotaryEmbedding', ['x', 'positions', angles(Math.cos), angles(Math.sin)], { domain, interleaved });
    const inputs = [turned(0), turned(1), 'x', g.random([48]), 'mask', '', 'past', 'past'];
    outputs(g, g.op('MultiHeadAttention', inputs, { domain, num_heads: 2, out: ['y', 'keys', 'values'] }));
    const [mask, positions] = [tensor('int32', [2, 5], (at) => at !== 5), tensor('int64', [2, 3], [2, 3, 4, 0, 8, 1])];
    return declare(g, { x: hidden, past: noise([2, 2, 2, 8], { seed: 2 }), mask, positions });
  },
  'GroupQueryAttention on a prompt, and on one more token'(g) {
    const inputs = ['packed', '', '', 'past', 'past', 'ends', 'longest', angles(Math.cos), angles(Math.sin)];
    const attributes = { domain, num_heads: 2, kv_num_heads: 1, do_rotary: 1 };
    outputs(g, g.op('GroupQueryAttention', inputs, { ...attributes, out: ['y', 'keys', 'values'] }));
    outputs(g, g.op('GroupQueryAttention', inputs, { ...attributes, local_window_size: 2, softcap: 1.5, out: ['near', 'k', 'v'] })[0]);
    const step = (length, past, ends) => ({
      packed: noise([2, length, 64]),
      past: noise([2, 1, past, 16], { seed: 2 }),
      ends: tensor('int32', [2], ends),
      longest: scalar('int32', past + length),
    });
    return [...declare(g, step(4, 0, [3, 3])), step(1, 4, [4, 2])];
  },
};

export const CASES = { ...exporters, ...controlFlow, ...quantized, ...optimized, ...OPERATORS, ...RECURRENT, ...CORNERS };
