// String tensors on the server, as BYTES.
import assert from 'node:assert/strict';
import path from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { colourNamer } from '../models/classical.mjs';
import { assertClose } from '../support/tensors.mjs';
import { assertRefused, file, generalPackage, pkg, serve } from './common.mjs';

const { graph, feeds, expected } = colourNamer();
graph.save(file('colours'));
const server = await serve(['colours'], [], { command: [(await generalPackage()).host] });
const colour = { name: 'colour', datatype: 'BYTES', shape: [3] };
const infer = (body, headers) => server.call('/v2/models/colours/infer', { body, headers });

test('metadata and JSON have strings as BYTES', async () => {
  assert.equal((await server.call('/v2/models/colours')).json.inputs[0].datatype, 'BYTES');
  assert.equal((await server.call('/v2/models/colours/config')).json.input[0].data_type, 'TYPE_STRING');
  const { json } = await infer({ inputs: [{ ...colour, data: feeds.colour.data }] });
  assert.deepEqual(json.outputs, [{ name: 'label', datatype: 'BYTES', shape: [3], data: expected.label.data }]);
  assertRefused(await infer({ inputs: [{ ...colour, data: ['red', 1, ''] }] }), 400, 'input-type', /holds 1 at 1/);
});

test('the remote client sends and reads them as binary', async () => {
  const { dispatchToRemote, DATA } = await import(pathToFileURL(path.join(pkg, 'remote.js')));
  const { outputs } = await dispatchToRemote({ type: 'api', api: 'colours' }, feeds, DATA, { endpoints: [server.url] });
  assertClose(outputs, expected);
});

test('binary strings that do not fill their shape are refused', async () => {
  const cases = [
    [Buffer.alloc(8), /holds 2 elements/],
    [Buffer.from([0, 0, 0, 0, 0, 0, 0, 0, 9, 0, 0, 0]), /whole number of string elements/],
  ];
  for (const [bytes, cause] of cases) {
    const json = Buffer.from(JSON.stringify({ inputs: [{ ...colour, parameters: { binary_data_size: bytes.length } }] }));
    const response = await infer(Buffer.concat([json, bytes]), { 'inference-header-content-length': json.length });
    assertRefused(response, 400, 'input-length', cause);
  }
});
