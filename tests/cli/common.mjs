// The command as a user runs it, and the one model that its tests compile.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import path from 'node:path';
import protobuf from 'protobufjs/minimal.js';
import { ROOT } from '../support/build.mjs';
import { DTYPE, Graph } from '../support/onnx.mjs';
import { tensor } from '../support/tensors.mjs';

/** `root` is the checkout or installed package whose command runs. */
export function start(args, env = {}, root = ROOT) {
  const options = { stdio: ['ignore', 'pipe', 'pipe'], env: { ...process.env, GITHUB_STEP_SUMMARY: '', ...env } };
  return spawn(process.execPath, [path.join(root, 'bin/onnx-kiln.js'), ...args], options);
}

export async function kiln(args, env, root) {
  const child = start(args, env, root);
  const streams = [child.stdout, child.stderr].map((stream) => stream.setEncoding('utf8').toArray());
  const [code] = await once(child, 'close');
  const [stdout, stderr] = (await Promise.all(streams)).map((parts) => parts.join(''));
  return { code, stdout, stderr };
}

/** Runs a command that must succeed. */
export async function succeed(args, env, root) {
  const result = await kiln(args, env, root);
  if (result.code !== 0) throw new Error(`${args[0]} exited with ${result.code}:\n${result.stdout}${result.stderr}`);
  return result;
}

export const parseLines = (text) => text.trim().split('\n').map((line) => JSON.parse(line));

/** Writes a tensor as ONNX's test data has it. */
export function saveProto(name, { type, dims, data }) {
  const writer = dims.reduce((writer, dim) => writer.uint32(8).int64(dim), protobuf.Writer.create());
  writeFileSync(name, writer.uint32(16).int32(DTYPE[type]).uint32(74).bytes(new Uint8Array(data.buffer)).finish());
}

/** One transformer layer, spelt out as exporters do, so that every fusion has something to do. */
export function transformerLayer({ seed = 1, hidden = 64 } = {}) {
  const [width, heads] = [32, 2];
  const g = new Graph({ seed });
  const scalar = (value) => tensor('float32', [], [value]);
  const reshape = (x, ...shape) => g.op('Reshape', [x, tensor('int64', [shape.length], shape)]);
  const dense = (x, from, to) => g.op('Add', [g.op('MatMul', [x, g.random([from, to], 0.3)]), g.random([to])]);
  const split = (x, perm) => g.op('Transpose', [reshape(dense(x, width, width), 0, 0, heads, width / heads)], { perm });
  function norm(x, out) {
    const centred = g.op('Sub', [x, g.op('ReduceMean', [x], { axes: [-1] })]);
    const variance = g.op('ReduceMean', [g.op('Pow', [centred, scalar(2)])], { axes: [-1] });
    const scaled = g.op('Div', [centred, g.op('Sqrt', [g.op('Add', [variance, scalar(1e-5)])])]);
    return g.op('Add', [g.op('Mul', [scaled, g.random([width])]), g.random([width])], { out });
  }

  const x = g.op('Gather', [g.random([50, width]), g.input('ids', 'int64', ['batch', 'sequence'])]);
  const scores = g.op('Div', [g.op('MatMul', [split(x, [0, 2, 1, 3]), split(x, [0, 2, 3, 1])]), scalar(4)]);
  const mixed = g.op('MatMul', [g.op('Softmax', [scores], { axis: -1 }), split(x, [0, 2, 1, 3])]);
  const merged = reshape(g.op('Transpose', [mixed], { perm: [0, 2, 1, 3] }), 0, 0, width);
  const attended = norm(g.op('Add', [dense(merged, width, width), x]), 'attended');
  const wide = dense(attended, width, hidden);
  const gate = g.op('Add', [g.op('Erf', [g.op('Div', [wide, scalar(Math.SQRT2)])]), scalar(1)]);
  const activated = g.op('Mul', [g.op('Mul', [wide, gate]), scalar(0.5)]);
  g.output(norm(g.op('Add', [dense(activated, hidden, width), attended]), 'y'), 'float32', ['batch', 'sequence', width]);
  return g;
}
