// `node scripts/pack-platform.mjs DIR` writes the package that holds the programs ready-built for this platform.
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { PROGRAMS } from '../bin/cli-binary.js';
import { PLATFORM_PACKAGE } from '../bin/ready-built.js';
import { ROOT, SetupError, runMain } from '../bin/system.js';
import { archivePrograms } from './archive.mjs';

await runMain(async () => {
  const folder = process.argv[2];
  if (!folder) throw new SetupError('Name the folder to write the package to.');
  await archivePrograms(PROGRAMS, folder);

  const { version, license } = JSON.parse(readFileSync(path.join(ROOT, 'package.json'), 'utf8'));
  const manifest = {
    name: PLATFORM_PACKAGE,
    version,
    description: `The onnx-kiln command, ready-built for ${process.platform} on ${process.arch}`,
    license,
    os: [process.platform],
    cpu: [process.arch],
  };
  writeFileSync(path.join(folder, 'package.json'), `${JSON.stringify(manifest, null, 2)}\n`);
  for (const file of ['LICENSE-APACHE', 'LICENSE-MIT']) copyFileSync(path.join(ROOT, file), path.join(folder, file));
  return 0;
});
