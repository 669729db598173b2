// The browser and the remote client behind `onnx-kiln verify` and `bench`. crates/cli/src/harness sends one JSON
// request per line on stdin, and reads one reply per line on stdout.
import { existsSync } from 'node:fs';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import type { Browser } from 'playwright-core';
import { messageOf } from '../errors.js';
import { requirePackages } from './packages.js';
import * as remote from './remote.js';
import { FileServer } from './server.js';

const FLAGS = [
  // Adds a software adapter where there is no GPU.
  '--enable-unsafe-webgpu',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--disable-quic',
];

async function launch(): Promise<Browser> {
  requirePackages({ withPeer: false });
  const { chromium } = await import('playwright-core');
  const folders = (process.env.PATH ?? '').split(path.delimiter);
  const candidates = ['chromium', 'chromium-browser'].flatMap((name) => folders.map((folder) => path.join(folder, name)));
  const executablePath = process.env.CHROME_PATH || candidates.find((file) => existsSync(file));
  try {
    return await chromium.launch({ args: FLAGS, ...(executablePath ? { executablePath } : { channel: 'chrome' }) });
  } catch (cause) {
    const reason = messageOf(cause).split('\n')[0];
    throw new Error(`No browser started (${reason}). Install Chromium or Chrome, or name one in CHROME_PATH.`, { cause });
  }
}

async function start(): Promise<(operation: string, payload: never) => Promise<unknown>> {
  const browser = await launch();
  cleanUps.push(() => browser.close());
  const server = await FileServer.start();
  cleanUps.push(() => server.close());
  const harness = server.publish(fileURLToPath(new URL('.', import.meta.url)));
  const page = await browser.newPage();
  await page.goto(server.origin);
  const local: Record<string, (payload: never) => unknown> = {
    peer() {
      requirePackages({ withPeer: true });
      const ort = server.publish(path.dirname(fileURLToPath(import.meta.resolve('onnxruntime-web/wasm'))));
      return `${harness}/peer-worker.js?ort=${encodeURIComponent(ort)}`;
    },
    inPeersPlace: ({ library }: { library: string }) => `${harness}/peer-worker.js?library=${encodeURIComponent(library)}`,
    publish: ({ path, writable }: { path: string; writable: boolean }) => server.publish(path, writable),
    takeCodeBytes: () => server.takeCodeBytes(harness),
  };
  const inPage = async ([url, operation, payload]: readonly [string, string, unknown]): Promise<unknown> =>
    (await import(url))[operation](payload).then(
      (result: unknown) => ({ result }),
      (error: Error) => ({ error: error.message }),
    );
  return async (operation, payload) =>
    local[operation]
      ? { result: await local[operation](payload) }
      : page.evaluate(inPage, [`${harness}/page.js`, operation, payload] as const);
}

const withoutBrowser = { ...remote, requirePackages };
const cleanUps: (() => unknown)[] = [];
let started: ReturnType<typeof start> | undefined;
const requests = createInterface({ input: process.stdin });
// Also when the command is killed in the middle of a request.
requests.on('close', () => void Promise.allSettled(cleanUps.map((cleanUp) => cleanUp())).then(() => process.exit()));
for await (const line of requests) {
  const { operation, payload } = JSON.parse(line) as { operation: string; payload: never };
  const answer = async (): Promise<unknown> =>
    operation in withoutBrowser
      ? { result: await withoutBrowser[operation as keyof typeof withoutBrowser](payload) }
      : (await (started ??= start()))(operation, payload);
  const reply = await answer().catch((error: unknown) => ({ error: messageOf(error) }));
  console.log(JSON.stringify(reply));
}
