// Kokoro-82M says a word, as floats and quantised, on the general CPU engine.
//
// Its vocoder takes the phases of nearly silent bins as features, so the last bit of a number changes the waveform. What
// stays is the spectrum, and each test first measures how far rounding moves that on onnxruntime-web itself.
import assert from 'node:assert/strict';
import path from 'node:path';
import { test } from 'node:test';
import { hubFile } from '../support/hub.mjs';
import { Graph } from '../support/onnx.mjs';
import { reference } from '../support/reference.mjs';
import { noise, tensor } from '../support/tensors.mjs';
import { number, outputs, scalar } from './builders.mjs';
import { runner } from './harness.mjs';

const REPOSITORY = 'onnx-community/Kokoro-82M-v1.0-ONNX';
const [FLOAT, QUANTISED] = [await hubFile(REPOSITORY, 'onnx/model.onnx'), await hubFile(REPOSITORY, 'onnx/model_quantized.onnx')];

/** The phonemes of "hello." and "she sits.", each between two pauses. */
const HELLO = [0, 50, 83, 54, 156, 57, 135, 4, 0];
const OTHER_WORDS = [0, 131, 51, 16, 61, 156, 102, 62, 61, 4, 0];
/** Most made-up styles drive the vocoder far past full scale. This one gives the level of ordinary speech. */
const STYLE = noise([1, 256], { low: -0.2, high: 0.2, seed: 10 });
const FRAME = 1024;

const feeds = (tokens, styleFactor = 1) => ({
  input_ids: tensor('int64', [1, tokens.length], tokens),
  style: tensor('float32', STYLE.dims, (at) => STYLE.data[at] * styleFactor),
  speed: tensor('float32', [1], [1]),
});

/** For each frame, the level in decibels of each bin, or of this many mel bands. */
async function spectrogram({ waveform }, bands) {
  const g = new Graph();
  const [sound, length] = [g.input('sound', 'float32', waveform.dims), scalar('int64', FRAME)];
  const spectrum = g.op('STFT', [sound, scalar('int64', FRAME / 4), g.op('HannWindow', [length]), length]);
  const ofBins = g.op('ReduceL2', [spectrum], { axes: [-1], keepdims: 0 });
  const filters = () => g.op('MelWeightMatrix', [scalar('int64', bands), length, scalar('int64', 24_000), number(0), number(12_000)]);
  outputs(g, g.op('Identity', [bands ? g.op('MatMul', [ofBins, filters()]) : ofBins], { out: 'magnitudes' }));
  const { magnitudes } = await reference(g.encode(), { sound: waveform });
  const [, frames, bins] = magnitudes.dims;
  const levels = magnitudes.data.map((magnitude) => 20 * Math.log10(magnitude + 1e-3));
  return Array.from({ length: frames }, (_, frame) => levels.subarray(frame * bins, (frame + 1) * bins));
}

/** The mean difference in decibels, with time warped to fit: a phoneme's duration is rounded too. */
async function distance(first, second, bands) {
  const [rows, columns] = [await spectrogram(first, bands), await spectrogram(second, bands)];
  let totals = [0, ...columns.map(() => Infinity)];
  for (const row of rows) {
    const above = totals;
    totals = [Infinity];
    columns.forEach((column, at) => {
      const cost = row.reduce((sum, level, bin) => sum + Math.abs(level - column[bin]), 0) / row.length;
      totals.push(Math.min(above[at] + 2 * cost, above[at + 1] + cost, totals[at] + cost));
    });
  }
  return totals.at(-1) / (rows.length + columns.length);
}

const run = await runner(path.dirname(FLOAT), [], ['cpu'], ['--any']);
const peerOnFloats = await reference(FLOAT, feeds(HELLO));

/** Our speech may be `allowance` times as far from the peer's as its `variant` is. Other words must not be that near. */
async function assertSpeaks(t, file, { peer, variant, allowance, bands }) {
  const ours = await run('cpu', file, feeds(HELLO));
  const peak = ours.waveform.data.reduce((largest, sample) => Math.max(largest, Math.abs(sample)), 0);
  assert(peak > 0.1 && peak < 2, `the peak is ${peak}`);
  const [length, expectedLength] = [ours, peer].map(({ waveform }) => waveform.data.length);
  assert(Math.abs(length / expectedLength - 1) < 0.1, `there are ${length} samples, not about ${expectedLength}`);

  const [found, spread] = [await distance(ours, peer, bands), await distance(variant, peer, bands)];
  const unrelated = await distance(await run('cpu', file, feeds(OTHER_WORDS)), peer, bands);
  const figures = `ours ${found.toFixed(2)} dB, the peer's spread ${spread.toFixed(2)} dB, other words ${unrelated.toFixed(2)} dB`;
  t.diagnostic(figures);
  assert(found < allowance * spread && allowance * spread < unrelated, figures);
}

test('Kokoro speaks as on onnxruntime-web', async (t) => {
  const variant = await reference(FLOAT, feeds(HELLO, 1 + 1e-6));
  // The wrong sign for the phase of one bin of its STFT makes it over twice the spread.
  await assertSpeaks(t, FLOAT, { peer: peerOnFloats, variant, allowance: 1.75 });
});

test('quantised Kokoro speaks as on onnxruntime-web', async (t) => {
  // One activation that rounds the other way soon changes all later ones, in layers that no float input reaches. So the
  // yardstick is what quantisation itself does. It also moves the pitch, so bands are compared rather than bins.
  const peer = await reference(QUANTISED, feeds(HELLO));
  await assertSpeaks(t, QUANTISED, { peer, variant: peerOnFloats, allowance: 1, bands: 20 });
});
