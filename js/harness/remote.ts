// The harness's operations on servers. They need no browser; tensors cross as files.
import { readFile, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { messageOf } from '../errors.js';
import { type RawTensor, viewInput } from '../raw-tensor.js';
import type { ExecutionSpec, Perf, RemoteError, RemoteSettings } from '../remote.js';
import { DATA, describeEndpoints, describeRemote, dispatchToRemote, PERF } from '../remote.js';
import type { StoredTensor } from './page.js';

const SURVEY_TIMEOUT_MS = 10_000;

interface Server {
  endpoint: string;
  providers: readonly string[];
  uploads: boolean;
  serves: boolean;
  sha256: unknown;
}

interface RunRequest {
  settings: RemoteSettings;
  spec: ExecutionSpec;
  folder: string;
  inputs: StoredTensor[];
}

/** Describes each endpoint that answers, and warns of the others. */
export async function surveyRemote(request: { settings: RemoteSettings; name: string }): Promise<Server[]> {
  const settings = { ...request.settings, timeoutMs: request.settings.timeoutMs ?? SURVEY_TIMEOUT_MS };
  const [servers, failures]: [Server[], string[]] = [[], []];
  for (const { endpoint, error, providers = ['burn'], uploads = false } of await describeEndpoints(settings)) {
    try {
      if (error) throw error;
      const spec = { type: 'api', api: `burn.${request.name}` } as const;
      const model = await describeRemote(spec, { ...settings, endpoints: [endpoint] }).catch((error: RemoteError) => {
        if (error.status !== 404) throw error;
      });
      servers.push({ endpoint, providers, uploads, serves: !!model, sha256: model?.parameters.sha256 });
    } catch (error) {
      failures.push(`${endpoint}: ${messageOf(error)}`);
    }
  }
  if (!servers.length) throw new Error(['No endpoint can be used.', ...failures].join('\n  '));
  for (const failure of failures) console.warn(`warning: Skipping ${failure}`);
  return servers;
}

async function readInputs({ folder, inputs }: RunRequest): Promise<Record<string, RawTensor>> {
  const read = async ({ name, type, dims, file }: StoredTensor): Promise<[string, RawTensor]> =>
    [name, { type, dims, data: new Uint8Array(await readFile(path.join(folder, file))).buffer }];
  return Object.fromEntries(await Promise.all(inputs.map(read)));
}

export async function runRemote(request: RunRequest): Promise<{ outputs: StoredTensor[]; ms: number }> {
  const inputs = await readInputs(request);
  const start = performance.now();
  const result = await dispatchToRemote(request.spec, inputs, DATA, request.settings);
  const ms = performance.now() - start;
  const outputs: StoredTensor[] = [];
  for (const [name, output] of Object.entries(result.outputs)) {
    const { type, dims, bytes } = viewInput(name, output);
    const file = `output-${outputs.length}`;
    await writeFile(path.join(request.folder, file), bytes);
    outputs.push({ name, type, dims, file });
  }
  return { outputs, ms };
}

export async function timeRemote(request: RunRequest): Promise<Perf | undefined> {
  return (await dispatchToRemote(request.spec, await readInputs(request), PERF, request.settings)).perf;
}
