// `prepack`: builds what the package holds beside its sources, so that using it needs no Rust.
import { rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { OWN_PROGRAMS, RUNTIME, RUNTIME_SOURCES } from '../bin/ready-built.js';
import { enginesHash } from '../bin/sources.js';
import { ROOT, run, runMain } from '../bin/system.js';
import { archivePrograms } from './archive.mjs';
import { npm } from './packages.mjs';

/** A built package's own files, for which this package's stand in. */
const UNWANTED = ['package.json', 'README.md', '.onnx-kiln-files.json'];

await runMain(async () => {
  npm('run', '--silent', 'build:js');
  for (const folder of [OWN_PROGRAMS, RUNTIME]) rmSync(folder, { recursive: true, force: true });
  await archivePrograms(['cli'], OWN_PROGRAMS);

  const sources = enginesHash();
  const code = await run(process.execPath, [path.join(ROOT, 'bin', 'onnx-kiln.js'), 'build', '--any', '--out', RUNTIME]);
  if (code !== 0) return code;
  for (const file of UNWANTED) rmSync(path.join(RUNTIME, file));
  writeFileSync(RUNTIME_SOURCES, sources);
  return 0;
});
