// Firefox and WebKit, from Debian's packages. Each function opens a URL, and closes its browser after the test.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import path from 'node:path';
import { spawnTethered } from '../../bin/tether.js';
import { useSystemPackages } from '../../scripts/set-up.mjs';
import { onPath } from './browser.mjs';
import { scratch } from './build.mjs';
import { until } from './processes.mjs';

const stop = (child) => child.kill() && once(child, 'exit');

export async function openInFirefox(t, url) {
  const find = () => process.env.FIREFOX_PATH ?? onPath('firefox', 'firefox-esr');
  await useSystemPackages('Firefox, on PATH or in FIREFOX_PATH', ['firefox-esr'], () => !!find());
  // Keeps Firefox from calling any host but this one.
  const profile = scratch();
  writeFileSync(
    path.join(profile, 'user.js'),
    'user_pref("network.dns.disabled", true);\nuser_pref("network.proxy.type", 0);\n',
  );
  const browser = spawn(find(), ['--headless', '--no-remote', '--offline', '--profile', profile, url], { stdio: 'ignore' });
  t.after(() => stop(browser));
}

async function freePort() {
  const probe = createServer();
  await once(probe.listen(0, '127.0.0.1'), 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');
  return port;
}

/** WebKitGTK has Safari's engine, but no headless mode, so it gets a display of its own. */
export async function openInWebKit(t, url) {
  const isInstalled = () => ['WebKitWebDriver', 'xvfb-run', 'xauth'].every((name) => onPath(name));
  await useSystemPackages("WebKit's driver and Xvfb", ['webkit2gtk-driver', 'xvfb', 'xauth'], isInstalled);
  const port = await freePort();
  // Safari gives an isolated page shared memory, and WebKitGTK does only when asked.
  const env = { ...process.env, HOME: scratch(), TMPDIR: scratch(), JSC_useSharedArrayBuffer: '1' };
  const driver = spawnTethered('xvfb-run', ['--auto-servernum', 'WebKitWebDriver', `--port=${port}`], { env, stdio: 'ignore' });
  t.after(() => stop(driver));

  const origin = `http://127.0.0.1:${port}`;
  async function command(route, body) {
    const response = await fetch(origin + route, { method: 'POST', body: JSON.stringify(body) });
    const { value } = await response.json();
    assert(response.ok, JSON.stringify(value));
    return value;
  }
  await until(() => fetch(`${origin}/status`).catch(() => false));
  const { sessionId } = await command('/session', { capabilities: {} });
  await command(`/session/${sessionId}/url`, { url });
}
