// The operators' schemas. An operator's name has its domain in front, unless that is ONNX's own.
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { generated } from '../support/python.mjs';

export const ONNX_PACKAGES = ['onnx==1.24.0'];
export const FIRST_OPSET = 7;

const SCRIPT = fileURLToPath(new URL('export_schemas.py', import.meta.url));
const exported = async (packages) =>
  JSON.parse(readFileSync(path.join(await generated(SCRIPT, packages), 'schemas.json')));
const [standard, contrib] = await Promise.all([exported(ONNX_PACKAGES), exported(['onnxruntime==1.32.0'])]);

/** The interpreter that exported ONNX's schemas. It may have left the cache since. */
export const onnxPython = standard.python;

const qualified = ({ domain, name }) => (domain ? `${domain}.${name}` : name);
const standardNames = new Set(standard.schemas.map(qualified));
const all = [...standard.schemas, ...contrib.schemas.filter((schema) => !standardNames.has(qualified(schema)))];

const history = new Map();
for (const schema of all.sort((a, b) => a.since - b.since)) {
  const op = qualified(schema);
  history.set(op, [...(history.get(op) ?? []), { ...schema, op, isStandard: standardNames.has(op) }]);
}

export const lastOpset = (domain) =>
  Math.max(...standard.schemas.filter((schema) => schema.domain === domain).map(({ since }) => since));

/** The schema that holds in `opset` of the operator's domain, if any does. */
export function schemaOf(op, opset) {
  const schema = history.get(op)?.findLast(({ since }) => since <= opset);
  return schema?.deprecated ? undefined : schema;
}

/** The schemas of `op` that graphs can have, oldest first. */
export function versionsOf(op) {
  const versions = history.get(op);
  if (!versions) throw new Error(`there is no schema of ${op}`);
  const isSuperseded = ({ domain }, at) => domain === '' && versions[at + 1]?.since <= FIRST_OPSET;
  return versions.filter((schema, at) => !schema.deprecated && !isSuperseded(schema, at));
}

const WIRE_NAMES = { float: 'float32', double: 'float64' };

/** The element types of the tensors that a type variable, or a type as a schema writes it, allows. */
export function typesOf(schema, variable) {
  const elements = (schema.types[variable] ?? [variable]).flatMap((text) => /^tensor\((\w+)\)$/.exec(text)?.[1] ?? []);
  return elements.map((name) => WIRE_NAMES[name] ?? name);
}
