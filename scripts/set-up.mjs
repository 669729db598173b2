// Installs what the tests need beyond the npm packages.
import { SetupError, output, run, say } from '../bin/system.js';
import { useWasmPack, useWasmToolchain } from '../bin/toolchain.js';

const BROWSER_PACKAGES = ['chromium', 'chromium-driver'];

/** @returns {boolean} */
function hasBrowser() {
  return output(process.env.CHROMEDRIVER ?? 'chromedriver', ['--version']) !== undefined;
}

async function useBrowser() {
  // A fresh container is root. Anywhere else, system packages are the user's to install.
  if (!hasBrowser() && process.getuid?.() === 0 && output('apt-get', ['--version'])) {
    say(`Installing ${BROWSER_PACKAGES.join(' and ')} with apt-get.`);
    const env = { DEBIAN_FRONTEND: 'noninteractive' };
    await run('apt-get', ['update', '-qq']);
    await run('apt-get', ['install', '-qq', '--yes', '--no-install-recommends', ...BROWSER_PACKAGES], { env });
  }
  if (!hasBrowser()) {
    throw new SetupError(
      `The tests need Chromium or Chrome, and its chromedriver on PATH. On Debian: apt-get install ${BROWSER_PACKAGES.join(' ')}`,
    );
  }
}

export async function setUp() {
  await useWasmToolchain();
  await Promise.all([useWasmPack(), useBrowser()]);
}
