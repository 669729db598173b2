// Builds layers of ONNX Runtime's DynamicQuantizeLSTM.
import { tensor } from '../support/tensors.mjs';
import { feeder, outputs } from './builders.mjs';

export const OPTIONAL = ['bias', 'lengths', 'hidden', 'cell', 'peepholes'];

function layer(g, feed, number, settings) {
  const { has = ['bias'], type = 'int8', perChannel = false, feedsWeights = false, ...rest } = settings;
  const { steps = 5, batch = 3, width = 3, size = 5, ...attributes } = rest;
  const directions = attributes.direction === 'bidirectional' ? 2 : 1;
  const given = (value) => (feedsWeights ? feed(value) : value);
  const middle = type === 'int8' ? 0 : 128;
  const weights = (rows) => given(tensor(type, [directions, rows, 4 * size], () => middle + Math.floor(g.next() * 256) - 128));
  const quantizer = (rows) => {
    const dims = perChannel ? [directions, 4 * size] : [directions];
    // For each channel, onnxruntime-web takes one zero point alone, which must be 0 for int8.
    const zeroPoint = (at) => (perChannel ? (type === 'int8' ? 0 : 120) : middle + 3 - 7 * at);
    return [tensor('float32', dims, () => (0.5 + g.next()) / (128 * rows ** 0.5)), tensor(type, dims, zeroPoint)].map(given);
  };
  const optional = {
    bias: () => g.random([directions, 8 * size]),
    lengths: () => feed(tensor('int32', [batch], (at) => Math.max(0, [steps - 2, steps - 1, 0, 1][at % 4]))),
    hidden: () => feed(g.random([directions, batch, size])),
    cell: () => feed(g.random([directions, batch, size], 3)),
    peepholes: () => g.random([directions, 3 * size]),
  };
  const x = feed(g.random([steps, batch, width], 2));
  const present = OPTIONAL.map((name) => (has.includes(name) ? optional[name]() : ''));
  const inputs = [x, weights(width), weights(size), ...present, ...quantizer(width), ...quantizer(size)];
  const out = ['y', 'h', 'c'].map((name) => `${name}${number}`);
  outputs(g, g.op('DynamicQuantizeLSTM', inputs, { hidden_size: size, ...attributes, domain: 'com.microsoft', out }));
}

/** A builder of one graph that holds these layers. */
export const quantizedLstms = (...list) => (g) => {
  const { feed, runs } = feeder(g);
  list.forEach((settings, number) => layer(g, feed, number, settings));
  return runs;
};
