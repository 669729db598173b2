// The two packages with a native host that tests share. Each is compiled once, and then comes from the cache.
import path from 'node:path';
import { buildPackage } from './build.mjs';
import { writeFixtures } from './fixtures.mjs';

const PROGRAM = process.platform === 'win32' ? 'onnx-kiln-host.exe' : 'onnx-kiln-host';
const hostOf = (pkg) => path.join(pkg, 'native', `${process.platform}-${process.arch}`, PROGRAM);

/**
 * The fixture models and no other, natively and with the CPU engine to fall back to. Returns `{ pkg, models, host }`:
 * two folders and a program. $ONNX_KILN_NATIVE_PACKAGE names such a package to use as it is.
 */
export async function nativePackage() {
  const { models, compiled } = writeFixtures();
  const pkg =
    process.env.ONNX_KILN_NATIVE_PACKAGE ??
    (await buildPackage(compiled, { engines: 'cpu,native', args: ['--name', 'fixtures'] }));
  return { pkg, models, host: hostOf(pkg) };
}

/**
 * The same for a host that has `dense` compiled and the general engine, as `onnx-kiln serve dense.onnx` builds it.
 * $ONNX_KILN_GENERAL_NATIVE_PACKAGE names such a package.
 */
export async function generalNativePackage() {
  const { models } = writeFixtures();
  const pkg =
    process.env.ONNX_KILN_GENERAL_NATIVE_PACKAGE ??
    (await buildPackage([path.join(models, 'dense.onnx')], { engines: 'native', args: ['--any'] }));
  return { pkg, models, host: hostOf(pkg) };
}
