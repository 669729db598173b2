// Public models, fetched once into the per-user cache.
import { createWriteStream, existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import path from 'node:path';
import { pipeline } from 'node:stream/promises';
import { CACHE } from '../../bin/system.js';

const HUB = process.env.HF_ENDPOINT ?? 'https://huggingface.co';

/** Holds `owner/repo/path` for each fetched file. */
export const HUB_CACHE = path.join(CACHE, 'hub');

/** Downloads `url` to `file` unless that exists, and returns `file`. */
export async function download(url, file) {
  if (existsSync(file)) return file;
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url} answered HTTP ${response.status}`);
  mkdirSync(path.dirname(file), { recursive: true });
  const part = `${file}.${process.pid}.part`;
  try {
    await pipeline(response.body, createWriteStream(part));
    renameSync(part, file);
  } finally {
    rmSync(part, { force: true });
  }
  return file;
}

export const hubFile = (repo, file) => download(`${HUB}/${repo}/resolve/main/${file}`, path.join(HUB_CACHE, repo, file));
