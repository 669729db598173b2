import { existsSync } from 'node:fs';
import path from 'node:path';
import { chromium } from 'playwright-core';

const QUIET = ['--disable-background-networking', '--disable-component-update', '--disable-sync', '--disable-quic'];

/** Without these, headless Chromium's software adapter is lost as soon as it draws to a canvas. */
export const GPU_CANVAS = ['--enable-features=Vulkan', '--use-vulkan=swiftshader', '--use-angle=swiftshader'];

/** The first of `names` that is on PATH. */
export function onPath(...names) {
  const folders = process.env.PATH.split(path.delimiter);
  return names.flatMap((name) => folders.map((folder) => path.join(folder, name))).find(existsSync);
}

/** Chromium from $CHROME_PATH or PATH, else an installed Chrome. With `gpu` it has at least a software adapter. */
export function launch({ gpu = true, args = [] } = {}) {
  const executablePath = process.env.CHROME_PATH ?? onPath('chromium', 'chromium-browser', 'google-chrome');
  return chromium.launch({
    ...(executablePath ? { executablePath } : { channel: 'chrome' }),
    args: [...QUIET, ...(gpu ? ['--enable-unsafe-webgpu'] : []), ...args],
  });
}
