// Compiles the TypeScript that goes into every built package, into dist/package.
import { rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const root = fileURLToPath(new URL('..', import.meta.url));
const common = {
  absWorkingDir: root,
  outdir: 'dist/package',
  bundle: true,
  format: 'esm',
  target: 'es2022',
  banner: { js: 'const importUnbundled = (url) => import(/* webpackIgnore: true */ /* @vite-ignore */ url);' },
};

rmSync(`${root}/dist/package`, { recursive: true, force: true });
await build({ ...common, entryPoints: { worker: 'js/worker/main.ts' }, minify: true });
