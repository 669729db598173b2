// The arm of `loadSession` that runs a model on a server. The server keeps no session, so any replica serves any run.
import { typeError } from '../errors.js';
import { type Files, readFiles } from '../hosted/files.js';
import { HostedRuns, warnUnheeded } from '../hosted/runs.js';
import type { Load, Runner } from '../page/arm.js';
import type { Remote } from '../page/load-options.js';
import * as check from '../worker/validate.js';
import { failover } from './failover.js';
import type { Reply } from './http.js';
import { type Inference, inferRequest, readInference, readSignature } from './kserve.js';
import { DATA } from './mode.js';
import { type RemoteSettings, settingsFor } from './settings.js';
import { type ExecutionSpec, fileTarget, targetOf } from './spec.js';

/** Without a `type`, the model that `loadSession` is given is the spec's file. */
export type SessionSpec = ExecutionSpec | { provider?: string; type?: undefined };

async function load({ manifest, options, emit }: Load, spec: SessionSpec, given: RemoteSettings): Promise<Runner> {
  const settings = settingsFor(given);
  const { signal, freeDimensionOverrides } = options;
  const named = 'api' in spec || 'specFile' in spec || !!spec.type;
  if (manifest.externalData?.length) throw typeError('externalData cannot be uploaded. Serve the model by its name.');
  if (named && manifest.sha256)
    throw typeError('sha256 cannot be checked, since the spec takes the place of the model.');
  const files: Files | undefined = named ? undefined : await readFiles(manifest, options);
  const target = await (files
    ? fileTarget(files.model, spec.provider ?? settings.fallbackProvider)
    : targetOf(spec as ExecutionSpec, settings.fallbackProvider, signal));

  const backend = `remote-${target.provider}` as const;
  emit({ kind: 'attempt', backend });
  const { inputMetadata, outputMetadata, skipped } = await failover(
    target,
    { path: '' },
    readSignature,
    settings,
    signal,
  );
  for (const { endpoint, code, reason } of skipped)
    emit({ kind: code === 'provider-unavailable' ? 'skipped' : 'fallback', backend, reason: `${endpoint}: ${reason}` });
  await files?.keep();
  warnUnheeded('a remote session', freeDimensionOverrides ? ['freeDimensionOverrides'] : [], options);

  const outputNames = outputMetadata.map(({ name }) => name);
  const runs = new HostedRuns(outputNames, async (inputs, outputs, stop) => {
    const request = inferRequest(inputs, DATA, outputs);
    const read = (reply: Reply): Inference => readInference(reply, DATA, outputs ?? outputNames);
    return (await failover(target, request, read, settings, stop)).outputs;
  });
  return {
    backend,
    inputNames: inputMetadata.map(({ name }) => name),
    outputNames,
    inputMetadata,
    outputMetadata,
    engine: { backend: 'remote', simd: false, threads: 0 },
    run: (feeds, run) => runs.run(feeds, run),
    release: async () => runs.stopAll(),
  };
}

/** The value of `loadSession`'s option `remote`. It connects to nothing until then. */
export function remoteSession(spec: SessionSpec = {}, settings: RemoteSettings = {}): Remote {
  check.fields(spec, 'The spec');
  return { load: (request) => load(request, spec, settings) };
}
