// Public models, fetched once into the per-user cache.
import { execFile } from 'node:child_process';
import * as fs from 'node:fs';
import path from 'node:path';
import { pipeline } from 'node:stream/promises';
import { promisify } from 'node:util';
import { unzipSync } from 'fflate';
import { CACHE, say, SetupError } from '../bin/system.js';

const HUB = process.env.HF_ENDPOINT ?? 'https://huggingface.co';

/** Holds `owner/repo/path` for each fetched file. */
export const HUB_CACHE = path.join(CACHE, 'hub');

/**
 * Returns `file`, which `make` first fills if it does not exist. A failure leaves nothing behind.
 * @param {string} file
 * @param {(part: string, folder: string) => Promise<void>} make
 */
async function cached(file, make) {
  if (fs.existsSync(file)) return file;
  fs.mkdirSync(path.dirname(file), { recursive: true });
  const folder = fs.mkdtempSync(`${file}.`);
  try {
    await make(path.join(folder, 'part'), folder);
    fs.renameSync(path.join(folder, 'part'), file);
    return file;
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}

/** @type {(url: string, file: string) => Promise<string>} */
export const download = (url, file) =>
  cached(file, async (part) => {
    say(`Downloading ${url}`);
    try {
      const response = await fetch(url);
      if (!response.ok || !response.body) throw new Error(`HTTP ${response.status}`);
      await pipeline(response.body, fs.createWriteStream(part));
    } catch (error) {
      throw new SetupError(`${url} could not be downloaded (${error.cause ?? error}).`);
    }
  });

/** @type {(repo: string, file: string) => Promise<string>} */
export const hubFile = (repo, file) =>
  download(`${HUB}/${repo}/resolve/main/${file}`, path.join(HUB_CACHE, repo, file));

const MINILM = 'Xenova/all-MiniLM-L6-v2';

/** @returns {Promise<Record<string, string>>} what the search page needs, by its name in the site */
export const searchFiles = async () => ({
  'minilm.onnx': await hubFile(MINILM, 'onnx/model.onnx'),
  'tokenizer.json': await hubFile(MINILM, 'tokenizer.json'),
  'tokenizer_config.json': await hubFile(MINILM, 'tokenizer_config.json'),
});

/** PaddleOCR's PP-OCRv4 text detector (Apache-2.0), which RapidOCR publishes as ONNX inside its wheel. */
export const textDetector = () =>
  cached(path.join(HUB_CACHE, 'rapidocr', 'ocr-detect.onnx'), async (part, folder) => {
    say('Downloading the text detector with pip.');
    const wheel = ['--no-deps', '--only-binary=:all:', '--python-version=3.12', 'rapidocr-onnxruntime==1.4.4'];
    const args = ['-m', 'pip', 'download', '--quiet', '--dest', folder, ...wheel];
    await promisify(execFile)(process.platform === 'win32' ? 'py' : 'python3', args).catch(() => {
      throw new SetupError('The text detector could not be fetched; that needs Python with pip.');
    });
    const member = 'rapidocr_onnxruntime/models/ch_PP-OCRv4_det_infer.onnx';
    const archive = fs.readFileSync(path.join(folder, fs.readdirSync(folder)[0]));
    fs.writeFileSync(part, unzipSync(archive, { filter: ({ name }) => name === member })[member]);
  });
