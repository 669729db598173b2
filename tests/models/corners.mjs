// Forms in which an operator's meaning is easily missed. Where ONNX is silent, ONNX Runtime decides.
import { Graph, float } from '../support/onnx.mjs';
import { noise, tensor } from '../support/tensors.mjs';
import { declare, feeder, ints, outputs, scalar } from './builders.mjs';

const domain = 'com.microsoft';
const int32s = (...values) => tensor('int32', [values.length], values);

const windows = {
  '3-D convolutions'(g) {
    const convolve = (op, dims, attributes, bias = []) => outputs(g, g.op(op, ['x', g.random(dims), ...bias], attributes));
    convolve('Conv', [4, 2, 2, 3, 3], { pads: [1, 0, 2, 0, 1, 1], group: 2 }, [g.random([4])]);
    convolve('Conv', [5, 4, 2, 1, 3], { kernel_shape: [2, 1, 3], strides: [2, 3, 1], dilations: [3, 1, 2] });
    convolve('Conv', [4, 1, 2, 2, 2], { group: 4, auto_pad: 'SAME_LOWER', strides: [2, 2, 1] });
    convolve('ConvTranspose', [4, 3, 3, 2, 2], { strides: [2, 1, 2], pads: [1, 0, 0, 2, 1, 0], output_padding: [1, 0, 1] }, [g.random([3])]);
    convolve('ConvTranspose', [4, 1, 2, 2, 3], { group: 2, dilations: [2, 1, 1], strides: [3, 2, 1] });
    convolve('ConvTranspose', [4, 2, 3, 3, 3], { strides: [2, 2, 2], auto_pad: 'SAME_UPPER' });
    return declare(g, { x: noise([2, 4, 5, 4, 6]) });
  },
  'a NaN or an infinity reaches only the windows over it'(g) {
    outputs(g, g.op('Conv', ['x', g.random([8, 16, 3, 3])], { pads: [1, 1, 1, 1] }));
    outputs(g, g.op('ConvTranspose', ['x', g.random([16, 4, 3, 2])], { strides: [2, 2], dilations: [1, 2] }));
    const spoilt = (value) => ({ x: tensor('float32', [1, 16, 9, 9], (at) => (at === 3 * 81 + 20 ? value : Math.sin(at))) });
    return [...declare(g, spoilt(NaN)), spoilt(-Infinity)];
  },
  'GridSample in each mode and padding'(g) {
    for (const mode of ['bilinear', 'nearest'])
      for (const padding_mode of ['zeros', 'border', 'reflection'])
        for (const align_corners of [0, 1]) outputs(g, g.op('GridSample', ['x', 'grid'], { mode, padding_mode, align_corners }));
    const grid = noise([2, 4, 7, 2], { low: -3.5, high: 3.5, seed: 2 });
    return [...declare(g, { x: noise([2, 3, 5, 6]), grid }), { x: noise([2, 9, 2, 40]), grid: noise([2, 3, 3, 2]) }];
  },
  'DeformConv with groups, offset groups, a mask and uneven steps'(g) {
    g.opset = 22;
    const { feed, runs } = feeder(g);
    const x = feed(noise([2, 4, 7, 6]));
    outputs(g, g.op('DeformConv', [x, g.random([3, 4, 2, 2]), feed(g.random([2, 8, 6, 5], 3))]));
    const inputs = [x, g.random([6, 2, 3, 2]), feed(g.random([2, 24, 3, 5], 2)), g.random([6]), feed(g.random([2, 12, 3, 5]))];
    const geometry = { kernel_shape: [3, 2], strides: [2, 1], dilations: [1, 2], pads: [1, 0, 0, 1] };
    outputs(g, g.op('DeformConv', inputs, { group: 2, offset_group: 2, ...geometry }));
    return runs;
  },
  'LRN with a window wider than the channels'(g) {
    outputs(g, [g.op('LRN', ['x'], { size: 3 }), g.op('LRN', ['x'], { size: 9, alpha: 0.8, beta: 0.4, bias: float(2) })]);
    return declare(g, { x: noise([2, 4, 3, 5], { low: -30, high: 30 }) });
  },
  'Resize in opset 10 rounds up where it shrinks, and leaves an unchanged shape alone'(g) {
    g.opset = 10;
    for (const scales of [[0.6, 0.6], [1.7, 0.4], [1.1, 1.1], [2, 1.1]])
      for (const mode of ['nearest', 'linear']) outputs(g, g.op('Resize', ['x', tensor('float32', [4], [1, 1, ...scales])], { mode }));
    return declare(g, { x: noise([1, 2, 5, 7]) });
  },
};

const attention = {
  'causal MultiHeadAttention with more or fewer keys than queries'(g) {
    const attributes = { domain, num_heads: 2, unidirectional: 1 };
    outputs(g, g.op('MultiHeadAttention', ['q', 'k', 'v'], attributes));
    outputs(g, g.op('MultiHeadAttention', ['q', 'k', 'v', '', 'mask', '', 'past', 'past'], { ...attributes, out: ['y', 'keys', 'values'] })[0]);
    const run = (queries, keys) => ({
      q: noise([2, queries, 16]),
      k: noise([2, keys, 16], { seed: 2 }),
      v: noise([2, keys, 16], { seed: 3 }),
      past: noise([2, 2, 2, 8], { seed: 4 }),
      mask: tensor('int32', [2, 2 + keys], (at) => at !== 1),
    });
    return [...declare(g, run(3, 5)), run(5, 3), run(1, 4)];
  },
  'each length of a 1-D mask, and the 2-D mask that stands for none'(g) {
    const { feed, runs } = feeder(g);
    const x = feed(noise([2, 4, 16]));
    const packed = feed(int32s(3, 2, 1, 4, 8, 0, 4, 8));
    outputs(g, g.op('MultiHeadAttention', [x, x, x, '', packed], { domain, num_heads: 2 }));
    for (const mask of [packed, feed(int32s(4, 3, 1, 2)), feed(tensor('int32', [2, 1], [0, 0]))])
      outputs(g, g.op('Attention', [x, g.random([16, 48], 0.5), g.random([48]), mask], { domain, num_heads: 2 }));
    return runs;
  },
  "GroupQueryAttention's position_ids in a first prompt, and after it"(g) {
    const angles = (wave) => tensor('float32', [16, 8], (at) => wave(Math.floor(at / 8) / 3 ** (at % 8)));
    const inputs = ['packed', '', '', 'past', 'past', 'ends', 'longest', angles(Math.cos), angles(Math.sin), 'positions'];
    outputs(g, g.op('GroupQueryAttention', inputs, { domain, num_heads: 2, kv_num_heads: 1, do_rotary: 1, out: ['y', 'keys', 'values'] }));
    const step = (batch, past, positions) => {
      const length = positions.length / batch;
      return {
        packed: noise([batch, length, 64]),
        past: noise([batch, 1, past, 16], { seed: 2 }),
        ends: tensor('int32', [batch], () => past + length - 1),
        longest: scalar('int32', past + length),
        positions: tensor('int64', [batch, length], positions),
      };
    };
    return [...declare(g, step(2, 0, [5, 9, 2, 7, 1, 3])), step(2, 3, [5, 9]), step(1, 3, [11, 4])];
  },
};

const feeds = {
  'dimensions that share a name differ, and a scalar comes as [1]'(g) {
    g.input('encoded', 'float32', ['batch', 'length']);
    g.input('past', 'float32', ['batch', 'length']);
    g.input('rate', 'int64', []);
    g.input('use_past', 'bool', []);
    const [then_branch, else_branch] = ['past', 'encoded'].map((name) => {
      const branch = new Graph({ prefix: name });
      outputs(branch, branch.op('Neg', [name]));
      return branch;
    });
    outputs(g, g.op('Div', [g.op('If', ['use_past'], { then_branch, else_branch }), g.op('Cast', ['rate'], { to: 1 })]));
    return [{ encoded: noise([1, 5]), past: noise([1, 0]), rate: ints(16000), use_past: tensor('bool', [1], [0]) }];
  },
};

const precision = {
  'Sin, Cos and Tan of angles up to the largest float'(g, { forReference }) {
    const x = tensor('float32', [600], (at) => (-1) ** at * 2 ** (at < 400 ? 12 + at / 20 : (at - 345) / 2) * (1 + g.next() / 3));
    // For the reference, these come from JavaScript's own.
    for (const op of ['Sin', 'Cos', 'Tan']) {
      const exact = tensor('float32', [600], (at) => Math[op.toLowerCase()](x.data[at]));
      outputs(g, forReference ? g.op('Identity', [exact], { out: op }) : g.op(op, ['x'], { out: op }));
    }
    return declare(g, { x });
  },
  'float16 weights that are subnormal, or would be with their scale'(g, { forReference }) {
    const halves = (dims, exponent) => tensor('float16', dims, () => (g.next() < 0.5 ? 0x8000 : 0) | (exponent << 10) | (g.next() * 1024));
    // The peer rounds each result to float16, so for the reference they are float32.
    const wide = (value) => (forReference ? g.op('Cast', [value], { to: 1 }) : value);
    const finish = (out, value) => outputs(g, g.op('Cast', [value], { to: 1, out }));
    const [x, scale] = [wide('x'), wide(scalar('float16', 0x068e))];
    finish('subnormal', g.op('MatMul', [x, wide(halves([64, 8], 0))]));
    finish('scaled', g.op('Mul', [g.op('MatMul', [x, wide(halves([64, 32], 5))]), scale]));
    finish('scaled first', g.op('MatMul', [x, g.op('Mul', [wide(halves([64, 32], 5)), scale])]));
    return declare(g, { x: halves([3, 64], 26) });
  },
};

export const CORNERS = { ...windows, ...attention, ...feeds, ...precision };
