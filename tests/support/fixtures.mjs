// The small models of the end-to-end tests, and the one package that holds them all.
import path from 'node:path';
import { buildPackage, scratch } from './build.mjs';
import { DTYPE, Graph } from './onnx.mjs';
import { noise, tensor } from './tensors.mjs';

function dense({ seed = 1, width = 8 } = {}) {
  const g = new Graph({ seed });
  const product = g.op('MatMul', [g.input('x', 'float32', ['batch', 40]), g.random([40, width])]);
  const y = g.output(g.op('Add', [product, g.random([width])], { out: 'y' }), 'float32', ['batch', width]);
  g.output(g.op('Relu', [y], { out: 'positive' }), 'float32', ['batch', width]);
  return g;
}

/** A text encoder's signature, with 50 tokens and 12 positions. */
function encoder({ typeIds, output }) {
  const g = new Graph();
  const [ids, mask] = ['input_ids', 'attention_mask'].map((name) => g.input(name, 'int64', ['batch', 'sequence']));
  const ints = (...values) => tensor('int64', [values.length], values);
  const length = g.op('Slice', [g.op('Shape', [ids]), ints(1), ints(2)]);
  const positions = g.op('Slice', [g.random([12, 16]), ints(0), length, ints(0)]);
  let x = g.op('Add', [g.op('Gather', [g.random([50, 16]), ids]), positions]);
  if (typeIds)
    x = g.op('Add', [
      x,
      g.op('Gather', [g.random([2, 16]), g.input('token_type_ids', 'int64', ['batch', 'sequence'])]),
    ]);
  x = g.op('LayerNormalization', [x, g.random([16]), g.random([16])]);
  const kept = g.op('Unsqueeze', [g.op('Cast', [mask], { to: DTYPE.float32 }), ints(2)]);
  g.output(g.op('Add', [g.op('MatMul', [x, g.random([16, 16])]), kept], { out: output }), 'float32', [
    'batch',
    'sequence',
    16,
  ]);
  return g;
}

function dtypes() {
  const g = new Graph();
  const twice = (op, name, type) =>
    g.output(g.op(op, [g.input(name, type, ['n']), name], { out: `${name}2` }), type, ['n']);
  twice('Add', 'half', 'float16');
  twice('Mul', 'whole', 'int32');
  twice('Add', 'long', 'int64');
  g.output(g.op('Cast', [g.input('byte', 'uint8', ['n'])], { to: DTYPE.float32, out: 'widened' }), 'float32', ['n']);
  g.output(g.op('Not', [g.input('flag', 'bool', [])], { out: 'opposite' }), 'bool', []);
  return g;
}

/** Inputs for `dtypes`. No double holds the first of `long`. */
export const everyType = {
  half: tensor('float16', [2], [0x3c00, 0xc100]),
  whole: tensor('int32', [2], [-3, 40000]),
  long: tensor('int64', [2], [2n ** 61n + 1n, -5n]),
  byte: tensor('uint8', [2], [0, 255]),
  flag: tensor('bool', [], [1]),
};

/** An image in, and its negative out. */
function invert() {
  const g = new Graph();
  const shape = [1, 3, 'height', 'width'];
  g.output(
    g.op('Sub', [tensor('float32', [], [1]), g.input('image', 'float32', shape)], { out: 'inverted' }),
    'float32',
    shape,
  );
  return g;
}

/** Needs memory that grows with the square of its input. */
function outer() {
  const g = new Graph();
  const column = g.input('column', 'float32', ['n', 1]);
  const square = g.op('MatMul', [column, g.op('Transpose', [column], { perm: [1, 0] })]);
  const twice = g.op('Concat', [square, g.op('Neg', [square]), g.op('Abs', [square])], { axis: 0 });
  g.output(g.op('ReduceMax', [twice], { keepdims: 0, out: 'largest' }), 'float32', []);
  return g;
}

/** Makes tensors of the size that it is told: int64 from a Range, and seeded and unseeded random floats. */
function maker() {
  const g = new Graph();
  const [zero, one] = [0, 1].map((value) => tensor('int64', [], [value]));
  const counted = g.output(g.op('Range', [zero, g.input('count', 'int64', []), one], { out: 'counted' }), 'int64');
  const floats = { dtype: DTYPE.float32 };
  g.output(g.op('RandomNormalLike', [counted], { ...floats, seed: 1.5, out: 'seeded' }), 'float32');
  g.output(g.op('RandomUniformLike', [counted], { ...floats, out: 'unseeded' }), 'float32');
  return g;
}

/** Takes as long as it is told: a Loop of products, which ends after one trip unless `going`. */
export function spinner() {
  const g = new Graph();
  const body = new Graph({ prefix: 'b' });
  [['trip', 'int64', []], ['went', 'bool', []], ['state', 'float32']].forEach((port) => body.input(...port));
  body.output(body.op('And', ['went', 'going']), 'bool');
  body.output(body.op('Sin', [body.op('MatMul', ['state', body.random([40, 40], 0.2)])]), 'float32');
  g.input('going', 'bool', []);
  const inputs = [g.input('trips', 'int64', []), tensor('bool', [], [1]), g.input('x', 'float32', ['batch', 40])];
  g.output(g.op('Loop', inputs, { body, out: 'spun' }), 'float32');
  return g;
}

/** Inputs for `spinner`. */
export const spin = (trips, { batch = 2, going = 1 } = {}) => ({
  x: noise([batch, 40]),
  trips: tensor('int64', [], [trips]),
  going: tensor('bool', [], [going]),
});

/** These take it hours, within all limits. */
export const ENDLESS = spin(1_000_000, { batch: 4000 });

export const CHAIN_LINKS = 30;

/** Has no loop, and needs time that grows with the cube of its input. */
export function chain() {
  const g = new Graph();
  const column = g.input('column', 'float32', ['n', 1]);
  let square = g.op('MatMul', [column, g.op('Transpose', [column], { perm: [1, 0] })]);
  const turn = g.op('Softmax', [square]);
  for (let link = 0; link < CHAIN_LINKS; link++) square = g.op('Add', [g.op('MatMul', [turn, square]), column]);
  g.output(g.op('ReduceMax', [square], { axes: [1], out: 'peaks' }), 'float32');
  return g;
}

function extremes() {
  const g = new Graph();
  g.output(g.op('ArgMax', [g.input('x', 'float32', ['n'])], { out: 'highest' }), 'int64');
  g.output(g.op('ArgMin', ['x'], { select_last_index: 1, out: 'lowest' }), 'int64');
  return g;
}

/** Writes the models into a new folder. Returns it, and the files that the package is built from. */
export function writeFixtures(models = scratch()) {
  const save = (name, graph, options) => graph.save(path.join(models, `${name}.onnx`), options);
  save('dense-tuned', dense({ seed: 2 }));
  save('dense-external', dense({ seed: 3 }), { external: 'dense.data' });
  save('dense-external-tuned', dense({ seed: 4 }), { external: 'dense-tuned.data' });
  save('not-compiled', dense({ width: 5 }));
  const compiled = [
    save('dense', dense()),
    save('encoder', encoder({ typeIds: true, output: 'last_hidden_state' })),
    save('encoder-untyped', encoder({ typeIds: false, output: 'token_embeddings' })),
    save('dtypes', dtypes()),
    save('invert', invert()),
    save('outer', outer()),
    save('maker', maker()),
    save('spinner', spinner()),
    save('chain', chain()),
    save('extremes', extremes()),
  ];
  return { models, compiled };
}

/** Returns `{ pkg, models }`, two folders. $ONNX_KILN_FIXTURE_PACKAGE names a package of these models to use as it is. */
export async function fixturePackage() {
  const { models, compiled } = writeFixtures();
  const pkg = process.env.ONNX_KILN_FIXTURE_PACKAGE ?? (await buildPackage(compiled, { args: ['--name', 'fixtures'] }));
  return { pkg, models };
}
