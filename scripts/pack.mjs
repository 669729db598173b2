// `prepack`: builds what the package holds beside its sources, so that using it needs no Rust.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { OWN_PROGRAMS, RUNTIME, RUNTIME_SOURCES } from '../bin/ready-built.js';
import { enginesHash } from '../bin/sources.js';
import { ROOT, run, runMain } from '../bin/system.js';
import { archivePrograms } from './archive.mjs';
import { npm } from './packages.mjs';

/** Makes the built package a folder of this one, whose own name, entry points and README then apply. */
function absorbRuntime() {
  const manifest = path.join(RUNTIME, 'package.json');
  const { type, sideEffects, onnxKiln } = JSON.parse(readFileSync(manifest, 'utf8'));
  writeFileSync(manifest, `${JSON.stringify({ type, sideEffects, onnxKiln }, null, 2)}\n`);
  for (const file of ['README.md', '.onnx-kiln-files.json']) rmSync(path.join(RUNTIME, file));
}

await runMain(async () => {
  npm('run', '--silent', 'build:js');
  for (const folder of [OWN_PROGRAMS, RUNTIME]) rmSync(folder, { recursive: true, force: true });
  await archivePrograms(['cli'], OWN_PROGRAMS);

  const sources = enginesHash();
  const code = await run(process.execPath, [path.join(ROOT, 'bin', 'onnx-kiln.js'), 'build', '--any', '--out', RUNTIME]);
  if (code !== 0) return code;
  absorbRuntime();
  writeFileSync(RUNTIME_SOURCES, sources);
  return 0;
});
