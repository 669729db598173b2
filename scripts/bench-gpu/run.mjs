// The packed benchmark's run.js: names the adapter, measures each model, and prints and writes the results.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { scratch } from '../../tests/support/build.mjs';
import { NO_ADAPTER, RUN_FLAGS } from './flags.mjs';
import { Side, measure } from './measure.mjs';
import { MODELS } from './models.mjs';

/** @typedef {import('./measure.mjs').Result} Result */
/** @typedef {import('./measure.mjs').Outcome} Outcome */

const SOFTWARE_WARNING = 'THIS IS A SOFTWARE ADAPTER. It runs on the CPU, so these times say nothing about a GPU.';
const ADAPTER_MS = 30_000;
const DRIVER_ADVICE = `On Linux, Dawn needs libvulkan.so.1 and a Vulkan driver. It refuses the software driver of Debian 12's Mesa. For a newer one:
  micromamba create --prefix ./mesa --channel conda-forge mesa-lavapipe
  export VK_ICD_FILENAMES=$(ls "$PWD"/mesa/share/vulkan/icd.d/*.json)`;

const { platform, versions } = JSON.parse(readFileSync(new URL('package.json', import.meta.url), 'utf8'));

function readSettings() {
  const { size, model: models = Object.keys(MODELS), out, ...times } = parseArgs({ options: RUN_FLAGS }).values;
  const [seconds, minutes] = [Number(times.seconds), Number(times.minutes)];
  if (size !== undefined && size !== 'full' && size !== 'small') throw new Error(`--size is full or small, not '${size}'.`);
  const unknown = models.find((name) => !Object.hasOwn(MODELS, name));
  if (unknown !== undefined) throw new Error(`--model is one of ${Object.keys(MODELS).join(', ')}, not '${unknown}'.`);
  if (!(seconds >= 0 && minutes > 0)) throw new Error('--seconds takes a number from 0, and --minutes one above 0.');
  return { size, models, seconds, minutes, out };
}

/** Says why, if there is none. */
async function findAdapter() {
  const here = `${process.platform}-${process.arch}`;
  const fits = platform.startsWith('darwin') ? here.startsWith('darwin') : here === platform;
  if (!fits) throw new Error(`This folder was packed for ${platform}. Pack it with --platform ${here}.`);
  const side = new Side(AbortSignal.timeout(ADAPTER_MS));
  try {
    return await side.call('adapter');
  } catch (error) {
    console.error(/** @type {Error} */ (error).message);
    if (process.platform === 'linux') console.error(DRIVER_ADVICE);
  } finally {
    await side.close();
  }
}

/** @param {Outcome} outcome */
function describe({ failure, median_ms, dispatches, pipelines, error, first_result_ms }) {
  if (failure) return `FAILED. ${failure}`;
  const figures = [`${median_ms?.toFixed(2).padStart(9)} ms`, `${dispatches} dispatches`, `${pipelines} pipelines`, `error ${error?.toExponential(0)}`];
  if (first_result_ms) figures.push(`first result in ${first_result_ms.toFixed(0)} ms`);
  return figures.join(', ');
}

/** @param {Result} result */
function print({ case: name, ours, peer, speedup }) {
  console.log(`  ${name}${speedup ? `: ${speedup.toFixed(2)}× the peer's speed` : ''}`);
  console.log(`    onnx-kiln        ${describe(ours)}`);
  console.log(`    onnxruntime-web  ${describe(peer)}`);
}

/** @returns {Promise<number>} the exit code */
async function main() {
  const { models, seconds, minutes, out, ...settings } = readSettings();
  const adapter = await findAdapter();
  if (!adapter) return NO_ADAPTER;
  const size = settings.size ?? (adapter.software ? 'small' : 'full');
  const name = [adapter.vendor, adapter.architecture, adapter.device, adapter.description].filter(Boolean).join(', ');
  console.log(`Adapter: ${name}\nFeatures: ${adapter.features.join(', ') || 'none'}\nSize: ${size}`);
  if (adapter.software) console.log(SOFTWARE_WARNING);

  /** @type {({model: string} & (Result | {failure: string}))[]} */
  const results = [];
  const machine = { platform, cpu: os.cpus()[0]?.model, versions: { ...versions, node: process.versions.node } };
  const report = { time: new Date().toISOString(), adapter, ...machine, size, results };
  // After each result, so that an interrupted run leaves what it had.
  const save = () => writeFileSync(out, `${JSON.stringify(report, null, 2)}\n`);
  save();

  const file = path.join(scratch(), 'model.onnx');
  for (const [at, model] of models.entries()) {
    const share = (60_000 * minutes - performance.now()) / (models.length - at);
    const deadline = AbortSignal.timeout(Math.max(0, Math.floor(share)));
    const made = MODELS[model](size);
    console.log(`\n${model}: ${made.title}`);
    made.graph.save(file);
    try {
      for await (const result of measure(made, { file, seconds, deadline })) {
        print(result);
        results.push({ model, ...result });
        save();
      }
    } catch (error) {
      const failure = `The reference failed. ${/** @type {Error} */ (error).message}`;
      console.log(`  ${failure}`);
      results.push({ model, failure });
      save();
    }
    rmSync(file);
  }

  if (adapter.software) console.log(`\n${SOFTWARE_WARNING}`);
  console.log(`\nWrote ${path.resolve(out)} after ${(performance.now() / 1000).toFixed(0)} s.`);
  return results.every((result) => 'speedup' in result) ? 0 : 1;
}

process.exitCode = await main().catch((error) => {
  console.error(error.message);
  return 2;
});
