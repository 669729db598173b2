// Asks the compiler about a visitor's model.
import type { CheckResult, ErrorCode, Protocol } from 'demo-models';
import { showProgress } from '../activity.js';
import { currentPackage } from '../engines.js';
import { Complaint, codeOf } from '../messages.js';
import type { DataFile, ModelFiles } from './files.js';

export type Verdict = Exclude<CheckResult, { verdict: 'incomplete' }>;
export type Accepted = Extract<CheckResult, { verdict: 'runs' }>;

export interface Model extends ModelFiles {
  externalData: DataFile[];
}

const FAULTS: Partial<Record<ErrorCode, string>> = {
  'model-empty': 'is empty.',
  'model-html': 'is a web page, not a model. Use the link that downloads the file.',
  'model-lfs-pointer': 'is only a Git LFS pointer to a model. Run “git lfs pull”, or download the file itself.',
  'model-truncated': 'is cut short, or its external data is. Download it again.',
  'model-malformed': 'is not an ONNX model, or is damaged.',
  network: 'could not be read. Choose it again.',
};

export async function check(model: Model, sizes: Protocol.ExampleSizes, signal: AbortSignal): Promise<CheckResult> {
  const { checkModel } = await currentPackage();
  showProgress(`Reading ${model.name}…`);
  try {
    return await checkModel(model.graph, { externalData: model.externalData, ...sizes, signal });
  } catch (error) {
    const fault = FAULTS[codeOf(error) ?? 'internal'];
    throw fault ? new Complaint(`${model.name} ${fault}`) : error;
  }
}

export async function inspect(files: ModelFiles, signal: AbortSignal): Promise<{ model: Model; verdict: Verdict }> {
  const model: Model = { ...files, externalData: [] };
  let verdict = await check(model, {}, signal);
  if (verdict.verdict === 'incomplete') {
    model.externalData = await files.findData(verdict.missingFiles, signal);
    verdict = await check(model, {}, signal);
  }
  return { model, verdict: verdict as Verdict };
}
