// Installs what the tests need beyond the npm packages and Rust.
import { existsSync } from 'node:fs';
import { SetupError, output, run, say } from '../bin/system.js';
import { useWasmBindgen, useWasmPack } from '../bin/toolchain.js';

const BROWSER_PACKAGES = ['chromium', 'chromium-driver'];
/** The native host's GPU engine is tested on Mesa's software driver. */
const VULKAN_PACKAGES = ['libvulkan1', 'mesa-vulkan-drivers'];

/** @returns {boolean} */
function hasBrowser() {
  return output(process.env.CHROMEDRIVER ?? 'chromedriver', ['--version']) !== undefined;
}

/**
 * Installs Debian's packages unless `isReady` holds already.
 * @param {string} what how an error names them
 * @param {string[]} packages
 * @param {() => boolean} isReady
 */
export async function useSystemPackages(what, packages, isReady) {
  // A fresh container is root. Anywhere else, system packages are the user's to install.
  if (!isReady() && process.getuid?.() === 0 && output('apt-get', ['--version'])) {
    say(`Installing ${packages.join(' and ')} with apt-get.`);
    const env = { DEBIAN_FRONTEND: 'noninteractive' };
    await run('apt-get', ['update', '-qq']);
    await run('apt-get', ['install', '-qq', '--yes', '--no-install-recommends', ...packages], { env });
  }
  if (!isReady()) throw new SetupError(`The tests need ${what}. On Debian: apt-get install ${packages.join(' ')}`);
}

const useBrowser = () => useSystemPackages('Chromium or Chrome, and its chromedriver on PATH', BROWSER_PACKAGES, hasBrowser);

const hasGpuDriver = () => process.platform !== 'linux' || existsSync('/usr/share/vulkan/icd.d');
const useGpuDriver = () => useSystemPackages('a Vulkan driver', VULKAN_PACKAGES, hasGpuDriver);

/** Rust must be there already. */
export async function setUp() {
  await Promise.all([useWasmBindgen(), useWasmPack(), useBrowser().then(useGpuDriver)]);
}
