// An execution spec says what to run, and on which provider.
import { sha256Of } from '../digest.js';
import { typeError } from '../errors.js';
import { readFiles } from '../hosted/files.js';
import type { ModelSource } from '../page/load-options.js';
import { manifestOf } from '../page/manifest.js';
import * as check from '../worker/validate.js';

const ALIASES = new Map([
  ['onnxruntime', 'ort'],
  ['tensorflow', 'tf'],
  ['np', 'numpy'],
]);

export interface ApiSpec {
  provider?: string;
  type: 'api';
  /** `prefix.model`, or a served model's name that has no dot. */
  api: string;
}

export interface FileSpec {
  provider?: string;
  type: 'spec';
  /** An .onnx file: a URL, a path under Node, or its bytes. */
  specFile: ModelSource;
}

export type ExecutionSpec = ApiSpec | FileSpec;

/** A spec as a server knows it. */
export interface Target {
  provider: string;
  path: string;
  /** What to send to a replica that lacks it. */
  upload?: Uint8Array;
}

/** The provider that an api names by what comes before its first dot. */
export function providerOf(api: string, fallback = 'burn'): string {
  const dot = api.indexOf('.');
  if (dot < 0) return fallback;
  const prefix = api.slice(0, dot);
  return ALIASES.get(prefix) ?? prefix;
}

function headerSafe(provider: unknown): string {
  const fits = typeof provider === 'string' && /^[!-~]+$/.test(provider);
  check.expect(fits, 'The provider', 'a word of printable ASCII', provider);
  return provider as string;
}

export async function fileTarget(model: ArrayBuffer, provider: unknown = 'burn'): Promise<Target> {
  return { provider: headerSafe(provider), path: `/v2/specs/${await sha256Of(model)}`, upload: new Uint8Array(model) };
}

export async function targetOf(spec: ExecutionSpec, fallback?: string, signal?: AbortSignal): Promise<Target> {
  const { provider, type, api, specFile } = check.fields(spec, 'The spec');
  if (check.oneOf(type, "The spec's type", ['api', 'spec']) === 'spec') {
    if (!specFile) throw typeError("A spec of the type 'spec' needs a specFile.");
    const { model } = await readFiles(await manifestOf(specFile as ModelSource, {}), { signal });
    return fileTarget(model, provider ?? fallback);
  }
  const text = check.text(api, "The spec's api");
  const name = text.slice(text.indexOf('.') + 1);
  // A URL treats '.' and '..' as steps, however they are encoded.
  check.expect(!/^\.{0,2}$/.test(name) && name.isWellFormed(), "The spec's api", "like 'burn.model'", api);
  return {
    provider: headerSafe(provider ?? providerOf(text, fallback)),
    path: `/v2/models/${encodeURIComponent(name)}`,
  };
}
