// Bundlers, runtimes and clients that only the full tests and the GPU benchmark need. They are large, so they stay out of `npm ci`.
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { CACHE, exclusively } from '../../bin/system.js';
import { exec } from './build.mjs';

const VERSIONS = {
  '@huggingface/transformers': '4.3.2',
  '@ricky0123/vad-web': '0.0.31',
  bun: '1.5.0',
  publint: '0.3.25',
  vite: '8.4.5',
  webgpu: '0.6.2',
  webpack: '5.114.2',
};

/** Runs npm without a shell where it can: on Windows, `npm` itself is a batch file. */
export const npm = (args, options) =>
  process.env.npm_execpath
    ? exec(process.execPath, [process.env.npm_execpath, ...args], options)
    : exec('npm', args, options);

/** Installs one of VERSIONS into the per-user cache, once, and returns the package's folder. */
export async function tool(name) {
  const folder = path.join(CACHE, 'test-tools', `${name.replace('/', '+')}@${VERSIONS[name]}`);
  if (!existsSync(folder)) {
    const part = `${folder}.${process.pid}`;
    mkdirSync(part, { recursive: true });
    writeFileSync(path.join(part, 'package.json'), JSON.stringify({ dependencies: { [name]: VERSIONS[name] } }));
    try {
      await npm(['install', '--ignore-scripts', '--no-audit', '--no-fund'], { cwd: part });
      // Bun's script only moves its program into place. Others download binaries that these tests do not use.
      if (name === 'bun') await exec(process.execPath, ['install.js'], { cwd: path.join(part, 'node_modules/bun') });
      if (!existsSync(folder)) renameSync(part, folder);
    } finally {
      rmSync(part, { recursive: true, force: true });
    }
  }
  return path.join(folder, 'node_modules', name);
}

const LAVAPIPE = 'mesa-lavapipe=26.2.3';

/**
 * Installs Mesa's software Vulkan into the per-user cache, once, and returns the environment that selects it. Dawn refuses
 * the older one of Debian 12.
 */
export async function lavapipe() {
  const prefix = path.join(CACHE, 'test-tools', LAVAPIPE.replace('=', '-'));
  const drivers = path.join(prefix, 'share/vulkan/icd.d');
  // The driver's manifest holds its path, so the folder cannot be made elsewhere and moved.
  await exclusively('lavapipe', async () => {
    if (!existsSync(drivers)) await exec('micromamba', ['create', '--yes', '--prefix', prefix, '--channel', 'conda-forge', LAVAPIPE]);
  });
  return { VK_ICD_FILENAMES: path.join(drivers, readdirSync(drivers)[0]) };
}
