// Compiles the TypeScript that goes into every built package, into dist/package.
import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const root = fileURLToPath(new URL('..', import.meta.url));
const out = path.join(root, 'dist/package');
const common = {
  absWorkingDir: root,
  outdir: out,
  bundle: true,
  format: 'esm',
  target: 'es2022',
  banner: { js: 'const importUnbundled = (url) => import(/* webpackIgnore: true */ /* @vite-ignore */ url);' },
};

rmSync(out, { recursive: true, force: true });

// Bundlers copy these as they are, and minify the others with the application.
const assets = { worker: 'js/worker/main.ts', inline: 'js/worker/inline.ts', 'native-arm': 'js/native/arm.ts' };
await build({ ...common, entryPoints: assets, minify: true });
await build({ ...common, entryPoints: ['js/index.ts', 'js/remote.ts'] });
await build({ ...common, entryPoints: ['js/native.ts'], platform: 'node', banner: {} });
// This becomes the end of a WebGPU engine's script, so that a page without a GPU does not fetch it.
await build({ ...common, entryPoints: ['js/worker/gpu.ts'], outdir: path.join(root, 'dist/engine'), minify: true, banner: {} });
// index.js holds the workers that sessions share, so ort.js imports it.
const importIndex = {
  name: 'import-index',
  setup: (bundler) => bundler.onResolve({ filter: /^\.\.\/index\.js$/ }, () => ({ path: './index.js', external: true })),
};
await build({ ...common, entryPoints: ['js/ort.ts'], plugins: [importIndex], banner: {} });

// The harness of `onnx-kiln verify` and `bench`, which is no part of a built package.
const harness = { ...common, outdir: path.join(root, 'dist/harness') };
await build({ ...harness, entryPoints: ['js/harness/main.ts'], platform: 'node', packages: 'external' });
await build({ ...harness, entryPoints: ['page', 'probe', 'peer-worker'].map((name) => `js/harness/${name}.ts`) });

const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
execFileSync(process.execPath, [tsc, '--project', path.join(root, 'js/tsconfig.types.json')], { stdio: 'inherit' });
for (const internal of ['worker', 'platform.d.ts', 'page/connection.d.ts'])
  rmSync(path.join(out, 'types', internal), { recursive: true });
for (const entry of ['index', 'native', 'remote'])
  writeFileSync(path.join(out, `${entry}.d.ts`), `export * from './types/${entry}.js';\n`);
writeFileSync(
  path.join(out, 'ort.d.ts'),
  "export * from './types/ort.js';\nexport { default } from './types/ort.js';\n",
);
