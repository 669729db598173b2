// The fixture models in a package with a native host, and the CPU engine to fall back to.
import path from 'node:path';
import { buildPackage } from './build.mjs';
import { writeFixtures } from './fixtures.mjs';

/**
 * Returns `{ pkg, models, host }`: two folders and a program. All callers share one compilation.
 * $ONNX_KILN_NATIVE_PACKAGE names such a package to use as it is.
 */
export async function nativePackage() {
  const { models, compiled } = writeFixtures();
  const pkg =
    process.env.ONNX_KILN_NATIVE_PACKAGE ??
    (await buildPackage(compiled, { engines: 'cpu,native', args: ['--name', 'fixtures'] }));
  const program = process.platform === 'win32' ? 'onnx-kiln-host.exe' : 'onnx-kiln-host';
  return { pkg, models, host: path.join(pkg, 'native', `${process.platform}-${process.arch}`, program) };
}
